/* Lower bounds on a distance from bounding boxes, for k-d trees and tiles on both devices.
 *
 * A box has the least and the greatest element of some finite rows, for each column. One row is a
 * box too. Rows that are not finite are left out, since they match nothing.
 *
 * The *gap* of two boxes is the metric of their two nearest points before its last step, computed
 * in f64: start from 0, and call rf_box_add for each column, in any order. Then, for a row in one
 * box and a row in the other, with their distance rounded to the result type:
 *
 *     distance <= threshold   implies   gap <= rf_box_limit(threshold)
 *     distance >= rf_box_least_value(gap)
 *
 * So a search skips what has gap > limit, and loses no pair that ties with the threshold.
 *
 * Proof. In each column the nearest points lie between the two rows' elements, or are equal. A term
 * never falls as its elements move apart, so the exact gap G is at most the rows' exact sum or
 * maximum S. No term is negative. With n columns, one is rounded at most n + 2 times: its
 * difference, which counts twice in a square, that square, and n - 1 additions. Only a square can
 * lose more to underflow, and at most 2^-1075. So unless it overflows,
 *
 *     gap <= S (1 + u)^(n + 2) + n 2^-1074.                                                     (1)
 *
 * If it does overflow, the right side of (1) is beyond the largest double. */
#ifndef RF_EXACT_BOX_H
#define RF_EXACT_BOX_H

#include "exact/ball.h"
#include "metrics/metrics.h"

RF_INLINE bool rf_has_box_bound(rf_metric metric) {
    return rf_traits(metric).grows_apart;
}

/* Whether boxes can be expected to rule many rows out. A count is 0 for any column that a box
 * spans, so they do that only in a few columns. */
RF_INLINE bool rf_boxes_prune(rf_metric metric, int64_t cols) {
    return !rf_traits(metric).counts || cols <= 4;
}

/* Adds a column to the gap of two rows. */
RF_INLINE rf_lane rf_box_add_points(rf_metric_traits metric, rf_lane gap, rf_lane x, rf_lane y) {
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE)
        return rf_multiply_add(x - y, x - y, gap);
    const rf_lane term = rf_own_term_of(metric.metric, x, y).rounded;
    return metric.combine == RF_COMBINE_MAX ? rf_select(term > gap, term, gap) : gap + term;
}

/* The point of low..high that is nearest to x. */
RF_INLINE rf_lane rf_box_clamp(rf_lane x, rf_lane low, rf_lane high) {
    return rf_lesser(high, rf_select(low > x, low, x));
}

/* Adds a column to the gap of a row and a box. */
RF_INLINE rf_lane rf_box_add_point(rf_metric_traits metric, rf_lane gap, rf_lane x, rf_lane low,
                                   rf_lane high) {
    return rf_box_add_points(metric, gap, x, rf_box_clamp(x, low, high));
}

/* Adds a column to the gap of two boxes. */
RF_INLINE rf_lane rf_box_add(rf_metric_traits metric, rf_lane gap, rf_lane low, rf_lane high,
                             rf_lane other_low, rf_lane other_high) {
    return rf_box_add_point(metric, gap, rf_box_clamp(other_low, low, high), other_low, other_high);
}

/* For fewer than 2^32 columns this exceeds (1 + u)^(n + 12), even as rounded. That is the n + 2 of
 * (1), and 10 for the roundings that the two functions below count. */
RF_INLINE double rf_box_slack(int64_t cols) {
    return 1 + (double)(cols + 8) * (2 * RF_UNIT);
}

/* `threshold` is a value of the result type, which is f64 if `wide`, else f32.
 *
 * Rounding is monotonic, so an exact distance that rounds to the threshold or below is at most the
 * edge: the midpoint to the next f32, which a double holds, or threshold (1 + u) + 2^-1075 for f64.
 * S is at most the edge, or its square under a root. That 1 + u counts twice, and squaring,
 * scaling and adding round once each. RF_UNDERFLOW covers every 2^-1075, here and in (1). */
RF_INLINE double rf_box_limit(rf_metric_traits metric, double threshold, int64_t cols, bool wide) {
    if (threshold < 0)
        return -1;
    double edge = fabs(threshold);
    if (!wide && edge < rf_infinity())
        edge = (edge + (double)rf_from_bits32(rf_bits32((float)edge) + 1)) / 2;
    if (metric.last_step == RF_STEP_ROOT)
        edge *= edge;
    return edge * rf_box_slack(cols) + RF_UNDERFLOW;
}

/* Solves (1) for S. Subtracting and dividing round once each, and a root's rounding counts twice.
 * What is left is at most the exact distance, and rounding both keeps their order. */
RF_INLINE double rf_box_least_value(rf_metric_traits metric, double gap, int64_t cols, bool wide) {
    const double finite = gap < 0x1p1023 ? gap : 0x1p1023;
    double least = finite < 2 * RF_UNDERFLOW ? 0 : (finite - RF_UNDERFLOW) / rf_box_slack(cols);
    if (metric.last_step == RF_STEP_ROOT)
        least = sqrt(least);
    return wide ? least : (double)(float)least;
}

/* The gap of two rows bounds their distance from above too, since every rounding that (1) counts is
 * as small the other way: gap >= S (1 - u)^(n + 2) - n 2^-1074. The same steps then solve for S. */
RF_INLINE double rf_box_greatest_value(rf_metric_traits metric, double gap, int64_t cols,
                                       bool wide) {
    double most = (gap + RF_UNDERFLOW) * rf_box_slack(cols);
    if (metric.last_step == RF_STEP_ROOT)
        most = sqrt(most);
    return wide ? most : (double)(float)most;
}

#endif
