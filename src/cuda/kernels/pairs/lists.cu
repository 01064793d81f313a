/* What happens to the list between an engine and the result: refining, grouping by row, ordering
 * the matches and choosing the neighbours. */
#include "cuda/kernels/pairs/refine.cuh"
#include "cuda/kernels/pairs/sink.cuh"

/* The engine of last resort lists every pair as open. blockIdx.x counts tiles, and y rows. */
RF_KERNEL(rf_pairs_list_all, RF_TILE, 1, rf_scene) {
    const int64_t i = rf_round_start(&args) + blockIdx.y;
    const int64_t j = rf_visited_tile(&args, blockIdx.x) * RF_TILE + threadIdx.x;
    const bool offered = rf_partners(args, j).include(i) &&
                         (args.sink.kind == RF_SINK_MATRIX ||
                          !rf_is_nan(args.a.summaries[i].norm + args.b.summaries[j].norm));
    rf_append(args.sink, offered, rf_entry_of(rf_infinity(), blockIdx.y, args.b.first + j, true));
}

/* Refines a batch of entries in each block. A pair of the matrix goes to its place. One that misses
 * its bar is dropped, by a score of NaN. For nearest, only crowded rows are refined here. */
RF_KERNEL(rf_pairs_sift, RF_LIST_THREADS, 5, rf_list_arguments) {
    const rf_sink &sink = args.scene.sink;
    const int64_t first = blockIdx.x * args.batch;
    const auto wanted = [&](rf_entry entry) {
        const volatile uint32_t *counts = sink.row_counts;
        return sink.kind != RF_SINK_NEAREST || counts[rf_entry_row(entry)] > RF_CROWDED_ROW;
    };
    const auto closed = [&](rf_entry &entry) {
        const int64_t row = rf_entry_row(entry);
        if (sink.kind == RF_SINK_MATRIX) {
            rf_matrix_store(sink, sink.job.first_row + row, rf_entry_index(entry),
                            rf_score(sink.job.metric, entry.score));
        } else if (!rf_precedes(entry, rf_bar(sink, row))) {
            entry.score = rf_nan();
            atomicSub(&sink.row_counts[row], 1U);
        }
    };
    rf_refine(args.scene, sink.entries + args.from + first, rf_min(args.batch, args.count - first),
              wanted, closed);
}

/* ---- Grouping by row ---- */

/* Sums the rows' counts and free places into row_starts, with the total last. One block. */
RF_KERNEL(rf_pairs_place_rows, RF_SCAN_THREADS, 1, rf_list_arguments) {
    __shared__ uint32_t warp_totals[RF_SCAN_THREADS / RF_WARP];
    const rf_sink &sink = args.scene.sink;
    const int64_t each = rf_divide_up(sink.job.row_count, RF_SCAN_THREADS),
                  first = threadIdx.x * each;
    const int64_t end = rf_min(first + each, sink.job.row_count);
    uint32_t mine = 0;
    for (int64_t row = first; row < end; row++)
        mine += sink.row_counts[row] + (uint32_t)sink.k;
    const uint32_t through = rf_warp_scan(mine);
    if (rf_lane_index() == RF_WARP - 1)
        warp_totals[rf_warp()] = through;
    __syncthreads();
    uint32_t start = through - mine +
                     rf_warp_sum(rf_lane_index() < rf_warp() ? warp_totals[rf_lane_index()] : 0);
    for (int64_t row = first; row < end; row++) {
        args.row_starts[row] = start;
        start += sink.row_counts[row] + (uint32_t)sink.k;
    }
    if (threadIdx.x == RF_SCAN_THREADS - 1)
        args.row_starts[sink.job.row_count] = start;
}

/* Counts each row back down to 0. */
RF_KERNEL(rf_pairs_group, RF_PAIRS_THREADS, 1, rf_list_arguments) {
    const rf_sink &sink = args.scene.sink;
    if (rf_grid_thread() >= args.count)
        return;
    const rf_entry entry = sink.entries[rf_grid_thread()];
    const int64_t row = rf_entry_row(entry);
    if (!rf_is_nan(entry.score))
        args.grouped[args.row_starts[row] + sink.k + atomicSub(&sink.row_counts[row], 1U) - 1] =
            entry;
}

/* ---- One block for each row ---- */

/* A bitonic sort of any number of entries. Every exchange moves the earlier entry down, so the
 * places beyond the end behave as if they held last entries. It starts and ends with a barrier. */
template <typename Precedes>
RF_INLINE void sort(rf_entry *entries, uint32_t count, Precedes precedes) {
    __syncthreads();
    for (uint32_t half = 1; half < count; half *= 2)
        for (uint32_t gap = half; gap > 0; gap /= 2) {
            for (uint32_t n = threadIdx.x;; n += RF_LIST_THREADS) {
                const uint32_t low = 2 * n - (n & (gap - 1)),
                               high = low ^ (gap == half ? 2 * gap - 1 : gap);
                if (low >= count)
                    break;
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

RF_INLINE void copy(rf_entry *to, const rf_entry *from, int64_t count) {
    for (int64_t n = threadIdx.x; n < count; n += RF_LIST_THREADS)
        to[n] = from[n];
}

/* The block's row of the grouped list, and where to work on it: in shared memory if it fits. */
struct row_group {
    rf_entry *stored, *entries;
    uint32_t count;

    __device__ explicit row_group(const rf_list_arguments &args) {
        constexpr int SHARED_ENTRIES = 1024;
        __shared__ rf_entry shared[SHARED_ENTRIES];
        stored = args.grouped + args.row_starts[blockIdx.x];
        count = args.row_starts[blockIdx.x + 1] - args.row_starts[blockIdx.x];
        entries = count <= SHARED_ENTRIES ? shared : stored;
        const int64_t k = args.scene.sink.k;
        if (entries != stored)
            copy(entries + k, stored + k, count - k);
    }
};

RF_KERNEL(rf_pairs_order_matches, RF_LIST_THREADS, 1, rf_list_arguments) {
    const row_group row(args);
    sort(row.entries, row.count, [](rf_entry a, rf_entry b) { return a.tag < b.tag; });
    if (row.entries != row.stored)
        copy(row.stored, row.entries, row.count);
}

/* Merges a row's new entries into its leaders. They are refined in growing batches, the most
 * promising first, until the next one's promise misses the bar that those before it have raised. */
RF_KERNEL(rf_pairs_choose, RF_LIST_THREADS, 5, rf_list_arguments) {
    const row_group row(args);
    const uint32_t k = (uint32_t)args.scene.sink.k;
    if (row.count == k)
        return;
    const auto precedes = [](rf_entry a, rf_entry b) { return rf_precedes(a, b); };
    rf_entry *leaders = args.scene.sink.leaders + (int64_t)blockIdx.x * k;
    copy(row.entries, leaders, k);
    sort(row.entries + k, row.count - k, precedes);
    constexpr uint32_t FIRST_BATCH = 16;
    for (uint32_t done = k, batch = max(k, FIRST_BATCH); done < row.count;
         done += batch, batch *= 2) {
        const rf_entry bar = row.entries[k - 1];
        if (!precedes(row.entries[done], bar))
            break;
        batch = min(batch, row.count - done);
        __syncthreads();
        rf_refine(
            args.scene, row.entries + done, batch,
            [&](rf_entry entry) { return precedes(entry, bar); }, [](rf_entry &) {});
        sort(row.entries, done + batch, precedes);
    }
    copy(leaders, row.entries, k);
}

/* ---- The leaders before and after a round ---- */

RF_KERNEL(rf_pairs_clear_leaders, RF_PAIRS_THREADS, 1, rf_sink) {
    for (int64_t n = rf_grid_thread(); n < args.job.row_count * args.k; n += rf_grid_threads())
        args.leaders[n] = args.cutoff;
}

RF_KERNEL(rf_pairs_store_leaders, RF_PAIRS_THREADS, 1, rf_sink) {
    const int64_t stride = args.job.stride;
    for (int64_t n = rf_grid_thread(); n < args.job.row_count * stride; n += rf_grid_threads())
        rf_store_neighbour(&args.job, n,
                           n % stride < args.k ? args.leaders[n / stride * args.k + n % stride]
                                               : args.cutoff);
}
