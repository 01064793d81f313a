/* What happens to the list between an engine and the result: refining, grouping by row and ordering
 * the matches. */
#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/sort.cuh"

/* The direct engine lists every pair as open. blockIdx.x counts rows, and y tiles. */
RF_KERNEL(rf_pairs_list_all, RF_TILE, 1, rf_search_params) {
    const int64_t i = rf_round_start(&args) + blockIdx.x;
    const int64_t j = rf_visited_tile(&args, blockIdx.y) * RF_TILE + threadIdx.x;
    const bool offered = rf_row_mask(args, j).include(i) &&
                         (args.sink.goal == RF_GOAL_MATRIX ||
                          !rf_is_nan(args.a.summaries[i].norm + args.b.summaries[j].norm));
    rf_append(args.sink, offered, rf_entry_of(rf_infinity(), blockIdx.x, args.b.first + j, true));
}

/* Refines the open entries, batch by batch. For a matrix, each value is stored in its place.
 * Otherwise a pair that misses its threshold is dropped, by a score of NaN. For nearest, only heavy
 * rows are refined here: top_k.cu does the others, best first. */
RF_KERNEL(rf_pairs_refine, RF_LIST_THREADS, 6, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const auto wanted = [&](rf_entry entry) {
        const volatile uint32_t *counts = sink.row_counts;
        return sink.goal != RF_GOAL_NEAREST || counts[rf_entry_row(entry)] > sink.heavy_row;
    };
    const auto closed = [&](rf_entry &entry) {
        const int64_t row = rf_entry_row(entry);
        if (sink.goal == RF_GOAL_MATRIX) {
            rf_matrix_store(sink, sink.job.first_row + row, rf_entry_index(entry),
                            rf_score(sink.job.metric, entry.score));
        } else if (!rf_precedes(entry, rf_threshold(sink, row))) {
            entry.score = rf_nan();
            atomicSub(&sink.row_counts[row], 1U);
        }
    };
    constexpr int MOST_PASSES = 16; /* between two barriers */
    const int64_t end = rf_min((int64_t)sink.counts->entries, args.to);
    const int64_t pass = RF_LIST_THREADS >> args.params.b.lane_bits;
    const int64_t batch = pass * rf_min((end - args.from) / (pass * gridDim.x) + 1, MOST_PASSES);
    for (int64_t first = args.from + blockIdx.x * batch; first < end; first += gridDim.x * batch)
        rf_refine_entries(args.params, sink.entries + first, (int)rf_min(batch, end - first),
                          wanted, closed);
}

/* ---- Grouping by row ---- */

/* Sums the rows' counts into row_starts, with the total last. One block. */
RF_KERNEL(rf_pairs_place_rows, RF_MOST_LIST_THREADS, 1, rf_list_arguments) {
    __shared__ uint32_t warp_totals[RF_MOST_LIST_THREADS / RF_WARP];
    const rf_cuda_sink &sink = args.params.sink;
    constexpr int EACH = 4;
    const int rows = (int)sink.job.row_count;
    uint32_t before = 0;
    for (int first = EACH * (int)threadIdx.x; first - EACH * (int)threadIdx.x < rows;
         first += EACH * RF_MOST_LIST_THREADS) {
        uint32_t counts[EACH], mine = 0;
#pragma unroll
        for (int n = 0; n < EACH; n++)
            mine += counts[n] = first + n < rows ? sink.row_counts[first + n] : 0;
        const uint32_t through = rf_warp_scan(mine);
        if (rf_lane_index() == RF_WARP - 1)
            warp_totals[rf_warp()] = through;
        __syncthreads();
        const uint32_t warps = rf_warp_scan(warp_totals[rf_lane_index()]);
        uint32_t start =
            before + rf_shuffle(warps, rf_warp()) - warp_totals[rf_warp()] + through - mine;
        before += rf_shuffle(warps, RF_WARP - 1);
#pragma unroll
        for (int n = 0; n < EACH && first + n < rows; start += counts[n++])
            args.row_starts[first + n] = start;
        __syncthreads();
    }
    if (threadIdx.x == 0)
        args.row_starts[rows] = before;
}

/* Counts each row back down to 0. */
RF_KERNEL(rf_pairs_group, RF_PAIRS_THREADS, 1, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const bool listed = rf_grid_thread() < (int64_t)sink.counts->entries;
    const rf_entry entry = listed ? sink.entries[rf_grid_thread()] : rf_entry{};
    const bool kept = listed && !rf_is_nan(entry.score);
    const uint32_t row = (uint32_t)rf_entry_row(entry), left = rf_count_in_row(sink, kept, row, -1);
    if (kept)
        args.grouped[args.row_starts[row + 1] - left] = entry;
}

/* ---- Ordering the matches ---- */

RF_INLINE void sort_by_insertion(rf_entry *entries, uint32_t count) {
    for (uint32_t n = 1; n < count; n++) {
        const rf_entry entry = entries[n];
        uint32_t place = n;
        for (; place > 0 && entries[place - 1].tag > entry.tag; place--)
            entries[place] = entries[place - 1];
        entries[place] = entry;
    }
}

/* The whole block calls this. */
RF_INLINE void sort_matches(rf_entry *stored, uint32_t count) {
    constexpr uint32_t SHARED_ENTRIES = 768;
    __shared__ rf_entry shared[SHARED_ENTRIES];
    const auto earlier = [](rf_entry a, rf_entry b) { return a.tag < b.tag; };
    if (count > SHARED_ENTRIES) {
        rf_sort_entries(stored, count, earlier);
        return;
    }
    rf_copy_entries(shared, stored, count);
    __syncthreads();
    rf_sort_entries(shared, count, earlier);
    rf_copy_entries(stored, shared, count);
    __syncthreads();
}

/* A block takes every gridDim.x-th row, and has a thread for each of them. That sorts a row with a
 * handful of matches itself. */
RF_KERNEL(rf_pairs_order_matches, RF_MOST_LIST_THREADS, 1, rf_list_arguments) {
    constexpr uint32_t HANDFUL = 6;
    const int64_t rows = args.params.sink.job.row_count;
    const auto count_of = [&](int64_t row) {
        return row < rows ? args.row_starts[row + 1] - args.row_starts[row] : 0;
    };
    const int64_t mine = blockIdx.x + (int64_t)threadIdx.x * gridDim.x;
    if (count_of(mine) > 1 && count_of(mine) <= HANDFUL)
        sort_by_insertion(args.grouped + args.row_starts[mine], count_of(mine));
    if (!__syncthreads_or(count_of(mine) > HANDFUL))
        return;
    for (int64_t row = blockIdx.x; row < rows; row += gridDim.x)
        if (count_of(row) > HANDFUL)
            sort_matches(args.grouped + args.row_starts[row], count_of(row));
}

RF_KERNEL(rf_pairs_store_matches, RF_PAIRS_THREADS, 1, rf_store_matches_arguments) {
    if (rf_grid_thread() < args.count)
        rf_store_match(&args.round, args.out, rf_grid_thread(), args.entries[rf_grid_thread()]);
}
