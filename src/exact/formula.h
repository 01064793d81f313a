/* The formulas that rowfold rounds, and the rules for choosing an extreme. */
#ifndef RF_EXACT_FORMULA_H
#define RF_EXACT_FORMULA_H

#include "exact/portable.h"

/* Those of one row are in the order of rf_reduction. Those of two rows follow them, and
 * rf_formula_of finds the one that suits a metric's traits. */
typedef enum rf_formula {
    RF_FORMULA_SUM,
    RF_FORMULA_MEAN,
    RF_FORMULA_VAR,
    RF_FORMULA_STD,
    RF_FORMULA_NORM,
    RF_FORMULA_DOT,
    RF_FORMULA_COSINE,
    RF_FORMULA_SQEUCLIDEAN,
    RF_FORMULA_EUCLIDEAN,
    RF_FORMULA_WEIGHTED_MEAN /* the second row holds the weights */
} rf_formula;

RF_INLINE bool rf_is_extreme(rf_reduction reduction) {
    return reduction >= RF_MIN;
}

RF_INLINE bool rf_seeks_maximum(rf_reduction reduction) {
    return reduction == RF_MAX || reduction == RF_ARGMAX;
}

/* For a reduction that is not an extreme. */
RF_INLINE rf_formula rf_reduction_formula(rf_reduction reduction) {
    return (rf_formula)reduction;
}

RF_INLINE bool rf_sums_differences(rf_formula formula) {
    return formula == RF_FORMULA_SQEUCLIDEAN || formula == RF_FORMULA_EUCLIDEAN;
}

/* Whether it takes two rows. */
RF_INLINE bool rf_is_paired(rf_formula formula) {
    return formula >= RF_FORMULA_DOT;
}

/* A candidate for min, max, argmin or argmax. An index of -1 means none yet. */
typedef struct rf_extreme {
    double value;
    int64_t index;
} rf_extreme;

RF_INLINE rf_extreme rf_no_extreme(void) {
    const rf_extreme none = {rf_nan(), -1};
    return none;
}

/* The first NaN wins, else the first extreme. Commutative and associative, so any split agrees. */
RF_INLINE rf_extreme rf_choose_extreme(rf_extreme a, rf_extreme b, bool maximum) {
    if (a.index < 0 || b.index < 0)
        return a.index < 0 ? b : a;
    if (rf_is_nan(a.value) != rf_is_nan(b.value))
        return rf_is_nan(a.value) ? a : b;
    if (a.value < b.value || a.value > b.value)
        return (a.value > b.value) == maximum ? a : b;
    return a.index < b.index ? a : b;
}

/* The same where the values may be rounded integers: `lead` is a's remainder less b's. */
RF_INLINE rf_extreme rf_choose_rounded(rf_extreme a, rf_extreme b, double lead, bool maximum) {
    if (a.value == b.value && lead != 0)
        return (lead > 0) == maximum ? a : b;
    return rf_choose_extreme(a, b, maximum);
}

#endif
