/* The bounds of matrix products, beyond those that pair.h has for any dot product. */
#ifndef RF_EXACT_PRODUCT_H
#define RF_EXACT_PRODUCT_H

#include "exact/pair.h"
#include "exact/result.h"

/* ---- A plain sum that is watched ----
 *
 * An addition errs by at most u of its result. Within a stretch of L terms, that is at most the
 * sum's size at the start of the stretch plus the sizes of the stretch's terms. So L u times the
 * sizes of all terms and of all starts bounds the error. Sums of unrelated rows grow only as the
 * root of the depth, which makes this far tighter for them than depth x u. */

/* For exact products of any grain. The other arguments are those of rf_dot_radius. */
RF_INLINE rf_lane rf_watched_radius(rf_lane magnitude, rf_lane grain, double depth, rf_lane starts,
                                    double stretch) {
    const rf_lane error = rf_lesser(rf_sum_error(magnitude + starts, stretch, false),
                                    rf_sum_error(magnitude, depth, false));
    return rf_only_if((magnitude < grain * 0x1p53) == 0, error);
}

/* ---- A doubled sum that is lifted, span by span ----
 *
 * Let P be the product of two powers of two that are at least the norms of the rows' spans, and
 * at most twice them. The high word starts from 6 P, and no partial sum moves it by much more than
 * P, so it stays between 4 P and 8 P. The difference of two of its values is then exact, and one
 * FMA gives what an addition lost. That is at most 4 u P, or 16 u times the product of the norms.
 * It may have more bits than a double, so it is rounded once, as a plain sum's product is.
 *
 * The low word is a plain sum of those losses, and of what is lost in adding up the spans' high
 * words, so rf_dot_radius bounds its error. That also tells when it is exact, since every loss is a
 * multiple of the products' grain: if the high word's last place is finer than the grain, the loss
 * is 0, and otherwise both the product and the high word are such multiples.
 *
 * Noted squares are at least 2^-1000, so P is normal. If 6 P overflows, the sum is NaN. */
#define RF_LIFT 6.0
#define RF_LIFTED_LOSS 16.0

/* `magnitude` is at least the sum, over the spans, of the products of their norms. `depth` is the
 * most additions that anything passes through in the low word. */
RF_INLINE rf_lane rf_lifted_radius(rf_lane magnitude, rf_lane grain, double span, double spans,
                                   double depth) {
    const rf_lane losses =
        magnitude * ((RF_LIFTED_LOSS * span + spans) * RF_UNIT * RF_HIGHER_ORDER);
    return rf_dot_radius(losses, grain, depth, false);
}

/* What is known of a row, or of a vector of them. */
typedef struct rf_rows_noted {
    rf_lane squares; /* raised to cover their roundings and any underflow */
    rf_lane grain;   /* at most a power of two that divides every element */
    rf_lane power;   /* that of the latest span */
} rf_rows_noted;

/* Adds a span's sum of squares. */
RF_INLINE void rf_note_span(rf_rows_noted *notes, rf_lane squares) {
    squares = squares * RF_HIGHER_ORDER + RF_UNDERFLOW;
    notes->squares += squares;
    notes->power = 2.0 * rf_mix_bits(rf_sqrt(squares), (int64_t)0x7ff << 52, rf_splat(0));
}

/* The product of two such norms is a `magnitude`. */
RF_INLINE rf_lane rf_noted_norm(const rf_rows_noted *notes) {
    return rf_sqrt(notes->squares * RF_HIGHER_ORDER);
}

/* ---- Rounding ---- */

/* An exact sum, with RF_SUM_DIGITS of room. */
RF_INLINE double rf_round_fixed(rf_type type, const rf_fixed *sum, uint32_t *digits) {
    bool negative;
    const double size = rf_round_natural(type, rf_natural_of_fixed(sum, digits, &negative));
    return negative ? -size : size;
}

/* Rounds to `type` a result that was correctly rounded to a wider type. That type holds every tie
 * of this one, so the exact value is on the same side of each, unless the result is the tie. */
#ifndef RF_LANES
RF_INLINE rf_rounded rf_round_again(rf_type type, double wider) {
    rf_rounded result = {wider, true};
    if (rf_is_nan(wider))
        return result;
    result.value = rf_round_lane_to(type, wider * (1 - 2 * RF_UNIT));
    result.settled = result.value == rf_round_lane_to(type, wider * (1 + 2 * RF_UNIT));
    return result;
}
#endif

#endif
