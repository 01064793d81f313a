/* Any processor: 16-byte compiler vectors, and the C library's fma. See simd.h. */
#ifndef RF_CPU_SIMD_PORTABLE_H
#define RF_CPU_SIMD_PORTABLE_H

#define RF_ISA(name) name##_portable
#define RF_LANES 2
#define RF_REGISTERS 16
#ifdef FP_FAST_FMA
#define RF_HAS_FMA 1
#else
#define RF_HAS_FMA 0
#endif

#include "cpu/simd/types.h"

RF_INLINE rf_lane rf_fma(rf_lane a, rf_lane b, rf_lane c) {
    return (rf_lane){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])};
}

RF_INLINE rf_floats rf_fma_floats(rf_floats a, rf_floats b, rf_floats c) {
    for (int k = 0; k < RF_FLOAT_LANES; k++)
        c[k] = fmaf(a[k], b[k], c[k]);
    return c;
}

RF_INLINE rf_lane rf_sqrt(rf_lane a) {
    return (rf_lane){sqrt(a[0]), sqrt(a[1])};
}

RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return (rf_lane)((rf_lane_mask)b ^ (((rf_lane_mask)a ^ (rf_lane_mask)b) & mask));
}

RF_INLINE rf_floats rf_larger_floats(rf_floats a, rf_floats b) {
    return (rf_floats)rf_select((rf_lane_mask)(a > b), (rf_lane)a, (rf_lane)b);
}

RF_INLINE rf_floats rf_smaller_floats(rf_floats a, rf_floats b) {
    return (rf_floats)rf_select((rf_lane_mask)(a < b), (rf_lane)a, (rf_lane)b);
}

RF_INLINE rf_lane_floats rf_smaller_lane_floats(rf_lane_floats a, rf_lane_floats b) {
    return (rf_lane_floats){a[0] < b[0] ? a[0] : b[0], a[1] < b[1] ? a[1] : b[1]};
}

RF_INLINE unsigned rf_mask_bits(rf_lane_mask mask) {
    return (unsigned)((mask[0] & 1) | (mask[1] & 2));
}

RF_INLINE unsigned rf_float_mask_bits(rf_float_mask mask) {
    return (unsigned)((mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8));
}

RF_INLINE rf_lane rf_join(rf_lane_floats a, rf_lane_floats b) {
    return (rf_lane)(rf_floats){a[0], a[1], b[0], b[1]};
}

RF_INLINE rf_lane rf_widen(rf_lane_floats a) {
    return (rf_lane){(double)a[0], (double)a[1]};
}

RF_INLINE rf_lane_floats rf_widen_f16_words(rf_lane_words words) {
    return (rf_lane_floats){rf_widen_f16(words[0]), rf_widen_f16(words[1])};
}

RF_INLINE rf_lane_floats rf_widen_bf16_words(rf_lane_words words) {
    return (rf_lane_floats){rf_widen_bf16(words[0]), rf_widen_bf16(words[1])};
}

#endif
