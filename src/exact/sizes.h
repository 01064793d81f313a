/* Distances between sparse rows, from each row's size and the columns that both have.
 *
 * A row's *size* is its distance from a row of zeros, before the metric's last step. The metric
 * must have a box bound. If two rows have no column in common, their exact sum or maximum S is the
 * sum or maximum of their sizes. So a lower bound on the sizes gives a gap, as box.h defines it.
 *
 * Otherwise a sum is S = T + P - N. T is the two sizes, P the terms of the m shared columns, and N
 * their terms with 0, which T counted. Each part is rounded at most m + 6 times, so it is within
 * e = 1.01 (m + 6) u of itself. If N is first enlarged by 1 + 3 e, the computed sum is at most
 * (T + P) (1 + e) - N (1 + e) = S (1 + e), however much cancels. That is again a gap, of
 * rf_shared_depth(m) columns, unless it overflows. For a maximum, P alone is one. */
#ifndef RF_EXACT_SIZES_H
#define RF_EXACT_SIZES_H

#include "exact/box.h"
#include "exact/finish.h"

/* Whether one normalised double-double is less than another. */
RF_INLINE bool rf_is_below(rf_ball x, rf_ball y) {
    return x.hi < y.hi || (x.hi == y.hi && x.lo < y.lo);
}

/* Sizes are wide, normalised balls. */
RF_INLINE rf_ball rf_join_sizes(rf_metric_traits metric, rf_ball x, rf_ball y) {
    if (metric.combine != RF_COMBINE_MAX)
        return rf_ball_add(x, y, true);
    const rf_ball greater = rf_is_below(x, y) ? y : x;
    return rf_ball_of(greater.hi, greater.lo, x.radius > y.radius ? x.radius : y.radius);
}

/* The size of one finite element. */
RF_INLINE rf_ball rf_size_of(rf_metric_traits metric, double x) {
    if (metric.term == RF_TERM_OWN) {
        const rf_own_term term = rf_own_term_of(metric.metric, x, 0);
        return rf_two_sum(term.first, term.second);
    }
    rf_ball square = rf_two_product(x, x);
    square.radius = square.hi < RF_SAFE_SIZE && x != 0 ? RF_UNDERFLOW : 0;
    return square;
}

/* An exact size that is no greater, and below 2^1000, so that two can be added. */
RF_INLINE rf_ball rf_size_floor(rf_ball size) {
    const rf_ball lowered = rf_two_sum(size.hi, size.lo - rf_margin(size.lo, size.radius));
    return lowered.hi > 0 && lowered.hi < 0x1p1000 ? lowered : rf_exactly(0);
}

/* The distance of two rows with no column in common. It never falls as a size grows. */
RF_INLINE rf_rounded rf_round_sizes(rf_metric_traits metric, rf_ball x, rf_ball y, bool wide) {
    const rf_ball sum = rf_join_sizes(metric, x, y), none = rf_exactly(0);
    const rf_formula formula = rf_formula_of(metric);
    return wide ? rf_finish(formula, true, sum, none, none, 0, 0)
                : rf_finish(formula, false, rf_ball_flatten(sum), none, none, 0, 0);
}

/* The gap of two such rows, from the high words of their floors. It is rounded twice. */
RF_INLINE double rf_disjoint_gap(rf_metric_traits metric, double x, double y) {
    return metric.combine == RF_COMBINE_MAX ? (x > y ? x : y) : x + y;
}

/* For fewer than 2^32 shared columns. */
RF_INLINE int64_t rf_shared_depth(int64_t shared) {
    return 2 * shared + 6;
}

RF_INLINE double rf_shared_enlargement(int64_t shared) {
    return 1 + (double)(shared + 6) * (4 * RF_UNIT);
}

/* Adds a shared column to P - N, which starts from 0. */
RF_INLINE double rf_add_shared(rf_metric_traits metric, double sum, double x, double y,
                               double enlargement) {
    if (metric.combine == RF_COMBINE_MAX)
        return rf_box_add_points(metric, sum, x, y);
    const double counted = rf_box_add_points(metric, rf_box_add_points(metric, 0, x, 0), 0, y);
    return sum + (rf_box_add_points(metric, 0, x, y) - counted * enlargement);
}

/* The gap of two rows that share columns, from that sum and the high words of their floors. */
RF_INLINE double rf_shared_gap(rf_metric_traits metric, double sum, double x, double y) {
    const double gap = metric.combine == RF_COMBINE_MAX ? sum : x + y + sum;
    return gap < rf_infinity() ? gap : 0;
}

#endif
