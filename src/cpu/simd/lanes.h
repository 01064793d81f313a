/* Moving data between lanes, and vectors whose element type is a constant argument.
 *
 * With a `type` of RF_F32, an rf_lane holds the bits of RF_FLOAT_LANES floats, and a mask has as
 * many lanes. That lets one loop serve both types where nothing has to be widened. */
#ifndef RF_CPU_SIMD_LANES_H
#define RF_CPU_SIMD_LANES_H

#include "cpu/simd/simd.h"

/* For loops with a constant count over vectors that must stay in registers. */
#define RF_UNROLL _Pragma("GCC unroll 16")

enum { RF_LINE_BYTES = 64, RF_ALL_LANES = (1 << RF_LANES) - 1 };

/* Calls a function whose first parameter is a type, with RF_F64 or else RF_F32 as a constant. */
#define RF_AS(type, function, ...)                                                                 \
    ((type) == RF_F64 ? function(RF_F64, __VA_ARGS__) : function(RF_F32, __VA_ARGS__))

RF_INLINE int rf_lanes_of(rf_type type) {
    return type == RF_F64 ? RF_LANES : RF_FLOAT_LANES;
}

RF_INLINE rf_lane rf_load_vector(const void *first) {
    return rf_load_lane(first, RF_F64, 0);
}

/* ---- Permutations ---- */

/* Lane k is lane from[k] of a followed by b. Each compiler has its way to one instruction. */
#ifdef __clang__
RF_INLINE rf_lane rf_permute(rf_lane a, rf_lane b, rf_lane_mask from) {
    rf_lane picked = a;
    RF_UNROLL
    for (int k = 0; k < RF_LANES; k++)
        picked[k] = from[k] < RF_LANES ? a[from[k]] : b[from[k] - RF_LANES];
    return picked;
}

RF_INLINE rf_floats rf_permute_floats(rf_floats a, rf_floats b, rf_float_mask from) {
    rf_floats picked = a;
    RF_UNROLL
    for (int k = 0; k < RF_FLOAT_LANES; k++)
        picked[k] = from[k] < RF_FLOAT_LANES ? a[from[k]] : b[from[k] - RF_FLOAT_LANES];
    return picked;
}
#else
#define rf_permute __builtin_shuffle
#define rf_permute_floats __builtin_shuffle
#endif

/* Interleaves the lower (0) or upper (1) halves of a and b. */
RF_INLINE rf_lane rf_zip(rf_type type, rf_lane a, rf_lane b, int half) {
    if (type == RF_F64) {
        const rf_lane_mask k = rf_lane_numbers();
        return rf_permute(a, b, (k >> 1) + (k & 1) * RF_LANES + half * RF_LANES / 2);
    }
    const rf_float_mask k = rf_float_lane_numbers();
    return (rf_lane)rf_permute_floats((rf_floats)a, (rf_floats)b,
                                      (k >> 1) + (k & 1) * RF_FLOAT_LANES + half * RF_LANES);
}

/* The even (0) or odd (1) lanes of a, followed by those of b. */
RF_INLINE rf_lane rf_unzip(rf_type type, rf_lane a, rf_lane b, int odd) {
    if (type == RF_F64)
        return rf_permute(a, b, 2 * rf_lane_numbers() + odd);
    return (rf_lane)rf_permute_floats((rf_floats)a, (rf_floats)b,
                                      2 * rf_float_lane_numbers() + odd);
}

/* Exchanges lanes that are `distance` apart, a power of two. */
RF_INLINE rf_lane rf_exchange(rf_type type, rf_lane a, int distance) {
    if (type == RF_F64)
        return rf_permute(a, a, rf_lane_numbers() ^ distance);
    return (rf_lane)rf_permute_floats((rf_floats)a, (rf_floats)a,
                                      rf_float_lane_numbers() ^ distance);
}

/* Lane k, in every lane. */
RF_INLINE rf_lane rf_spread(rf_type type, rf_lane a, int k) {
    if (type == RF_F64)
        return rf_permute(a, a, k + (rf_lane_mask){0});
    return (rf_lane)rf_permute_floats((rf_floats)a, (rf_floats)a, k + (rf_float_mask){0});
}

/* The sum of the lanes, the same in every lane. */
RF_INLINE rf_lane rf_lane_total(rf_lane a) {
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        a += rf_exchange(RF_F64, a, distance);
    return a;
}

/* Likewise the greatest, if none is NaN. */
RF_INLINE rf_lane rf_lane_greatest(rf_lane a) {
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        a = rf_larger(a, rf_exchange(RF_F64, a, distance));
    return a;
}

/* Transposes a square of rf_lanes_of(type) vectors in place. */
RF_INLINE void rf_transpose_square(rf_type type, rf_lane *square) {
    const int count = rf_lanes_of(type);
    RF_UNROLL
    for (int round = 1; round < count; round *= 2) {
        rf_lane next[RF_FLOAT_LANES];
        RF_UNROLL
        for (int k = 0; k < count; k++)
            next[k] = rf_zip(type, square[k / 2], square[(k + count) / 2], k % 2);
        RF_UNROLL
        for (int k = 0; k < count; k++)
            square[k] = next[k];
    }
}

/* ---- Either type ---- */

RF_INLINE rf_lane rf_splat_as(rf_type type, double x) {
    return type == RF_F64 ? rf_splat(x) : (rf_lane)rf_splat_floats((float)x);
}

/* a > b ? yes : no. */
RF_INLINE rf_lane rf_if_greater(rf_type type, rf_lane a, rf_lane b, rf_lane yes, rf_lane no) {
    if (type == RF_F64)
        return rf_select(a > b, yes, no);
    const rf_float_mask greater = (rf_floats)a > (rf_floats)b;
    return (rf_lane)(((rf_float_mask)yes & greater) | ((rf_float_mask)no & ~greater));
}

RF_INLINE rf_lane rf_add_as(rf_type type, rf_lane a, rf_lane b) {
    return type == RF_F64 ? a + b : (rf_lane)((rf_floats)a + (rf_floats)b);
}

RF_INLINE rf_lane rf_larger_as(rf_type type, rf_lane a, rf_lane b) {
    return type == RF_F64 ? rf_larger(a, b) : (rf_lane)rf_larger_floats((rf_floats)a, (rf_floats)b);
}

RF_INLINE rf_lane rf_smaller_as(rf_type type, rf_lane a, rf_lane b) {
    return type == RF_F64 ? rf_smaller(a, b)
                          : (rf_lane)rf_smaller_floats((rf_floats)a, (rf_floats)b);
}

RF_INLINE rf_lane_mask rf_equal_as(rf_type type, rf_lane a, rf_lane b) {
    return type == RF_F64 ? (rf_lane_mask)(a == b) : (rf_lane_mask)((rf_floats)a == (rf_floats)b);
}

RF_INLINE rf_lane_mask rf_nan_as(rf_type type, rf_lane a) {
    return ~rf_equal_as(type, a, a);
}

/* The first `count` lanes. */
RF_INLINE rf_lane_mask rf_leading_as(rf_type type, int64_t count) {
    return type == RF_F64 ? (rf_lane_mask)(rf_lane_numbers() < count)
                          : (rf_lane_mask)(rf_float_lane_numbers() < (int32_t)count);
}

RF_INLINE unsigned rf_mask_bits_as(rf_type type, rf_lane_mask mask) {
    return type == RF_F64 ? rf_mask_bits(mask) : rf_float_mask_bits((rf_float_mask)mask);
}

/* rf_select for a mask of either width. */
RF_INLINE rf_lane rf_blend(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return (rf_lane)(((rf_lane_mask)a & mask) | ((rf_lane_mask)b & ~mask));
}

#endif
