/* The walker for many short segments of one length: rows, blocks and paired rows.
 *
 * A block is one warp. It stages `span` consecutive segments through a tile in shared memory, so
 * loads are aligned and coalesced whatever the length. In each round, groups of lanes reduce one
 * segment each, and a different lane of the group keeps the state. So all 32 lanes round a result
 * at once, which costs as much as a dozen elements. sums.cuh says why the bounds hold. */
#include "cuda/reduce/kernels/load.cuh"

constexpr int TINY = 4;

/* A warp's segments, and the tiles that hold some of their elements. */
template <typename State> struct Window {
    using T = typename State::Element;

    const rf_rows_arguments &args;
    int64_t first; /* segment */
    int rows, width, length;
    const T *x, *y;

    /* A broadcast row looks the same in every tile of whole rows, so it is staged once. */
    RF_METHOD bool repeats(const rf_matrix &matrix, int from) const {
        return State::PAIRED && from && matrix.row_stride == 0 && width <= args.tile;
    }

    /* Brings in elements from .. to - 1, counted from the warp's first. */
    RF_METHOD void move_to(int from, int to) {
        const rf_fold_task &task = args.task;
        const int64_t position = first * width + from;
        __syncwarp();
        if (!repeats(task.a, from))
            x = stage(tile_for<T>(0, args.capacity), task.a, position, to - from);
        if (State::PAIRED && !repeats(task.b, from))
            y = stage(tile_for<T>(1, args.capacity), task.b, position, to - from);
        await_tiles();
    }

    RF_METHOD Rule<T> rule_at(int offset, int count) const {
        return rule_for(args.task, State::PIVOTS && count > 0 ? x[offset] : T(0));
    }

    RF_METHOD State fold(const Rule<T> &rule, int offset, Share share, int place) const {
        return fold_share<State>(rule, x + offset, State::PAIRED ? y + offset : nullptr, share,
                                 place);
    }
};

/* For the very shortest segments, loops and a division would cost more than all the rest. This
 * tries without them, and says whether it has stored the result. */
template <typename State>
RF_INLINE bool try_tiny(const Window<State> &window, int64_t segment, int offset, double count,
                        const Scale &scale) {
    const auto rule = window.rule_at(offset, 1);
    State state = State::empty();
#pragma unroll
    for (int k = 0; k < TINY; k++) {
        if (k == window.width)
            break;
        state.add(rule, window.x[offset + k], State::PAIRED ? window.y[offset + k] : 0, k);
    }
    const rf_rounded result = state.estimate(count, scale);
    if (result.settled)
        ((float *)window.args.task.values)[segment] = (float)result.value;
    return result.settled;
}

/* Segments so short that 32 fit a tile: each lane folds and finishes its own. */
template <typename State> RF_INLINE void fold_alone(Window<State> &window) {
    const rf_fold_task &task = window.args.task;
    const int width = window.width;
    [[maybe_unused]] const bool tiny =
        width > 0 && width <= TINY && task.result == RF_F32 && window.length == window.rows * width;
    [[maybe_unused]] Scale scale = {};
    if constexpr (State::ESTIMATES)
        scale = State::scale_for(task, width);
    for (int row = 0; row < window.rows; row += window.args.tile_rows) {
        const int last = min(window.rows, row + window.args.tile_rows);
        const int filled = min(last * width, window.length) - row * width;
        window.move_to(row * width, row * width + filled);
#pragma unroll 1
        for (int own = rf_lane_index(); own < last - row; own += RF_WARP) {
            const int64_t segment = window.first + (row + own);
            const int offset = own * width, length = min(width, filled - offset);
            if constexpr (State::ESTIMATES)
                if (tiny && try_tiny(window, segment, offset, width, scale))
                    continue;
            const Share share = share_of(offset, length, 0, 1, length);
            window.fold(window.rule_at(offset, length), offset, share, 0)
                .finish(task, segment, length, length);
        }
    }
}

/* Folds one round of segments from `row` on. Only a round of one segment spans several tiles. */
template <typename State> RF_INLINE State fold_round(Window<State> &window, int row) {
    const int bits = window.args.lane_bits, lanes = 1 << bits, rank = rf_lane_index() & (lanes - 1);
    const int from = row * window.width, offset = (rf_lane_index() >> bits) * window.width;
    const int to = min(from + (RF_WARP >> bits) * window.width, window.length);
    State state = State::empty();
    Rule<typename State::Element> rule = {};
    for (int at = from; at < to; at += window.args.tile) {
        const int end = min(at + window.args.tile, to);
        const int length = min(window.width, end - at - offset);
        window.move_to(at, end);
        if (at == from)
            rule = window.rule_at(offset, length);
        const Share share =
            share_of(offset, length, rank, lanes, (length - rank + lanes - 1) >> bits);
        const State part = window.fold(rule, offset, share, at - from);
        if (at == from)
            state = part;
        else
            state.merge(part);
    }
    return merge_lanes(state, lanes);
}

template <typename State> RF_INLINE void fold_in_groups(Window<State> &window) {
    const int bits = window.args.lane_bits, per_round = RF_WARP >> bits;
    const int own_offset = (rf_lane_index() & ((1 << bits) - 1)) * per_round;
    for (int batch = 0; batch < window.rows; batch += RF_WARP) {
        State kept = State::empty();
        for (int offset = 0; offset < min(RF_WARP, window.rows - batch); offset += per_round) {
            const State state = fold_round(window, batch + offset);
            if (offset == own_offset)
                kept = state;
        }
        const int row = batch + own_offset + (rf_lane_index() >> bits);
        const int length = min(window.width, window.length - row * window.width);
        if (row < window.rows)
            kept.finish(window.args.task, window.first + row, length, length);
    }
}

template <typename State> RF_INLINE void walk_rows(const rf_rows_arguments &args) {
    const rf_segments &segments = args.task.segments;
    const int64_t first = (int64_t)blockIdx.x * args.span;
    const int rows = (int)rf_min(args.span, segments.count - first), width = (int)segments.length;
    const int length = (int)rf_min(rows * width, segments.total - first * width);
    Window<State> window = {args, first, rows, width, length, nullptr, nullptr};
    if (args.lane_bits == 0)
        fold_alone(window);
    else
        fold_in_groups(window);
}

template <typename State> constexpr int BLOCKS = sizeof(State) > 48 ? 20 : RF_RESIDENT_WARPS;

RF_REDUCTION_STATES(RF_WALKER_KERNELS, rows, RF_WARP, BLOCKS, rf_rows_arguments)
RF_METRIC_STATES(RF_WALKER_KERNELS, rows, RF_WARP, BLOCKS, rf_rows_arguments)
