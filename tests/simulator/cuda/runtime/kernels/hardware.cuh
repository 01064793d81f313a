// Comes first on the include path, and so stands in for src/cuda/runtime/kernels/hardware.cuh.
#ifndef RF_CUDA_RUNTIME_KERNELS_HARDWARE_CUH
#define RF_CUDA_RUNTIME_KERNELS_HARDWARE_CUH

#include "core/element.h"

#define RF_KERNEL(name, threads, blocks, Arguments) SIMULATED_KERNEL(name, threads, Arguments)
#define SIMULATED_KERNEL(name, threads, Arguments)                                                 \
    static void name(const Arguments &args);                                                       \
    static const simulator::Kernel name##_entry = {                                                \
        __BASE_FILE__, #name, threads, sizeof(Arguments),                                          \
        [](const void *args) { name(*static_cast<const Arguments *>(args)); }};                    \
    static const bool name##_added = simulator::add_kernel(&name##_entry);                         \
    static void name(const Arguments &args)

template <typename T> RF_INLINE T *rf_dynamic_shared() {
    return static_cast<T *>(simulator::dynamic_shared);
}

template <int BYTES>
RF_INLINE void rf_copy_async(void *shared, const void *global, bool valid = true) {
    simulator::copy_async(shared, global, BYTES, valid);
}

RF_INLINE void rf_prefetch(const void *) {}

template <typename T> RF_INLINE T rf_load_with_line(const T *global) {
    return *global;
}

RF_INLINE float rf_convert_f16(uint16_t bits) {
    return rf_widen_f16(bits);
}

RF_INLINE uint32_t rf_merge_bits(uint32_t x, uint32_t other, uint32_t mask) {
    return (x & ~mask) | (other & mask);
}

RF_INLINE void rf_copy_commit() {
    simulator::copy_commit();
}

template <int PENDING> RF_INLINE void rf_copy_wait() {
    simulator::copy_wait(PENDING);
}

RF_INLINE void rf_load_matrices(uint32_t (&words)[4], const void *shared_row) {
    simulator::load_matrices(words, shared_row);
}

RF_INLINE void rf_mma_s8(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    simulator::mma_s8(c, a, b);
}

RF_INLINE void rf_mma_u8(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    simulator::mma_u8(reinterpret_cast<uint32_t *>(c), a, b);
}

RF_INLINE void rf_mma_bits(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    simulator::mma_bits(c, a, b);
}

RF_INLINE void rf_mma_f16(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    simulator::mma_f16(c, a, b);
}

RF_INLINE void rf_mma_f64(double (&c)[4], double a0, double a1, double b) {
    const double a[] = {a0, a1};
    simulator::mma_f64(c, a, &b, 1);
}

#endif
