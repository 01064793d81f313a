/* A stable radix sort of the places by key, from the lowest digit up. Each pass counts the digits
 * of every warp's piece, scans those counts, and has the warp deal its entries out in order. Places
 * that are in no group get the key after the last, and so come at the end. */
#include "cuda/keyed/kernels/keys.cuh"

constexpr int SORT_THREADS = RF_SORT_WARPS * RF_WARP, MOST_DIGITS = 1 << RF_SORT_DIGIT_BITS;
constexpr int SORT_BATCH = 8;

RF_INLINE bool is_needed(const rf_sort_arguments &args) {
    return !args.needed || *args.needed;
}

RF_INLINE int64_t own_piece() {
    return rf_grid_thread() / RF_WARP;
}

/* Calls take(entry, digit) for the piece's entries in order, a lane each. Past the end, digit is
 * -1. */
template <typename Take> RF_INLINE void read_piece(const rf_sort_arguments &args, Take take) {
    const int64_t end = rf_min((own_piece() + 1) * args.piece, args.length);
    for (int64_t first = own_piece() * args.piece; first < end; first += SORT_BATCH * RF_WARP) {
        const auto place = [&](int k) { return first + k * RF_WARP + rf_lane_index(); };
        int64_t entry[SORT_BATCH];
        if (args.keys)
            rf_load_keys(args.keys, args.key_type, end, args.groups, args.status, place, entry);
#pragma unroll
        for (int k = 0; k < SORT_BATCH; k++) {
            const int64_t key =
                args.keys && rf_names_group(entry[k], args.groups) ? entry[k] : args.groups;
            entry[k] = args.keys        ? key << args.index.place_bits | place(k)
                       : place(k) < end ? (int64_t)args.from[place(k)]
                                        : 0;
        }
#pragma unroll
        for (int k = 0; k < SORT_BATCH; k++)
            take((uint64_t)entry[k],
                 place(k) < end ? (int)(entry[k] >> args.shift & (args.digits - 1)) : -1);
    }
}

RF_KERNEL(rf_count_digits, SORT_THREADS, 4, rf_sort_arguments) {
    __shared__ unsigned all_counts[RF_SORT_WARPS][MOST_DIGITS];
    if (!is_needed(args) || own_piece() >= args.pieces)
        return;
    unsigned *counts = all_counts[rf_warp()];
    for (int digit = rf_lane_index(); digit < args.digits; digit += RF_WARP)
        counts[digit] = 0;
    __syncwarp();
    read_piece(args, [&](uint64_t, int digit) {
        if (digit >= 0)
            atomicAdd(&counts[digit], 1U);
    });
    __syncwarp();
    for (int digit = rf_lane_index(); digit < args.digits; digit += RF_WARP)
        args.counts[digit * args.pieces + own_piece()] = counts[digit];
}

/* A block for each digit. */
RF_KERNEL(rf_scan_digits, RF_KEYED_THREADS, 4, rf_sort_arguments) {
    __shared__ int64_t warp_totals[RF_KEYED_THREADS / RF_WARP];
    if (!is_needed(args))
        return;
    int64_t *counts = args.counts + blockIdx.x * args.pieces, own = 0;
    const int64_t each = rf_divide_up(args.pieces, RF_KEYED_THREADS);
    const int64_t first = threadIdx.x * each, end = rf_min(first + each, args.pieces);
    for (int64_t piece = first; piece < end; piece++)
        own += counts[piece];
    const int64_t through = rf_warp_scan(own);
    if (rf_lane_index() == RF_WARP - 1)
        warp_totals[rf_warp()] = through;
    __syncthreads();
    int64_t before = through - own;
    for (int warp = 0; warp < rf_warp(); warp++)
        before += warp_totals[warp];
    for (int64_t piece = first; piece < end; piece++) {
        const int64_t count = counts[piece];
        counts[piece] = before;
        before += count;
    }
    if (threadIdx.x == RF_KEYED_THREADS - 1)
        args.totals[blockIdx.x] = before;
}

RF_KERNEL(rf_deal_digits, SORT_THREADS, 4, rf_sort_arguments) {
    __shared__ int64_t all_next[RF_SORT_WARPS][MOST_DIGITS];
    if (!is_needed(args) || own_piece() >= args.pieces)
        return;
    int64_t *next = all_next[rf_warp()], lower = 0;
    for (int digit = rf_lane_index(); digit < rf_max(args.digits, RF_WARP); digit += RF_WARP) {
        const bool real = digit < args.digits;
        const int64_t total = real ? args.totals[digit] : 0;
        const int64_t earlier = real ? args.counts[digit * args.pieces + own_piece()] : 0;
        const int64_t through = rf_warp_scan(total);
        next[digit] = lower + through - total + earlier;
        lower += rf_shuffle(through, RF_WARP - 1);
    }
    __syncwarp();
    read_piece(args, [&](uint64_t entry, int digit) {
        /* A vote for each bit is faster than matching, whose time grows with the distinct digits.
         */
        unsigned same = __ballot_sync(RF_ALL_LANES, digit >= 0);
        for (int bit = 1; bit < args.digits; bit *= 2)
            same &= __ballot_sync(RF_ALL_LANES, digit & bit) ^ (digit & bit ? 0 : RF_ALL_LANES);
        const int rank = __popc(same & ((1U << rf_lane_index()) - 1));
        if (digit >= 0)
            args.to[next[digit] + rank] = entry;
        __syncwarp();
        if (digit >= 0 && rank == 0)
            next[digit] += __popc(same);
        __syncwarp();
    });
}

RF_KERNEL(rf_find_group_starts, RF_KEYED_THREADS, 4, rf_sort_arguments) {
    const int64_t group = rf_grid_thread();
    if (is_needed(args) && group <= args.groups)
        args.index.starts[group] = rf_first_where(0, args.length, [&](int64_t k) {
            return (int64_t)(args.index.entries[k] >> args.index.place_bits) >= group;
        });
}
