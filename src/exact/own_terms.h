/* Combining a metric's own terms over one pair of rows, for both devices.
 *
 * As in refine.h, an f32 result is tried plain and then doubled, and an f64 result doubled.
 *
 * Sum, plain: no term is negative, so the sum is its own size for rf_sum_error.
 * Sum, doubled: every addition is a TwoSum, and the radius gathers what the low word cannot keep.
 * So a sum that two doubles hold has a radius of 0, which settles the ties that short rows often
 * have. Maximum: rounding is monotonic, so the greatest rounded term is the rounded greatest term.
 * Plain terms are rounded to odd, for an f32 result, and doubled ones to f64. It is always settled.
 */
#ifndef RF_EXACT_OWN_TERMS_H
#define RF_EXACT_OWN_TERMS_H

#include "exact/refine.h"
#include "metrics/metrics.h"

/* It starts as zeros. */
typedef struct rf_combined {
    rf_ball total;
    rf_lane poison; /* NaN once an element is not finite */
} rf_combined;

RF_INLINE rf_combined rf_merge_combined(rf_metric_traits metric, rf_combined a, rf_combined b,
                                        bool doubled) {
    a.poison += b.poison;
    if (metric.combine == RF_COMBINE_MAX) {
        a.total.hi = rf_select(b.total.hi > a.total.hi, b.total.hi, a.total.hi);
    } else if (!doubled) {
        a.total.hi += b.total.hi;
    } else {
        const rf_ball high = rf_two_sum(a.total.hi, b.total.hi);
        const rf_ball carried = rf_two_sum(high.lo, b.total.lo),
                      low = rf_two_sum(a.total.lo, carried.hi);
        a.total =
            rf_ball_of(high.hi, low.hi,
                       a.total.radius + (b.total.radius + rf_abs(carried.lo) + rf_abs(low.lo)));
    }
    return a;
}

RF_INLINE void rf_combine(rf_metric_traits metric, rf_combined *so_far, rf_lane x, rf_lane y,
                          bool doubled) {
    const rf_own_term term = rf_own_term_of(metric.metric, x, y);
    rf_combined one = {rf_two_sum(term.first, term.second), x * 0.0 + y * 0.0};
    if (metric.combine == RF_COMBINE_MAX && !doubled)
        one.total.hi = rf_round_to_odd(term.first, term.second);
    *so_far = rf_merge_combined(metric, *so_far, one, doubled);
}

/* `depth` is as in refine.h. A doubled radius is itself a rounded sum of that depth. */
RF_INLINE rf_rounded rf_round_combined(rf_metric_traits metric, rf_combined all, double depth,
                                       bool doubled, bool wide) {
    rf_ball x = all.total;
    rf_rounded result = {wide ? x.hi : rf_narrow(x.hi), x.hi >= 0.0};
    if (metric.combine == RF_COMBINE_SUM) {
        x.radius = doubled ? x.radius * RF_HIGHER_ORDER : rf_sum_error(x.hi, depth, false);
        result = rf_ball_round(doubled && !wide ? rf_ball_flatten(rf_ball_normalise(x)) : x, wide);
    }
    const rf_lane_mask poisoned = all.poison != 0.0;
    return (rf_rounded){rf_select(poisoned, rf_splat(rf_nan()), result.value),
                        result.settled | poisoned};
}

#endif
