/* What every kernel starts from: thread numbers, warp-wide operations and the status block.
 * Grids and blocks are numbered along x, and blocks hold whole warps. */
#ifndef RF_CUDA_RUNTIME_KERNELS_COMMON_CUH
#define RF_CUDA_RUNTIME_KERNELS_COMMON_CUH

#include "cuda/runtime/kernels/hardware.cuh"
#include "cuda/runtime/kernels/status.h"

constexpr int RF_WARP = 32;
constexpr unsigned RF_ALL_LANES = 0xffffffffU;

RF_INLINE int rf_lane_index() {
    return (int)(threadIdx.x % RF_WARP);
}

RF_INLINE int rf_warp() {
    return (int)(threadIdx.x / RF_WARP);
}

RF_INLINE int64_t rf_grid_thread() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

RF_INLINE int64_t rf_grid_threads() {
    return (int64_t)gridDim.x * blockDim.x;
}

/* The least k in low .. high for which `reached` holds. It must go on holding, and hold at high. */
template <typename Test> RF_INLINE int64_t rf_first_where(int64_t low, int64_t high, Test reached) {
    return RF_FIRST_WHERE(k, low, high, reached(k));
}

/* ---- Warp-wide operations, on any type made of 32-bit words. Every lane must call them. ---- */

template <typename T, typename Move> RF_INLINE T rf_move_words(T value, Move move) {
    static_assert(sizeof(T) % sizeof(unsigned) == 0, "shuffles move whole words");
    unsigned words[sizeof(T) / sizeof(unsigned)];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned &word : words)
        word = move(word);
    memcpy(&value, words, sizeof value);
    return value;
}

template <typename T> RF_INLINE T rf_shuffle(T value, int lane) {
    return rf_move_words(value, [=](unsigned w) { return __shfl_sync(RF_ALL_LANES, w, lane); });
}

template <typename T> RF_INLINE T rf_shuffle_xor(T value, int bits) {
    return rf_move_words(value, [=](unsigned w) { return __shfl_xor_sync(RF_ALL_LANES, w, bits); });
}

/* From the lane `by` below. The lowest lanes keep their own value. */
template <typename T> RF_INLINE T rf_shuffle_up(T value, unsigned by) {
    return rf_move_words(value, [=](unsigned w) { return __shfl_up_sync(RF_ALL_LANES, w, by); });
}

/* Gives each lane the merge of its group of `lanes` neighbours, a power of two. */
template <typename T, typename Merge>
RF_INLINE T rf_warp_merge(T value, Merge merge, int lanes = RF_WARP) {
    for (int bits = lanes / 2; bits > 0; bits /= 2)
        value = merge(value, rf_shuffle_xor(value, bits));
    return value;
}

template <typename T> RF_INLINE T rf_warp_sum(T value, int lanes = RF_WARP) {
    const auto add = [](T a, T b) { return a + b; };
    return rf_warp_merge(value, add, lanes);
}

RF_INLINE unsigned rf_warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(RF_ALL_LANES, bits);
#else
    return rf_warp_merge(bits, [](unsigned a, unsigned b) { return a | b; });
#endif
}

RF_INLINE unsigned rf_warp_min(unsigned value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(RF_ALL_LANES, value);
#else
    return rf_warp_merge(value, [](unsigned a, unsigned b) { return min(a, b); });
#endif
}

/* The sum over this lane and those below it. */
template <typename T> RF_INLINE T rf_warp_scan(T value) {
#pragma unroll
    for (int by = 1; by < RF_WARP; by *= 2) {
        const T below = rf_shuffle_up(value, (unsigned)by);
        if (rf_lane_index() >= by)
            value += below;
    }
    return value;
}

/* rf_first_where, with every lane trying a k of its own. */
template <typename Test> RF_INLINE int64_t rf_warp_search(int64_t low, int64_t high, Test reached) {
    while (low < high) {
        const int64_t pitch = (high - low) / RF_WARP + 1;
        const int64_t k = low + (rf_lane_index() + 1) * pitch - 1;
        low += (__ffs((int)__ballot_sync(RF_ALL_LANES, k >= high || reached(k))) - 1) * pitch;
        high = rf_min(high, low + pitch - 1);
    }
    return low;
}

/* This lane's place if the warp's values, none of them NaN, were sorted. */
template <typename T> RF_INLINE int rf_warp_rank(T value) {
    int rank = 0;
#pragma unroll 8
    for (int lane = 0; lane < RF_WARP; lane++) {
        const T other = rf_shuffle(value, lane);
        rank += lane < rf_lane_index() ? other <= value : other < value;
    }
    return rank;
}

/* The value of the lane whose rank is `place`. */
template <typename T> RF_INLINE T rf_warp_ranked(T value, int rank, int place) {
    return rf_shuffle(value, __ffs((int)__ballot_sync(RF_ALL_LANES, rank == place)) - 1);
}

/* ---- The status block ---- */

RF_INLINE void rf_count_fallbacks(rf_device_status *status, int64_t count) {
    atomicAdd(&status->fallbacks, (unsigned long long)count);
}

RF_INLINE void rf_report_fault(rf_device_status *status, rf_fault fault, int64_t place) {
    if (atomicCAS(&status->fault, 0ULL, (unsigned long long)fault) == 0)
        status->place = place;
}

RF_INLINE void rf_report_notice(rf_device_status *status, rf_notice notice, int64_t place) {
    if (atomicCAS(&status->notice, 0ULL, (unsigned long long)notice) == 0)
        status->notice_place = place;
}

/* Whether an earlier kernel found broken indices, which then must not be followed. */
RF_INLINE bool rf_faulted(const rf_device_status *status) {
    return status->fault != RF_FAULT_NONE;
}

#endif
