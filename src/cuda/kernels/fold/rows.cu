/* The walker for many short segments of one length: rows, blocks and paired rows.
 *
 * A block is one warp. It takes `span` consecutive segments and passes them through its tile, so memory is read in
 * aligned packs whatever the length. As many segments as fit the tile are folded abreast, each by a
 * group of lanes. After each such turn another lane of the group keeps the state, so that 32
 * segments are finished at once: a variance or a root costs as much as a dozen elements. */
#include "cuda/kernels/fold/load.cuh"

/* The tiles of one warp. They hold its elements start .. end - 1, counted from its first. */
template <typename State> struct Window {
    using T = typename State::Element;
    static constexpr int OPERANDS = State::PAIRED ? 2 : 1;

    Tile<T, OPERANDS> *tiles;
    int64_t origin;
    int length;
    const T *x = nullptr, *y = nullptr;
    int start = 0, end = 0;

    /* One row that stands for all looks the same in every tile of whole rows. */
    RF_METHOD bool repeats(const rf_matrix &matrix, int tile) const {
        return State::PAIRED && start && matrix.row_stride == 0 && matrix.cols <= tile &&
               tile % (int)matrix.cols == 0;
    }

    RF_METHOD void advance(const rf_rows_arguments &args) {
        start = end;
        end = min(start + args.tile, length);
        __syncwarp();
        if (!repeats(args.task.a, args.tile))
            x = stage(tiles[0].item, args.task.a, origin + start, end - start);
        if (State::PAIRED && !repeats(args.task.b, args.tile))
            y = stage(tiles[OPERANDS - 1].item, args.task.b, origin + start, end - start);
        await_tiles();
    }

    RF_METHOD void fold(State &state, const Rule<T> &rule, int offset, Share share,
                        int place) const {
        fold_share(state, rule, x + offset, State::PAIRED ? y + offset : nullptr, share, place);
    }
};

/* Folds the warp's elements from .. to - 1, of which this lane's group has start .. end - 1. */
template <typename State>
RF_INLINE State fold_turn(const rf_rows_arguments &args, Window<State> &window, int from, int to,
                          int start, int end) {
    using T = typename State::Element;
    const int lanes = 1 << args.lane_bits, rank = rf_lane_index() & (lanes - 1);
    State state = State::empty();
    Rule<T> rule = rule_for(args.task, T(0));
    for (int at = from; at < to; at = window.end) {
        if (at == window.end)
            window.advance(args);
        const int first = max(start, at), length = min(end, window.end) - first;
        const int offset = first - window.start;
        if (State::PIVOTS && at == from && length > 0)
            rule = rule_for(args.task, window.x[offset]);
        const int steps = (length - rank + lanes - 1) >> args.lane_bits;
        window.fold(state, rule, offset, share_of(offset, length, rank, lanes, steps), first - start);
    }
    return merge_lanes(state, lanes);
}

/* Segments so short that 32 fit a tile: each lane folds and finishes its own. */
template <typename State>
RF_INLINE void fold_alone(const rf_rows_arguments &args, Window<State> &window, int64_t first,
                          int rows) {
    using T = typename State::Element;
    const int width = (int)args.task.segments.length;
    for (int row = 0; row < rows;) {
        window.advance(args);
        const int last = min(rows, row + args.tile_rows), filled = window.end - window.start;
        int offset = rf_lane_index() * width;
#pragma unroll 1
        for (int own = row + rf_lane_index(); own < last; own += RF_WARP, offset += RF_WARP * width) {
            const int length = min(width, filled - offset);
            const T pivot = State::PIVOTS && length ? window.x[offset] : T(0);
            State state = State::empty();
            window.fold(state, rule_for(args.task, pivot), offset,
                        share_of(offset, length, 0, 1, length), 0);
            state.finish(args.task, first + own, length, length);
        }
        row = last;
    }
}

template <typename State>
RF_INLINE void fold_in_groups(const rf_rows_arguments &args, Window<State> &window, int64_t first,
                              int rows) {
    const int width = (int)args.task.segments.length, length = window.length;
    const int abreast = RF_WARP >> args.lane_bits, group = rf_lane_index() >> args.lane_bits;
    const int my_turn = (rf_lane_index() & ((1 << args.lane_bits) - 1)) * abreast;
    for (int batch = 0; batch < rows; batch += RF_WARP) {
        const int count = min(RF_WARP, rows - batch);
        State kept = State::empty();
        for (int turn = 0; turn < count; turn += abreast) {
            const int from = (batch + turn) * width, start = from + group * width;
            const State state = fold_turn(args, window, from, min(from + abreast * width, length),
                                          start, start + width);
            if (turn == my_turn)
                kept = state;
        }
        const int row = batch + my_turn + group, own = min(width, length - row * width);
        if (row < rows)
            kept.finish(args.task, first + row, own, own);
    }
}

template <typename State> RF_INLINE void walk_rows(const rf_rows_arguments &args) {
    constexpr int OPERANDS = Window<State>::OPERANDS;
    __shared__ Tile<typename State::Element, OPERANDS> tiles[OPERANDS];

    const rf_segments &segments = args.task.segments;
    const int64_t first = (int64_t)blockIdx.x * args.span, origin = first * segments.length;
    const int rows = (int)rf_min(args.span, segments.count - first);
    Window<State> window = {tiles, origin,
                            (int)rf_min(rows * segments.length, segments.total - origin)};
    if (args.lane_bits == 0)
        fold_alone(args, window, first, rows);
    else
        fold_in_groups(args, window, first, rows);
}

template <typename State> constexpr int BLOCKS = sizeof(State) > 48 ? 20 : 28;

RF_REDUCTION_STATES(RF_WALKER_KERNELS, rows, RF_WARP, BLOCKS, rf_rows_arguments)
RF_METRIC_STATES(RF_WALKER_KERNELS, rows, RF_WARP, BLOCKS, rf_rows_arguments)
