/* Ball arithmetic: a computed number with a proven distance to the exact one.
 *
 * The exact value lies within `radius` of hi + lo. A radius of 0 means that nothing was rounded,
 * and operations keep it 0 where they can, because no margin settles a result that is exactly on a
 * tie. Overflow makes some part infinite or NaN, and such a ball settles nothing.
 *
 * `wide` is a constant at each use. Wide balls are double-doubles, for f64 results. Narrow ones
 * have lo = 0, for f32 results; they come from f32 data, whose sums, products and residuals all lie
 * within 2^-900..2^900, so underflow needs no allowance there.
 *
 * All of it needs round-to-nearest. u is 2^-53, the relative error of one operation. */
#ifndef RF_EXACT_BALL_H
#define RF_EXACT_BALL_H

#include "exact/lane.h"

#define RF_UNIT 0x1p-53

/* A radius is a sum of products of non-negative numbers, itself rounded fewer than 16 times. This
 * factor, 1 + 32 u, puts it back above the true one. */
#define RF_OUTWARD (1 + 0x1p-48)

/* An operation that underflows errs by at most 2^-1075. This covers 2^75 of them. */
#define RF_UNDERFLOW 0x1p-1000

/* From here up, the residual of a product or a root is far from underflow: 2^-106 of it is normal.
 */
#define RF_SAFE_SIZE 0x1p-880

/* The terms of order u^2 that one double-double operation drops or rounds. Each use counts its own,
 * and none exceeds 12 u^2; this is 16 u^2. */
#define RF_SECOND_ORDER 0x1p-102

typedef struct rf_ball {
    rf_lane hi, lo, radius;
} rf_ball;

RF_INLINE rf_ball rf_ball_of(rf_lane hi, rf_lane lo, rf_lane radius) {
    const rf_ball ball = {hi, lo, radius};
    return ball;
}

RF_INLINE rf_ball rf_exactly(rf_lane x) {
    return rf_ball_of(x, rf_splat(0), rf_splat(0));
}

/* a + b, as an error-free transformation (Knuth's TwoSum). */
RF_INLINE rf_ball rf_two_sum(rf_lane a, rf_lane b) {
    const rf_lane sum = a + b, from_b = sum - a;
    return rf_ball_of(sum, (a - (sum - from_b)) + (b - from_b), rf_splat(0));
}

/* The double next to a + b whose last bit is odd, unless that sum is a double. Rounding it to f32
 * gives what rounding the sum would. */
RF_INLINE rf_lane rf_round_to_odd(rf_lane a, rf_lane b) {
    const rf_ball sum = rf_two_sum(a, b);
    const rf_lane_mask below = sum.lo<0.0, above = sum.lo> 0.0;
    return rf_make_odd(sum.hi, (below & (sum.hi > 0.0)) | (above & (sum.hi < 0.0)), below | above);
}

/* a * b, likewise (TwoProduct), unless the residual underflows. */
RF_INLINE rf_ball rf_two_product(rf_lane a, rf_lane b) {
    const rf_lane product = a * b;
    return rf_ball_of(product, rf_fma(a, b, -product), rf_splat(0));
}

/* The same ball with |lo| <= u |hi|, which the wide operations below need of their inputs. */
RF_INLINE rf_ball rf_ball_normalise(rf_ball x) {
    const rf_ball centre = rf_two_sum(x.hi, x.lo);
    return rf_ball_of(centre.hi, centre.lo, x.radius);
}

/* A narrow ball that holds a normalised wide one. */
RF_INLINE rf_ball rf_ball_flatten(rf_ball x) {
    return rf_ball_of(x.hi, rf_splat(0), (x.radius + rf_abs(x.lo)) * RF_OUTWARD);
}

/* The ball around hi + [down, up], from sums that were rounded down and up. Narrow: hi is unused.
 */
RF_INLINE rf_ball rf_ball_between(rf_lane hi, rf_lane down, rf_lane up, bool wide) {
    const rf_lane radius = (up - down) * RF_OUTWARD;
    return wide ? rf_ball_of(hi, down, radius) : rf_ball_of(down, rf_splat(0), radius);
}

/* x times a power of two of size 1 or more, which rounds nothing. */
RF_INLINE rf_ball rf_ball_scale(rf_ball x, double power) {
    return rf_ball_of(x.hi * power, x.lo * power, x.radius * fabs(power));
}

RF_INLINE rf_lane_mask rf_ball_is_zero(rf_ball x) {
    return rf_abs(x.hi) + x.radius == 0.0;
}

/* Every rounding error is known exactly, and what is not kept goes into the radius. */
RF_INLINE rf_ball rf_ball_add(rf_ball a, rf_ball b, bool wide) {
    const rf_ball high = rf_two_sum(a.hi, b.hi);
    if (!wide)
        return rf_ball_flatten(rf_ball_of(high.hi, high.lo, a.radius + b.radius));
    const rf_ball low = rf_two_sum(a.lo, b.lo), middle = rf_two_sum(high.lo, low.hi);
    const rf_lane radius = a.radius + b.radius + rf_abs(low.lo) + rf_abs(middle.lo);
    return rf_ball_normalise(rf_ball_of(high.hi, middle.hi, radius * RF_OUTWARD));
}

RF_INLINE rf_ball rf_ball_multiply(rf_ball a, rf_ball b, bool wide) {
    const rf_ball high = rf_two_product(a.hi, b.hi);
    const rf_lane carried = rf_abs(a.hi) * b.radius + a.radius * (rf_abs(b.hi) + b.radius);
    if (!wide)
        return rf_ball_flatten(rf_ball_of(high.hi, high.lo, carried));
    /* The two FMAs err by 2 u^2 and 3 u^2 of the product, and the dropped a.lo * b.lo is u^2. None
     * of that happens when two plain doubles are multiplied far from underflow, or one is zero. */
    const rf_lane lo = rf_fma(a.hi, b.lo, rf_fma(a.lo, b.hi, high.lo)), size = rf_abs(high.hi);
    const rf_lane_mask plain = rf_abs(a.lo) + rf_abs(b.lo) + a.radius + b.radius == 0.0;
    const rf_lane_mask exact =
        (plain & (size >= RF_SAFE_SIZE)) | rf_ball_is_zero(a) | rf_ball_is_zero(b);
    const rf_lane radius = (carried + size * RF_SECOND_ORDER + RF_UNDERFLOW) * RF_OUTWARD;
    return rf_ball_normalise(rf_ball_of(high.hi, lo, rf_only_if(exact == 0, radius)));
}

/* The quotient in hi and the remainder in lo. One Newton step brings the quotient within a unit in
 * the last place, and onto the true one if that is a double. The remainder is then fewer than 2^53
 * such units, so it is exact. */
RF_INLINE rf_ball rf_divide_by_count(rf_lane x, rf_lane count, rf_lane inverse) {
    const rf_lane rough = x * inverse;
    const rf_lane quotient = rf_fma(rf_fma(-rough, count, x), inverse, rough);
    return rf_ball_of(quotient, rf_fma(-quotient, count, x), rf_splat(0));
}

/* x / count, for a whole number from 1 to 2^53. What is left undivided goes into the radius. */
RF_INLINE rf_ball rf_ball_divide(rf_ball x, rf_lane count, bool wide) {
    const rf_lane inverse = 1.0 / count;
    const rf_ball high = rf_divide_by_count(x.hi, count, inverse);
    if (!wide)
        return rf_ball_of(high.hi, rf_splat(0),
                          (x.radius + rf_abs(high.lo)) * inverse * RF_OUTWARD);
    const rf_ball rest = rf_two_sum(high.lo, x.lo);
    const rf_ball low = rf_divide_by_count(rest.hi, count, inverse);
    const rf_lane left = x.radius + rf_abs(rest.lo) + rf_abs(low.lo);
    const rf_lane radius = (left * inverse + RF_UNDERFLOW) * RF_OUTWARD;
    return rf_ball_normalise(rf_ball_of(high.hi, low.hi, rf_only_if(left != 0.0, radius)));
}

/* a / b, for normalised wide balls. It is q + (a - q b) / b for any q. If b is within a relative
 * drift d <= 1/4 of b.hi, dividing by that instead, and rounding, errs by (d + u) of the
 * correction, and the rest's own error is divided too. The factor 2 covers 1 / (1 - d) and the
 * radius's roundings. */
RF_INLINE rf_ball rf_ball_quotient(rf_ball a, rf_ball b) {
    const rf_lane rough = a.hi / b.hi, size = rf_abs(b.hi);
    const rf_ball rest = rf_ball_add(a, rf_ball_multiply(rf_exactly(-rough), b, true), true);
    const rf_lane lo = rest.hi / b.hi, drift = (rf_abs(b.lo) + b.radius) / size;
    const rf_lane error =
        (rf_abs(rest.lo) + rest.radius) / size + rf_abs(lo) * (drift + RF_UNIT) + RF_UNDERFLOW;
    const rf_lane radius = rf_only_if(rf_ball_is_zero(rest) == 0, 2.0 * error);
    return rf_ball_normalise(
        rf_ball_of(rough, lo, rf_select(drift <= 0.25, radius, rf_splat(rf_infinity()))));
}

/* The root of a value known not to be negative: |sqrt(v) - s| <= |v - s^2| / s for any s > 0. */
RF_INLINE rf_ball rf_ball_sqrt(rf_ball x, bool wide) {
    const rf_lane root = rf_sqrt(x.hi), residual = rf_fma(-root, root, x.hi), inverse = 1.0 / root;
    const rf_lane_mask nonzero = rf_ball_is_zero(x) == 0;
    if (!wide)
        return rf_ball_of(
            root, rf_splat(0),
            rf_only_if(nonzero, (x.radius + rf_abs(residual)) * inverse * RF_OUTWARD));
    /* residual + x.lo is at most 3 u of x. Three roundings of it make 9 u^2, and the square of the
     * correction is 2.25 u^2. */
    const rf_lane lo = (residual + x.lo) * inverse * 0.5;
    const rf_lane radius =
        rf_select(x.hi >= RF_SAFE_SIZE, (x.radius + x.hi * RF_SECOND_ORDER) * inverse * RF_OUTWARD,
                  rf_splat(rf_infinity()));
    return rf_ball_normalise(
        rf_ball_of(root, rf_only_if(nonzero, lo), rf_only_if(nonzero, radius)));
}

/* 1 / sqrt(x); exactly 0 for an exact 0, which gives the cosine of an all-zero row. */
RF_INLINE rf_ball rf_ball_inverse_sqrt(rf_ball x, bool wide) {
    const rf_ball root = rf_ball_sqrt(x, wide);
    const rf_lane inverse = 1.0 / root.hi, drift = root.radius * inverse;
    const rf_lane_mask nonzero = rf_ball_is_zero(x) == 0;
    /* The residual r is at most 2 u. Rounding it and its product make 4 u^2, and r^2 is dropped. */
    const rf_lane lo = rf_fma(-inverse, root.lo, rf_fma(-inverse, root.hi, rf_splat(1))) * inverse;
    /* A relative drift d <= 1/4 in the root moves its inverse by less than d + 2 d^2. */
    const rf_lane relative = drift + 2.0 * drift * drift + (wide ? RF_SECOND_ORDER : RF_UNIT);
    const rf_lane radius =
        rf_select(drift <= 0.25, inverse * relative * RF_OUTWARD, rf_splat(rf_infinity()));
    const rf_ball result =
        rf_ball_of(rf_only_if(nonzero, inverse), wide ? rf_only_if(nonzero, lo) : rf_splat(0),
                   rf_only_if(nonzero, radius));
    return wide ? rf_ball_normalise(result) : result;
}

#endif
