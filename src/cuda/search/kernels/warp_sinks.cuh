/* Sinks for kernels in which a warp takes a query, and rounds all of its values.
 *
 * A sink has a `threshold`, says whether it `wants` a row's index, and has the whole warp call
 * `take` with a row from each lane. A lane without one gives a NaN score. */
#ifndef RF_CUDA_SEARCH_KERNELS_WARP_SINKS_CUH
#define RF_CUDA_SEARCH_KERNELS_WARP_SINKS_CUH

#include "cuda/search/kernels/short_rows.cuh"
#include "cuda/search/kernels/sink.cuh"

/* ---- Neighbours ---- */

/* How many of `count` sorted neighbours precede `x`. */
RF_INLINE int rf_rank_among(const rf_neighbour *sorted, int count, rf_neighbour x) {
    int rank = 0;
    for (int step = count ? 1 << (31 - __clz(count)) : 0; step > 0; step /= 2)
        if (rank + step <= count && rf_precedes(sorted[rank + step - 1], x))
            rank += step;
    return rank;
}

/* Merges the rows of the `lanes` into the `filled` best, of which k are kept. Each old one moves
 * back by the number of new ones that precede it, the last first. */
RF_INLINE void rf_merge_neighbours(rf_neighbour *best, int filled, int k, rf_neighbour *incoming,
                                   rf_neighbour row, unsigned lanes) {
    const int lane = rf_lane_index(), count = __popc(lanes);
    const bool offered = lanes >> lane & 1;
    if (offered)
        incoming[__popc(lanes & ((1U << lane) - 1))] = row;
    __syncwarp();
    int rank = 0;
    for (int n = 0; n < count; n++)
        rank += rf_precedes(incoming[n], row);
    const int place = offered ? rank + rf_rank_among(best, filled, row) : k;
    const int first = (int)rf_warp_min((unsigned)place);
    __syncwarp();
    if (offered)
        incoming[rank] = row;
    __syncwarp();
    for (int end = filled; end > first; end -= RF_WARP) {
        const int from = end - 1 - lane;
        const rf_neighbour old = best[max(from, first)];
        const int to = from + rf_rank_among(incoming, count, old);
        __syncwarp();
        if (from >= first && to < k)
            best[to] = old;
    }
    if (place < k)
        best[place] = row;
    __syncwarp();
}

struct rf_warp_top_k {
    rf_neighbour threshold, *incoming;
    int k, filled;
    const rf_pairs_job &job;
    int64_t i; /* within the whole of A */

    __device__ rf_neighbour *best() const {
        return incoming + RF_WARP;
    }
    __device__ bool wants(uint32_t index) const {
        return !(job.self && index == i) && rf_is_selected(&job.filters, i, index);
    }
    __device__ __forceinline__ void take(rf_neighbour row) {
        const unsigned lanes = __ballot_sync(RF_ALL_LANES, rf_precedes(row, threshold));
        if (!lanes)
            return;
        rf_merge_neighbours(best(), filled, k, incoming, row, lanes);
        filled = min(filled + __popc(lanes), k);
        if (filled == k)
            threshold = best()[k - 1];
    }
};

/* Calls search(row of job.a, sink) for each of the warp's queries, and stores their neighbours. The
 * block takes consecutive queries, and has rf_top_k_bytes of dynamic shared memory for each
 * RF_SHORT_WARPS warps. */
template <typename Search>
RF_INLINE void rf_nearest_by_warps(const rf_queries &queries, Search search) {
    const rf_pairs_job &job = queries.job;
    const int k = (int)queries.k;
    const int64_t share = rf_divide_up(job.row_count, gridDim.x), first = blockIdx.x * share;
    for (int64_t n = first + rf_warp(); n < rf_min(first + share, job.row_count);
         n += blockDim.x / RF_WARP) {
        const int64_t i = queries.order ? queries.order[n] : n;
        rf_warp_top_k sink = {{rf_cutoff_entry(&job, job.first_row + i).score, RF_NO_ROW_INDEX},
                              rf_dynamic_shared<rf_neighbour>() + rf_warp() * (RF_WARP + k),
                              k,
                              0,
                              job,
                              job.first_row + i};
        search(queries.first + i, sink);
        for (int64_t rank = rf_lane_index(); rank < job.stride; rank += RF_WARP)
            rf_store_neighbour(job, i * job.stride + rank,
                               rank < sink.filled ? sink.best()[rank]
                                                  : rf_neighbour{0, RF_NO_ROW_INDEX});
    }
}

/* ---- Matches ---- */

/* The launch's tiles are just a range of indices, which the search meets in any order. */
struct rf_warp_list {
    rf_neighbour threshold;
    const rf_search_params &params;
    int64_t row, begin, end;

    __device__ bool wants(uint32_t index) const {
        const rf_pairs_job &job = params.sink.job;
        return index >= begin && index < end &&
               rf_is_selected(&job.filters, job.first_row + row, params.b.first + index);
    }
    __device__ void take(rf_neighbour found) const {
        rf_append(params.sink, rf_precedes(found, threshold),
                  rf_entry_of(found.score, row, params.b.first + found.index, false));
    }
};

/* Calls search(row of A's panel, sink) for each of the warp's rows of the round, unless the list
 * has overflowed. */
template <typename Search>
RF_INLINE void rf_matches_by_warps(const rf_search_params &params, Search search) {
    const rf_cuda_sink &list = params.sink;
    const volatile rf_list_counts *counts = list.counts;
    for (int64_t i = rf_grid_thread() / RF_WARP; i < list.job.row_count;
         i += rf_grid_threads() / RF_WARP) {
        if (__any_sync(RF_ALL_LANES, (int64_t)counts->entries > list.capacity))
            return;
        const int64_t after = list.triangle ? list.job.first_row + i + 1 - params.b.first : 0;
        rf_warp_list sink = {{rf_row_cutoff(list, i).score, RF_NO_ROW_INDEX},
                             params,
                             i,
                             rf_max(params.place * RF_TILE, after),
                             (params.place + params.places) * RF_TILE};
        search(rf_round_start(&params) + i, sink);
    }
}

#endif
