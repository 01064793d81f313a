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

template <typename Precedes>
RF_INLINE void rf_put_in_order(rf_entry &first, rf_entry &second, Precedes precedes) {
    const rf_entry a = first, b = second;
    if (precedes(b, a)) {
        first = b;
        second = a;
    }
}

/* A thread holds this many entries through three stages of a bitonic network. */
constexpr uint32_t RF_HELD_ENTRIES = 8;

/* One stage, between the held entries whose numbers differ by the bits FLIP, the highest of which
 * is GAP. An entry's number is its register's, with the bits `turned` inverted. */
template <uint32_t GAP, uint32_t FLIP, typename Precedes>
RF_INLINE void rf_exchange_held(rf_entry (&held)[RF_HELD_ENTRIES], uint32_t present,
                                uint32_t turned, Precedes precedes) {
#pragma unroll
    for (uint32_t m = 0; m < RF_HELD_ENTRIES; m++) {
        const uint32_t both = 1U << m | 1U << (m ^ FLIP);
        if (m & GAP)
            continue;
        const rf_entry a = held[m], b = held[m ^ FLIP];
        const bool swaps = ((present & both) == both) & (precedes(b, a) != ((turned & GAP) != 0));
        held[m] = swaps ? b : a;
        held[m ^ FLIP] = swaps ? a : b;
    }
}

/* The stages of a bitonic merge from this `gap` down, on the places below `count`, which are
 * `direction` apart in memory. If it `flips`, the first stage pairs mirrored places. It ends with a
 * barrier. Neighbouring threads take their entries in different orders, so that narrow gaps meet no
 * bank conflicts. */
template <typename Precedes>
RF_COLD void rf_bitonic_merge(rf_entry *entries, int direction, uint32_t count, uint32_t gap,
                              bool flips, Precedes precedes) {
    for (; gap > 0; gap /= RF_HELD_ENTRIES, flips = false) {
        const uint32_t step = max(gap / (RF_HELD_ENTRIES / 2), 1U),
                       top = min(gap, RF_HELD_ENTRIES / 2);
        const int step_bits = 31 - __clz((int)step);
        for (uint32_t n = threadIdx.x, base;
             (base = (n & -step) * RF_HELD_ENTRIES + (n & (step - 1))) < count; n += blockDim.x) {
            const uint32_t turned = (n >> step_bits) % RF_HELD_ENTRIES,
                           mirrored = base ^ (flips ? step - 1 : 0);
            const auto place = [&](uint32_t m) {
                return ((m ^ turned) < RF_HELD_ENTRIES / 2 ? base : mirrored) + (m ^ turned) * step;
            };
            rf_entry held[RF_HELD_ENTRIES];
            uint32_t present = 0;
#pragma unroll
            for (uint32_t m = 0; m < RF_HELD_ENTRIES; m++) {
                present |= (uint32_t)(place(m) < count) << m;
                held[m] = place(m) < count ? entries[direction * (int)place(m)] : rf_entry{};
            }
            if (top == 4)
                flips ? rf_exchange_held<4, 7>(held, present, turned, precedes)
                      : rf_exchange_held<4, 4>(held, present, turned, precedes);
            if (top >= 2)
                flips &&top == 2 ? rf_exchange_held<2, 3>(held, present, turned, precedes)
                                 : rf_exchange_held<2, 2>(held, present, turned, precedes);
            rf_exchange_held<1, 1>(held, present, turned, precedes);
#pragma unroll
            for (uint32_t m = 0; m < RF_HELD_ENTRIES; m++)
                if (present >> m & 1)
                    entries[direction * (int)place(m)] = held[m];
        }
        __syncthreads();
    }
}

/* Every exchange moves the earlier entry down, so places beyond the end behave as if they held last
 * entries, and any count will do. */
template <typename Precedes>
RF_INLINE void rf_bitonic_sort(rf_entry *entries, uint32_t count, Precedes precedes) {
    for (uint32_t half = 1; half < count; half *= 2)
        rf_bitonic_merge(entries, 1, count, half, true, precedes);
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
    rf_bitonic_merge(last, -1, count, 1U << 31 >> __clz((int)count), false,
                     [=](rf_entry a, rf_entry b) { return precedes(b, a); });
}

#endif
