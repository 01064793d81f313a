/* From a fast path's sums to a result: each formula on balls, and the rounding test. */
#ifndef RF_EXACT_FINISH_H
#define RF_EXACT_FINISH_H

#include "exact/ball.h"
#include "exact/formula.h"

/* Where `settled` holds, `value` is the correctly rounded result. Elsewhere, fall back. */
typedef struct rf_rounded {
    rf_lane value;
    rf_lane_mask settled;
} rf_rounded;

/* What to add to and subtract from `part` so that the rounded results lie outside the radius. Those
 * roundings err by u of |part| + margin: 2 u |part| and RF_OUTWARD cover it. */
RF_INLINE rf_lane rf_margin(rf_lane part, rf_lane radius) {
    return rf_only_if(radius != 0.0, (radius + rf_abs(part) * (2 * RF_UNIT)) * RF_OUTWARD);
}

/* Rounds to f64 if `wide`, else to f32. Rounding is monotonic, so if both ends of the ball give the
 * same bits, all that lies between does. Adding a margin of +0 turns an exact -0 into +0. */
RF_INLINE rf_rounded rf_ball_round(rf_ball x, bool wide) {
    rf_rounded result;
    if (wide) {
        const rf_lane margin = rf_margin(x.lo, x.radius);
        result.value = x.hi + (x.lo + margin);
        result.settled =
            (result.value == x.hi + (x.lo - margin)) & (rf_abs(result.value) < rf_infinity());
    } else {
        const rf_lane margin = rf_margin(x.hi, x.radius), size = rf_abs(x.hi);
        const rf_lane_mask one_sign =
            (margin < size) | (margin == 0.0); /* -0 compares equal to +0 */
        result.value = rf_narrow(x.hi + margin);
        result.settled =
            (result.value == rf_narrow(x.hi - margin)) & one_sign & (size < rf_infinity());
    }
    return result;
}

/* (n sum(x^2) - sum(x)^2) / n / (n - ddof). The sums may be of x less any constant. */
RF_INLINE rf_ball rf_ball_variance(rf_ball total, rf_ball squares, rf_lane count, double ddof,
                                   bool wide) {
    const rf_ball spread =
        rf_ball_add(rf_ball_multiply(squares, rf_exactly(count), wide),
                    rf_ball_scale(rf_ball_multiply(total, total, wide), -1), wide);
    return rf_ball_divide(rf_ball_divide(spread, count, wide), count - ddof, wide);
}

/* A result that divides by count - ddof is NaN unless that is positive, and stays unsettled if a
 * double may not hold the count. */
RF_INLINE rf_rounded rf_unless_too_few(rf_rounded result, rf_lane count, double ddof) {
    const rf_lane_mask too_few = count <= ddof;
    result.value = rf_select(too_few, rf_splat(rf_nan()), result.value);
    result.settled = (result.settled | too_few) & (count < 0x1p53);
    return result;
}

/* Any formula, from the sums that superacc.h lists for it; pass anything for the others. Wide balls
 * need not be normalised. */
RF_INLINE rf_ball rf_ball_formula(rf_formula formula, bool wide, rf_ball first, rf_ball second,
                                  rf_ball third, rf_lane count, double ddof) {
    if (wide && formula != RF_FORMULA_SUM) {
        first = rf_ball_normalise(first);
        second = rf_ball_normalise(second);
        third = rf_ball_normalise(third);
    }
    rf_ball x = first;
    if (formula == RF_FORMULA_MEAN)
        x = rf_ball_divide(first, count, wide);
    else if (formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD)
        x = rf_ball_variance(first, second, count, ddof, wide);
    else if (formula == RF_FORMULA_COSINE)
        x = rf_ball_multiply(rf_ball_multiply(first, rf_ball_inverse_sqrt(second, wide), wide),
                             rf_ball_inverse_sqrt(third, wide), wide);
    if (formula == RF_FORMULA_STD || formula == RF_FORMULA_NORM || formula == RF_FORMULA_EUCLIDEAN)
        x = rf_ball_sqrt(x, wide);
    return x;
}

/* rf_unless_too_few, for the formulas that divide by a count. */
RF_INLINE rf_rounded rf_mind_count(rf_rounded result, rf_formula formula, rf_lane count,
                                   double ddof) {
    const bool moments = formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD;
    const bool counted = moments || formula == RF_FORMULA_MEAN;
    return counted ? rf_unless_too_few(result, count, moments ? ddof : 0) : result;
}

/* The formula and the rounding test, for an f64 result if `wide` and else an f32 one. Non-finite
 * elements leave it unsettled. Other results, and weighted means, take rf_finish_as. */
RF_INLINE rf_rounded rf_finish(rf_formula formula, bool wide, rf_ball first, rf_ball second,
                               rf_ball third, rf_lane count, double ddof) {
    const rf_ball x = rf_ball_formula(formula, wide, first, second, third, count, ddof);
    return rf_mind_count(rf_ball_round(x, wide), formula, count, ddof);
}

/* start + col * step + row * row_step, for whole numbers col and row. Their products with a double
 * are multiples of 2^-1074, so no residual underflows. */
RF_INLINE rf_rounded rf_finish_fill(double start, double step, double row_step, rf_lane row,
                                    rf_lane col, bool wide) {
    const rf_ball left =
        rf_ball_add(rf_exactly(rf_splat(start)), rf_two_product(row, rf_splat(row_step)), true);
    const rf_ball x = rf_ball_add(left, rf_two_product(col, rf_splat(step)), true);
    return rf_ball_round(wide ? x : rf_ball_flatten(x), wide);
}

#endif
