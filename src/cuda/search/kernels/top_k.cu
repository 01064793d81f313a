/* Keeps each query's top-k, whatever its size and the rows. A block merges one row's candidates
 * into it, in passes: first the k with the best upper bounds and a few more, which raise the
 * threshold almost to its final height, and then whatever still reaches it. Only candidates that
 * may beat the threshold are refined, and only those that do are sorted. The pivots between passes
 * are guesses that affect only the time: together, the passes cover every candidate that reaches
 * the threshold.
 *
 * Refining long rows is bound by memory. So while more launches are to come, only the first pass is
 * refined, and what else reaches the threshold is deferred until the last.
 *
 * With too few rows to fill the GPU, a row of the bound matrix is cut into parts (blockIdx.y), each
 * with a top-k of its own, and a second launch merges those. */
#include "cuda/search/kernels/merge_candidates.cuh"
#include "cuda/search/kernels/refine.cuh"
#include "cuda/search/kernels/sort.cuh"

constexpr int LOADS = 16; /* keys that a thread has in flight */

/* Sorting an entry takes about as long as refining so many columns, and as rounding a pair. */
constexpr int64_t SORTING_COLS = 64;

struct nearer_first {
    __device__ bool operator()(rf_entry a, rf_entry b) const {
        return rf_precedes(a, b);
    }
};

/* Calls `use` on the place among LOADS, and the key, of every `step`th candidate from n on. */
template <typename Use>
RF_INLINE void for_keys(const rf_merge_candidates &all, uint32_t n, uint32_t step, Use use) {
    const auto each = [&](auto key) {
        float keys[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; k++)
            keys[k] = n + k * step < all.count ? key(n + k * step) : (float)rf_nan();
#pragma unroll
        for (int k = 0; k < LOADS; k++)
            use(k, keys[k]);
    };
    if (all.bounds)
        each([&](uint32_t place) { return all.bounds[place]; });
    else
        each([&](uint32_t place) { return (float)all.entries[place].score; });
}

/* ---- Choosing a pivot ---- */

/* A key that about `rank` of the threads' keys reach, by bisection of their bits. */
RF_INLINE float ranked_key(float key, int rank) {
    const auto flipped = [](uint32_t bits) { return bits >> 31 ? bits ^ 0x7fffffff : bits; };
    const int32_t order = (int32_t)flipped(rf_bits32(key));
    uint32_t found = 1U << 31;
    for (uint32_t bit = 1U << 31; bit; bit /= 2) {
        const int factor = __syncthreads_count(order >= (int32_t)(found + bit));
        found += factor >= rank ? bit : 0;
        if (factor == rank)
            break;
    }
    return fmaxf(rf_from_bits32(flipped(found)), (float)-rf_infinity());
}

/* Estimates the key that `wanted` candidates reach, from a sample. Each thread takes the maximum of
 * a group of keys spread over the row. Groups are small enough that at most half of them should
 * hold a wanted key, and the expected number that do is the rank to select among the maxima. */
RF_INLINE float find_pivot(const rf_merge_candidates &all, float wanted) {
    constexpr float LN_2 = 0.69F;
    const float share = wanted / (float)all.count;
    if (share > LN_2)
        return (float)-rf_infinity();
    const uint32_t group = min((uint32_t)(LN_2 / share), (all.count - 1) / blockDim.x + 1);
    const uint32_t step = max(all.count / group, blockDim.x) | 1; /* rows may repeat by tiles */
    float best = (float)-rf_infinity();
    for (uint32_t done = 0; done < group; done += LOADS)
        for_keys(all, threadIdx.x + done * step, step,
                 [&](int k, float key) { best = done + k < group ? fmaxf(best, key) : best; });
    const float groups = (float)min(all.count, blockDim.x);
    return ranked_key(best, (int)ceilf(groups * (1 - powf(1 - share, (float)group))));
}

/* ---- Passes ---- */

/* A thread's scan for the candidates whose keys are in [low, high). The lanes of a warp advance
 * together, so that their loads coalesce. */
struct pass {
    float low, high;
    uint32_t next = threadIdx.x, hits = 0; /* bit k: the kth of the LOADS before `next` */

    /* Writes their positions to the batch's tags, up to `most`. True if there are more: the next
     * call goes on from there. */
    __device__ bool gather(const rf_merge_candidates &all, rf_entry *batch, uint32_t *size,
                           uint32_t most) {
        for (;; next += LOADS * blockDim.x) {
            uint32_t place = hits ? atomicAdd(size, (uint32_t)__popc(hits)) : 0;
            for (; hits && place < most; hits &= hits - 1)
                batch[place++].tag = next - (LOADS + 1 - __ffs((int)hits)) * blockDim.x;
            const bool full = __any_sync(RF_ALL_LANES, hits);
            if (full || next - rf_lane_index() >= all.count)
                return full;
            for_keys(all, next, blockDim.x, [&](int k, float key) {
                hits |= (uint32_t)(key >= low && !(key >= high)) << k;
            });
        }
    }
};

/* Replaces the batch by those of `entry_of` each place that precede the threshold. `*size` is 0
 * before, and their number after. */
template <typename Entry>
RF_INLINE void keep_better(rf_entry *batch, uint32_t count, rf_entry threshold, uint32_t *size,
                           Entry entry_of) {
    for (uint32_t first = 0; first < count; first += blockDim.x) {
        const rf_entry entry =
            first + threadIdx.x < count ? entry_of(first + threadIdx.x) : threshold;
        __syncthreads();
        if (rf_precedes(entry, threshold))
            batch[atomicAdd(size, 1U)] = entry;
    }
    __syncthreads();
}

/* How many are in the batch after each step. */
struct batch_sizes {
    uint32_t gathered, candidates[2], better[2];
};

/* Whether the bound matrix has too many open pairs: by the average of the rows that have begun, or
 * because this row's `own` would keep its block busy long after the others. If so, the count is
 * raised beyond the limit, for the other blocks and the host. The whole block calls this. */
RF_INLINE bool bound_to_fail(const rf_cuda_sink &sink, uint32_t own) {
    constexpr int64_t SIDE_BY_SIDE = 1024; /* blocks, roughly */
    bool fails = false;
    if (threadIdx.x == 0) {
        const volatile rf_list_counts *counts = sink.counts;
        const float open = (float)counts->open, begun = (float)counts->merges;
        fails = rf_has_failed(sink) || own * SIDE_BY_SIDE > sink.open_limit ||
                open * (float)(gridDim.x * gridDim.y) > begun * (float)sink.open_limit;
        if (fails)
            atomicMax(&sink.counts->open, (unsigned long long)sink.open_limit + 1);
    }
    return __syncthreads_or(fails);
}

/* Sets the batch aside, if there is room. The whole block calls this. */
RF_INLINE bool defer(const rf_deferred &deferred, uint32_t row, const rf_entry *batch,
                     uint32_t count, uint32_t &held) {
    if (held + count > deferred.each)
        return false;
    rf_copy_entries(deferred.entries + (int64_t)row * deferred.each + held, batch, count);
    held += count;
    return true;
}

/* Refines the entries, and merges those that beat the threshold into the top-k. */
RF_INLINE void refine_and_merge(const rf_choose_arguments &args, rf_entry *top_k, rf_entry *batch,
                                uint32_t count, uint32_t *better) {
    const rf_search_params &params = args.params;
    const uint32_t k = (uint32_t)params.sink.k;
    rf_refine_entries(
        params, batch, (int)count, args.mostly_open, [](rf_entry) { return true; },
        [](rf_entry &) {});
    unsigned in_vain = 0;
    for (uint32_t n = threadIdx.x; n < count; n += blockDim.x)
        in_vain += batch[n].score < top_k[k - 1].score;
    if (in_vain = rf_warp_sum(in_vain); in_vain && rf_lane_index() == 0)
        atomicAdd(&params.sink.counts->in_vain, (unsigned long long)in_vain);
    keep_better(batch, count, top_k[k - 1], better, [&](uint32_t n) { return batch[n]; });
    if (*better) {
        rf_sort_entries(batch, *better, nearer_first());
        rf_merge_entries(top_k, k, batch, *better, nearer_first());
    }
}

/* Takes those of the `count` gathered candidates that may beat the threshold into the top-k; or
 * defers them, if `held` is not NULL. If many are open, the best k may go first, to rule out the
 * others. Bounds from the bound matrix are counted as open pairs here. False if they have become
 * too many. */
RF_INLINE bool admit(const rf_merge_candidates &all, rf_entry *top_k, rf_entry *batch,
                     uint32_t count, batch_sizes &sizes, uint32_t &taken, uint32_t *held) {
    const rf_search_params &params = all.args.params;
    const uint32_t k = (uint32_t)params.sink.k;
    keep_better(batch, count, top_k[k - 1], &sizes.candidates[0],
                [&](uint32_t n) { return all[(uint32_t)batch[n].tag]; });
    count = sizes.candidates[0];
    if (all.bounds && threadIdx.x == 0)
        atomicAdd(&params.sink.counts->open, (unsigned long long)count);
    if (all.bounds && count > 2 * rf_first_candidates(k) &&
        bound_to_fail(params.sink, taken += count))
        return false;
    if (held && defer(all.args.deferred, all.row, batch, count, *held))
        return true;
    uint32_t later = 0;
    if (all.args.best_first && count > k) {
        uint32_t open = 0;
        for (uint32_t n = 0; n < count; n += blockDim.x)
            open += __syncthreads_count(n + threadIdx.x < count &&
                                        batch[n + threadIdx.x].tag & RF_TAG_OPEN);
        if (open * (params.b.x.cols + SORTING_COLS) > count * SORTING_COLS) {
            rf_sort_entries(batch, count, nearer_first());
            later = count - k;
            count = k;
        }
    }
#pragma unroll 1
    for (int part = 0; count > 0; part++) {
        refine_and_merge(all.args, top_k, batch, count, &sizes.better[part]);
        if (part || !later)
            break;
        batch += k;
        keep_better(batch, later, top_k[k - 1], &sizes.candidates[1],
                    [&](uint32_t n) { return batch[n]; });
        count = sizes.candidates[1];
    }
    return true;
}

/* The first batch is kept small, since ties may make a pivot far too generous. */
RF_INLINE void choose(const rf_merge_candidates &all, rf_entry *top_k, rf_entry *batch) {
    __shared__ batch_sizes sizes;
    const rf_choose_arguments &args = all.args;
    const int64_t k = args.params.sink.k;
    const uint32_t before = args.defers ? args.deferred.counts[all.row] : 0;
    uint32_t most = (uint32_t)rf_min(2 * rf_first_candidates(k), args.batch), held = before,
             taken = 0;
    float wanted = (float)all.first_wanted(), high = (float)rf_nan();
    float min_score = all.min_score(top_k[k - 1]);
    for (bool guess = true; !(min_score >= high);
         guess = rf_entry_index(top_k[k - 1]) == RF_NO_INDEX, wanted *= 2) {
        pass walk = {guess ? find_pivot(all, wanted) : min_score, high};
        for (bool full = true; full; most = args.batch) {
            walk.low = fmaxf(walk.low, min_score);
            __syncthreads();
            if (threadIdx.x == 0)
                sizes = {};
            __syncthreads();
            full = __syncthreads_or(walk.gather(all, batch, &sizes.gathered, most));
            if (sizes.gathered == 0)
                continue;
            if (!admit(all, top_k, batch, min(sizes.gathered, most), sizes, taken,
                       args.defers && !guess ? &held : nullptr))
                return;
            min_score = all.min_score(top_k[k - 1]);
        }
        high = fminf(high, walk.low);
    }
    if (held != before && threadIdx.x == 0)
        all.count_deferred(held);
}

/* Shared memory holds the batch and, if there is room, the top-k. */
RF_KERNEL(rf_pairs_merge_top_k, RF_MOST_LIST_THREADS, 1, rf_choose_arguments) {
    const rf_cuda_sink &sink = args.params.sink;
    const rf_merge_candidates all(args);
    if (all.count == 0 || (args.only_left && !*rf_row_count(sink, all.row)))
        return;
    if (all.bounds && threadIdx.x == 0)
        atomicAdd(&sink.counts->merges, 1ULL);
    const uint32_t k = (uint32_t)sink.k;
    rf_entry *batch = rf_dynamic_shared<rf_entry>(), *home = all.home();
    rf_entry *top_k = args.top_k_fit ? batch + args.batch : home;
    for (uint32_t n = threadIdx.x; n < k; n += blockDim.x)
        top_k[n] = all.best_so_far(n);
    __syncthreads();
    choose(all, top_k, batch);
    rf_copy_entries(home, top_k, k);
}

/* ---- Before and after a round ---- */

/* And the list's counts, which spares the first launch that step. */
RF_KERNEL(rf_pairs_clear_top_k, RF_PAIRS_THREADS, 1, rf_cuda_sink) {
    if (rf_grid_thread() == 0)
        *args.counts = {};
    for (int64_t row = rf_grid_thread(); row < args.job.row_count; row += rf_grid_threads())
        *rf_row_count(args, row) = 0;
    for (int64_t n = rf_grid_thread(); n < args.job.row_count * args.k; n += rf_grid_threads())
        args.top_k[n] = rf_row_cutoff(args, n / args.k);
}

RF_KERNEL(rf_pairs_store_top_k, RF_PAIRS_THREADS, 1, rf_cuda_sink) {
    const int64_t stride = args.job.stride;
    for (int64_t n = rf_grid_thread(); n < args.job.row_count * stride; n += rf_grid_threads())
        rf_store_neighbour(&args.job, n,
                           n % stride < args.k ? args.top_k[n / stride * args.k + n % stride]
                                               : args.cutoff);
}
