/* The walker for long segments with a constant stride: the whole matrix, long rows, and columns.
 *
 * A block takes one piece of a strip of segments, with its threads laid along whichever axis is
 * contiguous, and reads straight into registers. The pieces of a strip join in a tree: each block
 * leaves its state in the workspace, and the last of a group to arrive merges the group and goes
 * on. So no block waits for another, and one launch does it all. */
#include "cuda/kernels/fold/load.cuh"

/* Partial states that a thread merges at each level of the tree. */
constexpr int FAN = 16;

/* A thread's place in its block. Threads left over have a lane beyond the last. */
struct Seat {
    int column, lane, pitch; /* `pitch` threads lie between the lanes of a segment */
};

RF_INLINE Seat seat_of(const rf_sweep_arguments &args) {
    const int thread = (int)threadIdx.x;
    if (args.across)
        return {thread % args.abreast, thread / args.abreast, args.abreast};
    return {thread / args.lanes, thread % args.lanes, 1};
}

/* Reads a thread's share of a full batch that begins at `offset`, pack by pack. */
template <typename T, int N>
RF_INLINE void load_packs(T (&values)[N], const rf_matrix &x, int64_t offset, int lane, int lanes) {
    const Pack<T> *packs = (const Pack<T> *)((const T *)x.data + offset) + lane;
#pragma unroll
    for (int j = 0; j < N; j += PACK<T>) {
        const Pack<T> pack = packs[j / PACK<T> * lanes];
        memcpy(values + j, &pack, sizeof pack);
    }
}

/* This thread's share of elements from .. to - 1 of a segment. */
template <typename State>
RF_INLINE typename State::Wide fold_piece(const rf_sweep_arguments &args, int64_t segment, int lane,
                                          int64_t from, int64_t to) {
    using T = typename State::Element;
    constexpr bool PAIRED = State::PAIRED;
    constexpr int N = RF_SWEEP_BATCH_BYTES / (int)sizeof(T) / (PAIRED ? 2 : 1);
    const rf_fold_task &task = args.task;
    const int lanes = args.lanes, batch = N * lanes;
    const int64_t a = segment * args.a.between, b = segment * args.b.between;
    const Rule<T> rule =
        rule_for(task, State::PIVOTS && from < to ? (T)rf_load(task.a.data, task.a.type, a) : T(0));

    auto total = State::Wide::empty();
    T x[N], y[N] = {};
    const auto fold = [&](int count, auto index_of) {
        State state = State::empty();
#pragma unroll
        for (int j = 0; j < N; j++)
            state.add(rule, x[j], y[j], j, j < count);
        total.merge(state.widened(index_of));
    };
    int64_t at = from;
    for (; args.packed && at + batch <= to; at += batch) {
        load_packs(x, task.a, a + at, lane, lanes);
        if (PAIRED)
            load_packs(y, task.b, b + at, lane, lanes);
        fold(N, [&](int j) { return at + ((j / PACK<T> * lanes + lane) * PACK<T> + j % PACK<T>); });
    }
    for (at += lane; at < to; at += batch) {
        const int count = to - at >= batch ? N : ((int)(to - at) + lanes - 1) / lanes;
        load_strided<PAIRED>(x, task.a, a + at * args.a.step, lanes * args.a.step, count);
        if (PAIRED)
            load_strided<PAIRED>(y, task.b, b + at * args.b.step, lanes * args.b.step, count);
        fold(count, [&](int j) { return at + j * lanes; });
    }
    return total;
}

/* Leaves in lane 0 of each segment the merge of its first `lanes` lanes. */
template <typename Wide> RF_INLINE void merge_block(Wide &state, Seat seat, int lanes) {
    __shared__ Wide states[RF_SWEEP_THREADS];
    while (lanes > 1) {
        const int half = (lanes + 1) / 2;
        if (seat.lane >= half && seat.lane < lanes)
            states[threadIdx.x] = state;
        __syncthreads();
        if (seat.lane + half < lanes)
            state.merge(states[(int)threadIdx.x + half * seat.pitch]);
        lanes = half;
    }
}

/* Whether this is the last of `blocks` blocks to come here. It then sees what the others wrote
 * before, and the counter is back at zero. */
RF_INLINE bool arrives_last(uint32_t *counter, uint32_t blocks) {
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(counter, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

/* Merges the pieces of a strip, and says whether this block has ended up with all of them. A group
 * keeps its state in its first member's slot, and counts arrivals in its second's. */
template <typename Wide>
RF_INLINE bool join_pieces(const rf_sweep_arguments &args, Wide &state, Seat seat, uint32_t strip,
                           uint32_t piece) {
    const uint32_t fan = (uint32_t)(FAN * args.lanes), abreast = (uint32_t)args.abreast;
    Wide *slots = (Wide *)args.task.work.partials + strip * args.pieces * abreast + seat.column;
    uint32_t *counters = args.task.work.arrivals + strip * args.pieces;
    for (uint32_t pitch = 1; pitch < args.pieces; pitch *= fan) {
        const uint32_t first = piece - piece % (pitch * fan);
        const uint32_t members = min(fan, (args.pieces - first + pitch - 1) / pitch);
        if (members == 1)
            continue;
        if (seat.lane == 0)
            slots[piece * abreast] = state;
        if (!arrives_last(counters + first + pitch, members))
            return false;
        state = Wide::empty();
        if (seat.lane < args.lanes)
#pragma unroll 4
            for (uint32_t m = (uint32_t)seat.lane; m < members; m += (uint32_t)args.lanes)
                state.merge(slots[(first + m * pitch) * abreast]);
        merge_block(state, seat, min(args.lanes, (int)members));
        piece = first;
    }
    return true;
}

template <typename State> RF_INLINE void walk_sweep(const rf_sweep_arguments &args) {
    const rf_segments &segments = args.task.segments;
    const Seat seat = seat_of(args);
    const uint32_t strip = args.across ? blockIdx.x % args.strips : blockIdx.x / args.pieces;
    const uint32_t piece = args.across ? blockIdx.x / args.strips : blockIdx.x % args.pieces;
    const int64_t segment = (int64_t)strip * args.abreast + seat.column;
    const bool seated = segment < segments.count && seat.lane < args.lanes;
    const int64_t length = rf_min(segments.length, segments.total - segment * segments.length);

    const int64_t from = piece * args.piece_length;
    auto state = State::Wide::empty();
    if (seated)
        state = fold_piece<State>(args, segment, seat.lane, from,
                                  rf_min(from + args.piece_length, length));
    merge_block(state, seat, args.lanes);
    if (join_pieces(args, state, seat, strip, piece) && seated && seat.lane == 0)
        state.finish(args.task, segment, length, length);
}

template <typename State>
constexpr int BLOCKS = sizeof(State) > 64   ? 2
                       : sizeof(State) > 32 ? 3
                                            : 4;

RF_REDUCTION_STATES(RF_WALKER_KERNELS, sweep, RF_SWEEP_THREADS, BLOCKS, rf_sweep_arguments)
RF_METRIC_STATES(RF_WALKER_KERNELS, sweep, RF_SWEEP_THREADS, BLOCKS, rf_sweep_arguments)
