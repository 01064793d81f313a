/* What the walkers share that load straight into registers.
 *
 * A strip is a group of neighbouring segments, cut lengthwise into pieces, and a block reduces one
 * piece. Pieces merge by a last-block reduction, in a tree: each block stores its state, and the
 * last of a group to arrive merges the group. So no block waits for another. */
#ifndef RF_CUDA_REDUCE_KERNELS_PIECES_CUH
#define RF_CUDA_REDUCE_KERNELS_PIECES_CUH

#include "cuda/reduce/kernels/load.cuh"

/* Partial states that a thread merges at each level of the tree. */
constexpr int FAN = 16;

/* A thread's segment in the strip (`column`), and its rank among that segment's threads (`lane`).
 * Spare threads have a lane beyond the last. */
struct Coords {
    int column, lane, pitch; /* `pitch` threads lie between the lanes of a segment */
    bool along;
};

/* Block-wide reduction: leaves in lane 0 of each segment the merge of its first `lanes` lanes. With
 * `along`, whole warps are merged, so lanes beyond `lanes` must hold empty states. */
template <typename Wide> RF_INLINE void merge_block(Wide &state, Coords coords, int lanes) {
    Wide *states = rf_dynamic_shared<Wide>();
    if (coords.along) {
        state = merge_lanes(state);
        if (lanes <= RF_WARP)
            return;
        if (rf_lane_index() == 0)
            states[rf_warp()] = state;
        __syncthreads();
        if (coords.lane < RF_WARP)
            state = merge_lanes(coords.lane * RF_WARP < lanes ? states[rf_warp() + coords.lane]
                                                              : Wide::empty(),
                                RF_STRIDED_THREADS / RF_WARP);
        return;
    }
    while (lanes > 1) {
        const int half = (lanes + 1) / 2;
        if (coords.lane >= half && coords.lane < lanes)
            states[threadIdx.x] = state;
        __syncthreads();
        if (coords.lane + half < lanes)
            state.merge(states[(int)threadIdx.x + half * coords.pitch]);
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
template <typename Arguments, typename Wide>
RF_INLINE bool join_pieces(const Arguments &args, Wide &state, Coords coords, uint32_t strip,
                           uint32_t piece) {
    const uint32_t fan = (uint32_t)(FAN * args.lanes), strip_width = (uint32_t)args.strip_width;
    Wide *slots =
        (Wide *)args.task.work.partials + strip * args.pieces * strip_width + coords.column;
    uint32_t *counters = args.task.work.arrivals + strip * args.pieces;
    for (uint32_t pitch = 1; pitch < args.pieces; pitch *= fan) {
        const uint32_t first = piece - piece % (pitch * fan);
        const uint32_t members = min(fan, (args.pieces - first + pitch - 1) / pitch);
        if (members == 1)
            continue;
        if (coords.lane == 0)
            slots[piece * strip_width] = state;
        if (!arrives_last(counters + first + pitch, members))
            return false;
        state = Wide::empty();
        if (coords.lane < args.lanes)
#pragma unroll 4
            for (uint32_t m = (uint32_t)coords.lane; m < members; m += (uint32_t)args.lanes)
                state.merge(slots[(first + m * pitch) * strip_width]);
        merge_block(state, coords, min(args.lanes, (int)members));
        piece = first;
    }
    return true;
}

#endif
