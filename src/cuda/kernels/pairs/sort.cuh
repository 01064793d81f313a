/* Sorting a row's entries, by a block of RF_LIST_THREADS, in shared or global memory. */
#ifndef RF_CUDA_KERNELS_PAIRS_SORT_CUH
#define RF_CUDA_KERNELS_PAIRS_SORT_CUH

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/pairs/arguments.h"

RF_INLINE void rf_copy_entries(rf_entry *to, const rf_entry *from, uint32_t count) {
    for (uint32_t n = threadIdx.x; n < count; n += RF_LIST_THREADS)
        to[n] = from[n];
}

/* Each thread counts the entries that go before its own. */
template <typename Precedes>
RF_INLINE void rf_rank_sort(rf_entry *entries, uint32_t count, Precedes precedes) {
    const bool busy = threadIdx.x < count;
    const rf_entry mine = busy ? entries[threadIdx.x] : rf_entry{};
    uint32_t rank = 0;
    for (uint32_t n = 0; busy && n < count; n++)
        rank += n < threadIdx.x ? !precedes(mine, entries[n]) : precedes(entries[n], mine);
    __syncthreads();
    if (busy)
        entries[rank] = mine;
    __syncthreads();
}

/* Every exchange moves the earlier entry down, so places beyond the end behave as if they held last
 * entries, and any count will do. */
template <typename Precedes>
RF_INLINE void rf_bitonic_sort(rf_entry *entries, uint32_t count, Precedes precedes) {
    for (uint32_t half = 1; half < count; half *= 2)
        for (uint32_t gap = half; gap > 0; gap /= 2) {
            const uint32_t flip = gap == half ? 2 * gap - 1 : gap;
            for (uint32_t n = threadIdx.x, low; (low = 2 * n - (n & (gap - 1))) < count;
                 n += RF_LIST_THREADS) {
                const uint32_t high = low ^ flip;
                if (high >= count)
                    continue;
                const rf_entry a = entries[low], b = entries[high];
                if (precedes(b, a)) {
                    entries[low] = b;
                    entries[high] = a;
                }
            }
            __syncthreads();
        }
}

/* It starts and ends with a barrier. */
template <typename Precedes>
RF_INLINE void rf_sort_entries(rf_entry *entries, uint32_t count, Precedes precedes) {
    __syncthreads();
    if (count <= RF_LIST_THREADS)
        rf_rank_sort(entries, count, precedes);
    else
        rf_bitonic_sort(entries, count, precedes);
}

#endif
