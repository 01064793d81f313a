/* A fast rounding test for reductions, far cheaper than rf_finish.
 *
 * Ball arithmetic tracks every rounding so that it can settle ties and zeros, which costs too much
 * for short rows. Here the value is computed without a radius, and accepted if the sums are
 * accurate enough for a fixed relative margin to cover every error. What fails goes to
 * rf_finish. */
#ifndef RF_CPU_REDUCE_FAST_ROUNDING_H
#define RF_CPU_REDUCE_FAST_ROUNDING_H

#include "cpu/simd/lanes.h"

#include "exact/finish.h"

/* hi + lo, which if `sound` is within the margin of the exact value. Narrow ones have no lo. */
typedef struct rf_estimate {
    rf_lane hi, lo;
    rf_lane_mask sound;
} rf_estimate;

/* The relative error that the sums, and any cancellation, may bring. The later steps add less
 * than as much again, so twice this is a safe margin. It fails about once in 2^13. */
RF_INLINE double rf_allowed_error(bool wide) {
    return wide ? 0x1p-68 : 0x1p-39;
}

/* Wide values lie between this and its inverse, so that no low word underflows. */
#define RF_FAST_ROUNDING_RANGE 0x1p700

RF_INLINE rf_lane_mask rf_is_sound(rf_lane value, rf_lane error, bool wide) {
    const rf_lane_mask close = error < value * rf_allowed_error(wide);
    return wide ? close & (value > 1 / RF_FAST_ROUNDING_RANGE) & (value < RF_FAST_ROUNDING_RANGE)
                : close;
}

RF_INLINE rf_estimate rf_estimate_sum(rf_ball x, bool wide) {
    x = wide ? rf_ball_normalise(x) : x;
    return (rf_estimate){x.hi, x.lo, rf_is_sound(x.hi, x.radius, wide)};
}

/* Values derived from the element counts, which many vectors can share. */
typedef struct rf_counts {
    rf_lane count, divisor, inverse;
    rf_lane_mask enough; /* for a result, and few enough to be exact */
} rf_counts;

RF_INLINE rf_counts rf_counts_of(rf_formula formula, rf_lane count, double ddof) {
    const bool moments = formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD;
    const rf_lane divisor = moments ? count * (count - ddof) : count;
    return (rf_counts){count, divisor, 1.0 / divisor,
                       (count > (moments ? ddof : 0)) & (count < 0x1p53)};
}

/* (n sum(x^2) - sum(x)^2) / (n (n - ddof)). */
RF_INLINE rf_estimate rf_estimate_variance(rf_ball total, rf_ball squares, rf_counts n, bool wide) {
    const rf_lane count = n.count, divisor = n.divisor, inverse = n.inverse;
    if (wide) {
        total = rf_ball_normalise(total);
        squares = rf_ball_normalise(squares);
    }
    /* Both products are at most `whole` where the result is positive. Their roundings and those of
     * the difference come to less than 4 u of it, or with low words 32 u^2. */
    const rf_lane whole = count * squares.hi, part = total.hi * total.hi, spread = whole - part;
    const rf_lane error = count * squares.radius +
                          total.radius * (2.0 * rf_abs(total.hi) + total.radius) +
                          whole * (wide ? 32 * RF_UNIT * RF_UNIT : 4 * RF_UNIT);
    const rf_lane_mask sound = n.enough & rf_is_sound(spread, error, wide);
    if (!wide)
        return (rf_estimate){spread * inverse, rf_splat(0), sound};

    const rf_lane whole_lo = rf_fma(count, squares.lo, rf_fma(count, squares.hi, -whole));
    const rf_lane part_lo = rf_fma(2.0 * total.hi, total.lo, rf_fma(total.hi, total.hi, -part));
    const rf_lane spread_lo = ((whole - spread) - part) + (whole_lo - part_lo);
    /* A sound spread is at least 2^-33 of `whole`, so spread_lo, at most 6 u of that, is below
     * 2^-17 of it. Rounding the remainder then costs under 2^-70. The divisor has to be exact. */
    const rf_lane quotient = (spread + spread_lo) * inverse;
    const rf_lane remainder = rf_fma(-quotient, divisor, spread) + spread_lo;
    return (rf_estimate){quotient, remainder * inverse, sound & (divisor < 0x1p53)};
}

/* A root halves the relative error. Wide: one Newton step from a start that is a few u off. */
RF_INLINE rf_estimate rf_estimate_root(rf_estimate x, bool wide) {
    const rf_lane root = rf_sqrt(x.hi);
    const rf_lane lo = wide ? (rf_fma(-root, root, x.hi) + x.lo) / (root + root) : x.lo;
    return (rf_estimate){root, lo, x.sound};
}

RF_INLINE rf_rounded rf_estimate_round(rf_estimate x, bool wide) {
    const rf_lane margin = x.hi * (2 * rf_allowed_error(wide));
    if (wide) {
        const rf_lane above = x.hi + (x.lo + margin);
        return (rf_rounded){above, x.sound & (above == x.hi + (x.lo - margin))};
    }
    /* Both ends round to one f32; the store then rounds the middle to it too. */
    return (rf_rounded){x.hi, x.sound & (rf_narrow(x.hi + margin) == rf_narrow(x.hi - margin))};
}

/* Sums of f32 are usually exact. A quotient of an exact double by n < 2^28 cannot round onto a
 * midpoint m of f32 that it is not on: n m is a double too, so the sum is a whole unit in the last
 * place from it, and the quotient more than half a unit from m. Rounding twice is therefore safe.
 */
RF_INLINE rf_rounded rf_exact_total(rf_ball total, rf_lane count, bool mean) {
    const rf_lane_mask exact = total.radius == 0.0;
    if (!mean)
        return (rf_rounded){total.hi + 0.0, exact};
    return (rf_rounded){total.hi / count + 0.0, exact & (count > 0.0) & (count < 0x1p28)};
}

RF_INLINE bool rf_has_fast_rounding(rf_formula formula, bool wide) {
    return formula <= RF_FORMULA_NORM && (formula >= RF_FORMULA_VAR || !wide);
}

/* Like rf_finish, for any formula but the cosine. Formulas whose ball arithmetic is cheap simply
 * use it. A narrow value is not yet rounded to f32. */
RF_INLINE rf_rounded rf_fast_rounding(rf_formula formula, bool wide, rf_ball first, rf_ball second,
                                      rf_counts n) {
    if (!rf_has_fast_rounding(formula, wide))
        return rf_finish(formula, wide, first, first, first, n.count, 0);
    if (formula <= RF_FORMULA_MEAN)
        return rf_exact_total(first, n.count, formula == RF_FORMULA_MEAN);
    const rf_estimate x = formula == RF_FORMULA_NORM ? rf_estimate_sum(first, wide)
                                                     : rf_estimate_variance(first, second, n, wide);
    return rf_estimate_round(formula == RF_FORMULA_VAR ? x : rf_estimate_root(x, wide), wide);
}

#endif
