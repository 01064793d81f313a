/* Lifted sums: doubled sums in a third of the steps, which cannot tell that they are exact.
 *
 * A first pass finds s, the sizes of a lane's n terms. The high word then starts from 4 s and stays
 * between 2.9 s and 5.1 s. So the difference of two of its values is exact, and one FMA gives what
 * an addition lost, which is below 6 u s. If s is so small that underflow spoils it, all those
 * values are subnormal, and their differences exact too. The low word also gets twice `crossed`:
 * 2 hi lo of each squared difference, as in refine.h, or the low part of each own term. That is at
 * most 2 u s in all. So 6 (n + 1) u s covers the sizes of the low word's terms, and none meets more
 * roundings than in a doubled sum of the row. An element that is not finite makes s so. */
#ifndef RF_CPU_SEARCH_LIFTED_H
#define RF_CPU_SEARCH_LIFTED_H

#include "cpu/search/sums.h"

#define RF_LIFT 4.0
#define RF_LIFTED_ERROR 6.0

/* A high word overflows before its sum does, but only if 5.1 s would, so s is then above this. */
#define RF_LEAST_OVERFLOWING 0x1p1021

typedef struct rf_lifted {
    rf_lane hi[3], lo[3], crossed;
} rf_lifted;

RF_INLINE void rf_lift_product(rf_lane *hi, rf_lane *lo, rf_lane x, rf_lane y) {
    const rf_lane before = *hi;
    *hi = rf_fma(x, y, before);
    *lo += rf_fma(x, y, before - *hi);
}

/* |x - y| by TwoSum. Two of its steps go to the multipliers, since the adders are the busier. */
RF_INLINE rf_ball rf_exact_gap(rf_lane x, rf_lane y) {
    const rf_lane greater = rf_larger(x, y), lesser = rf_smaller(x, y), gap = greater - lesser;
    const rf_lane taken = greater - gap, kept = rf_fma(taken, rf_splat(1), gap);
    return rf_ball_of(gap, rf_fma(lesser, rf_splat(-1), taken) + (greater - kept), rf_splat(0));
}

/* Adds a vector's terms, or in the first pass their sizes. */
RF_INLINE void rf_lift_terms(rf_lifted *sums, rf_lane x, rf_lane y, rf_metric_traits kind,
                             bool sizes) {
    if (kind.term == RF_TERM_OWN) {
        const rf_own_term own = rf_own_term_of(kind.metric, x, y);
        const bool absolute =
            rf_has_absolute_terms(kind); /* then finite only if both elements are */
        const rf_ball term = absolute ? rf_exact_gap(x, y) : rf_two_sum(own.first, own.second);
        if (!sizes)
            sums->crossed = rf_fma(term.lo, rf_splat(0.5), sums->crossed);
        x = !sizes ? term.hi : absolute ? own.rounded : own.rounded + (x * 0.0 + y * 0.0);
        y = rf_splat(1);
    } else if (kind.term == RF_TERM_SQUARED_DIFFERENCE) {
        const rf_ball difference = rf_two_sum(x, -y);
        x = y = difference.hi;
        if (!sizes)
            sums->crossed = rf_fma(x, difference.lo, sums->crossed);
    }
    RF_UNROLL
    for (int s = 0; s < rf_sums_of_kind(kind); s++) {
        const rf_lane left = s == 2 ? y : x, right = s == 1 ? x : y;
        const bool positive = s > 0 || kind.term != RF_TERM_PRODUCT;
        if (sizes)
            sums->hi[s] += positive ? left * right : rf_abs(left * right);
        else
            rf_lift_product(&sums->hi[s], &sums->lo[s], left, right);
    }
}

/* Whether a kind's doubled sums can be lifted. */
RF_INLINE bool rf_can_lift(rf_metric_traits kind) {
    return RF_HAS_FMA && kind.combine == RF_COMBINE_SUM && !rf_is_moments_kind(kind);
}

/* The radius of an open sum of `terms` terms with those sizes. */
RF_INLINE rf_lane rf_lifted_radius(rf_lane sizes, int64_t terms) {
    return sizes * ((double)(terms + 1) * RF_LIFTED_ERROR * RF_UNIT) + RF_UNDERFLOW;
}

#endif
