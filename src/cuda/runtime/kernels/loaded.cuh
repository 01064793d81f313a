/* Loading a thread's batch of elements of any type, as core/loaded.h describes. The type is asked
 * once, outside the loop, so that the loads are in flight together. */
#ifndef RF_CUDA_RUNTIME_KERNELS_LOADED_CUH
#define RF_CUDA_RUNTIME_KERNELS_LOADED_CUH

#include "core/loaded.h"
#include "cuda/runtime/kernels/common.cuh"

template <typename Stored, int N, typename Value, typename Wanted, typename Place, typename Decode>
RF_INLINE void rf_load_stored(const void *data, Wanted wanted, Place place, Decode decode,
                              Value (&x)[N]) {
    Stored stored[N];
#pragma unroll
    for (int k = 0; k < N; k++)
        stored[k] = wanted(k) ? static_cast<const Stored *>(data)[place(k)] : 0;
#pragma unroll
    for (int k = 0; k < N; k++)
        x[k] = (Value)decode(stored[k]);
}

/* x[k] is the element at place(k), or 0 unless wanted(k). Floats take only the types that they
 * hold. */
template <int N, typename Value, typename Wanted, typename Place>
RF_INLINE void rf_load_batch(const void *data, rf_type type, Wanted wanted, Place place,
                             Value (&x)[N]) {
    const auto itself = [](auto stored) { return stored; };
    const bool is_signed = rf_type_kind(type) == RF_SIGNED;
    if (type == RF_F32)
        return rf_load_stored<float>(data, wanted, place, itself, x);
    if (type == RF_F16 || type == RF_BF16) {
        const auto half = [=](uint16_t bits) {
            return type == RF_F16 ? rf_convert_f16(bits) : rf_widen_bf16(bits);
        };
        return rf_load_stored<uint16_t>(data, wanted, place, half, x);
    }
    if constexpr (sizeof(Value) == sizeof(double)) {
        const uint32_t sign_bit = (uint32_t)is_signed << ((8 * rf_type_size(type) - 1) & 31);
        const auto whole = [=](uint32_t bits) { return (double)(bits ^ sign_bit) - sign_bit; };
        if (rf_type_size(type) == 8)
            rf_load_stored<double>(data, wanted, place, itself, x);
        else if (rf_type_size(type) == 4)
            rf_load_stored<uint32_t>(data, wanted, place, whole, x);
        else if (rf_type_size(type) == 2)
            rf_load_stored<uint16_t>(data, wanted, place, whole, x);
        else
            rf_load_stored<uint8_t>(data, wanted, place, whole, x);
    }
}

#endif
