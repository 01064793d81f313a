/* Refining the variants of a cosine, for both devices. Five sums serve both:
 *
 *     D = sum (x - y)^2,  A = sum x^2,  B = sum y^2,  X = sum x,  Y = sum y
 *
 *     1 - cosine  = (D - (sqrt A - sqrt B)^2) / (2 sqrt(A B))
 *     correlation = (n (A + B - D) - 2 X Y) / (2 sqrt((n A - X^2) (n B - Y^2)))
 *
 * Between near twins D is small and nothing cancels against 1, and between equal rows it is exactly
 * 0. A column of zeros adds to no sum, so padding and sparse rows need no care. Where a large mean
 * does cancel, the balls show it, and doubled sums follow. */
#ifndef RF_EXACT_MOMENTS_H
#define RF_EXACT_MOMENTS_H

#include "exact/refine.h"

enum { RF_MOMENT_SUMS = 5 };

/* A correlation is the same if each row is first taken less a number of its own, and with one of
 * its elements a large mean cancels no longer. Each difference is then off by u of itself. That
 * moves A and B by 2 u of themselves, X and Y by u of their sizes, and A + B - D, which is twice
 * the dot product, by 2 u of A + B. So it counts as this much more depth. Whole numbers stay whole.
 */
enum { RF_SHIFT_DEPTH = 2 };

/* The traits that stand for these sums, in code that is specialised on them. */
RF_INLINE rf_metric_traits rf_moments_kind(void) {
    return rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NORMALISE);
}

RF_INLINE bool rf_is_moments_kind(rf_metric_traits kind) {
    return kind.term == RF_TERM_SQUARED_DIFFERENCE && kind.last_step == RF_STEP_NORMALISE;
}

/* Adds to an open total. A plain one keeps no sizes. */
RF_INLINE void rf_add_element(rf_ball *total, rf_lane x, bool doubled) {
    const rf_ball next = rf_two_sum(total->hi, x);
    total->hi = next.hi;
    if (doubled) {
        total->lo += next.lo;
        total->radius += rf_abs(next.lo);
    }
}

/* n A - X^2, which is n times the sum of squares about the mean. */
RF_INLINE rf_ball rf_spread_about_mean(rf_ball squares, rf_ball total, double count, bool wide) {
    return rf_ball_add(rf_ball_multiply(squares, rf_exactly(rf_splat(count)), wide),
                       rf_ball_scale(rf_ball_multiply(total, total, wide), -1), wide);
}

RF_INLINE rf_ball rf_ball_subtract(rf_ball a, rf_ball b, bool wide) {
    return rf_ball_add(a, rf_ball_scale(b, -1), wide);
}

/* The metric's ball, from normalised ones around the sums. */
RF_INLINE rf_ball rf_moments_ball(rf_metric_traits metric, const rf_ball *sums, double count,
                                  bool wide) {
    const rf_ball a =
        metric.less_means ? rf_spread_about_mean(sums[1], sums[3], count, wide) : sums[1];
    const rf_ball b =
        metric.less_means ? rf_spread_about_mean(sums[2], sums[4], count, wide) : sums[2];
    const rf_ball over_a = rf_ball_inverse_sqrt(a, wide);
    const rf_ball over_twice_b = rf_ball_inverse_sqrt(rf_ball_scale(b, 4), wide);
    rf_ball first = sums[0], left, right;
    if (metric.less_means) {
        const rf_ball twice_dot =
            rf_ball_subtract(rf_ball_add(sums[1], sums[2], wide), sums[0], wide);
        first = rf_ball_multiply(twice_dot, rf_exactly(rf_splat(count)), wide);
        left = rf_ball_scale(sums[3], 2);
        right = sums[4];
    } else {
        left = right =
            rf_ball_subtract(rf_ball_multiply(a, over_a, wide),
                             rf_ball_scale(rf_ball_multiply(b, over_twice_b, wide), 2), wide);
    }
    const rf_ball above = rf_ball_subtract(first, rf_ball_multiply(left, right, wide), wide);
    const rf_ball x = rf_ball_multiply(rf_ball_multiply(above, over_a, wide), over_twice_b, wide);
    if (metric.less_means)
        return x;
    const rf_lane_mask empty = rf_ball_is_zero(a) | rf_ball_is_zero(b);
    const rf_lane_mask unknown =
        ((empty | rf_ball_is_zero(sums[0])) & (sums[0].hi < rf_infinity())) == 0;
    return rf_ball_of(rf_select(unknown, x.hi, rf_only_if(empty, rf_splat(1))),
                      rf_only_if(unknown, x.lo), rf_only_if(unknown, x.radius));
}

/* Rounds the metric from open sums of that depth, over `count` columns. Plain sums need no sizes: a
 * sum of squares is its own, and those of X add up to at most sqrt(n A). Plain sums for a `wide`
 * result must be of whole numbers. Below 2^53 those are exact, and X is no larger than A. */
RF_INLINE rf_rounded rf_finish_moments(rf_metric_traits metric, const rf_ball *open, double depth,
                                       double count, bool doubled, bool wide) {
    rf_ball sums[RF_MOMENT_SUMS];
    for (int s = 0; s < RF_MOMENT_SUMS; s++) {
        rf_ball sum = open[s];
        if (!doubled)
            sum.radius = s < 3 ? sum.hi : rf_sqrt(open[s - 2].hi * count);
        sums[s] = doubled ? rf_ball_normalise(rf_close_sum(sum, depth, true, true))
                  : wide  ? rf_exactly(sum.hi)
                          : rf_close_sum(sum, depth, false, false);
    }
    if (!doubled && !wide)
        return rf_ball_round(rf_moments_ball(metric, sums, count, false), false);
    const rf_ball x = rf_moments_ball(metric, sums, count, true);
    rf_rounded result = wide ? rf_ball_round(x, true) : rf_ball_round(rf_ball_flatten(x), false);
    if (!doubled)
        result.settled &= open[0].hi + open[1].hi + open[2].hi < 0x1p53;
    return result;
}

#endif
