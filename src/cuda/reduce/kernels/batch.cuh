/* A warp's segmented reduction of consecutive segments of any lengths, through shared memory.
 *
 * Each lane takes an equal run of the tile's items, whatever segments they belong to. A flag bit (a
 * mark) is set where each segment ends. At a mark, a lane stores its state in that segment's slot
 * and starts afresh. A segmented scan then carries each lane's leftover state to the lane, or the
 * next tile, where its segment ends. */
#ifndef RF_CUDA_REDUCE_KERNELS_BATCH_CUH
#define RF_CUDA_REDUCE_KERNELS_BATCH_CUH

#include "cuda/reduce/kernels/load.cuh"

/* Whether `count` items from `first` on lie within a plain array, a pack away from its ends. */
template <typename T>
RF_INLINE bool is_interior(const rf_ragged_arguments &args, int64_t first, int count) {
    return first >= PACK<T> && first + count + PACK<T> <= args.plain_items;
}

/* stage(), into a tile of ROOM items. Away from the array's ends it copies whole packs, surplus
 * items included, which takes a third of the instructions. */
template <int ROOM, typename T>
RF_INLINE const T *stage_within(T *tile, const rf_ragged_arguments &args, int64_t first,
                                int count) {
    constexpr int IN_FLIGHT = 4; /* more would spill registers */
    static_assert(ROOM % (RF_WARP * PACK<T>) == 0, "every lane writes in every round");
    if (!is_interior<T>(args, first, count))
        return stage<IN_FLIGHT>(tile, args.task.a, first, count);
    const T *run = (const T *)args.task.a.data + first;
    const int skew = skew_of(run), own = rf_lane_index() * PACK<T>, wanted = count + skew - own;
#pragma unroll
    for (int k = 0; k < ROOM; k += RF_WARP * PACK<T>)
        rf_copy_async<RF_PACK_BYTES>(tile + own + k, run - skew + own + k, k < wanted);
    return tile + skew;
}

/* -1 if there is none. */
RF_INLINE int highest_bit(unsigned bits) {
    return 31 - __clz((int)bits);
}

RF_INLINE unsigned lower_lanes() {
    return (1U << rf_lane_index()) - 1;
}

/* Only 0 as a pivot suits the zeros that CSR implies. */
template <typename State> RF_INLINE bool takes_pivots(const rf_fold_task &task) {
    return State::PIVOTS && !rf_is_sparse(&task.a);
}

/* The segment that is under way at some item. */
template <typename T> struct OpenSegment {
    T head;     /* its first item */
    int before; /* how many of its items have gone by */
};

/* A lane's items. */
template <typename State> struct Run {
    using T = typename State::Element;
    const T *items;
    int length;                 /* odd, so the lanes read different banks */
    unsigned marks, warp_marks; /* bit j: a segment ends before item j; in this or any lane */
    State *slots;

    /* Leaves in `state` what follows the last mark. False if an item is not finite: then only a
     * CAREFUL fold is right. */
    template <bool CAREFUL>
    RF_METHOD bool fold(const rf_fold_task &task, OpenSegment<T> open, State &state) const {
        const bool pivots = takes_pivots<State>(task);
        Rule<T> rule = rule_for(task, pivots ? open.head : T(0));
        State *slot = slots;
        T zero = 0; /* or NaN, after an item that is not finite */
        const auto add = [&](T x) {
            if (CAREFUL)
                state.add_carefully(rule, x, 0, open.before++);
            else
                state.add(rule, x, 0, open.before++);
            zero = fma(x, T(0), zero);
        };
        const auto take = [&](T x, bool marked) {
            if (marked) {
                *slot++ = state;
                state = State::empty();
                open.before = 0;
            }
            const double pivot = CAREFUL ? rule_for(task, x).pivot : x;
            rule.pivot = marked & pivots ? pivot : rule.pivot;
            add(x);
        };
        state = State::empty();
        take(items[0], marks & 1);
        /* With many marks, every step tests for one. With few, plain loops run between them. */
        if (CAREFUL || __popc(warp_marks) > length / 4) {
            unsigned ahead = marks;
#pragma unroll 1
            for (int j = 1; j < length; j += 2, ahead >>= 2) {
                const T x = items[j], y = items[j + 1];
                take(x, ahead & 2);
                take(y, ahead & 4);
            }
        } else {
#pragma unroll 1
            for (int j = 1; j < length; j++) {
                const int stop = min(length, j + __ffs((int)(warp_marks >> j | 1U << 31)) - 1);
#pragma unroll 2
                for (; j < stop; j++)
                    add(items[j]);
                if (j < length)
                    take(items[j], marks >> j & 1);
            }
        }
        return zero == 0;
    }

    /* The segment that is open at the end of the run, if the run has a mark. */
    RF_METHOD OpenSegment<T> last_opened() const {
        const int last = max(highest_bit(marks), 0);
        return {items[last], length - last};
    }
};

/* A segmented inclusive scan: merges into each lane the states of the `reach` lanes below it. */
template <typename State> RF_INLINE void merge_upward(State &state, int reach) {
    for (int by = 1; __any_sync(RF_ALL_LANES, by <= reach); by *= 2) {
        const State earlier = rf_shuffle_up(state, (unsigned)by);
        if (by <= reach)
            state.merge(earlier);
    }
}

/* A warp's shared memory. */
template <typename State> struct Batch {
    using T = typename State::Element;
    static constexpr int SLOTS = RF_BATCH_SLOTS, TILE = RF_WARP * RF_BATCH_RUN;
    static constexpr int ROOM = TILE + RF_WARP;
    static constexpr int ITEMS = RF_BATCH_TILES * TILE - 1; /* the last mark needs a place too */

    T tile[ROOM];
    State slots[SLOTS]; /* one for each segment that is not empty */
    State carry;        /* from one tile to the next */
    unsigned marks[RF_BATCH_TILES * RF_WARP];
    uint16_t bounds[SLOTS + 1]; /* slot k has items bounds[k] .. bounds[k + 1] - 1 */
    uint8_t owners[SLOTS];      /* and is for this one of the batch's segments */
    static_assert(RF_BATCH_SEGMENTS <= UINT8_MAX + 1 && ITEMS <= UINT16_MAX);

    RF_METHOD void clear() {
        __syncwarp();
#pragma unroll
        for (int t = 0; t < RF_BATCH_TILES; t++)
            marks[t * RF_WARP + rf_lane_index()] = 0;
        if (rf_lane_index() == 0)
            bounds[0] = 0;
        __syncwarp();
    }

    RF_METHOD void assign(int slot, int owner, unsigned end) {
        owners[slot] = (uint8_t)owner;
        bounds[slot + 1] = (uint16_t)end;
        atomicOr(marks + end / RF_WARP, 1U << end % RF_WARP);
    }

    RF_METHOD const T *fetch(const rf_ragged_arguments &args, int64_t first, int count) {
        return stage_within<ROOM>(tile, args, first, min(count, TILE));
    }

    /* Fills the slots from `count` items at `first`. The first tile may be `fetched` already. */
    RF_METHOD void fold(const rf_ragged_arguments &args, int64_t first, int count, bool fetched) {
        OpenSegment<T> open = {};
        int filled = 0;
        for (int at = 0; at <= count; at += TILE) {
            const T *items = fetched && !at ? tile + skew_of((const T *)args.task.a.data + first)
                                            : fetch(args, first + at, count - at);
            await_tiles();
            open.head = at ? open.head : items[0];
            fold_tile(args.task, items, at, count, open, filled);
        }
    }

    /* The runs of the last tile may go past the items, but no mark follows what they find there. */
    RF_METHOD void fold_tile(const rf_fold_task &task, const T *items, int at, int count,
                             OpenSegment<T> &open, int &filled) {
        const int lane = rf_lane_index(),
                  length = min((count - at) / RF_WARP + 1, RF_BATCH_RUN) | 1;
        const unsigned place = (unsigned)(at + lane * length), *words = marks + place / RF_WARP;
        const unsigned own = __funnelshift_r(words[0], words[1], place) & ((1U << length) - 1);
        const unsigned marked = __ballot_sync(RF_ALL_LANES, own);
        const int next_slot = filled + rf_warp_scan(__popc(own));
        const Run<State> run = {items + lane * length, length, own, rf_warp_or(own),
                                slots + next_slot - __popc(own)};

        const int opener = highest_bit(marked & lower_lanes());
        const OpenSegment<T> opened = run.last_opened(),
                             passed = rf_shuffle(opened, max(opener, 0));
        open = opener < 0 ? open : passed;
        open.before += (lane - 1 - opener) * length;
        State state;
        if (!run.template fold<false>(task, open, state))
            run.template fold<true>(task, open, state);

        if (at && lane == 0) {
            if (own)
                slots[filled].merge(carry);
            else
                state.merge(carry);
        }

        /* Bit 0 says that the next lane, or the next tile, takes what this lane holds. */
        const bool more = count - at >= TILE;
        const unsigned takers = (marked >> 1 | (unsigned)more << (RF_WARP - 1)) >> lane;
        merge_upward(state, own || !takers ? 0 : lane - max(opener, 0));
        __syncwarp();
        if (lane == RF_WARP - 1)
            carry = state;
        else if (takers & 1)
            slots[next_slot].merge(state);
        __syncwarp();
        open =
            rf_shuffle(own ? opened : OpenSegment<T>{open.head, open.before + length}, RF_WARP - 1);
        filled = rf_shuffle(next_slot, RF_WARP - 1);
    }
};

#endif
