/* The walker for segments of any lengths, in any matrix: ragged ones, and those of CSR, whose
 * items are then its entries.
 *
 * Lay the segments end to end, each followed by RF_SEGMENT_WEIGHT idle steps. Every warp takes an
 * equal share of that path, so one huge segment and a million empty ones are split equally well.
 * A warp follows 32 segments at a time, one in each lane, and passes their items through its tile.
 * A lane folds a short run itself; for the long runs in a tile, all lanes are dealt out again. The
 * warps that share a segment leave their states in the workspace, and the last merges them. */
#include "cuda/kernels/fold/load.cuh"
#include "cuda/kernels/fold/terms.cuh"

/* The first item of segment s. */
RF_INLINE int64_t first_item(const rf_fold_task &task, int64_t s) {
    const int64_t start = rf_segment_start(&task.segments, s);
    return rf_is_sparse(&task.a) ? entries_before(task.a, start) : start;
}

/* Item i of segment s lies at step(s, i). A warp's share is steps from .. to - 1. */
struct Path {
    int64_t base, share, from, to;

    RF_METHOD int64_t step(int64_t s, int64_t item) const {
        return item - base + RF_SEGMENT_WEIGHT * s;
    }

    RF_METHOD int64_t item(int64_t s, int64_t at) const {
        return at + base - RF_SEGMENT_WEIGHT * s;
    }
};

/* The segment in which this warp's share begins: a search in which every lane tries one. */
RF_INLINE int64_t first_segment(const rf_fold_task &task, const Path &path) {
    int64_t low = 0, high = task.segments.count;
    while (high - low > 1) {
        const int64_t pitch = (high - low + RF_WARP - 1) / RF_WARP;
        const int64_t s = low + rf_lane_index() * pitch;
        const bool begun = s < high && path.step(s, first_item(task, s)) <= path.from;
        low += (__popc(__ballot_sync(RF_ALL_LANES, begun)) - 1) * pitch;
        high = rf_min(high, low + pitch);
    }
    return low;
}

/* Folds the runs of the lanes whose `length` is not 0, and gives each its state. Every run gets one
 * lane, and a part of the other lanes in proportion to its length. */
template <typename State, typename T>
RF_INLINE State fold_together(const T *items, Rule<T> rule, int start, int length) {
    const int lane = rf_lane_index(), runs = __popc(__ballot_sync(RF_ALL_LANES, length > 0));
    const int through = rf_warp_scan(length << 8 | (length > 0)); /* lengths and runs at once */
    const int all = rf_shuffle(through, RF_WARP - 1) >> 8;
    const int lanes_through = (through & 0xff) + (through >> 8) * (RF_WARP - runs) / all;
    const int below = rf_shuffle_up(lanes_through, 1), first_lane = lane ? below : 0;

    int owner = 0;
#pragma unroll
    for (int half = RF_WARP / 2; half > 0; half /= 2)
        owner += rf_shuffle(lanes_through, owner + half - 1) <= lane ? half : 0;
    const int leader = rf_shuffle(first_lane, owner), rank = lane - leader;
    const int lanes = rf_shuffle(lanes_through, owner) - leader;
    start = rf_shuffle(start, owner);
    length = rf_shuffle(length, owner);
    if (State::PIVOTS)
        rule.pivot = rf_shuffle(rule.pivot, owner);

    State state = State::empty();
    const int steps = (length - rank + lanes - 1) / lanes;
    fold_share(state, rule, items + start, items, share_of(start, length, rank, lanes, steps),
               start);
    for (int by = 1; __any_sync(RF_ALL_LANES, by < lanes); by *= 2) {
        const State other = rf_shuffle(state, (lane + by) % RF_WARP);
        if (rank + by < lanes)
            state.merge(other);
    }
    return rf_shuffle(state, first_lane % RF_WARP);
}

/* Gives each lane the state of its run in a tile. Places count from the tile's first item. */
template <typename State, typename T>
RF_INLINE State fold_runs(const T *items, const Rule<T> &rule, int start, int length) {
    constexpr int SHORT_RUN = 24; /* dealing the lanes costs about as much as this many steps */
    const bool alone = length <= SHORT_RUN;
    State state = State::empty();
    if (alone)
        fold_share(state, rule, items + start, items, share_of(start, length, 0, 1, length), start);
    if (__all_sync(RF_ALL_LANES, alone))
        return state;
    const State shared = fold_together<State>(items, rule, start, alone ? 0 : length);
    return alone ? state : shared;
}

/* Adds this warp's part to a segment that warps first .. last share. In the last warp to arrive it
 * returns true, with the whole state. Each warp has two slots: the second is for the segment that
 * begins in its share. */
template <typename Wide>
RF_INLINE bool join_warps(const rf_fold_workspace &work, Wide &state, int warp, int first,
                          int last) {
    Wide *slots = (Wide *)work.partials;
    bool complete = false;
    if (rf_lane_index() == 0) {
        const unsigned others = (unsigned)(last - first);
        slots[2 * warp + (warp == first)] = state;
        __threadfence();
        complete = atomicInc(work.arrivals + first, others) == others;
    }
    if (!__any_sync(RF_ALL_LANES, complete))
        return false;
    __threadfence();
    state = Wide::empty();
#pragma unroll 4
    for (int w = first + rf_lane_index(); w <= last; w += RF_WARP)
        state.merge(slots[2 * w + (w == first)]);
    state = merge_lanes(state);
    return true;
}

/* CSR: the extreme of a segment, from that of its entries and from its first implied zero. */
RF_COLD rf_extreme sparse_extreme(const rf_fold_task &task, int64_t s, rf_extreme stored,
                                  int64_t first, int64_t entries) {
    const int64_t start = rf_segment_start(&task.segments, s);
    const int64_t end = rf_segment_start(&task.segments, s + 1);
    const auto index_of = [&](int64_t k) {
        return entry_position(task.a, first + k, start, end) - start;
    };
    if (stored.index >= 0)
        stored.index = index_of(stored.index);
    if (entries == end - start)
        return stored;
    const int64_t gap = first_where(0, entries, [&](int64_t k) { return index_of(k) > k; });
    return rf_choose_extreme(stored, {0, gap}, task.maximum);
}

template <typename Wide>
RF_INLINE void finish(const rf_fold_task &task, const Wide &state, int64_t s, int64_t first,
                      int64_t items) {
    int64_t length = items;
    if (rf_is_sparse(&task.a)) {
        if constexpr (Wide::EXTREME)
            return store_extreme(task, task.type, s,
                                 sparse_extreme(task, s, state.chosen(task), first, items));
        length = rf_segment_start(&task.segments, s + 1) - rf_segment_start(&task.segments, s);
    }
    state.finish(task, s, length, items);
}

/* A warp's tile, which holds items start .. end - 1. */
template <typename T> struct Reel {
    T *tile;
    const T *items;
    int64_t start, end;
};

/* Folds this lane's items low .. high - 1, which follow those of the lane before. The segment's own
 * first item is `first`, and the warp will need none from `limit` on. */
template <typename State, typename T>
RF_INLINE typename State::Wide fold_batch(const rf_fold_task &task, Reel<T> &reel, int64_t first,
                                          int64_t low, int64_t high, int64_t limit) {
    const rf_matrix &x = task.a;
    T pivot = 0; /* the only one that suits the zeros that CSR implies */
    if (State::PIVOTS && low < high && !rf_is_sparse(&x))
        pivot = (T)(rf_is_flat(&x) ? rf_load(x.data, x.type, first) : element_at(x, first));

    auto state = State::Wide::empty();
    const int64_t to = rf_shuffle(high, RF_WARP - 1);
    for (int64_t at = rf_shuffle(low, 0); at < to; at = reel.end) {
        if (at >= reel.end) {
            const int count = (int)rf_min(Tile<T, 1>::CAPACITY, limit - at);
            __syncwarp();
            reel = {reel.tile, stage(reel.tile, x, at, count), at, at + count};
            await_tiles();
        }
        const auto place_of = [&](int64_t item) {
            return (int)(rf_min(rf_max(item, at), reel.end) - reel.start);
        };
        const State run = fold_runs<State>(reel.items, rule_for(task, pivot), place_of(low),
                                           place_of(high) - place_of(low));
        state.merge(run.widened([&](int place) { return reel.start + place - first; }));
    }
    return state;
}

template <typename State> RF_INLINE void walk_ragged(const rf_fold_task &task) {
    using T = typename State::Element;
    __shared__ Tile<T, 1> tile;
    if (is_unsafe(task))
        return;

    const int64_t count = task.segments.count, last_item = first_item(task, count);
    const int warp = (int)blockIdx.x;
    Path path = {first_item(task, 0), 0, 0, 0};
    const int64_t steps = path.step(count, last_item);
    path.share = rf_max(rf_divide_up(steps, gridDim.x), RF_LEAST_SHARE);
    path.from = warp * path.share;
    path.to = rf_min(path.from + path.share, steps);
    if (path.from >= steps)
        return;

    Reel<T> reel = {tile.item, nullptr, 0, 0};
    for (int64_t batch = first_segment(task, path);; batch += RF_WARP) {
        const int64_t s = rf_min(batch + rf_lane_index(), count);
        const int64_t first = first_item(task, s), end = first_item(task, rf_min(s + 1, count));
        const int64_t begins = path.step(s, first), ends = path.step(s + 1, end);
        const bool mine = begins < path.to;
        const int last_lane = __popc(__ballot_sync(RF_ALL_LANES, mine)) - 1;
        if (last_lane < 0)
            return;

        const int64_t stop = rf_shuffle(rf_min(end, path.item(s, path.to)), last_lane);
        const int64_t low = rf_min(rf_min(rf_max(first, path.item(s, path.from)), end), stop);
        auto state = fold_batch<State>(task, reel, first, low, rf_min(end, stop),
                                       rf_min(last_item, path.item(batch, path.to)));

        bool complete = mine && begins >= path.from && ends <= path.to;
        for (unsigned open = __ballot_sync(RF_ALL_LANES, mine && !complete); open;
             open &= open - 1) {
            const int owner = __ffs((int)open) - 1;
            auto whole = rf_shuffle(state, owner);
            if (join_warps(task.work, whole, warp, (int)(rf_shuffle(begins, owner) / path.share),
                           (int)((rf_shuffle(ends, owner) - 1) / path.share)) &&
                rf_lane_index() == owner) {
                state = whole;
                complete = true;
            }
        }
        if (complete)
            finish(task, state, s, first, end - first);
    }
}

template <typename State> constexpr int BLOCKS = sizeof(State) > 32 ? 20 : 24;

RF_REDUCTION_STATES(RF_WALKER_KERNELS, ragged, RF_WARP, BLOCKS, rf_fold_task)
