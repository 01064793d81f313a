/* What happens to the list between an engine and the result: grouping by row and ordering the
 * matches. */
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

/* ---- Grouping by row ---- */

/* The sum over the block's threads before this one, and over all of them. It ends with no barrier,
 * so the next call needs one first. */
RF_INLINE uint32_t block_scan(uint32_t mine, uint32_t &total) {
    __shared__ uint32_t warp_totals[RF_MOST_LIST_THREADS / RF_WARP];
    const uint32_t through = rf_warp_scan(mine);
    if (rf_lane_index() == RF_WARP - 1)
        warp_totals[rf_warp()] = through;
    __syncthreads();
    const uint32_t warps = rf_warp_scan(
        rf_lane_index() * RF_WARP < (int)blockDim.x ? warp_totals[rf_lane_index()] : 0);
    total = rf_shuffle(warps, RF_WARP - 1);
    return rf_shuffle(warps, rf_warp()) - warp_totals[rf_warp()] + through - mine;
}

/* Sums the rows' counts into row_starts, with the total last. A block takes RF_PLACED_ROWS, and
 * adds up all earlier counts for itself. */
RF_KERNEL(rf_pairs_place_rows, RF_MOST_LIST_THREADS, 1, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    constexpr int EACH = RF_PLACED_ROWS / RF_MOST_LIST_THREADS;
    const int rows = (int)sink.job.row_count, top = (int)blockIdx.x * RF_PLACED_ROWS;
    const int first = top + EACH * (int)threadIdx.x;
    uint32_t counts[EACH], mine = 0, earlier = 0, before, total;
#pragma unroll
    for (int n = 0; n < EACH; n++)
        mine += counts[n] = first + n < rows ? *rf_row_count(sink, first + n) : 0;
#pragma unroll 16
    for (int row = (int)threadIdx.x; row < top; row += RF_MOST_LIST_THREADS)
        earlier += *rf_row_count(sink, row);
    block_scan(earlier, before);
    __syncthreads();
    uint32_t start = before + block_scan(mine, total);
#pragma unroll
    for (int n = 0; n < EACH && first + n < rows; start += counts[n++])
        sink.row_starts[first + n] = start;
    if (threadIdx.x == 0 && top + RF_PLACED_ROWS >= rows)
        sink.row_starts[rows] = before + total;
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

/* ---- Ordering the matches, from `grouped` back into the list ---- */

RF_INLINE uint32_t count_of(const rf_list_arguments &args, int64_t row) {
    return args.params.sink.row_starts[row + 1] - args.params.sink.row_starts[row];
}

/* In a short row, each match counts those before it. */
RF_KERNEL(rf_pairs_order_short_rows, RF_PAIRS_THREADS, 4, rf_list_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    if (rf_grid_thread() >= sink.row_starts[sink.job.row_count])
        return;
    const rf_entry entry = sink.grouped[rf_grid_thread()];
    const uint32_t start = sink.row_starts[rf_entry_row(entry)],
                   count = count_of(args, rf_entry_row(entry));
    if (count > RF_SHORT_MATCHES)
        return;
    uint32_t place = start;
#pragma unroll 4
    for (uint32_t n = start; n < start + count; n++)
        place += sink.grouped[n].tag < entry.tag;
    sink.entries[place] = entry;
}

constexpr uint32_t ORDERING_WORDS = RF_ORDERED_SPAN / 32;

/* Orders the matches among `span` rows of B from `first` on. It marks a bit for each, and counts
 * the bits before each word. The whole block calls this. */
RF_INLINE void order_by_bits(const rf_entry *from, uint32_t count, int64_t first, uint32_t span,
                             rf_entry *to, uint2 *marks) {
    const uint32_t words = (span + 31) / 32;
    for (uint32_t n = threadIdx.x; n < words; n += blockDim.x)
        marks[n].x = 0;
    __syncthreads();
    uint32_t earlier = 0, mine = 0, total;
#pragma unroll 4
    for (uint32_t n = threadIdx.x; n < count; n += blockDim.x) {
        const int64_t index = rf_entry_index(from[n]) - first;
        earlier += index < 0;
        if ((uint64_t)index < span)
            atomicOr(&marks[index / 32].x, 1U << index % 32);
    }
    block_scan(earlier, earlier);
    __syncthreads();
    const uint32_t each = (words + blockDim.x - 1) / blockDim.x | 1, start = threadIdx.x * each,
                   end = min(start + each, words);
    for (uint32_t n = start; n < end; n++)
        mine += __popc(marks[n].x);
    uint32_t before = earlier + block_scan(mine, total);
    for (uint32_t n = start; n < end; before += __popc(marks[n++].x))
        marks[n].y = before;
    __syncthreads();
#pragma unroll 4
    for (uint32_t n = threadIdx.x; n < count && total; n += blockDim.x) {
        const rf_entry entry = from[n];
        if (const uint64_t index = rf_entry_index(entry) - first; index < span)
            to[marks[index / 32].y + __popc(marks[index / 32].x & ((1U << index % 32) - 1))] =
                entry;
    }
    __syncthreads();
}

/* A block takes every gridDim.x-th row, and has a thread for each of them. Blocks along y share the
 * spans of a row, unless it is so short beside their number that sorting it is faster. */
RF_KERNEL(rf_pairs_order_long_rows, RF_MOST_LIST_THREADS, 1, rf_list_arguments) {
    constexpr uint32_t HELD = ORDERING_WORDS * sizeof(uint2) / sizeof(rf_entry), MOST_SPANS = 128;
    __shared__ rf_entry shared[HELD];
    const rf_cuda_sink &sink = args.params.sink;
    const int64_t mine = blockIdx.x + (int64_t)threadIdx.x * gridDim.x, rows = sink.job.b.rows;
    if (!__syncthreads_or(mine < sink.job.row_count && count_of(args, mine) > RF_SHORT_MATCHES))
        return;
    for (int64_t row = blockIdx.x; row < sink.job.row_count; row += gridDim.x) {
        const uint32_t count = count_of(args, row);
        const rf_entry *from = sink.grouped + sink.row_starts[row];
        rf_entry *to = sink.entries + sink.row_starts[row];
        if (count <= RF_SHORT_MATCHES)
            continue;
        if (rows <= (int64_t)RF_ORDERED_SPAN * (count <= HELD ? 1 : MOST_SPANS * gridDim.y)) {
            for (int64_t first = (int64_t)blockIdx.y * RF_ORDERED_SPAN; first < rows;
                 first += (int64_t)gridDim.y * RF_ORDERED_SPAN)
                order_by_bits(from, count, first, (uint32_t)rf_min(rows - first, RF_ORDERED_SPAN),
                              to, reinterpret_cast<uint2 *>(shared));
        } else if (blockIdx.y == 0) {
            rf_entry *sorted = count <= HELD ? shared : to;
            rf_copy_entries(sorted, from, count);
            __syncthreads();
            rf_sort_entries(sorted, count, [](rf_entry a, rf_entry b) { return a.tag < b.tag; });
            if (sorted != to)
                rf_copy_entries(to, sorted, count);
            __syncthreads();
        }
    }
}

RF_KERNEL(rf_pairs_store_matches, RF_PAIRS_THREADS, 1, rf_store_matches_arguments) {
    if (rf_grid_thread() < args.count)
        rf_store_match(&args.round, args.out, rf_grid_thread(), args.entries[rf_grid_thread()]);
}
