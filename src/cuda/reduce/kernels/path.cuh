/* Merge-path load balancing of segments of any lengths. Items are elements, or CSR's entries.
 *
 * The path visits each segment's items, and then RF_SEGMENT_WEIGHT steps for finishing it. Every
 * warp takes a range of the path, found by a search, so one huge segment and a million empty ones
 * balance equally well. Warps that share a segment leave their states in the workspace, and the
 * last to arrive merges them. */
#ifndef RF_CUDA_REDUCE_KERNELS_PATH_CUH
#define RF_CUDA_REDUCE_KERNELS_PATH_CUH

#include "cuda/reduce/kernels/states.cuh"
#include "cuda/reduce/kernels/terms.cuh"

RF_COLD int64_t find_first_item(const rf_fold_task &task, int64_t s) {
    return first_item(task, s);
}

/* The first item of segment s. */
RF_INLINE int64_t first_item(const rf_ragged_arguments &args, int64_t s) {
    return args.firsts ? rf_index_at(args.firsts, args.first_type, s)
                       : find_first_item(args.task, s);
}

/* Lane l holds the ends of segments s + l, s + l + 32 and so on, clamped to the last, as their low
 * 32 bits. In the usual case no arithmetic follows the loads, so they are all in flight
 * together. */
template <int N> struct Ends {
    unsigned words[N];

    /* Segment s begins at item `first`. */
    RF_METHOD void read(const rf_ragged_arguments &args, int64_t s, int64_t first) {
        const int64_t count = args.task.segments.count;
        const auto fill = [&](auto first_of) {
#pragma unroll
            for (int r = 0; r < N; r++)
                words[r] = (unsigned)first_of(s + rf_lane_index() + 1 + r * RF_WARP);
        };
        if (!args.narrow || s + N * RF_WARP > count)
            fill([&](int64_t k) {
                return first + rf_min(first_item(args, rf_min(k, count)) - first, INT32_MAX);
            });
        else if (args.first_type == RF_CSR32)
            fill([&](int64_t k) { return ((const int32_t *)args.firsts)[k]; });
        else
            fill([&](int64_t k) { return ((const int64_t *)args.firsts)[k]; });
    }

    /* How many items lie between `first` and this lane's end number r, or INT32_MAX if more do. */
    RF_METHOD int beyond(int64_t first, int r) const {
        return (int)(words[r] - (unsigned)first);
    }
};

/* Item i of segment s lies at step(s, i). This warp has steps from .. to - 1. */
struct Path {
    const rf_ragged_arguments &args;
    int64_t base, share, from, to;

    RF_METHOD explicit Path(const rf_ragged_arguments &given)
        : args(given), base(first_item(given, 0)) {
        const int64_t count = args.task.segments.count, all = step(count, first_item(args, count));
        share = rf_max(rf_divide_up(all, shares_before((int)gridDim.x)), RF_LEAST_SHARE);
        from = shares_before((int)blockIdx.x) * share;
        to = rf_min(shares_before((int)blockIdx.x + 1) * share, all);
    }

    RF_METHOD int64_t step(int64_t s, int64_t item) const {
        return item - base + RF_SEGMENT_WEIGHT * s;
    }

    RF_METHOD int64_t item(int64_t s, int64_t at) const {
        return at + base - RF_SEGMENT_WEIGHT * s;
    }

    RF_METHOD int shares_before(int warp) const {
        return warp + min(warp, args.long_warps) * (args.long_share - 1);
    }

    RF_METHOD int warp_at(int64_t at) const {
        const int shares = (int)(at / share);
        return shares < args.long_warps * args.long_share
                   ? shares / args.long_share
                   : shares - args.long_warps * (args.long_share - 1);
    }

    /* The segment that holds step `from`. */
    RF_METHOD int64_t first_segment() const {
        return rf_warp_search(0, args.task.segments.count - 1, [&](int64_t s) {
            return step(s + 1, first_item(args, s + 1)) > from;
        });
    }
};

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

#endif
