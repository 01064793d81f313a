/* Loaders, which hide storage types and strides from the walkers. A pack is one 16-byte access. */
#ifndef RF_CUDA_REDUCE_KERNELS_LOAD_CUH
#define RF_CUDA_REDUCE_KERNELS_LOAD_CUH

#include "cuda/reduce/kernels/states.cuh"

template <typename T> constexpr int PACK = RF_PACK_BYTES / (int)sizeof(T);

template <typename T> struct alignas(RF_PACK_BYTES) Pack { T item[PACK<T>]; };

/* How many items an address lies beyond the start of an aligned pack. */
template <typename T> RF_INLINE int skew_of(const T *address) {
    return (int)((uintptr_t)address / sizeof(T) % PACK<T>);
}

/* Lets a loop that is not unrolled go through an array that stays in registers. */
template <typename T, int N> RF_INLINE void shift_down(T (&x)[N]) {
#pragma unroll
    for (int j = 1; j < N; j++)
        x[j - 1] = x[j];
}

RF_INLINE float widen_half(rf_type type, uint16_t bits) {
    static_assert(RF_FLOATING_TYPE_COUNT == 4, "load the new type here or in load_batch");
    return type == RF_F16 ? rf_convert_f16(bits) : rf_widen_bf16(bits);
}

/* No value is used before the last is asked for, so all the loads are in flight together. */
template <typename Stored, typename T, int N, typename Offsets, typename Widen>
RF_INLINE void load_stored(T (&values)[N], const void *data, int count, Offsets &next,
                           Widen widen) {
    Stored raw[N];
#pragma unroll
    for (int j = 0; j < N; j++) {
        const Stored *address = (const Stored *)data + next();
        raw[j] = j < count ? *address : Stored(0);
    }
#pragma unroll
    for (int j = 0; j < N; j++)
        values[j] = (T)widen(raw[j]);
}

/* Only metrics and weighted means read integers this way, as the nearest doubles. */
template <typename T, int N, typename Offsets>
RF_INLINE void load_integers(T (&values)[N], const rf_matrix &x, int count, Offsets &next) {
    const bool is_signed = rf_type_kind(x.type) == RF_SIGNED;
    uint64_t words[N];
#pragma unroll
    for (int j = 0; j < N; j++) {
        const int64_t offset = next();
        words[j] = j < count ? rf_load_word(x.data, x.type, offset) : 0;
    }
#pragma unroll
    for (int j = 0; j < N; j++)
        values[j] = (T)rf_round_word(words[j], is_signed);
}

/* Reads `count` elements of x, at the offsets that N calls of `next` give, and pads with zeros.
 * MIXED says that f64 values may come from another type, and INTEGERS that this may be one. */
template <bool MIXED, bool INTEGERS = MIXED, typename T, int N, typename Offsets>
RF_INLINE void load_batch(T (&values)[N], const rf_matrix &x, int count, Offsets &&next) {
    constexpr bool F64 = TYPE_OF<T> == RF_F64;
    const auto same = [](auto value) { return value; };
    const auto widen = [&](uint16_t bits) { return widen_half(x.type, bits); };
    if (x.type == TYPE_OF<T> || (F64 && !MIXED))
        load_stored<T>(values, x.data, count, next, same);
    else if (F64 && x.type == RF_F32)
        load_stored<float>(values, x.data, count, next, same);
    else if (F64 && INTEGERS && rf_is_integer(x.type))
        load_integers(values, x, count, next);
    else
        load_stored<uint16_t>(values, x.data, count, next, widen);
}

template <bool MIXED, bool INTEGERS = MIXED, typename T, int N>
RF_INLINE void load_strided(T (&values)[N], const rf_matrix &x, int64_t offset, int64_t step,
                            int count) {
    if (count == N && x.type == TYPE_OF<T>) {
        const T *first = (const T *)x.data + offset;
#pragma unroll
        for (int j = 0; j < N; j++)
            values[j] = rf_load_with_line(first + j * step);
        return;
    }
    offset -= step;
    load_batch<MIXED, INTEGERS>(values, x, count, [&] { return offset += step; });
}

/* ---- Tiles: a stretch of row-major order, or of CSR entries, in a warp's shared memory ---- */

/* The tile of the block's one warp for an operand. Each has a spare pack. */
template <typename T> RF_INLINE T *tile_for(int operand, int capacity) {
    return rf_dynamic_shared<T>() + operand * (capacity + PACK<T>);
}

/* Starts copying a run of memory, in aligned packs but for its ends. The copy keeps the run's
 * alignment, so it may begin a few items into the tile. */
template <typename T> RF_INLINE const T *copy_run(T *tile, const T *run, int count) {
    const int lane = rf_lane_index(), skew = skew_of(run);
    const int head = min(count, -skew & (PACK<T> - 1)), tail = count - (count - head) % PACK<T>;
    constexpr int STRIDE = RF_WARP * PACK<T>;
    T *copy = tile + skew;
    int k = head + lane * PACK<T>;
    for (; k + 3 * STRIDE < tail; k += 4 * STRIDE)
#pragma unroll
        for (int j = 0; j < 4; j++)
            rf_copy_async<RF_PACK_BYTES>(copy + k + j * STRIDE, run + k + j * STRIDE);
#pragma unroll
    for (int j = 0; j < 3; j++)
        if (k + j * STRIDE < tail)
            rf_copy_async<RF_PACK_BYTES>(copy + k + j * STRIDE, run + k + j * STRIDE);
    const int loose = lane < head ? lane : tail + lane - head;
    if (loose < count)
        rf_copy_async<sizeof(T)>(copy + loose, run + loose);
    return copy;
}

/* The same for a run of 16-bit numbers, which are widened on the way, BATCH packs at a time. */
template <int BATCH, typename T>
RF_INLINE const T *widen_run(T *tile, const uint16_t *run, rf_type type, int count) {
    struct alignas(PACK<T> * sizeof(uint16_t)) Halves {
        uint16_t item[PACK<T>];
    };
    constexpr int STRIDE = RF_WARP * PACK<T>;
    const int lane = rf_lane_index(), skew = skew_of(run) % PACK<T>;
    const int head = min(count, -skew & (PACK<T> - 1)), tail = count - (count - head) % PACK<T>;
    const int loose = lane < head ? lane : tail + lane - head;
    const uint16_t straggler = loose < count ? run[loose] : 0;
    T *copy = tile + skew;
    for (int k = head + lane * PACK<T>; k < tail; k += BATCH * STRIDE) {
        Halves raw[BATCH];
#pragma unroll
        for (int j = 0; j < BATCH; j++)
            raw[j] = k + j * STRIDE < tail ? *(const Halves *)(run + k + j * STRIDE) : Halves{};
#pragma unroll
        for (int j = 0; j < BATCH && k + j * STRIDE < tail; j++) {
            Pack<T> pack;
#pragma unroll
            for (int i = 0; i < PACK<T>; i++)
                pack.item[i] = widen_half(type, raw[j].item[i]);
            *(Pack<T> *)(copy + k + j * STRIDE) = pack;
        }
    }
    if (loose < count)
        copy[loose] = widen_half(type, straggler);
    return copy;
}

/* For any type and strides. A lane moves on by 32 elements, which is some rows and some columns. */
template <typename T>
RF_INLINE void gather_tile(T *tile, const rf_matrix &x, int64_t first, int count) {
    constexpr int BATCH = 8;
    const bool flat = rf_is_sparse(&x) || x.cols == 0; /* then there are no rows to wrap */
    const int64_t cols = flat ? INT64_MAX : x.cols, col_stride = flat ? 1 : x.col_stride;
    const int64_t more_cols = RF_WARP % cols, position = first + rf_lane_index();
    const int64_t advance = RF_WARP / cols * x.row_stride + more_cols * col_stride;
    const int64_t wrap = x.row_stride - cols * col_stride;
    int64_t col = position % cols, offset = position / cols * x.row_stride + col * col_stride;
    const auto next = [&] {
        const int64_t here = offset;
        col += more_cols;
        offset += col < cols ? advance : advance + wrap;
        col -= col < cols ? 0 : cols;
        return here;
    };
    /* Integers come one at a time: batches of them would cost every f64 walker registers. */
    if (TYPE_OF<T> == RF_F64 && rf_is_integer(x.type)) {
#pragma unroll 1
        for (int k = rf_lane_index(); k < count; k += RF_WARP)
            tile[k] = (T)rf_round_word(rf_load_word(x.data, x.type, next()),
                                       rf_type_kind(x.type) == RF_SIGNED);
        return;
    }
    for (int k = rf_lane_index(); k < count; k += BATCH * RF_WARP) {
        const int left = (count - k + RF_WARP - 1) / RF_WARP;
        T values[BATCH];
        load_batch<true, false>(values, x, left, next);
#pragma unroll
        for (int j = 0; j < BATCH; j++)
            if (j < left)
                tile[k + j * RF_WARP] = values[j];
    }
}

/* Starts filling a tile with `count` items of x from `first` on, and says where they begin. The
 * whole warp calls it, when no lane reads the tile any more, and then await_tiles. A kernel that is
 * short of registers keeps fewer 16-bit packs IN_FLIGHT. */
template <int IN_FLIGHT = 8, typename T>
RF_INLINE const T *stage(T *tile, const rf_matrix &x, int64_t first, int count) {
    bool straight = rf_is_sparse(&x) || rf_is_flat(&x);
    int64_t offset = first;
    if (!straight && x.col_stride == 1 && count > 0) {
        const int64_t row = first / x.cols, col = first % x.cols;
        straight = col + count <= x.cols;
        offset = row * x.row_stride + col;
    }
    if (straight && x.type == TYPE_OF<T>)
        return copy_run(tile, (const T *)x.data + offset, count);
    if constexpr (TYPE_OF<T> == RF_F32)
        if (straight)
            return widen_run<IN_FLIGHT>(tile, (const uint16_t *)x.data + offset, x.type, count);
    gather_tile(tile, x, first, count);
    return tile;
}

RF_INLINE void await_tiles() {
    rf_copy_commit();
    rf_copy_wait<0>();
    __syncwarp();
}

/* One lane's share of a run in a tile: `steps` items, `lanes` apart, going round from `place`. */
struct Share {
    int length, lanes, place, steps;
};

/* The share of lane `rank` among `lanes`, in a run that begins at `start`. Each lane starts in a
 * different shared-memory bank and wraps round, or runs of even length would conflict. */
RF_INLINE Share share_of(int start, int length, int rank, int lanes, int steps) {
    const int most = (int)(0x7fffffffU >> __clz(length | 1)); /* below the length */
    const int place = ((rf_lane_index() - rank - start) & (RF_WARP - 1) & most) + rank;
    return {length, lanes, place < length ? place : place - length, steps};
}

/* The state of a share of the runs at x and y. Their first items have the place `origin`. */
template <typename State, typename T>
RF_INLINE State fold_share(const Rule<T> &rule, const T *x, const T *y, Share share, int origin) {
    unsigned place = (unsigned)share.place;
    const auto visit = [&](auto add) {
        add(x[place], State::PAIRED ? y[place] : T(0), origin + (int)place);
        place += (unsigned)share.lanes;
        place = min(place, place - (unsigned)share.length);
    };
    State state = State::empty();
    const auto add = [&](T a, T b, int at) { state.add(rule, a, b, at); };
    int left = share.steps;
#pragma unroll 1
    for (; left >= 4; left -= 4)
#pragma unroll
        for (int j = 0; j < 4; j++)
            visit(add);
#pragma unroll 1
    for (; left > 0; left--)
        visit(add);
    if (state.may_hold_nan()) {
        state = State::empty();
        place = (unsigned)share.place;
#pragma unroll 1
        for (left = share.steps; left > 0; left--)
            visit([&](T a, T b, int at) { state.add_carefully(rule, a, b, at); });
    }
    return state;
}

#endif
