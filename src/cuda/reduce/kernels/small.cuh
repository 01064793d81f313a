/* The walker for small inputs: a few short segments, each reduced by one block. Instruction fetch
 * dominates its time, so its loops are not unrolled. sums.cuh says why the bounds hold. */
#ifndef RF_CUDA_REDUCE_KERNELS_SMALL_CUH
#define RF_CUDA_REDUCE_KERNELS_SMALL_CUH

#include "cuda/reduce/kernels/load.cuh"

template <typename State>
RF_INLINE typename State::Wide fold_small(const rf_small_arguments &args, int length) {
    using T = typename State::Element;
    const rf_matrix &a = args.task.a;
    const int threads = (int)blockDim.x;
    const int64_t first = blockIdx.x * args.a.between, step = args.a.step;
    const Rule<T> rule =
        rule_for(args.task, State::PIVOTS ? (T)rf_load(a.data, a.type, first) : T(0));
    auto total = State::Wide::empty();
#pragma unroll 1
    for (int k = (int)threadIdx.x; k < length; k += RF_SMALL_BATCH * threads) {
        int count = 0;
        for (int j = 0; j < RF_SMALL_BATCH; j++)
            count += k + j * threads < length;
        T x[RF_SMALL_BATCH];
        int64_t offset = first + (k - threads) * step;
        load_batch<false>(x, a, count, [&] { return offset += threads * step; });
        State part = State::empty();
#pragma unroll 1
        for (; count > 0; count--, shift_down(x))
            part.add_carefully(rule, x[0], 0, 0);
        total.merge(part.widened(0));
    }
    return total;
}

/* False in the first thread if the segment needs the exact pass. */
template <typename State> RF_INLINE bool try_small(const rf_small_arguments &args) {
    using Wide = typename State::Wide;
    const rf_segments &segments = args.task.segments;
    const int length = (int)rf_min(segments.length, segments.total - blockIdx.x * segments.length);
    Wide state = fold_small<State>(args, length), *states = rf_dynamic_shared<Wide>();
#pragma unroll 1
    for (int lanes = (int)blockDim.x;; lanes /= RF_WARP) { /* of the block, then of its warps */
#pragma unroll 1
        for (int by = 1; by < min(lanes, RF_WARP); by *= 2)
            state.merge(rf_shuffle_xor(state, by));
        if (lanes <= RF_WARP)
            break;
        if (rf_lane_index() == 0)
            states[rf_warp()] = state;
        __syncthreads();
        if (rf_warp() > 0)
            return true;
        state = rf_lane_index() * RF_WARP < lanes ? states[rf_lane_index()] : Wide::empty();
    }
    return threadIdx.x > 0 || state.try_to_store(args.task, blockIdx.x, length);
}

#endif
