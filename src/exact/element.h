/* Reading and writing single elements. Every input type widens to a double without rounding. */
#ifndef RF_EXACT_ELEMENT_H
#define RF_EXACT_ELEMENT_H

#include "exact/portable.h"

RF_INLINE int64_t rf_type_size(rf_type type) {
    return type == RF_F64 ? 8 : type == RF_F32 ? 4 : 2;
}

RF_INLINE float rf_widen_bf16(uint16_t bits) {
    return rf_from_bits32((uint32_t)bits << 16);
}

RF_INLINE float rf_widen_f16(uint16_t bits) {
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return rf_from_bits32(sign | 0x7f800000 | rest);
    /* The exponent biases differ by 112; subnormals scale the same way. */
    return rf_from_bits32(sign | rest) * 0x1p112F;
}

RF_INLINE double rf_load(const void *data, rf_type type, int64_t index) {
    if (type == RF_F32)
        return (double)((const float *)data)[index];
    if (type == RF_F64)
        return ((const double *)data)[index];
    const uint16_t bits = ((const uint16_t *)data)[index];
    return (double)(type == RF_F16 ? rf_widen_f16(bits) : rf_widen_bf16(bits));
}

/* Rounds to a result type, RF_F32 or RF_F64. */
RF_INLINE double rf_round_to(rf_type type, double value) {
    return type == RF_F64 ? value : (double)(float)value;
}

/* Stores a result, rounding it to RF_F32 or RF_F64. Any NaN becomes the canonical one. */
RF_INLINE void rf_store(void *data, rf_type type, int64_t index, double value) {
    if (type == RF_F64)
        ((double *)data)[index] = rf_is_nan(value) ? rf_nan() : value;
    else
        ((float *)data)[index] = rf_is_nan(value) ? rf_from_bits32(0x7fc00000) : (float)value;
}

#endif
