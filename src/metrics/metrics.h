/* The table of metrics, and the questions that other code may ask of one. Both C and CUDA compile
 * this, and the answers fold away where the metric is a constant. */
#ifndef RF_METRICS_METRICS_H
#define RF_METRICS_METRICS_H

#include "exact/formula.h"

#include "metrics/chebyshev.h"
#include "metrics/cosine.h"
#include "metrics/cosine_distance.h"
#include "metrics/dot.h"
#include "metrics/euclidean.h"
#include "metrics/hamming.h"
#include "metrics/jaccard.h"
#include "metrics/manhattan.h"
#include "metrics/pearson.h"
#include "metrics/sqeuclidean.h"

/* A row is a value of rf_metric and its name, as users spell it. Its header defines
 * rf_NAME_traits(). The row is an OWN_ROW if the metric has an own term. */
#define RF_METRIC_TABLE(ROW, OWN_ROW, ...)                                                         \
    ROW(RF_DOT, dot, __VA_ARGS__)                                                                  \
    ROW(RF_COSINE, cosine, __VA_ARGS__)                                                            \
    ROW(RF_SQEUCLIDEAN, sqeuclidean, __VA_ARGS__)                                                  \
    ROW(RF_EUCLIDEAN, euclidean, __VA_ARGS__)                                                      \
    OWN_ROW(RF_MANHATTAN, manhattan, __VA_ARGS__)                                                  \
    OWN_ROW(RF_CHEBYSHEV, chebyshev, __VA_ARGS__)                                                  \
    ROW(RF_PEARSON, pearson, __VA_ARGS__)                                                          \
    ROW(RF_COSINE_DISTANCE, cosine_distance, __VA_ARGS__)                                          \
    OWN_ROW(RF_HAMMING, hamming, __VA_ARGS__)                                                      \
    ROW(RF_JACCARD, jaccard, __VA_ARGS__)                                                          \
    ROW(RF_PACKED_HAMMING, packed_hamming, __VA_ARGS__)                                            \
    ROW(RF_PACKED_JACCARD, packed_jaccard, __VA_ARGS__)

/* A column of the table folds to one constant, with two bits for each metric. Looking a trait up
 * is then a shift, where a switch would put jumps in the kernels' epilogues. */
enum { RF_MOST_METRICS = 16 };
#define RF_TRAIT_BITS(value, name, trait) | (uint32_t)rf_##name##_traits().trait << 2 * (value)
#define RF_TRAIT(metric, trait)                                                                    \
    ((0 RF_METRIC_TABLE(RF_TRAIT_BITS, RF_TRAIT_BITS, trait)) >>                                   \
         2 * ((unsigned)(metric) % RF_MOST_METRICS) &                                              \
     3)

RF_INLINE rf_metric_traits rf_traits(rf_metric metric) {
    return (rf_metric_traits){.term = (rf_term_kind)RF_TRAIT(metric, term),
                              .combine = (rf_combiner)RF_TRAIT(metric, combine),
                              .last_step = (rf_last_step)RF_TRAIT(metric, last_step),
                              .lower_is_nearer = RF_TRAIT(metric, lower_is_nearer) != 0,
                              .grows_apart = RF_TRAIT(metric, grows_apart) != 0,
                              .less_means = RF_TRAIT(metric, less_means) != 0,
                              .complement = RF_TRAIT(metric, complement) != 0,
                              .counts = RF_TRAIT(metric, counts) != 0,
                              .packed = RF_TRAIT(metric, packed) != 0,
                              .metric = metric};
}

#define RF_NO_ROW(...)

/* Returns function(..., traits), with the traits as a constant, if the metric has an own term. */
#define RF_RETURN_IF_OWN(value, name, metric, function, ...)                                       \
    if ((metric) == (value))                                                                       \
        return function(__VA_ARGS__, rf_traits(value));
#define RF_RETURN_WITH_OWN_TRAITS(...) RF_METRIC_TABLE(RF_NO_ROW, RF_RETURN_IF_OWN, __VA_ARGS__)

/* The same for any metric in a constant set of families. */
#define RF_RETURN_IF_AMONG(value, name, families, ...)                                             \
    if (rf_family_of(value) & (families)) {                                                        \
        RF_RETURN_IF_OWN(value, name, __VA_ARGS__)                                                 \
    }
#define RF_RETURN_WITH_TRAITS(...)                                                                 \
    RF_METRIC_TABLE(RF_RETURN_IF_AMONG, RF_RETURN_IF_AMONG, __VA_ARGS__)

RF_INLINE rf_own_term rf_own_term_of(rf_metric metric, rf_lane x, rf_lane y) {
#define RF_RETURN_TERM(value, name, ...)                                                           \
    if (metric == (value))                                                                         \
        return rf_##name##_term(x, y);
    RF_METRIC_TABLE(RF_NO_ROW, RF_RETURN_TERM, )
#undef RF_RETURN_TERM
    (void)metric;
    return (rf_own_term){x * rf_nan(), y * rf_nan(), x * rf_nan()};
}

RF_INLINE bool rf_follows_from_dot(rf_metric metric) {
    return rf_traits(metric).term < RF_TERM_OWN;
}

RF_INLINE bool rf_counts_bits(rf_metric metric) {
    return rf_traits(metric).term == RF_TERM_BITS;
}

RF_INLINE bool rf_subtracts_means(rf_metric metric) {
    return rf_traits(metric).less_means;
}

RF_INLINE bool rf_is_complement(rf_metric metric) {
    return rf_traits(metric).complement;
}

/* Whether a pair is refined as exact/moments.h says. */
RF_INLINE bool rf_needs_moments(rf_metric metric) {
    return rf_subtracts_means(metric) || rf_is_complement(metric);
}

RF_INLINE rf_family rf_family_of(rf_metric metric) {
    if (!rf_follows_from_dot(metric))
        return rf_counts_bits(metric) ? RF_BIT_COUNTS : RF_OWN_TERMS;
    return rf_subtracts_means(metric) ? RF_CORRELATIONS
           : rf_is_complement(metric) ? RF_COMPLEMENTS
                                      : RF_PLAIN_PRODUCTS;
}

RF_INLINE bool rf_lower_is_nearer(rf_metric metric) {
    return rf_traits(metric).lower_is_nearer;
}

RF_INLINE bool rf_squares_differences(rf_metric metric) {
    return rf_traits(metric).term == RF_TERM_SQUARED_DIFFERENCE;
}

RF_INLINE bool rf_takes_root(rf_metric metric) {
    return rf_traits(metric).last_step == RF_STEP_ROOT;
}

RF_INLINE bool rf_normalises(rf_metric metric) {
    return rf_traits(metric).last_step == RF_STEP_NORMALISE;
}

/* No pair has a higher score, on the scale where higher is nearer and distances are negated. */
RF_INLINE double rf_highest_score(rf_metric metric) {
    return rf_lower_is_nearer(metric) ? 0 : rf_normalises(metric) ? 1 : rf_infinity();
}

/* The formula that keeps these sums and ends with this step. Own terms have one sum, which is
 * rounded as a dot product is. */
RF_INLINE rf_formula rf_formula_of(rf_metric_traits traits) {
    if (traits.term == RF_TERM_SQUARED_DIFFERENCE)
        return traits.last_step == RF_STEP_ROOT ? RF_FORMULA_EUCLIDEAN : RF_FORMULA_SQEUCLIDEAN;
    return traits.last_step == RF_STEP_NORMALISE ? RF_FORMULA_COSINE : RF_FORMULA_DOT;
}

RF_INLINE rf_formula rf_metric_formula(rf_metric metric) {
    return rf_formula_of(rf_traits(metric));
}

#endif
