/* Adding up the terms of one pair of rows, and the error of that sum, for both devices.
 *
 * A plain sum is one f64. A doubled sum is a double-double: TwoSum and TwoProduct make its high
 * word exact, so only the errors that gather in its low word are rounded. Distances are summed from
 * differences, so they never cancel.
 *
 * While a sum is open, its radius holds the sizes of what is rounded in it: its terms if it is
 * plain, and those errors if it is doubled. A caller that bounds the sizes by the rows' norms
 * instead ignores the radius, and the compiler drops that work. */
#ifndef RF_EXACT_REFINE_H
#define RF_EXACT_REFINE_H

#include "exact/finish.h"
#include "metrics/traits.h"

/* (1 + u)^n - 1 < n u (1 + 2^-20) for n <= 2^33. Twice that also covers a computed sum standing for
 * the exact one, and the roundings in the bound. */
#define RF_HIGHER_ORDER (1 + 0x1p-18)

/* The most that rounding changes a sum of things whose sizes add up to `sizes`, underflow aside.
 * `depth` is the most additions that any one term passes through, in whatever order and grouping,
 * and is below 2^32. A plain term is rounded at most depth + 1 times, its product included. A low
 * word takes at most two additions for each of the high word's, so twice as many. */
RF_INLINE rf_lane rf_sum_error(rf_lane sizes, double depth, bool doubled) {
    const double relative = (depth + 1) * RF_UNIT * RF_HIGHER_ORDER;
    return sizes * (doubled ? 2 * relative : relative);
}

/* A product so small that its error may underflow adds RF_UNDERFLOW to the sizes, so that the sum
 * is not taken for exact. */
RF_INLINE void rf_add_product(rf_ball *sum, rf_lane x, rf_lane y, bool doubled) {
    if (!doubled) {
#ifdef __CUDACC__
        sum->hi = fma(x, y, sum->hi);
#else
        sum->hi += x * y; /* not every processor has an FMA */
#endif
        sum->radius += rf_abs(x * y);
        return;
    }
    const rf_ball product = rf_two_product(x, y), next = rf_two_sum(sum->hi, product.hi);
    const rf_lane_mask tiny = (rf_abs(product.hi) < RF_SAFE_SIZE) & (x != 0.0) & (y != 0.0);
    sum->hi = next.hi;
    sum->lo += next.lo + product.lo;
    sum->radius += rf_abs(next.lo) + rf_abs(product.lo) + rf_only_if(tiny, rf_splat(RF_UNDERFLOW));
}

/* Adds x y or (x - y)^2. The latter adds 2 to the depth. Plain, its difference is rounded and
 * counts twice in the square. Doubled, (hi + lo)^2 = hi^2 + (2 hi + lo) lo with |lo| <= u |hi|: 2
 * hi lo is rounded, and lo^2 is dropped. */
RF_INLINE void rf_add_term(rf_ball *sum, rf_term_kind term, rf_lane x, rf_lane y, bool doubled) {
    if (term == RF_TERM_PRODUCT) {
        rf_add_product(sum, x, y, doubled);
        return;
    }
    const rf_ball difference = rf_two_sum(x, -y);
    rf_add_product(sum, difference.hi, difference.hi, doubled);
    if (doubled) {
        const rf_lane rest = 2.0 * difference.hi * difference.lo;
        sum->lo += rest;
        sum->radius += rf_abs(rest) + rf_only_if(difference.lo != 0.0, rf_splat(RF_UNDERFLOW));
    }
}

/* Joins two open doubled sums, which adds 1 to the depth. */
RF_INLINE rf_ball rf_merge_doubled(rf_ball sum, rf_ball other) {
    const rf_ball next = rf_two_sum(sum.hi, other.hi);
    return rf_ball_of(next.hi, sum.lo + (other.lo + next.lo),
                      sum.radius + (other.radius + rf_abs(next.lo)));
}

/* The ball around an open sum that is complete. It is wide if `wide`, which takes a doubled sum. */
RF_INLINE rf_ball rf_close_sum(rf_ball sum, double depth, bool doubled, bool wide) {
    if (!doubled)
        return rf_ball_of(sum.hi, rf_splat(0), rf_sum_error(sum.radius, depth, false));
    const rf_lane underflow = rf_only_if(sum.radius != 0.0, rf_splat(RF_UNDERFLOW));
    sum.radius = rf_sum_error(sum.radius, depth, true) + underflow;
    return wide ? sum : rf_ball_flatten(rf_ball_normalise(sum));
}

#endif
