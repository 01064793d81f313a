/* Everything that is not plain C++ with CUDA's built-in functions: how a kernel is declared,
 * dynamic shared memory, and one thin function for each PTX instruction. Fragments are laid out as
 * in the PTX manual; below, g is lane / 4 and t is lane % 4. */
#ifndef RF_CUDA_KERNELS_HARDWARE_CUH
#define RF_CUDA_KERNELS_HARDWARE_CUH

#include "exact/portable.h"

/* `blocks`, or as many as a multiprocessor surely holds: the largest cards hold twice as many. */
#define RF_LESSER(a, b) ((a) < (b) ? (a) : (b))
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ / 100 == 10
#define RF_RESIDENT(threads, blocks) RF_LESSER(blocks, RF_LESSER(32, 2048 / (threads)))
#else
#define RF_RESIDENT(threads, blocks) RF_LESSER(blocks, RF_LESSER(16, 1024 / (threads)))
#endif

/* Opens a kernel whose one parameter is `args`. It runs with at most `threads` threads a block,
 * and with few enough registers for `blocks` such blocks to share a multiprocessor. */
#define RF_KERNEL(name, threads, blocks, Arguments)                                                \
    extern "C" __global__ void __launch_bounds__(threads, RF_RESIDENT(threads, blocks))            \
        name(const __grid_constant__ Arguments args)

/* The launch's dynamic shared memory, aligned to 128. */
template <typename T> RF_INLINE T *rf_dynamic_shared() {
    extern __shared__ __align__(128) unsigned char rf_shared_bytes[];
    return reinterpret_cast<T *>(rf_shared_bytes);
}

RF_INLINE unsigned rf_shared_address(const void *shared) {
    return (unsigned)__cvta_generic_to_shared(shared);
}

/* Starts to bring a sector into the L2 cache. */
RF_INLINE void rf_prefetch(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

/* ---- Copies from global to shared memory: asynchronous from sm_80 on ---- */

/* Copies BYTES (4, 8 or 16) between addresses aligned to that, or writes zeros if not `valid`. */
template <int BYTES>
RF_INLINE void rf_copy_async(void *shared, const void *global, bool valid = true) {
#if __CUDA_ARCH__ >= 800
    const unsigned to = rf_shared_address(shared), read = valid ? BYTES : 0;
    const size_t from = __cvta_generic_to_global(global);
    if constexpr (BYTES == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read)
                     : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from),
                     "r"(read), "n"(BYTES)
                     : "memory");
#else
    struct alignas(BYTES) piece {
        unsigned words[BYTES / 4];
    };
    *static_cast<piece *>(shared) = valid ? *static_cast<const piece *>(global) : piece{};
#endif
}

/* Closes a group of this thread's copies. */
RF_INLINE void rf_copy_commit() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits until all but this thread's latest PENDING groups have arrived. */
template <int PENDING> RF_INLINE void rf_copy_wait() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/* ---- Tensor cores. Every lane must call these. ---- */

/* Loads four matrices of 8 rows of 16 bytes. Lane l names row l % 8 of matrix l / 8, and receives
 * word t of row g of each. */
RF_INLINE void rf_load_matrices(uint32_t (&words)[4], const void *shared_row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(rf_shared_address(shared_row))
                 : "memory");
}

/* C (16 x 8) += A (16 x 32) B (32 x 8), on signed bytes. a[i] is word t + 4 (i / 2) of row
 * g + 8 (i % 2); b[i] is word t + 4 i of column g; c[i] is (g + 8 (i / 2), 2 t + i % 2). */
RF_INLINE void rf_mma_s8(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(c[i % 2 * 2]), "+r"(c[i % 2 * 2 + 1])
            : "r"(a[i]), "r"(b[i / 2]));
#endif
}

/* C (16 x 8) += A (16 x 4) B (4 x 8), on doubles, each step rounded like an FMA. a0 is (g, t), a1
 * is (g + 8, t) and b is (t, g); c is as above. */
RF_INLINE void rf_mma_f64(double (&c)[4], double a0, double a1, double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(a0), "d"(a1), "d"(b));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < 4; i += 2)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(c[i]), "+d"(c[i + 1])
            : "d"(i ? a1 : a0), "d"(b));
#else
    const int g = (int)threadIdx.x % 32 / 4, t = (int)threadIdx.x % 4;
#pragma unroll 1
    for (int k = 0; k < 4; k++)
#pragma unroll
        for (int i = 0; i < 4; i++)
            c[i] = fma(__shfl_sync(~0U, i / 2 ? a1 : a0, 4 * g + k),
                       __shfl_sync(~0U, b, 4 * (2 * t + i % 2) + k), c[i]);
#endif
}

#endif
