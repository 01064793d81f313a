/* The walker for long segments with a constant stride: the whole matrix, long rows, and columns.
 *
 * A block reduces one piece of a strip (pieces.cuh), with its threads along the contiguous axis.
 * sums.cuh says why the bounds hold. */
#include "cuda/reduce/kernels/pieces.cuh"

RF_INLINE Coords coords_of(const rf_strided_arguments &args) {
    const int thread = (int)threadIdx.x;
    if (args.across)
        return {thread % args.strip_width, thread / args.strip_width, args.strip_width, false};
    return {thread / args.lanes, thread % args.lanes, 1, true};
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

/* The state of the first `count` of a thread's elements. */
template <typename State, typename T, int N>
RF_INLINE State fold_batch(const Rule<T> &rule, const T (&x)[N], const T (&y)[N], int count) {
    State state = State::empty();
    if (count == N) {
#pragma unroll
        for (int j = 0; j < N; j++)
            state.add(rule, x[j], y[j], j);
        if (!state.may_hold_nan())
            return state;
        state = State::empty();
    }
#pragma unroll
    for (int j = 0; j < N; j++)
        if (j < count)
            state.add_carefully(rule, x[j], y[j], j);
    return state;
}

/* For the extreme of a matrix that is read as its transpose. The first of equal elements in a batch
 * need not be the first in the caller's order, so each one's index is mapped back and compared. */
template <typename T, int N, typename Index>
RF_INLINE void merge_transposed(Extreme<T, true> &total, const Extreme<T> &part,
                                const Rule<T> &rule, const T (&x)[N], int count,
                                const rf_matrix &read, Index index_of) {
    if (part.best < total.best && !part.may_hold_nan())
        return;
    unsigned bests = 0, nans = 0, signs = 0; /* equal zeros may differ in sign */
#pragma unroll
    for (int j = 0; j < N; j++) {
        bests |= (unsigned)(x[j] * rule.direction == part.best) << j;
        signs |= (unsigned)(rf_bits(x[j] * rule.direction) >> 63) << j;
        nans |= (unsigned)(x[j] != x[j]) << j;
    }
    for (unsigned left = (bests | nans) & ((1U << count) - 1); left; left &= left - 1) {
        const int j = __ffs((int)left) - 1;
        const int64_t place = index_of(j);
        const uint64_t index = (uint64_t)(place % read.cols * read.rows + place / read.cols);
        if (nans >> j & 1)
            total.merge({(T)rf_nan(), index, index});
        else
            total.consider(signs >> j & 1 ? -fabs(part.best) : fabs(part.best), index);
    }
}

/* This thread's share of a piece of a segment. Where packs are read, the elements before the first
 * aligned one make a batch of their own, and the pieces begin that much later. */
template <typename State>
RF_INLINE typename State::Wide fold_piece(const rf_strided_arguments &args, int64_t segment,
                                          int64_t length, uint32_t piece, int lane) {
    using T = typename State::Element;
    constexpr bool PAIRED = State::PAIRED;
    constexpr int N = RF_STRIDED_BATCH / (PAIRED ? 2 : 1);
    const rf_fold_task &task = args.task;
    const int lanes = args.lanes, batch = N * lanes;
    const int64_t a = segment * args.a.between, b = segment * args.b.between;
    const Rule<T> rule =
        rule_for(task, State::PIVOTS ? (T)rf_load(task.a.data, task.a.type, a) : T(0));
    const int head = args.packed ? -skew_of((const T *)task.a.data + a) & (PACK<T> - 1) : 0;
    const int64_t to = rf_min(head + (piece + 1) * args.piece_length, length);

    auto total = State::Wide::empty();
    for (int64_t at = piece ? head + piece * args.piece_length : 0; at < to;) {
        const int size = (int)rf_min(at < head ? head : batch, to - at);
        const int count = size == batch ? N : (size - lane + lanes - 1) / lanes;
        const bool packed = args.packed && size == batch;
        T x[N], y[N] = {};
        const auto load = [&](T(&values)[N], const rf_matrix &from, int64_t start, int64_t step) {
            if (packed)
                load_packs(values, from, start + at, lane, lanes);
            else
                load_strided<PAIRED>(values, from, start + (at + lane) * step, lanes * step, count);
        };
        load(x, task.a, a, args.a.step);
        if (PAIRED)
            load(y, task.b, b, args.b.step);
        const State part = fold_batch<State>(rule, x, y, count);
        const auto index_of = [&](int j) {
            return at + (packed ? (j / PACK<T> * lanes + lane) * PACK<T> + j % PACK<T>
                                : j * lanes + lane);
        };
        if (!State::EXTREME || !args.transposed)
            total.merge(part.widened(index_of));
        else if constexpr (State::EXTREME)
            merge_transposed(total, part, rule, x, count, task.a, index_of);
        at += size;
    }
    return total;
}

template <typename State> RF_INLINE void walk_strided(const rf_strided_arguments &args) {
    const rf_segments &segments = args.task.segments;
    const Coords coords = coords_of(args);
    const uint32_t strip = args.across ? blockIdx.x % args.strips : blockIdx.x / args.pieces;
    const uint32_t piece = args.across ? blockIdx.x / args.strips : blockIdx.x % args.pieces;
    const int64_t segment = (int64_t)strip * args.strip_width + coords.column;
    const bool active = segment < segments.count && coords.lane < args.lanes;
    const int64_t length = rf_min(segments.length, segments.total - segment * segments.length);

    auto state = State::Wide::empty();
    if (active)
        state = fold_piece<State>(args, segment, length, piece, coords.lane);
    merge_block(state, coords, args.lanes);
    if (join_pieces(args, state, coords, strip, piece) && active && coords.lane == 0)
        state.finish(args.task, segment, length, length);
}

template <typename State>
constexpr int BLOCKS = RF_STRIDED_BLOCKS(TYPE_OF<typename State::Element> == RF_F64, State::SUMS);

RF_REDUCTION_STATES(RF_WALKER_KERNELS, strided, RF_STRIDED_THREADS, BLOCKS, rf_strided_arguments)
RF_METRIC_STATES(RF_WALKER_KERNELS, strided, RF_STRIDED_THREADS, BLOCKS, rf_strided_arguments)
