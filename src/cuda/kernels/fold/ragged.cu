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

    const int steps = (length - rank + lanes - 1) / lanes;
    State state = fold_share<State>(rule, items + start, items,
                                    share_of(start, length, rank, lanes, steps), 0);
    for (int by = 1; __any_sync(RF_ALL_LANES, by < lanes); by *= 2) {
        const State other = rf_shuffle(state, (lane + by) % RF_WARP);
        if (rank + by < lanes)
            state.merge(other);
    }
    return rf_shuffle(state, first_lane % RF_WARP);
}

/* Gives each lane the state of its run in a tile. Places count from the run's first item. */
template <typename State, typename T>
RF_INLINE State fold_runs(const T *items, const Rule<T> &rule, int start, int length) {
    constexpr int SHORT_RUN = 24; /* dealing the lanes costs about as much as this many steps */
    const bool alone = length <= SHORT_RUN;
    const State state = fold_share<State>(rule, items + start, items,
                                          share_of(start, length, 0, 1, alone ? length : 0), 0);
    if (__all_sync(RF_ALL_LANES, alone))
        return state;
    const State shared = fold_together<State>(items, rule, start, alone ? 0 : length);
    return alone ? state : shared;
}

/* Adds this warp's part to a segment that warps first .. last share. In the last warp to arrive it
 * returns true, with the whole state. Each warp has two slots: the second is for the segment that
 * begins in its share. */
template <typename Wide>
RF_INLINE bool join_warps(const rf_fold_workspace &work, Wide &state, int first, int last) {
    Wide *slots = (Wide *)work.partials;
    const int warp = (int)blockIdx.x;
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

/* A lane's segment, which has items first .. end - 1. */
struct Segment {
    int64_t index, first, end;
};

template <typename State>
RF_INLINE void finish(const rf_fold_task &task, const State &state, Segment own) {
    const int64_t items = own.end - own.first, s = own.index;
    int64_t length = items;
    if (rf_is_sparse(&task.a)) {
        if constexpr (State::EXTREME)
            return store_extreme(task, task.type, s,
                                 sparse_extreme(task, s, state.chosen(task), own.first, items));
        length = rf_segment_start(&task.segments, s + 1) - rf_segment_start(&task.segments, s);
    }
    state.finish(task, s, length, items);
}

/* A warp's tile, which holds items start .. end - 1. */
template <typename T> struct Reel {
    static constexpr int CAPACITY = RF_RAGGED_TILE_BYTES / sizeof(T);
    const T *items;
    int64_t start, end;

    /* The warp will need no item from `limit` on. */
    RF_METHOD void move_to(const rf_matrix &x, int64_t first, int64_t limit) {
        const int count = (int)rf_min(CAPACITY, limit - first);
        __syncwarp();
        *this = {stage(tile_for<T>(0, CAPACITY), x, first, count), first, first + count};
        await_tiles();
    }
};

/* A batch that lies wholly in the tile and in this warp's share. Only 0 as a pivot suits the zeros
 * that CSR implies. */
template <typename State, typename T>
RF_INLINE void fold_small_batch(const rf_fold_task &task, const Reel<T> &reel, Segment own) {
    const int start = (int)(own.first - reel.start), length = (int)(own.end - own.first);
    const T pivot = State::PIVOTS && length && !rf_is_sparse(&task.a) ? reel.items[start] : T(0);
    finish(task, fold_runs<State>(reel.items, rule_for(task, pivot), start, length), own);
}

/* Folds this lane's items low .. high - 1, which follow those of the lane before, tile by tile. */
template <typename State, typename T>
RF_INLINE typename State::Wide fold_tiles(const rf_fold_task &task, Reel<T> &reel, Segment own,
                                          int64_t low, int64_t high, int64_t limit) {
    const rf_matrix &x = task.a;
    T pivot = 0;
    if (State::PIVOTS && low < high && !rf_is_sparse(&x))
        pivot = (T)(rf_is_flat(&x) ? rf_load(x.data, x.type, own.first) : element_at(x, own.first));

    auto state = State::Wide::empty();
    const int64_t to = rf_shuffle(high, RF_WARP - 1);
    for (int64_t at = rf_shuffle(low, 0); at < to; at = reel.end) {
        if (at >= reel.end)
            reel.move_to(x, at, limit);
        const auto place_of = [&](int64_t item) {
            return (int)(rf_min(rf_max(item, at), reel.end) - reel.start);
        };
        const int start = place_of(low);
        const State run =
            fold_runs<State>(reel.items, rule_for(task, pivot), start, place_of(high) - start);
        state.merge(run.widened([&](int place) { return reel.start + start + place - own.first; }));
    }
    return state;
}

/* Any other batch. Its first and last segments may reach into other warps' shares. */
template <typename State, typename T>
RF_INLINE void fold_large_batch(const rf_fold_task &task, const Path &path, Reel<T> &reel,
                                Segment own, int64_t limit) {
    const int64_t begins = path.step(own.index, own.first),
                  ends = path.step(own.index + 1, own.end);
    const bool mine = begins < path.to;
    const int last_lane = __popc(__ballot_sync(RF_ALL_LANES, mine)) - 1;
    const int64_t stop = rf_shuffle(rf_min(own.end, path.item(own.index, path.to)), last_lane);
    const int64_t high = rf_min(own.end, stop);
    const int64_t low = rf_min(rf_max(own.first, path.item(own.index, path.from)), high);
    auto state = fold_tiles<State>(task, reel, own, low, high, limit);

    bool complete = mine && begins >= path.from && ends <= path.to;
    for (unsigned open = __ballot_sync(RF_ALL_LANES, mine && !complete); open; open &= open - 1) {
        const int owner = __ffs((int)open) - 1;
        const int first_warp = (int)(rf_shuffle(begins, owner) / path.share);
        const int last_warp = (int)((rf_shuffle(ends, owner) - 1) / path.share);
        auto whole = rf_shuffle(state, owner);
        if (join_warps(task.work, whole, first_warp, last_warp) && rf_lane_index() == owner) {
            state = whole;
            complete = true;
        }
    }
    if (complete)
        finish(task, state, own);
}

template <typename State> RF_INLINE void walk_ragged(const rf_fold_task &task) {
    if (is_unsafe(task))
        return;
    const int64_t count = task.segments.count, last_item = first_item(task, count);
    Path path = {first_item(task, 0), 0, 0, 0};
    const int64_t steps = path.step(count, last_item);
    path.share = rf_max(rf_divide_up(steps, gridDim.x), RF_LEAST_SHARE);
    path.from = blockIdx.x * path.share;
    path.to = rf_min(path.from + path.share, steps);
    if (path.from >= steps)
        return;

    /* The ends of a batch's segments are read a batch ahead. */
    const auto end_in = [&](int64_t batch) {
        return first_item(task, rf_min(batch + rf_lane_index() + 1, count));
    };
    Reel<typename State::Element> reel = {};
    int64_t batch = first_segment(task, path), start = first_item(task, batch), end = end_in(batch);
    for (; path.step(batch, start) < path.to; batch += RF_WARP) {
        const int64_t before = rf_shuffle_up(end, 1), stop = rf_shuffle(end, RF_WARP - 1);
        const Segment own = {batch + rf_lane_index(), rf_lane_index() ? before : start, end};
        const int64_t limit = rf_min(last_item, path.item(batch, path.to));
        end = end_in(batch + RF_WARP);
        if (stop - start <= reel.CAPACITY && path.step(batch, start) >= path.from &&
            path.step(batch + RF_WARP, stop) <= path.to) {
            if (stop > reel.end)
                reel.move_to(task.a, start, limit);
            fold_small_batch<State>(task, reel, own);
        } else {
            fold_large_batch<State>(task, path, reel, own, limit);
        }
        start = stop;
    }
}

template <typename State>
constexpr int BLOCKS = sizeof(State) > 48   ? 16
                       : sizeof(State) > 32 ? 20
                                            : RF_RESIDENT_WARPS;

RF_REDUCTION_STATES(RF_WALKER_KERNELS, ragged, RF_WARP, BLOCKS, rf_fold_task)
