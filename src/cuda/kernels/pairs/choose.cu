/* Keeps each query's k leaders. One block merges a row's new entries into them, in two passes: the
 * most promising few first, since they raise the bar almost to its final height, and then whatever
 * still beats it. Only entries that beat the bar are refined, and only those that still do are
 * sorted. */
#include "cuda/kernels/pairs/refine.cuh"
#include "cuda/kernels/pairs/sort.cuh"

/* Stores each thread's entry that is `kept`, without gaps, and returns how many there are. No
 * thread stores before all have called. */
RF_INLINE uint32_t compact(rf_entry *to, bool kept, rf_entry entry) {
    constexpr int WARPS = RF_LIST_THREADS / RF_WARP;
    __shared__ uint32_t counts[WARPS];
    const unsigned lanes = __ballot_sync(RF_ALL_LANES, kept);
    if (rf_lane_index() == 0)
        counts[rf_warp()] = (uint32_t)__popc(lanes);
    __syncthreads();
    uint32_t place = (uint32_t)__popc(lanes & ((1U << rf_lane_index()) - 1)), total = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
        place += warp < rf_warp() ? counts[warp] : 0;
        total += counts[warp];
    }
    if (kept)
        to[place] = entry;
    __syncthreads();
    return total;
}

/* A score that about 2 k of the entries reach: the median of the best in each of 32 groups, since
 * the best of g is as likely as not to be among the top 0.7 / g. Every warp finds the same. */
RF_INLINE double find_pivot(const rf_entry *entries, uint32_t count, uint32_t k) {
    const uint32_t group = count / max(5 * k / 2, (uint32_t)RF_WARP);
    double best = -rf_infinity();
    for (uint32_t n = 0; n < group; n++)
        best = fmax(best, entries[count / group * n + rf_lane_index()].score);
    return rf_warp_ranked(best, rf_warp_rank(best), RF_WARP / 2);
}

/* `work` holds the k leaders and then `waiting` entries. */
RF_INLINE void merge(const rf_scene &scene, rf_entry *work, uint32_t k, uint32_t waiting) {
    const rf_entry bar = work[k - 1];
    rf_entry *batch = work + k;
    rf_refine(
        scene, batch, (int)waiting, [](rf_entry) { return true; }, [](rf_entry &) {});
    uint32_t kept = 0;
    for (uint32_t first = 0; first < waiting; first += RF_LIST_THREADS) {
        const rf_entry entry = first + threadIdx.x < waiting ? batch[first + threadIdx.x] : bar;
        kept += compact(batch + kept, rf_precedes(entry, bar), entry);
    }
    if (kept)
        rf_sort_entries(work, k + kept, [](rf_entry a, rf_entry b) { return rf_precedes(a, b); });
}

RF_KERNEL(rf_pairs_choose, RF_LIST_THREADS, 6, rf_list_arguments) {
    __shared__ rf_entry shared[RF_SHARED_ENTRIES];
    const rf_sink &sink = args.scene.sink;
    const uint32_t k = (uint32_t)sink.k, spare = (uint32_t)rf_spare_places(k);
    const uint32_t start = args.row_starts[blockIdx.x],
                   count = args.row_starts[blockIdx.x + 1] - start - spare;
    if (count == 0)
        return;
    const rf_entry *entries = args.grouped + start + spare;
    rf_entry *leaders = sink.leaders + (int64_t)blockIdx.x * k;
    rf_entry *work = spare ? args.grouped + start : shared;
    const uint32_t most_waiting = (spare ? spare : RF_SHARED_ENTRIES) - k - RF_LIST_THREADS;
    rf_copy_entries(work, leaders, k);
    const double pivot = find_pivot(entries, count, k);
    __syncthreads();
#pragma unroll 1
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t first = 0, waiting = 0; first < count; first += RF_LIST_THREADS) {
            const rf_entry bar = work[k - 1],
                           entry = first + threadIdx.x < count ? entries[first + threadIdx.x] : bar;
            waiting += compact(work + k + waiting,
                               (entry.score < pivot) == pass && rf_precedes(entry, bar), entry);
            if (waiting > (first + RF_LIST_THREADS < count ? most_waiting : 0)) {
                merge(args.scene, work, k, waiting);
                waiting = 0;
            }
        }
    rf_copy_entries(leaders, work, k);
}

/* ---- Before and after a round ---- */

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
