/* What a metric states about itself. Both C and CUDA compile this.
 *
 * A metric makes a term of each two matching elements, combines the terms, and ends with a last
 * step. Engines, the reference and the checker act on these traits, never on the metric's identity.
 */
#ifndef RF_METRICS_TRAITS_H
#define RF_METRICS_TRAITS_H

#include "exact/lane.h"

typedef enum rf_term_kind {
    /* These two follow from a dot product and the rows' norms, so most engines serve them. */
    RF_TERM_PRODUCT,            /* x y */
    RF_TERM_SQUARED_DIFFERENCE, /* (x - y)^2 */
    /* The metric's header defines rf_NAME_term(x, y), and the direct engines serve it. The term
     * must be symmetric in x and y, never negative, and 0 for two zeros. It has no last step. */
    RF_TERM_OWN,
    /* An element is one bit, which is set unless it is zero. The term is 1 where the bits differ.
     */
    RF_TERM_BITS
} rf_term_kind;

/* An own term is exactly first + second, so defining one rounds nothing. Unless the metric counts,
 * each part is one of the two elements, or its negative. */
typedef struct rf_own_term {
    rf_lane first, second;
    rf_lane rounded; /* their sum rounded to f64, by the shortest way */
} rf_own_term;

/* Only own terms may have a maximum taken. */
typedef enum rf_combiner { RF_COMBINE_SUM, RF_COMBINE_MAX } rf_combiner;

typedef enum rf_last_step {
    RF_STEP_NONE,
    RF_STEP_ROOT,      /* the square root of a sum of squared differences */
    RF_STEP_NORMALISE, /* a sum of products over both rows' norms, or 0 if either norm is */
    RF_STEP_SHARE /* a count of bits over that of the bits set in either row, or 0 if none is */
} rf_last_step;

typedef struct rf_metric_traits {
    rf_term_kind term;
    rf_combiner combine;
    rf_last_step last_step;
    bool lower_is_nearer;
    /* A distance whose term is 0 for equal elements, and never falls as they move apart. */
    bool grows_apart;
    /* Two variants of a normalised sum: each row is taken less its mean; the value is 1 less it. */
    bool less_means, complement;
    bool counts;      /* every term is 0 or 1 */
    bool packed;      /* the rows are bytes, and each holds eight bits */
    rf_metric metric; /* which finds an own term. rf_traits sets it */
} rf_metric_traits;

/* Metrics that are computed alike. An engine serves a set of these. */
typedef enum rf_family {
    RF_PLAIN_PRODUCTS = 1, /* from a dot product and the rows' norms */
    RF_COMPLEMENTS = 2,
    RF_CORRELATIONS = 4,
    RF_OWN_TERMS = 8,
    RF_BIT_COUNTS = 16,
    RF_PRODUCTS = RF_PLAIN_PRODUCTS | RF_COMPLEMENTS | RF_CORRELATIONS,
    RF_ALL_FAMILIES = RF_PRODUCTS | RF_OWN_TERMS | RF_BIT_COUNTS
} rf_family;

/* The traits that decide how a value is computed, for code that is specialised on them. */
RF_INLINE rf_metric_traits rf_traits_with(rf_term_kind term, rf_last_step last_step) {
    return (rf_metric_traits){.term = term, .last_step = last_step};
}

/* Calls an inline `function`, with the sums that these traits need as a constant last argument. The
 * metric must follow from a dot product. A root changes no sum, so it is left out. So are the
 * variants of a normalised sum: they are bounded as it is, but refined as exact/moments.h says. */
#define RF_WITH_SUMS_OF(traits, function, ...)                                                     \
    ((traits).term == RF_TERM_SQUARED_DIFFERENCE                                                   \
         ? function(__VA_ARGS__, rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE))         \
     : (traits).last_step == RF_STEP_NORMALISE                                                     \
         ? function(__VA_ARGS__, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NORMALISE))               \
         : function(__VA_ARGS__, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE)))

#endif
