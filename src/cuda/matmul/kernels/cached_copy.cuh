/* An asynchronous copy for sm_80 and later, with a stand-in for other cards and the simulator. */
#ifndef RF_CUDA_MATMUL_KERNELS_CACHED_COPY_CUH
#define RF_CUDA_MATMUL_KERNELS_CACHED_COPY_CUH

#include "cuda/runtime/kernels/common.cuh"

/* rf_copy_async through the first-level cache. If every block read a small operand from the second,
 * they would all queue at the few slices that hold it. */
template <int BYTES> RF_INLINE void rf_copy_cached(void *shared, const void *global, bool valid) {
#if defined(__NVCC__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(rf_shared_address(shared)),
                 "l"(__cvta_generic_to_global(global)), "r"(valid ? BYTES : 0), "n"(BYTES)
                 : "memory");
#else
    rf_copy_async<BYTES>(shared, global, valid);
#endif
}

#endif
