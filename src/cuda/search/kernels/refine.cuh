/* Closing open entries, from the rows as the caller stored them. A few lanes take each pair, as
 * value.cuh says. The whole block adds up exactly any pair that they leave open. */
#ifndef RF_CUDA_SEARCH_KERNELS_REFINE_CUH
#define RF_CUDA_SEARCH_KERNELS_REFINE_CUH

#include "cuda/search/kernels/value.cuh"
#include "exact/exact_pair.h"

/* The whole block calls this, and thread 0 gets the value. */
RF_COLD double rf_exact_value(const rf_search_params &params, int64_t i, int64_t j) {
    __shared__ rf_superacc superacc;
    __shared__ rf_scratch scratch;
    __shared__ rf_fixed totals[2];
    const rf_exact_pair sums = {params.sink.job.metric, &superacc, totals};
    const rf_row_pair<rf_any_row> pair({params.a.x, i}, {params.b.x, j}, true);
    if (threadIdx.x == 0)
        rf_exact_pair_clear(sums);
    __syncthreads();
    for (int64_t first = 0; first < pair.count; first += RF_CARRY_INTERVAL) {
        const int64_t end = rf_min(first + RF_CARRY_INTERVAL, pair.count);
        for (int64_t n = first + threadIdx.x; n < end; n += blockDim.x) {
            const double2 x = pair(n);
            rf_exact_pair_add(sums, x.x, x.y);
        }
        __syncthreads();
        if (threadIdx.x == 0 && end < pair.count)
            rf_exact_pair_carry(sums);
        __syncthreads();
    }
    if (threadIdx.x)
        return 0;
    rf_count_fallbacks(params.status, 1);
    return rf_exact_pair_round(sums, params.sink.job.type, params.a.x.cols, &scratch);
}

/* Closes each open entry that `wanted` picks, and calls `closed` on it in one thread. The whole
 * block calls this, and it ends with a barrier. Unless they are `mostly_open`, those entries are
 * first collected, from a window of one for each thread. If they are, `wanted` must not vary. */
template <typename Wanted, typename Closed>
RF_INLINE void rf_refine_entries(const rf_search_params &params, rf_entry *entries, int count,
                                 bool mostly_open, Wanted wanted, Closed closed) {
    const rf_pairs_job &job = params.sink.job;
    const auto i_of = [&](rf_entry entry) { return rf_round_start(&params) + rf_entry_row(entry); };
    const auto j_of = [&](rf_entry entry) { return rf_entry_index(entry) - params.b.first; };
    const auto close = [&](rf_entry &entry, double value) {
        entry = {rf_score(job.metric, value), entry.tag ^ RF_TAG_OPEN};
        closed(entry);
    };
    const int bits = params.b.lane_bits, lane = rf_row_lane(params.b);
    const auto asks = [&](int n) {
        return n < count && entries[n].tag & RF_TAG_OPEN && wanted(entries[n]);
    };
    bool hard = false; /* such entries are marked by an open NaN */
    __shared__ uint16_t chosen[RF_MOST_LIST_THREADS];
    __shared__ uint32_t chosen_count;
    for (int window = -(int)blockDim.x, first = 0, left = mostly_open ? count : 0;;
         first += (int)blockDim.x >> bits) {
        while (first >= left && !mostly_open && (window += (int)blockDim.x) < count) {
            const bool asked = asks(window + (int)threadIdx.x);
            if (threadIdx.x == 0)
                chosen_count = 0;
            first = 0;
            left = __syncthreads_count(asked);
            if (asked)
                chosen[atomicAdd(&chosen_count, 1U)] = (uint16_t)threadIdx.x;
            __syncthreads();
        }
        if (first >= left)
            break;
        const int place = first + ((int)threadIdx.x >> bits);
        const int n = mostly_open ? place : window + chosen[place < left ? place : 0];
        const bool active = mostly_open ? asks(n) : place < left;
        const rf_entry entry = active ? entries[n] : rf_entry{};
        /* The matrix lists only pairs that f64 has failed on, but not as differences. Own terms are
         * listed only if nothing but the exact layer is left. */
        const rf_rounded result =
            !rf_follows_from_dot(job.metric)
                ? rf_rounded{}
                : rf_value_of({params.a, params.b, params.b, job}, active, i_of(entry), j_of(entry),
                              params.sink.goal != RF_GOAL_MATRIX || rf_lower_is_nearer(job.metric));
        __syncwarp();
        if (!active || lane != 0)
            continue;
        if (result.settled)
            close(entries[n], result.value);
        else
            entries[n].score = rf_nan();
        hard |= !result.settled;
    }
    if (!__syncthreads_or(hard))
        return;
    for (int n = 0; n < count; n++)
        if (const rf_entry entry = entries[n]; entry.tag & RF_TAG_OPEN && rf_is_nan(entry.score)) {
            const double value = rf_exact_value(params, i_of(entry), j_of(entry));
            if (threadIdx.x == 0)
                close(entries[n], value);
        }
    __syncthreads();
}

#endif
