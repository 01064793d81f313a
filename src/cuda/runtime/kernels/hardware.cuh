/* Everything that is not plain C++ with CUDA's built-in functions: how a kernel is declared,
 * dynamic shared memory, and one thin function for each PTX instruction. Fragments are laid out as
 * in the PTX manual; below, g is lane / 4 and t is lane % 4. */
#ifndef RF_CUDA_RUNTIME_KERNELS_HARDWARE_CUH
#define RF_CUDA_RUNTIME_KERNELS_HARDWARE_CUH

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

/* Reads a number, and has the L2 cache fetch its whole line. Where reads are not aligned to lines,
 * memory then moves each line once. */
RF_INLINE float rf_load_with_line(const float *global) {
    float x;
    asm volatile("ld.global.L2::128B.f32 %0, [%1];"
                 : "=f"(x)
                 : "l"(__cvta_generic_to_global(global)));
    return x;
}

RF_INLINE double rf_load_with_line(const double *global) {
    double x;
    asm volatile("ld.global.L2::128B.f64 %0, [%1];"
                 : "=d"(x)
                 : "l"(__cvta_generic_to_global(global)));
    return x;
}

/* rf_widen_f16, in one instruction. */
RF_INLINE float rf_convert_f16(uint16_t bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

/* x with its bits in `mask` taken from `other`, in one instruction even if both are constants. */
RF_INLINE uint32_t rf_merge_bits(uint32_t x, uint32_t other, uint32_t mask) {
    uint32_t merged;
    asm("lop3.b32 %0, %1, %2, %3, 0xd8;" : "=r"(merged) : "r"(x), "r"(other), "r"(mask));
    return merged;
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

#if __CUDA_ARCH__ >= 800
#define RF_MMA_BYTES(type)                                                                         \
    asm("mma.sync.aligned.m16n8k32.row.col.s32." type "." type ".s32 "                             \
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                          \
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                                           \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#else
#define RF_MMA_BYTES(type)                                                                         \
    _Pragma("unroll") for (int i = 0; i < 4;                                                       \
                           i++) asm("mma.sync.aligned.m8n8k16.row.col.s32." type "." type ".s32 "  \
                                    "{%0, %1}, {%2}, {%3}, {%0, %1};" : "+r"(c[i % 2 * 2]),        \
                                    "+r"(c[i % 2 * 2 + 1]) : "r"(a[i]), "r"(b[i / 2]))
#endif

/* C (16 x 8) += A (16 x 32) B (32 x 8), on signed bytes. a[i] is word t + 4 (i / 2) of row
 * g + 8 (i % 2); b[i] is word t + 4 i of column g; c[i] is (g + 8 (i / 2), 2 t + i % 2). */
RF_INLINE void rf_mma_s8(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    RF_MMA_BYTES("s8");
}

/* The same on unsigned bytes. */
RF_INLINE void rf_mma_u8(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    RF_MMA_BYTES("u8");
}

/* The same on words of 32 bits, so 256 deep: a product counts the bits that both words have set. */
RF_INLINE void rf_mma_bits(int32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
    const int g = (int)threadIdx.x % 32 / 4, t = (int)threadIdx.x % 4;
#pragma unroll 1
    for (int k = 0; k < 4; k++)
#pragma unroll
        for (int i = 0; i < 8; i++)
            c[i % 4] += __popc(__shfl_sync(~0U, a[i / 2], 4 * g + k) &
                               __shfl_sync(~0U, b[i / 4], 4 * (2 * t + i % 2) + k));
#endif
}

/* The same on words of two f16 numbers, so 16 deep. */
RF_INLINE void rf_mma_f16(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int i = 0; i < 2; i++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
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

/* ---- Hopper's own instructions, for the modules that CMake lists in `hopper_modules` ---- */

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define RF_HOPPER

/* Makes a barrier in shared memory, whose every phase ends when `threads` threads have arrived. The
 * block must meet before it is used. */
RF_INLINE void rf_barrier_init(uint64_t *barrier, int threads) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;"
                 :
                 : "r"(rf_shared_address(barrier)), "r"(threads)
                 : "memory");
}

RF_INLINE void rf_barrier_arrive(uint64_t *barrier) {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];"
                 :
                 : "r"(rf_shared_address(barrier))
                 : "memory");
}

/* Arrives, and makes the phase wait for so many bytes of bulk copies as well. */
RF_INLINE void rf_barrier_expect(uint64_t *barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :
                 : "r"(rf_shared_address(barrier)), "r"(bytes)
                 : "memory");
}

/* Waits while the present phase has this parity. The first has 0. */
RF_INLINE void rf_barrier_wait(uint64_t *barrier, int parity) {
    asm volatile("{ .reg .pred over;\n"
                 "again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1;\n"
                 "@!over bra again; }"
                 :
                 : "r"(rf_shared_address(barrier)), "r"(parity)
                 : "memory");
}

/* One thread starts a copy of a multiple of 16 bytes, between addresses aligned to that. */
RF_INLINE void rf_copy_bulk(void *shared, const void *global, int bytes, uint64_t *barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(rf_shared_address(shared)),
                 "l"(__cvta_generic_to_global(global)), "r"(bytes), "r"(rf_shared_address(barrier))
                 : "memory");
}

/* Names an operand in shared memory, made of blocks of 8 rows of 16 bytes. The next block along a
 * row is `along` bytes on, and that of the next 8 rows `down`. */
RF_INLINE uint64_t rf_group_operand(const void *shared, int along, int down) {
    constexpr unsigned ADDRESS_BITS = 0x3ffff;
    return (rf_shared_address(shared) & ADDRESS_BITS) / 16 | (uint64_t)(along / 16) << 16 |
           (uint64_t)(down / 16) << 32;
}

/* A group is four warps, from a multiple of four on. It calls this before a batch of products. */
RF_INLINE void rf_group_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

/* A barrier for the block's first THREADS threads alone. */
template <int THREADS> RF_INLINE void rf_sync_first() {
    asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
}

/* A group gives up registers, or waits to get more, until each thread has this many. */
template <int REGISTERS> RF_INLINE void rf_group_shrink() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS> RF_INLINE void rf_group_grow() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

#define RF_SUMS_1(as, n) as(c[n][0]), as(c[n][1]), as(c[n][2]), as(c[n][3])
#define RF_SUMS_4(as, n)                                                                           \
    RF_SUMS_1(as, n), RF_SUMS_1(as, n + 1), RF_SUMS_1(as, n + 2), RF_SUMS_1(as, n + 3)
#define RF_SUMS_16(as, n)                                                                          \
    RF_SUMS_4(as, n), RF_SUMS_4(as, n + 4), RF_SUMS_4(as, n + 8), RF_SUMS_4(as, n + 12)
#define RF_SUMS(as) RF_SUMS_16(as, 0), RF_SUMS_16(as, 16)

#define RF_GROUP_MMA(types, as, options)                                                           \
    asm volatile(                                                                                  \
        "{ .reg .pred add; setp.ne.b32 add, %130, 0;\n"                                            \
        "wgmma.mma_async.sync.aligned.m64n256" types                                               \
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "  \
        "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "    \
        "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "    \
        "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, "    \
        "%70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, "    \
        "%87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, "      \
        "%103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, "     \
        "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127}, "                      \
        "%128, %129, add" options "; }"                                                            \
        : RF_SUMS(as)                                                                              \
        : "l"(a), "l"(b), "r"((int)add))

/* Each starts C (64 x 256) = A B^T, plus C if `add`, for rows of 32 bytes. A warp has 16 rows of C,
 * as 32 fragments like those of rf_mma_s8. */
RF_INLINE void rf_group_mma_s8(int32_t (&c)[32][4], uint64_t a, uint64_t b, bool add) {
    RF_GROUP_MMA("k32.s32.s8.s8", "+r", "");
}

RF_INLINE void rf_group_mma_u8(int32_t (&c)[32][4], uint64_t a, uint64_t b, bool add) {
    RF_GROUP_MMA("k32.s32.u8.u8", "+r", "");
}

RF_INLINE void rf_group_mma_f16(float (&c)[32][4], uint64_t a, uint64_t b, bool add) {
    RF_GROUP_MMA("k16.f32.f16.f16", "+f", ", 1, 1, 0, 0");
}

/* rf_group_mma_s8 for the first 64 columns of C alone. */
RF_INLINE void rf_group_mma_s8_narrow(int32_t (&c)[32][4], uint64_t a, uint64_t b, bool add) {
    asm volatile(
        "{ .reg .pred add; setp.ne.b32 add, %34, 0;\n"
        "wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8"
        " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
        "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "%32, %33, add; }"
        : RF_SUMS_4("+r", 0), RF_SUMS_4("+r", 4)
        : "l"(a), "l"(b), "r"((int)add));
}

/* Closes a batch. */
RF_INLINE void rf_group_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/* Waits until all but the latest PENDING batches are done. */
template <int PENDING> RF_INLINE void rf_group_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving a use of C across the wait or the batch beside this. */
RF_INLINE void rf_group_pin(int32_t (&c)[32][4]) {
    asm volatile("" : RF_SUMS("+r"));
}

RF_INLINE void rf_group_pin(float (&c)[32][4]) {
    asm volatile("" : RF_SUMS("+f"));
}

#endif

#endif
