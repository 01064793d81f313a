/* A warp's guess at which bounds are the best, so that those are refined first. */
#ifndef RF_CUDA_SEARCH_KERNELS_PIVOT_CUH
#define RF_CUDA_SEARCH_KERNELS_PIVOT_CUH

#include <float.h>

#include "cuda/runtime/kernels/common.cuh"

/* A lane's two best bounds. NaN is ignored. */
struct rf_best_two {
    float first = (float)-rf_infinity(), second = (float)-rf_infinity();

    __device__ void add(float bound) {
        second = bound > second ? fminf(first, bound) : second;
        first = fmaxf(first, bound);
    }

    /* A bound that `wanted` of all lanes' two reach, or else one that all do. */
    __device__ float pivot(int wanted) const {
        constexpr int STEPS = 12;
        const auto larger = [](float a, float b) { return fmaxf(a, b); };
        const auto negated = [](float x) { return x > -FLT_MAX ? -x : -FLT_MAX; };
        float high = fminf(rf_warp_merge(first, larger), FLT_MAX);
        float low = -rf_warp_merge(fmaxf(negated(first), negated(second)), larger);
#pragma unroll 1
        for (int step = 0; step < STEPS; step++) {
            const float middle = low / 2 + high / 2;
            const int count = __popc(__ballot_sync(RF_ALL_LANES, first >= middle)) +
                              __popc(__ballot_sync(RF_ALL_LANES, second >= middle));
            low = count >= wanted ? middle : low;
            high = count >= wanted ? high : middle;
            if (count == wanted)
                break;
        }
        return low;
    }
};

/* Whether a bound is at least `low`, and not at least `high`, which may be NaN. */
RF_INLINE bool rf_is_between(float bound, float low, float high) {
    return bound >= low && !(bound >= high);
}

#endif
