/* What a metric states about itself. Both C and CUDA compile this.
 *
 * A metric makes a term of each two matching elements, combines the terms, and ends with a last
 * step. Engines, the reference and the checker act on these traits, never on the metric's identity.
 */
#ifndef RF_METRICS_TRAITS_H
#define RF_METRICS_TRAITS_H

#include "exact/lane.h"

/* Both follow from a dot product and the rows' norms, so the matrix-product engines serve them. */
typedef enum rf_term_kind {
    RF_TERM_PRODUCT,           /* x y */
    RF_TERM_SQUARED_DIFFERENCE /* (x - y)^2 */
} rf_term_kind;

typedef enum rf_last_step {
    RF_STEP_NONE,
    RF_STEP_ROOT,     /* the square root of a sum of squared differences */
    RF_STEP_NORMALISE /* a sum of products over both rows' norms, or 0 if either norm is */
} rf_last_step;

typedef struct rf_metric_traits {
    rf_term_kind term;
    rf_last_step last_step;
    bool lower_is_nearer;
} rf_metric_traits;

/* The traits that decide how a value is computed, for code that is specialised on them. */
RF_INLINE rf_metric_traits rf_traits_with(rf_term_kind term, rf_last_step last_step) {
    return (rf_metric_traits){.term = term, .last_step = last_step, .lower_is_nearer = false};
}

/* Calls an inline `function`, with the sums that these traits need as a constant last argument. A
 * root changes no sum, so it is left out. */
#define RF_WITH_SUMS_OF(traits, function, ...)                                                     \
    ((traits).term == RF_TERM_SQUARED_DIFFERENCE                                                   \
         ? function(__VA_ARGS__, rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE))         \
     : (traits).last_step == RF_STEP_NORMALISE                                                     \
         ? function(__VA_ARGS__, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NORMALISE))               \
         : function(__VA_ARGS__, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE)))

#endif
