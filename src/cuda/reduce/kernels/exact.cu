/* The exact pass: the segments that the fast pass left unsettled, and accumulators. A warp adds a
 * segment, or a piece of a long one, to a superaccumulator in shared memory. Pieces are merged with
 * atomics in global memory. All of it is integer addition, so the order does not matter. */
#include "cuda/reduce/kernels/small.cuh"
#include "cuda/reduce/kernels/warp_scratch.cuh"

/* Adds one of a segment's `pieces` to its shared superaccumulator. Each limb goes in as two digits,
 * so the shared limbs have room for 2^30 pieces. The top limb is too small to need that. */
RF_INLINE void contribute(const rf_fold_task &task, const Terms &terms, int64_t piece,
                          int64_t pieces, rf_shared_superacc *shared) {
    const int64_t length = rf_divide_up(terms.count, pieces), from = piece * length;
    const int64_t nans = accumulate_terms(task, terms, from, rf_min(from + length, terms.count));
    for (int s = 0; s < rf_superacc_sums(task.formula); s++)
        for (int k = rf_lane_index(); k < RF_LIMBS; k += RF_WARP) {
            const int64_t *own = own_warp_scratch().superacc.sum[s].limb;
            const int64_t digit = k < RF_LIMBS - 1 ? own[k] & 0xffffffff : own[k];
            rf_limb_add(&shared->superacc.sum[s].limb[k], digit + (k ? own[k - 1] >> 32 : 0));
        }
    if (rf_lane_index() == 0) {
        rf_limb_add(&shared->nans, nans);
        if (own_warp_scratch().superacc.seen)
            rf_superacc_note(&shared->superacc, own_warp_scratch().superacc.seen);
    }
}

/* `nans` is what accumulate_terms gave. */
RF_INLINE void round_warp_scratch(const rf_fold_task &task, int64_t segment, int64_t length,
                                  int64_t nans) {
    WarpScratch &own = own_warp_scratch();
    if (rf_lane_index() != 0)
        return;
    if (rf_is_weighted_mean(&task) && nans > 0)
        own.superacc.seen = RF_SAW_NAN;
    rf_store_result(task.values, task.result, segment,
                    rf_superacc_round(&own.superacc, task.formula, task.result, length - nans,
                                      task.ddof, &own.scratch));
}

RF_INLINE void redo_segment(const rf_fold_task &task, int64_t segment) {
    const Terms terms = terms_of(task, segment);
    round_warp_scratch(task, segment, terms.length, accumulate_terms(task, terms, 0, terms.count));
}

/* Adds one piece of a segment that has a shared superaccumulator. The last warp to arrive reads the
 * total with atomics, which bypass L1, and rounds it. */
RF_INLINE void redo_piece(const rf_fold_task &task, int64_t superaccs, uint32_t piece) {
    rf_shared_superacc *shared = task.work.superaccs;
    shared += rf_first_where(0, superaccs - 1,
                             [&](int64_t t) { return shared[t + 1].first_piece > piece; });
    const Terms terms = terms_of(task, shared->segment);
    const uint32_t pieces = exact_pieces(terms.count);
    contribute(task, terms, piece - shared->first_piece, pieces, shared);

    __threadfence();
    __syncwarp();
    const bool last =
        rf_lane_index() == 0 && atomicInc(&shared->arrivals, pieces - 1) == pieces - 1;
    if (!__any_sync(RF_ALL_LANES, last))
        return;
    __threadfence();
    const auto take = [](void *word) {
        return (int64_t)atomicExch((unsigned long long *)word, 0ULL);
    };
    for (int w = rf_lane_index(); w < superacc_words(task); w += RF_WARP)
        own_warp_scratch().words[w] = take((int64_t *)&shared->superacc + w);
    __syncwarp();
    round_warp_scratch(task, shared->segment, terms.length, last ? take(&shared->nans) : 0);
}

/* For a list that has overflowed: finds the marks in the output. */
RF_INLINE void redo_marked(const rf_fold_task &task, int64_t warp, int64_t warps) {
    const int64_t count = task.segments.count;
    const int64_t width = rf_min(RF_WARP, rf_divide_up(count, warps));
    for (int64_t first = warp * width; first < count; first += warps * width) {
        const int64_t own = first + rf_lane_index();
        const bool marked = own < rf_min(first + width, count) && is_unsettled(task, own);
        for (unsigned left = __ballot_sync(RF_ALL_LANES, marked); left; left &= left - 1)
            redo_segment(task, first + __ffs((int)left) - 1);
    }
}

/* One warp's share of the worklist. Returns the number of segments on the whole list. */
RF_COLD int64_t drain(const rf_fold_task &task, int64_t warp, int64_t warps) {
    const rf_worklist &worklist = *task.work.worklist;
    const int64_t listed = (int64_t)worklist.listed, superaccs = (int64_t)(worklist.shared >> 32);
    const int64_t pieces = (uint32_t)worklist.shared;
    /* Columns share cache lines, so neighbouring warps take the same piece of different ones. */
    const bool alike = superaccs > 0 && pieces % superaccs == 0;
    const bool overflowed = listed > task.work.list_length;
    for (int64_t i = warp; i < pieces + (overflowed ? 0 : listed); i += warps)
        if (i < pieces)
            redo_piece(
                task, superaccs,
                (uint32_t)(alike ? i % superaccs * (pieces / superaccs) + i / superaccs : i));
        else
            redo_segment(task, task.work.list[i - pieces]);
    if (overflowed)
        redo_marked(task, warp, warps);
    return listed + superaccs;
}

constexpr int THREADS = RF_EXACT_WARPS * RF_WARP, BLOCKS = RF_EXACT_BLOCKS;

/* Follows a fast pass, and mostly finds nothing to do. */
RF_INLINE void redo(const rf_fold_task &task) {
    rf_worklist &worklist = *task.work.worklist;
    if ((worklist.listed | worklist.shared) == 0)
        return;
    const int64_t segments = drain(task, rf_grid_thread() / RF_WARP, rf_grid_threads() / RF_WARP);
    __syncthreads();
    if (threadIdx.x == 0 && atomicInc(&worklist.finished_blocks, gridDim.x - 1) == gridDim.x - 1) {
        rf_count_fallbacks(task.status, segments);
        worklist = {};
    }
}

RF_KERNEL(rf_redo, THREADS, BLOCKS, rf_fold_task) {
    redo(args);
}

/* Its argument is several times as large, which would slow the launch of the other. */
RF_KERNEL(rf_redo_unfolded, THREADS, BLOCKS, rf_unfolded_task) {
    redo(args.task);
}

RF_COLD void redo_small(const rf_fold_task &task) {
    redo_segment(task, blockIdx.x);
    if (rf_lane_index() == 0)
        rf_count_fallbacks(task.status, 1);
}

/* Both passes in one launch, since a second launch would double the time. A block's first warp
 * finishes the segment, and then has the shared memory to itself. */
template <typename State> RF_INLINE void walk_small(const rf_small_arguments &args) {
    const bool settled = try_small<State>(args);
    if (rf_warp() > 0 || __all_sync(RF_ALL_LANES, settled))
        return;
    __syncwarp();
    redo_small(args.task);
}

template <typename State> constexpr int ONE_BLOCK = 1;

RF_SUM_STATES(RF_WALKER_KERNELS, small, RF_SMALL_THREADS, ONE_BLOCK, rf_small_arguments)

/* Adds every segment to its own superaccumulator, without rounding. One warp for each piece. */
RF_KERNEL(rf_add_to_superaccs, THREADS, BLOCKS, rf_superacc_arguments) {
    const int64_t warp = rf_grid_thread() / RF_WARP, count = args.task.segments.count;
    if (warp < count * args.pieces && !is_unsafe(args.task))
        contribute(args.task, terms_of(args.task, warp % count), warp / count, args.pieces,
                   args.superaccs + warp % count);
}
