/* Putting a round's matches in order, and storing them. */
#include "cuda/search/kernels/block_scan.cuh"
#include "cuda/search/kernels/lists.h"
#include "cuda/search/kernels/sort.cuh"

/* ---- Row by row, from `grouped` back into the list ---- */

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
    rf_block_scan(earlier, earlier);
    __syncthreads();
    const uint32_t each = (words + blockDim.x - 1) / blockDim.x | 1, start = threadIdx.x * each,
                   end = min(start + each, words);
    for (uint32_t n = start; n < end; n++)
        mine += __popc(marks[n].x);
    uint32_t before = earlier + rf_block_scan(mine, total);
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

/* ---- By a bit for each pair of the round ---- */

RF_INLINE int64_t bit_of(const rf_matches_arguments &args, rf_entry entry) {
    return rf_entry_row(entry) * args.round.b.rows + rf_entry_index(entry);
}

RF_KERNEL(rf_pairs_mark_matches, RF_PAIRS_THREADS, 8, rf_matches_arguments) {
    if (rf_grid_thread() >= args.count)
        return;
    const rf_entry entry = args.entries[rf_grid_thread()];
    if (const int64_t bit = bit_of(args, entry); !rf_is_nan(entry.score))
        atomicOr(args.marks + bit / 32, 1U << bit % 32);
}

/* A marked match's place is the number of marks before it. */
RF_KERNEL(rf_pairs_store_matches, RF_PAIRS_THREADS, 8, rf_matches_arguments) {
    if (rf_grid_thread() >= args.count)
        return;
    const rf_entry entry = args.entries[rf_grid_thread()];
    int64_t place = rf_grid_thread();
    if (const int64_t bit = bit_of(args, entry); args.marks)
        place = args.starts[bit / 32] + __popc(args.marks[bit / 32] & ((1U << bit % 32) - 1));
    if (rf_is_nan(entry.score) || place < args.skipped)
        return;
    if (args.copy)
        args.copy[place - args.skipped] = entry;
    else
        rf_store_match(&args.round, args.out, place - args.skipped, entry);
}
