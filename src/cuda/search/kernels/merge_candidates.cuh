/* What a block merges into a top-k. */
#ifndef RF_CUDA_SEARCH_KERNELS_MERGE_CANDIDATES_CUH
#define RF_CUDA_SEARCH_KERNELS_MERGE_CANDIDATES_CUH

#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/top_k.h"

/* The block's candidates: bounds in the bound matrix, or else entries. Each has an f32 key, and
 * none whose key is below a threshold's minimum score can beat that threshold. */
struct rf_merge_candidates {
    const rf_choose_arguments &args;
    uint32_t row = blockIdx.x;
    const float *bounds = nullptr;
    const rf_entry *entries = nullptr;
    uint32_t first = 0, count;

    __device__ explicit rf_merge_candidates(const rf_choose_arguments &arguments)
        : args(arguments) {
        if (args.params.sink.bounds) {
            row = (uint32_t)rf_member_row(&args.params.a, blockIdx.x);
            first = blockIdx.y * args.each;
            count = min(args.each, (uint32_t)rf_bounds_width(&args.params) - first);
            if (args.params.sink.bounds_are_entries)
                entries = rf_bound_entries(&args.params, blockIdx.x) + first;
            else
                bounds = rf_bounds_row(&args.params, blockIdx.x) + first;
        } else if (args.takes_deferred) {
            count = args.deferred.counts[blockIdx.x];
            entries = args.deferred.entries + (int64_t)blockIdx.x * args.deferred.each;
        } else {
            entries = args.params.sink.grouped + blockIdx.x * args.each;
            count = args.each;
            if (!args.each)
                find_listed();
        }
    }

    /* A list with fewer entries than rows has a block for each entry, and a row's first takes it.
     */
    __device__ void find_listed() {
        const uint32_t *starts = args.params.sink.row_starts,
                       rows = (uint32_t)args.params.sink.job.row_count;
        const bool by_entries = gridDim.x < rows;
        if (by_entries)
            row = blockIdx.x < starts[rows]
                      ? (uint32_t)rf_entry_row(args.params.sink.grouped[blockIdx.x])
                      : 0;
        count = by_entries && starts[row] != blockIdx.x ? 0 : starts[row + 1] - starts[row];
        entries = args.params.sink.grouped + starts[row];
    }

    /* Where the block's top-k goes. That of a part starts as k copies of its row's threshold. */
    __device__ rf_entry *home() const {
        const rf_cuda_sink &sink = args.params.sink;
        return gridDim.y > 1 ? sink.grouped + ((int64_t)row * gridDim.y + blockIdx.y) * sink.k
                             : sink.top_k + (int64_t)row * sink.k;
    }
    __device__ rf_entry best_so_far(uint32_t rank) const {
        return gridDim.y > 1 ? rf_threshold(args.params.sink, row) : home()[rank];
    }

    /* How many of the first candidates go unrefined if the rest can be deferred. */
    __device__ uint32_t spared() const {
        return args.defers ? RF_SPARE_CANDIDATES - 1 : 0;
    }
    __device__ int first_wanted() const {
        return (int)(rf_first_candidates(args.params.sink.k) - spared());
    }

    /* Deferred candidates beyond those count as refined in vain, which is how the host learns that
     * the filter is blunt. One thread calls this. */
    __device__ void count_deferred(uint32_t held) const {
        const uint32_t added = held - args.deferred.counts[row];
        args.deferred.counts[row] = held;
        if (added > spared())
            atomicAdd(&args.params.sink.counts->in_vain, (unsigned long long)(added - spared()));
    }

    __device__ float min_score(rf_entry threshold) const {
        const rf_pairs_job &job = args.params.sink.job;
        return bounds ? rf_filter_min_score(args.frame, job.type,
                                            rf_score(job.metric, threshold.score))
                      : (float)threshold.score;
    }

    __device__ rf_entry operator[](uint32_t n) const {
        if (!bounds)
            return entries[n];
        const uint32_t place = first + n;
        const int64_t j =
            rf_visited_tile(&args.params, place / RF_TILE) * RF_TILE + place % RF_TILE;
        return rf_candidate(args.params, args.frame, row, rf_member_row(&args.params.b, j),
                            bounds[n]);
    }
};

#endif
