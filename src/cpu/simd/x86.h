/* x86-64 with AVX2, FMA and F16C, or with AVX-512 F, DQ, BW and VL too. See simd.h. */
#ifndef RF_CPU_SIMD_X86_H
#define RF_CPU_SIMD_X86_H

#include <immintrin.h>

/* RF_X86 names the intrinsic for a whole vector, and RF_X86_HALF that for half of one. */
#ifdef RF_ISA_AVX512
#define RF_ISA(name) name##_avx512
#define RF_LANES 8
#define RF_REGISTERS 32
#define RF_X86(operation) _mm512_##operation
#define RF_X86_HALF(operation) _mm256_##operation
#else
#define RF_ISA(name) name##_avx2
#define RF_LANES 4
#define RF_REGISTERS 16
#define RF_X86(operation) _mm256_##operation
#define RF_X86_HALF(operation) _mm_##operation
#endif
#define RF_HAS_FMA 1

#include "cpu/simd/types.h"

RF_INLINE rf_lane rf_fma(rf_lane a, rf_lane b, rf_lane c) {
    return RF_X86(fmadd_pd)(a, b, c);
}

RF_INLINE rf_lane rf_load_16_bit_floats(const void *first, bool f16) {
    long long words __attribute__((vector_size(sizeof(rf_lane) / 2)));
    memcpy(&words, first, sizeof words);
    return f16 ? (rf_lane)RF_X86(cvtph_ps)(words)
               : (rf_lane)RF_X86(slli_epi32)(RF_X86(cvtepu16_epi32)(words), 16);
}

RF_INLINE rf_floats rf_fma_floats(rf_floats a, rf_floats b, rf_floats c) {
    return RF_X86(fmadd_ps)(a, b, c);
}

RF_INLINE rf_lane rf_sqrt(rf_lane a) {
    return RF_X86(sqrt_pd)(a);
}

RF_INLINE rf_lane rf_larger(rf_lane a, rf_lane b) {
    return RF_X86(max_pd)(a, b);
}

RF_INLINE rf_lane rf_smaller(rf_lane a, rf_lane b) {
    return RF_X86(min_pd)(a, b);
}

RF_INLINE rf_floats rf_larger_floats(rf_floats a, rf_floats b) {
    return RF_X86(max_ps)(a, b);
}

RF_INLINE rf_floats rf_smaller_floats(rf_floats a, rf_floats b) {
    return RF_X86(min_ps)(a, b);
}

RF_INLINE rf_lane_floats rf_smaller_lane_floats(rf_lane_floats a, rf_lane_floats b) {
    return RF_X86_HALF(min_ps)(a, b);
}

RF_INLINE rf_lane rf_widen(rf_lane_floats a) {
    return RF_X86(cvtps_pd)(a);
}

RF_INLINE rf_lane rf_widen_bytes(const void *first, bool is_signed) {
    int64_t word = 0;
    memcpy(&word, first, RF_LANES);
    const __m128i bytes = _mm_cvtsi64_si128(word);
    return RF_X86(cvtepi32_pd)(is_signed ? RF_X86_HALF(cvtepi8_epi32)(bytes)
                                         : RF_X86_HALF(cvtepu8_epi32)(bytes));
}

RF_INLINE void rf_stream(void *aligned, rf_lane bytes) {
    RF_X86(stream_pd)(aligned, bytes);
}

RF_INLINE void rf_stream_fence(void) {
    _mm_sfence();
}

#ifdef RF_ISA_AVX512
RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return (rf_lane)(((rf_lane_mask)a & mask) | ((rf_lane_mask)b & ~mask));
}

RF_INLINE unsigned rf_mask_bits(rf_lane_mask mask) {
    return _mm512_movepi64_mask((__m512i)mask);
}

RF_INLINE unsigned rf_float_mask_bits(rf_float_mask mask) {
    return _mm512_movepi32_mask((__m512i)mask);
}

RF_INLINE rf_lane rf_join(rf_lane_floats a, rf_lane_floats b) {
    return (rf_lane)_mm512_insertf32x8(_mm512_castps256_ps512(a), b, 1);
}

RF_INLINE rf_lane_floats rf_widen_f16_words(rf_lane_words words) {
    return _mm256_cvtph_ps((__m128i)words);
}

RF_INLINE rf_lane_floats rf_widen_bf16_words(rf_lane_words words) {
    return (rf_lane_floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32((__m128i)words), 16);
}

RF_INLINE rf_lane rf_load_bytes(const void *first, int64_t count) {
    return (rf_lane)_mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)count), first);
}
#else
RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return _mm256_blendv_pd(b, a, (__m256d)mask);
}

RF_INLINE unsigned rf_mask_bits(rf_lane_mask mask) {
    return (unsigned)_mm256_movemask_pd((__m256d)mask);
}

RF_INLINE unsigned rf_float_mask_bits(rf_float_mask mask) {
    return (unsigned)_mm256_movemask_ps((__m256)mask);
}

RF_INLINE rf_lane rf_join(rf_lane_floats a, rf_lane_floats b) {
    return (rf_lane)_mm256_set_m128(b, a);
}

RF_INLINE rf_lane_floats rf_widen_f16_words(rf_lane_words words) {
    return _mm_cvtph_ps(_mm_cvtsi64_si128((long long)words));
}

RF_INLINE rf_lane_floats rf_widen_bf16_words(rf_lane_words words) {
    return (rf_lane_floats)_mm_unpacklo_epi16(_mm_setzero_si128(),
                                              _mm_cvtsi64_si128((long long)words));
}

RF_INLINE rf_lane rf_load_bytes(const void *first, int64_t count) {
    if (count % 4)
        return rf_copy_bytes(first, count);
    const rf_float_mask wanted = (rf_float_mask){0, 4, 8, 12, 16, 20, 24, 28} < (int32_t)count;
    return (rf_lane)_mm256_maskload_ps(first, (__m256i)wanted);
}
#endif

#endif
