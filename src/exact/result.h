/* Results of the type that the caller chose: the rounding test for each, and storing them. */
#ifndef RF_EXACT_RESULT_H
#define RF_EXACT_RESULT_H

#include "exact/finish.h"
#include "exact/superacc.h"

/* The bits of x that `mask` has, and the others from `other`. */
RF_INLINE rf_lane rf_mix_bits(rf_lane x, int64_t mask, rf_lane other) {
#ifdef RF_LANES
    return (rf_lane)(((rf_lane_mask)x & mask) | ((rf_lane_mask)other & ~mask));
#else
    return rf_from_bits((rf_bits(x) & (uint64_t)mask) | (rf_bits(other) & ~(uint64_t)mask));
#endif
}

/* x rounded to a floating type. For one of 16 bits, |x| is added to a power of two whose last place
 * is that of the type in x's binade, so that the addition does the rounding. */
RF_INLINE rf_lane rf_round_lane_to(rf_type type, rf_lane x) {
    if (type == RF_F64 || type == RF_F32)
        return type == RF_F64 ? x : rf_narrow(x);
    const double least = type == RF_F16 ? 0x1p-14 : 0x1p-126;
    const double beyond = type == RF_F16 ? 0x1p16 : 0x1p128;
    const rf_lane binade = rf_mix_bits(x, (int64_t)0x7ff << 52, rf_splat(0));
    const rf_lane anchor =
        rf_select(binade < least, rf_splat(least), rf_lesser(binade, rf_splat(beyond))) *
        (type == RF_F16 ? 0x1p42 : 0x1p45);
    const rf_lane size = (rf_abs(x) + anchor) - anchor;
    return rf_mix_bits(x, INT64_MIN, rf_select(size >= beyond, rf_splat(rf_infinity()), size));
}

/* rf_ball_round of a wide ball, for any floating type. Each end is first rounded to odd, which
 * keeps it on its side of every tie of a narrower type. */
RF_INLINE rf_rounded rf_ball_round_to(rf_ball x, rf_type type) {
    if (type == RF_F64)
        return rf_ball_round(x, true);
    const rf_lane margin = rf_margin(x.lo, x.radius);
    const rf_lane high = rf_round_to_odd(x.hi, x.lo + margin);
    const rf_lane low = rf_round_to_odd(x.hi, x.lo - margin);
    const rf_lane_mask one_sign = (low > 0.0) | (high < 0.0) | (margin == 0.0);
    rf_rounded result;
    result.value = rf_round_lane_to(type, high);
    result.settled =
        (result.value == rf_round_lane_to(type, low)) & one_sign & (high - low < rf_infinity());
    return result;
}

/* rf_finish for a reduction or a weighted mean, on wide balls, to any floating type. */
RF_INLINE rf_rounded rf_finish_as(rf_formula formula, rf_type type, rf_ball first, rf_ball second,
                                  rf_lane count, double ddof) {
    const rf_ball x = formula == RF_FORMULA_WEIGHTED_MEAN
                          ? rf_ball_quotient(rf_ball_normalise(first), rf_ball_normalise(second))
                          : rf_ball_formula(formula, true, first, second, second, count, ddof);
    return rf_mind_count(rf_ball_round_to(x, type), formula, count, ddof);
}

/* Stores a value that the floating type holds. Any NaN becomes the canonical one. */
RF_INLINE void rf_store_result(void *data, rf_type type, int64_t index, double value) {
    if (rf_type_size(type) > 2) {
        rf_store(data, type, index, value);
        return;
    }
    /* As in rf_widen_f16, scaling by the difference of the biases serves subnormals too. */
    const uint32_t bits = rf_bits32((float)(type == RF_F16 ? value * 0x1p-112 : value));
    const uint32_t f16 = (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
    const uint32_t nan = type == RF_F16 ? 0x7e00 : 0x7fc0;
    ((uint16_t *)data)[index] = (uint16_t)(rf_is_nan(value) ? nan
                                           : type == RF_F16 ? f16
                                                            : bits >> 16);
}

/* Sets *whole to hi + lo, two whole numbers with |lo| <= u |hi|. False if RF_I64 does not hold it.
 */
RF_INLINE bool rf_join_whole(double hi, double lo, int64_t *whole) {
    if (!(fabs(hi) < 0x1p63 || (hi == 0x1p63 && lo < 0) || (hi == -0x1p63 && lo >= 0)))
        return false;
    const uint64_t size = (uint64_t)fabs(hi);
    *whole = (int64_t)((hi < 0 ? 0 - size : size) + (uint64_t)(int64_t)lo);
    return true;
}

#ifndef RF_LANES
/* Stores an element, rounded once to any type of result. False if RF_I64 does not hold it. */
RF_INLINE bool rf_store_term(void *data, rf_type type, int64_t index, rf_term x) {
    if (type == RF_I64)
        return rf_join_whole(x.value, x.rest, (int64_t *)data + index);
    const bool split = x.rest != 0 && type != RF_F64;
    rf_store_result(data, type, index,
                    rf_round_lane_to(type, split ? rf_round_to_odd(x.value, x.rest) : x.value));
    return true;
}
#endif

/* rf_superacc_round and a store, for any type of result. False if RF_I64 does not hold it. */
RF_COLD bool rf_superacc_store(const rf_superacc *superacc, rf_formula formula, rf_type type,
                               int64_t count, int64_t ddof, rf_scratch *scratch, void *data,
                               int64_t index) {
    if (type != RF_I64) {
        rf_store_result(data, type, index,
                        rf_superacc_round(superacc, formula, type, count, ddof, scratch));
        return true;
    }
    bool negative, inexact;
    const rf_natural sum = rf_natural_of_fixed(&superacc->sum[0], scratch->sum[0], &negative);
    int exponent = 0;
    const uint64_t top = sum.length ? rf_natural_top(sum, &exponent, &inexact) : 0;
    const uint64_t size = top >> (-exponent & 63);
    ((int64_t *)data)[index] = (int64_t)(negative ? 0 - size : size);
    return exponent <= 0 && size - negative <= INT64_MAX;
}

#endif
