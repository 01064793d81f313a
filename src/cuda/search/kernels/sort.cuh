/* Sorting a row's entries, by the whole block, in shared or global memory. */
#ifndef RF_CUDA_SEARCH_KERNELS_SORT_CUH
#define RF_CUDA_SEARCH_KERNELS_SORT_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/arguments.h"

RF_INLINE void rf_copy_entries(rf_entry *to, const rf_entry *from, uint32_t count) {
    for (uint32_t n = threadIdx.x; n < count; n += blockDim.x)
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

/* One stage of a bitonic network, which ends with a barrier. It calls `exchange` on each two places
 * below `count` that differ by the bits `flip`, the highest of which is `gap`. */
template <typename Exchange>
RF_INLINE void rf_exchange_stage(uint32_t count, uint32_t gap, uint32_t flip, Exchange exchange) {
    for (uint32_t n = threadIdx.x, low; (low = 2 * n - (n & (gap - 1))) < count; n += blockDim.x)
        if ((low ^ flip) < count)
            exchange(low, low ^ flip);
    __syncthreads();
}

template <typename Precedes>
RF_INLINE void rf_put_in_order(rf_entry &first, rf_entry &second, Precedes precedes) {
    const rf_entry a = first, b = second;
    if (precedes(b, a)) {
        first = b;
        second = a;
    }
}

/* Every exchange moves the earlier entry down, so places beyond the end behave as if they held last
 * entries, and any count will do. */
template <typename Precedes>
RF_INLINE void rf_bitonic_sort(rf_entry *entries, uint32_t count, Precedes precedes) {
    for (uint32_t half = 1; half < count; half *= 2)
        for (uint32_t gap = half; gap > 0; gap /= 2)
            rf_exchange_stage(count, gap, gap == half ? 2 * gap - 1 : gap,
                              [&](uint32_t low, uint32_t high) {
                                  rf_put_in_order(entries[low], entries[high], precedes);
                              });
}

/* The entries must be ready before the call, which ends with a barrier. */
template <typename Precedes>
RF_INLINE void rf_sort_entries(rf_entry *entries, uint32_t count, Precedes precedes) {
    if (count <= min(blockDim.x, (uint32_t)RF_LIST_THREADS))
        rf_rank_sort(entries, count, precedes);
    else
        rf_bitonic_sort(entries, count, precedes);
}

/* Leaves in `kept` the first `count` of two sorted lists, and ends with a barrier. Setting the
 * other list against the end of `kept` picks those out, as a run that falls and then rises. Places
 * count from the end, so that missing ones behave as first entries and the run stays bitonic. */
template <typename Precedes>
RF_INLINE void rf_merge_entries(rf_entry *kept, uint32_t count, rf_entry *other, uint32_t others,
                                Precedes precedes) {
    rf_entry *last = kept + count - 1;
    for (uint32_t n = threadIdx.x; n < min(count, others); n += blockDim.x)
        rf_put_in_order(*(last - n), other[n], precedes);
    __syncthreads();
    for (uint32_t gap = 1U << 31 >> __clz((int)count); gap > 0; gap /= 2)
        rf_exchange_stage(count, gap, gap, [&](uint32_t low, uint32_t high) {
            rf_put_in_order(*(last - high), *(last - low), precedes);
        });
}

#endif
