/* The walker for segments of any lengths: those given by offsets, and those of CSR.
 *
 * A block is one warp, which takes a share of the merge path (path.cuh). Segments of up to a few
 * tiles are reduced in batches (batch.cuh), each by the warp in whose share it ends. Longer ones
 * are reduced one at a time, and split between warps. sums.cuh says why the bounds hold. */
#include "cuda/reduce/kernels/batch.cuh"
#include "cuda/reduce/kernels/path.cuh"

RF_INLINE int64_t length_of(const rf_fold_task &task, int64_t s) {
    return rf_segment_start(&task.segments, s + 1) - rf_segment_start(&task.segments, s);
}

/* Segment s has `items` items, from `first` on. */
template <typename State>
RF_INLINE void finish(const rf_fold_task &task, const State &state, int64_t s, int64_t first,
                      int64_t items) {
    int64_t length = items;
    if (rf_is_sparse(&task.a)) {
        if constexpr (State::EXTREME)
            return store_extreme(task, task.type, s,
                                 rf_with_implied_zeros(&task.a, &task.segments, s,
                                                       state.chosen(task), task.maximum, first,
                                                       items));
        length = length_of(task, s);
    }
    state.finish(task, s, length, items);
}

/* How many segments a batch has, and how many of those have items, and so slots. */
struct BatchCounts {
    int segments, slots;
};

/* Takes segments from s on, which begins at item `first`, while they fit both the batch and the
 * warp's share. */
template <typename State, int ROUNDS>
RF_INLINE BatchCounts gather_batch(Batch<State> &batch, const Path &path, int64_t s, int64_t first,
                                   const Ends<ROUNDS> &ends) {
    constexpr int ITEMS = Batch<State>::ITEMS, LAST = RF_WARP - 1;
    const int lane = rf_lane_index();
    const int steps_left = (int)rf_min(path.to - path.step(s, first), INT32_MAX);
    batch.clear();
    BatchCounts counts = {};
    int end = 0;
#pragma unroll
    for (int r = 0; r < ROUNDS; r++) {
        const int k = r * RF_WARP + lane, earlier = end;
        end = ends.beyond(first, r);
        const bool has_items = end > rf_shuffle(lane == LAST ? earlier : end, (lane - 1) & LAST);
        const unsigned claims = __ballot_sync(RF_ALL_LANES, has_items);
        const int slot = counts.slots + __popc(claims & lower_lanes());
        const bool fits =
            slot < batch.SLOTS && end <= min(ITEMS, steps_left - (k + 1) * RF_SEGMENT_WEIGHT);
        if (fits & has_items)
            batch.assign(slot, k, (unsigned)end);
        const unsigned taken = __ballot_sync(RF_ALL_LANES, fits);
        counts = {r * RF_WARP + __popc(taken), counts.slots + __popc(claims & taken)};
        if (taken != RF_ALL_LANES)
            break;
    }
    __syncwarp();
    return counts;
}

/* Every segment first gets the result of an empty one, which is cheap. The costly rounding loop
 * then runs over the slots alone, with no idle lanes. */
template <typename State>
RF_INLINE void finish_batch(const rf_fold_task &task, const Batch<State> &batch, BatchCounts counts,
                            int64_t s, int64_t first) {
    const auto blank = [&](auto zeros_in) {
#pragma unroll 1
        for (int k = rf_lane_index(); k < counts.segments; k += RF_WARP)
            State::finish_zeros(task, s + k, zeros_in(s + k));
    };
    if (counts.slots < counts.segments && rf_is_sparse(&task.a))
        blank([&](int64_t segment) { return length_of(task, segment); });
    else if (counts.slots < counts.segments)
        blank([](int64_t) { return 0; });
    __syncwarp();
#pragma unroll 1
    for (int k = rf_lane_index(); k < counts.slots; k += RF_WARP)
        finish(task, batch.slots[k], s + batch.owners[k], first + batch.bounds[k],
               batch.bounds[k + 1] - batch.bounds[k]);
}

/* This warp's part of segment s, which has items first .. end - 1. All of the batch's memory serves
 * as the tile. */
template <typename State>
RF_INLINE void fold_long(const Path &path, int64_t s, int64_t first, int64_t end) {
    using T = typename State::Element;
    constexpr int ROUND = RF_WARP * RF_PACK_BYTES,
                  ROOM = sizeof(Batch<State>) / ROUND * ROUND / sizeof(T);
    constexpr int CAPACITY = ROOM - RF_WARP;
    const rf_fold_task &task = path.args.task;
    const rf_matrix &x = task.a;
    const int lane = rf_lane_index();
    T pivot = 0;
    if (takes_pivots<State>(task))
        pivot = (T)(rf_is_flat(&x) ? rf_load(x.data, x.type, first) : element_at(x, first));

    auto state = State::Wide::empty();
    const int64_t stop = rf_min(end, path.item(s, path.to));
    for (int64_t at = rf_max(first, path.item(s, path.from)); at < stop; at += CAPACITY) {
        const int count = (int)rf_min(CAPACITY, stop - at);
        __syncwarp();
        const T *items = stage_within<ROOM>(rf_dynamic_shared<T>(), path.args, at, count);
        await_tiles();
        const Share share = {count, RF_WARP, lane, (count - lane + RF_WARP - 1) / RF_WARP};
        const State part = fold_share<State>(rule_for(task, pivot), items, items, share, 0);
        state.merge(part.widened([&](int place) { return at - first + place; }));
    }
    state = merge_lanes(state);

    const int64_t begins = path.step(s, first), ends = path.step(s + 1, end);
    const bool whole = begins >= path.from && ends <= path.to;
    if (whole || join_warps(task.work, state, path.warp_at(begins), path.warp_at(ends - 1)))
        if (lane == 0)
            finish(task, state, s, first, end - first);
}

template <typename State> RF_INLINE void walk_ragged(const rf_ragged_arguments &args) {
    using T = typename State::Element;
    static_assert(sizeof(Batch<State>) <= RF_BATCH_BYTES(State::F64, State::SUMS));
    if (is_unsafe(args.task))
        return;
    const Path path(args);
    if (path.from >= path.to)
        return;
    Batch<State> &batch = *rf_dynamic_shared<Batch<State>>();
    int64_t s = path.first_segment(), first = first_item(args, s);
    Ends<RF_BATCH_SEGMENTS / RF_WARP> ends;
    ends.read(args, s, first);
    for (bool fetched = false; path.step(s, first) < path.to;) {
        const BatchCounts counts = gather_batch(batch, path, s, first, ends);
        if (counts.segments == 0) {
            const int64_t end = first_item(args, s + 1);
            await_tiles();
            if (end - first > batch.ITEMS)
                fold_long<State>(path, s, first, end);
            first = end;
            ends.read(args, ++s, first);
            fetched = false;
            continue;
        }
        const int count = batch.bounds[counts.slots];
        batch.fold(args, first, count, fetched);

        /* Prefetch the next batch's offsets and first tile while this one is rounded. */
        const int64_t next = s + counts.segments;
        ends.read(args, next, first + count);
        fetched = count >= batch.TILE / 5 && is_interior<T>(args, first + count, batch.TILE) &&
                  path.step(next, first + count + batch.TILE) < path.to;
        if (fetched)
            batch.fetch(args, first + count, batch.TILE);
        finish_batch(args.task, batch, counts, s, first);
        s = next;
        first += count;
    }
}

template <typename State> constexpr int BLOCKS = RF_BATCH_BLOCKS(State::F64, State::SUMS);

RF_REDUCTION_STATES(RF_WALKER_KERNELS, ragged, RF_WARP, BLOCKS, rf_ragged_arguments)
