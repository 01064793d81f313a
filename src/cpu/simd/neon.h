/* 64-bit Arm. See simd.h. */
#ifndef RF_CPU_SIMD_NEON_H
#define RF_CPU_SIMD_NEON_H

#include <arm_neon.h>

#define RF_ISA(name) name##_neon
#define RF_LANES 2
#define RF_REGISTERS 32
#define RF_HAS_FMA 1

#include "cpu/simd/types.h"

RF_INLINE rf_lane rf_fma(rf_lane a, rf_lane b, rf_lane c) {
    return vfmaq_f64(c, a, b);
}

RF_INLINE rf_floats rf_fma_floats(rf_floats a, rf_floats b, rf_floats c) {
    return vfmaq_f32(c, a, b);
}

RF_INLINE rf_lane rf_sqrt(rf_lane a) {
    return vsqrtq_f64(a);
}

RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane a, rf_lane b) {
    return vbslq_f64((uint64x2_t)mask, a, b);
}

RF_INLINE rf_floats rf_larger_floats(rf_floats a, rf_floats b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

RF_INLINE rf_floats rf_smaller_floats(rf_floats a, rf_floats b) {
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

RF_INLINE rf_lane_floats rf_smaller_lane_floats(rf_lane_floats a, rf_lane_floats b) {
    return vbsl_f32(vclt_f32(a, b), a, b);
}

RF_INLINE unsigned rf_mask_bits(rf_lane_mask mask) {
    return (unsigned)vaddvq_s64(mask & (rf_lane_mask){1, 2});
}

RF_INLINE unsigned rf_float_mask_bits(rf_float_mask mask) {
    return (unsigned)vaddvq_s32(mask & (rf_float_mask){1, 2, 4, 8});
}

RF_INLINE rf_lane rf_join(rf_lane_floats a, rf_lane_floats b) {
    return (rf_lane)vcombine_f32(a, b);
}

RF_INLINE rf_lane rf_widen(rf_lane_floats a) {
    return vcvt_f64_f32(a);
}

RF_INLINE rf_lane_floats rf_widen_f16_words(rf_lane_words words) {
    return vget_low_f32(vcvt_f32_f16(vcreate_f16((uint32_t)words)));
}

RF_INLINE rf_lane_floats rf_widen_bf16_words(rf_lane_words words) {
    return vget_low_f32((float32x4_t)vshll_n_u16(vcreate_u16((uint32_t)words), 16));
}

#endif
