/* x86-64 with AVX2, FMA and F16C. See simd.h. */
#ifndef RF_CPU_SIMD_AVX2_H
#define RF_CPU_SIMD_AVX2_H

#include <immintrin.h>

#define RF_ISA(name) name##_avx2
#define RF_LANES 4
#define RF_REGISTERS 16
#define RF_HAS_FMA 1

#include "cpu/simd/types.h"

RF_INLINE rf_lane rf_fma(rf_lane a, rf_lane b, rf_lane c) {
    return _mm256_fmadd_pd(a, b, c);
}

RF_INLINE rf_floats rf_fma_floats(rf_floats a, rf_floats b, rf_floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

RF_INLINE rf_lane rf_sqrt(rf_lane a) {
    return _mm256_sqrt_pd(a);
}

RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return _mm256_blendv_pd(b, a, (__m256d)mask);
}

RF_INLINE rf_lane rf_larger(rf_lane a, rf_lane b) {
    return _mm256_max_pd(a, b);
}

RF_INLINE rf_lane rf_smaller(rf_lane a, rf_lane b) {
    return _mm256_min_pd(a, b);
}

RF_INLINE rf_floats rf_larger_floats(rf_floats a, rf_floats b) {
    return _mm256_max_ps(a, b);
}

RF_INLINE rf_floats rf_smaller_floats(rf_floats a, rf_floats b) {
    return _mm256_min_ps(a, b);
}

RF_INLINE rf_lane_floats rf_smaller_lane_floats(rf_lane_floats a, rf_lane_floats b) {
    return _mm_min_ps(a, b);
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

RF_INLINE rf_lane rf_widen(rf_lane_floats a) {
    return _mm256_cvtps_pd(a);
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

RF_INLINE void rf_stream(void *aligned, rf_lane bytes) {
    _mm256_stream_pd(aligned, bytes);
}

RF_INLINE void rf_stream_fence(void) {
    _mm_sfence();
}

#endif
