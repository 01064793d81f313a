/* The one rounding of an exact number, quotient or root to a floating type.
 *
 * Non-negative floats are handled by rank, which is their bit pattern: rank + 1 is the next float,
 * and infinity follows the largest. So subnormals and overflow need no cases of their own. */
#ifndef RF_EXACT_ROUND_H
#define RF_EXACT_ROUND_H

#include "core/element.h"
#include "exact/natural.h"

typedef struct rf_format {
    int fraction_bits, least_exponent;
    uint64_t infinity_rank;
} rf_format;

RF_INLINE rf_format rf_format_of(rf_type type) {
    const rf_format f32 = {23, -149, 0x7f800000}, f64 = {52, -1074, 0x7ff0000000000000U};
    const rf_format f16 = {10, -24, 0x7c00}, bf16 = {7, -133, 0x7f80};
    return type == RF_F64 ? f64 : type == RF_F32 ? f32 : type == RF_F16 ? f16 : bf16;
}

RF_INLINE double rf_float_of_rank(rf_type type, uint64_t rank) {
    if (type == RF_F16 || type == RF_BF16)
        return type == RF_F16 ? rf_widen_f16((uint16_t)rank) : rf_widen_bf16((uint16_t)rank);
    return type == RF_F64 ? rf_from_bits(rank) : (double)rf_from_bits32((uint32_t)rank);
}

/* The rank nearest to top * 2^exponent, plus a fraction of a unit if `inexact`. top >= 2^63. */
RF_INLINE uint64_t rf_nearest_rank(rf_format format, uint64_t top, int exponent, bool inexact) {
    const int normal = exponent + 63 - format.fraction_bits;
    const int unit = normal > format.least_exponent ? normal : format.least_exponent;
    const int dropped = unit - exponent; /* at least 11 */
    const uint64_t binade = (uint64_t)(unit - format.least_exponent);
    if (dropped > 64)
        return 0;
    if (binade >= format.infinity_rank >> format.fraction_bits)
        return format.infinity_rank;
    const uint64_t kept = top >> 1 >> (dropped - 1), rest = top << (64 - dropped);
    const bool up = rest >> 63 && (rest << 1 || inexact || kept & 1);
    const uint64_t rank = (binade << format.fraction_bits) + kept + up;
    return rank < format.infinity_rank ? rank : format.infinity_rank;
}

RF_COLD double rf_round_natural(rf_type type, rf_natural x) {
    if (x.length == 0)
        return 0;
    int exponent;
    bool inexact;
    const uint64_t top = rf_natural_top(x, &exponent, &inexact);
    return rf_float_of_rank(type, rf_nearest_rank(rf_format_of(type), top, exponent, inexact));
}

/* A rank within a few places of numerator / denominator, or of its root. */
RF_INLINE uint64_t rf_guess_rank(rf_format format, rf_natural numerator, rf_natural denominator,
                                 bool root) {
    int above, below;
    bool inexact;
    double guess = (double)rf_natural_top(numerator, &above, &inexact);
    guess /= (double)rf_natural_top(denominator, &below, &inexact);
    int exponent = above - below;
    if (root) {
        guess = sqrt(exponent & 1 ? 2 * guess : guess);
        exponent = (exponent - (exponent & 1)) / 2;
    }
    const rf_unpacked parts = rf_unpack(guess);
    return rf_nearest_rank(format, parts.mantissa << 11, exponent + parts.exponent - 11, false);
}

/* Whether the quotient, or its root, rounds to a float beyond `rank`: it is compared, in integers,
 * with the midpoint between that float and the next. */
RF_COLD bool rf_rounds_beyond(rf_format format, uint64_t rank, rf_natural numerator,
                              rf_natural denominator, bool root, uint32_t *room) {
    const uint64_t field = rank >> format.fraction_bits, binade = field ? field - 1 : 0;
    const uint64_t mantissa = rank - (binade << format.fraction_bits);
    rf_natural midpoint =
        rf_natural_of(2 * mantissa + 1, format.least_exponent + (int)binade - 1, room);
    if (root)
        midpoint = rf_natural_multiply(midpoint, midpoint, room + 3);
    const int side =
        rf_natural_compare(numerator, rf_natural_multiply(midpoint, denominator, room + 9));
    return side > 0 || (side == 0 && rank & 1);
}

/* Room that rf_round_ratio needs beyond the denominator's length. */
enum { RF_RATIO_ROOM = 3 + 6 + 6 };

/* numerator / denominator, or its square root, rounded once. */
RF_COLD double rf_round_ratio(rf_type type, rf_natural numerator, rf_natural denominator, bool root,
                              uint32_t *room) {
    if (numerator.length == 0)
        return 0;
    const rf_format format = rf_format_of(type);
    const uint64_t guess = rf_guess_rank(format, numerator, denominator, root);
    uint64_t rank = guess;
    while (rank < format.infinity_rank &&
           rf_rounds_beyond(format, rank, numerator, denominator, root, room))
        rank++;
    if (rank == guess)
        while (rank > 0 && !rf_rounds_beyond(format, rank - 1, numerator, denominator, root, room))
            rank--;
    return rf_float_of_rank(type, rank);
}

#endif
