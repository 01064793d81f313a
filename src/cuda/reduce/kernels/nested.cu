/* The walker for any nest of loops (core/nest.h): several axes, weights, integers, and floats that
 * are widened as they are read.
 *
 * One loop over a segment's elements is cut into as many parts as a thread has loads in flight, and
 * a batch takes the same step of each part. So its loads are equally spaced, only its first address
 * needs divisions, and threads with consecutive batches read consecutive memory. A block reduces
 * one piece of a strip (pieces.cuh), and the pieces take batches in turn. sums.cuh says why the
 * bounds hold. */
#include "cuda/reduce/kernels/batches.cuh"

/* Threads go through `inner` segments, then through the lanes, and then through further segments.
 */
RF_INLINE Coords coords_of(const rf_nested_arguments &args) {
    const int thread = (int)threadIdx.x, rest = thread * args.inner_inverse >> 16;
    const int group = rest * args.lanes_inverse >> 16;
    const int column = thread + (group - rest) * args.inner;
    if (column >= args.strip_width)
        return {0, RF_STRIDED_THREADS, args.inner, false};
    return {column, rest - group * args.lanes, args.inner, args.inner == 1};
}

/* A thread's share of a piece. Every thread takes every turn of the loop, for the shuffles. */
template <typename State>
RF_INLINE typename State::Wide fold_piece(const rf_nested_arguments &args, const Step &segment,
                                          int lane, bool active) {
    const rf_fold_task &task = args.task;
    const auto rule = rule_at(task, segment.offset[0], (const State *)nullptr);
    auto total = Running<State>::empty();
    for (int64_t turn = blockIdx.y * args.lanes; turn < args.batches;
         turn += args.pieces * args.lanes) {
        const bool has_one = active && turn + lane < args.batches;
        Spaced batch = batch_at(args, segment, has_one ? turn + lane : 0);
        batch.count = has_one ? batch.count : 0;
        add_batch<State>(total, args, rule, batch);
    }
    if constexpr (State::EXTREME)
        return total;
    else
        return total.widened(0);
}

template <typename State> RF_INLINE void walk_nested(const rf_nested_arguments &args) {
    const rf_fold_task &task = args.task;
    const Coords coords = coords_of(args);
    const int64_t number = (int64_t)blockIdx.x * args.strip_width + coords.column;
    const bool active = number < task.segments.count && coords.lane < args.lanes;
    const Step segment = segment_at(args, active ? number : 0);

    auto state = fold_piece<State>(args, segment, coords.lane, active);
    if (coords.along && args.lanes < RF_WARP)
        state = merge_lanes(state, args.lanes);
    else
        merge_block(state, coords, args.lanes);
    if (join_pieces(args, state, coords, blockIdx.x, blockIdx.y) && active && coords.lane == 0)
        state.finish(task, segment.place, task.segments.length, task.segments.length);
}

template <typename State> constexpr int BLOCKS = RF_NESTED_BLOCKS(State::F64, State::SUMS);

RF_NESTED_STATES(RF_WALKER_KERNELS, nested, RF_STRIDED_THREADS, BLOCKS, rf_nested_arguments)
RF_INTEGER_KERNELS(nested, RF_STRIDED_THREADS, RF_NESTED_BLOCKS(0, 1), rf_nested_arguments)
