/* Listing every pair, and grouping a list by row. */
#include "cuda/search/kernels/block_scan.cuh"
#include "cuda/search/kernels/lists.h"
#include "cuda/search/kernels/sink.cuh"

/* The direct engine lists every pair as open. blockIdx.x counts rows, and y tiles. */
RF_KERNEL(rf_pairs_list_all, RF_TILE, 1, rf_search_params) {
    const int64_t i = rf_round_start(&args) + blockIdx.x;
    const int64_t j = rf_visited_tile(&args, blockIdx.y) * RF_TILE + threadIdx.x;
    const bool offered = rf_row_mask(args, j).include(i) &&
                         (args.sink.goal == RF_GOAL_MATRIX ||
                          !rf_is_nan(args.a.summaries[i].norm + args.b.summaries[j].norm));
    rf_append(args.sink, offered, rf_entry_of(rf_infinity(), blockIdx.x, args.b.first + j, true));
}

/* ---- Grouping by row ---- */

constexpr int EACH = RF_SUMMED_COUNTS / RF_MOST_LIST_THREADS;

RF_INLINE uint32_t count_at(const rf_counts_arguments &args, int n) {
    const uint32_t word = n < args.count ? args.words[(int64_t)n << args.spacing_bits] : 0;
    return args.of_bits ? (uint32_t)__popc(word) : word;
}

RF_KERNEL(rf_pairs_total_counts, RF_MOST_LIST_THREADS, 2, rf_counts_arguments) {
    uint32_t mine = 0, total;
#pragma unroll
    for (int n = 0; n < EACH; n++)
        mine += count_at(args, EACH * (int)rf_grid_thread() + n);
    rf_block_scan(mine, total);
    if (threadIdx.x == 0)
        args.totals[blockIdx.x] = total;
}

RF_KERNEL(rf_pairs_place_counts, RF_MOST_LIST_THREADS, 2, rf_counts_arguments) {
    const int top = (int)blockIdx.x * RF_SUMMED_COUNTS, first = EACH * (int)rf_grid_thread();
    uint32_t counts[EACH], mine = 0, earlier = 0, before, total;
#pragma unroll
    for (int n = 0; n < EACH; n++)
        mine += counts[n] = count_at(args, first + n);
#pragma unroll 8
    for (int n = (int)threadIdx.x; n < (args.totals ? (int)blockIdx.x : top);
         n += RF_MOST_LIST_THREADS)
        earlier += args.totals ? args.totals[n] : count_at(args, n);
    rf_block_scan(earlier, before);
    __syncthreads();
    uint32_t start = before + rf_block_scan(mine, total);
#pragma unroll
    for (int n = 0; n < EACH && first + n < args.count; start += counts[n++])
        args.starts[first + n] = start;
    if (threadIdx.x == 0 && top + RF_SUMMED_COUNTS >= args.count)
        args.starts[args.count] = before + total;
}

/* Counts each row back down to 0. */
RF_KERNEL(rf_pairs_group, RF_PAIRS_THREADS, 1, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const bool listed = rf_grid_thread() < (int64_t)sink.counts->entries;
    const rf_entry entry = listed ? sink.entries[rf_grid_thread()] : rf_entry{};
    const bool kept = listed && !rf_is_nan(entry.score);
    const uint32_t row = (uint32_t)rf_entry_row(entry), left = rf_count_in_row(sink, kept, row, -1);
    if (kept)
        sink.grouped[sink.row_starts[row + 1] - left] = entry;
}
