/* Vectors at the native width of the instruction set that this file is being compiled for.
 *
 * Kernels use the compiler's vector operators, and these functions for the rest. Each set's header
 * defines the following; what can be said once for all sets is below.
 *
 *   RF_ISA(name)              name with the set's suffix, for what a kernel file exports
 *   RF_LANES, RF_REGISTERS    doubles in a vector; vector registers
 *   RF_HAS_FMA                whether rf_fma is one instruction (it is always fused)
 *   rf_fma, rf_fma_floats     a * b + c, rounded once
 *   rf_sqrt, rf_select        rf_select(mask, a, b) is a where the mask is set, else b
 *   rf_larger, rf_smaller     a > b ? a : b, and a < b ? a : b; also rf_larger_floats and so on
 *   rf_mask_bits              bit k for lane k of a mask; also rf_float_mask_bits
 *   rf_join                   two halves of a vector of floats, as its bits
 *   rf_widen                  RF_LANES floats as doubles
 *   rf_widen_f16_words        RF_LANES 16-bit elements as floats; also rf_widen_bf16_words
 *   rf_widen_bytes            RF_LANES integers of one byte, signed or not, as doubles
 *   rf_load_bytes             an even number of bytes, up to a vector, then zeros; reads no more
 *   rf_stream                 an aligned store that need not pass through the cache, ordered with
 *                             other stores only by rf_stream_fence */
#ifndef RF_CPU_SIMD_SIMD_H
#define RF_CPU_SIMD_SIMD_H

#if defined(RF_ISA_AVX512) || defined(RF_ISA_AVX2)
#include "cpu/simd/x86.h"
#elif defined(RF_ISA_NEON)
#include "cpu/simd/neon.h"
#else
#include "cpu/simd/portable.h"
#endif

/* Only x86 has instructions for these. */
#ifndef RF_X86
RF_INLINE rf_lane rf_larger(rf_lane a, rf_lane b) {
    return rf_select(a > b, a, b);
}

RF_INLINE rf_lane rf_smaller(rf_lane a, rf_lane b) {
    return rf_select(a < b, a, b);
}

RF_INLINE rf_lane rf_widen_bytes(const void *first, bool is_signed) {
    const int8_t *bytes = first;
    return is_signed ? (rf_lane){bytes[0], bytes[1]}
                     : (rf_lane){(uint8_t)bytes[0], (uint8_t)bytes[1]};
}

RF_INLINE rf_lane rf_load_bytes(const void *first, int64_t count) {
    return rf_copy_bytes(first, count);
}

RF_INLINE void rf_stream(void *aligned, rf_lane bytes) {
    memcpy(aligned, &bytes, sizeof bytes);
}

RF_INLINE void rf_stream_fence(void) {
    /* rf_stream is an ordinary store here. */
}
#endif

/* Subtracting +0 changes nothing, not even -0, and compiles to a broadcast. */
RF_INLINE rf_lane rf_splat(double x) {
    return x - (rf_lane){0};
}

RF_INLINE rf_floats rf_splat_floats(float x) {
    return x - (rf_floats){0};
}

RF_INLINE rf_lane rf_abs(rf_lane a) {
    return (rf_lane)((rf_lane_mask)a & INT64_MAX);
}

RF_INLINE bool rf_any(rf_lane_mask mask) {
    return rf_mask_bits(mask) != 0;
}

/* a * b + c, fused only where that is faster: for exact products, or bounds that allow either. */
RF_INLINE rf_lane rf_multiply_add(rf_lane a, rf_lane b, rf_lane c) {
    return RF_HAS_FMA ? rf_fma(a, b, c) : a * b + c;
}

RF_INLINE rf_floats rf_multiply_add_floats(rf_floats a, rf_floats b, rf_floats c) {
    return RF_HAS_FMA ? rf_fma_floats(a, b, c) : a * b + c;
}

RF_INLINE rf_lane_floats rf_to_floats(rf_lane a) {
    return __builtin_convertvector(a, rf_lane_floats);
}

/* Each lane rounded to f32, and widened again. */
RF_INLINE rf_lane rf_narrow(rf_lane a) {
    return rf_widen(rf_to_floats(a));
}

/* The lower (0) or upper (1) half of a vector of floats. */
RF_INLINE rf_lane_floats rf_half_of(rf_floats a, int half) {
    const union {
        rf_floats whole;
        rf_lane_floats halves[2];
    } parts = {a};
    return parts.halves[half];
}

/* 0, 1, 2 and so on. */
RF_INLINE rf_lane_mask rf_lane_numbers(void) {
    return (rf_lane_mask){RF_LANE_NUMBERS};
}

RF_INLINE rf_float_mask rf_float_lane_numbers(void) {
    return (rf_float_mask){RF_FLOAT_LANE_NUMBERS};
}

/* ---- Loads and stores, at any alignment. `type` should be a constant. ---- */

/* RF_LANES elements from `index` on, of a type whose results are f32. */
RF_INLINE rf_lane_floats rf_load_lane_floats(const void *data, rf_type type, int64_t index) {
    if (type == RF_F32) {
        rf_lane_floats floats;
        memcpy(&floats, (const float *)data + index, sizeof floats);
        return floats;
    }
    _Static_assert(RF_FLOATING_TYPE_COUNT == 4, "load the new type here, and in rf_load_lane");
    rf_lane_words words;
    memcpy(&words, (const uint16_t *)data + index, sizeof words);
    return type == RF_F16 ? rf_widen_f16_words(words) : rf_widen_bf16_words(words);
}

/* A whole vector of them, as its bits. */
RF_INLINE rf_lane rf_load_floats(const void *data, rf_type type, int64_t index) {
    const char *first = (const char *)data + index * rf_type_size(type);
    if (type == RF_F32) {
        rf_lane floats;
        memcpy(&floats, first, sizeof floats);
        return floats;
    }
#ifdef RF_X86
    return rf_load_16_bit_floats(first, type == RF_F16);
#else
    return rf_join(rf_load_lane_floats(first, type, 0), rf_load_lane_floats(first, type, RF_LANES));
#endif
}

/* RF_LANES elements from `index` on, as rf_load gives them. */
RF_INLINE rf_lane rf_load_lane(const void *data, rf_type type, int64_t index) {
    if (rf_type_size(type) == 1)
        return rf_widen_bytes((const char *)data + index, rf_type_kind(type) == RF_SIGNED);
#define RF_LOAD(id, Stored, kind, result, load)                                                    \
    if (type == (id)) {                                                                            \
        Stored integers __attribute__((vector_size(RF_LANES * sizeof(Stored))));                   \
        memcpy(&integers, (const Stored *)data + index, sizeof integers);                          \
        return __builtin_convertvector(integers, rf_lane);                                         \
    }
    RF_INTEGER_TYPES(RF_LOAD)
#undef RF_LOAD
    if (rf_result_type_of(type) == RF_F32)
        return rf_widen(rf_load_lane_floats(data, type, index));
    rf_lane loaded;
    memcpy(&loaded, (const double *)data + index, sizeof loaded);
    return loaded;
}

/* The same for 0 <= count <= RF_LANES elements, with +0 in the other lanes. */
RF_INLINE rf_lane rf_load_lane_part(const void *data, rf_type type, int64_t index, int64_t count) {
    const int64_t size = rf_type_size(type);
    const unsigned char *first = (const unsigned char *)data + index * size;
    uint64_t word = 0; /* holds RF_LANES elements of one byte */
    for (int64_t k = 0; size == 1 && k < count; k++)
        word |= (uint64_t)first[k] << 8 * k;
    if (size == 1)
        return rf_load_lane(&word, type, 0);
    const rf_lane bytes = rf_load_bytes(first, count * size);
    return rf_load_lane(&bytes, type, 0);
}

/* Stores the lanes from `index` on, rounded to RF_F32 or RF_F64. A NaN is not made canonical. */
RF_INLINE void rf_store_lane(void *data, rf_type type, int64_t index, rf_lane values) {
    if (type == RF_F64) {
        memcpy((double *)data + index, &values, sizeof values);
    } else {
        const rf_lane_floats floats = rf_to_floats(values);
        memcpy((float *)data + index, &floats, sizeof floats);
    }
}

#endif
