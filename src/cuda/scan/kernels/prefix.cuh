/* The sum that a thread's part of a prefix sum starts from.
 *
 * It is a high word, kept by TwoSum, and that word's errors added twice: rounding down, which can
 * only lower their sum, and rounding up. The two are equal until one addition rounds. That one
 * rounds in both, so from then on the exact sum lies strictly between. This settles a tie that a
 * far smaller term has broken, as in the prefix sums of probabilities. */
#ifndef RF_CUDA_SCAN_KERNELS_PREFIX_CUH
#define RF_CUDA_SCAN_KERNELS_PREFIX_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "exact/result.h"

struct alignas(16) ScanPrefix {
    double high = 0, down = 0, up = 0;
    double non_finite = 0; /* the IEEE sum of such elements; unless it is zero, it is the result */

    __device__ __forceinline__ void add_low(double least, double most) {
        down = __dadd_rd(down, least);
        up = __dadd_ru(up, most);
    }

    /* An element that is not finite leaves it NaN, as an overflow does, and must also be noted. */
    __device__ __forceinline__ void add(double x) {
        const rf_ball sum = rf_two_sum(high, x);
        high = sum.hi;
        add_low(sum.lo, sum.lo);
    }

    __device__ __forceinline__ void note(double x) {
        non_finite += rf_is_finite(x) ? 0 : x;
    }

    __device__ __forceinline__ void merge(const ScanPrefix &other) {
        add(other.high);
        add_low(other.down, other.up);
        non_finite += other.non_finite;
    }

    /* A low word that has grown would round sooner. */
    __device__ __forceinline__ void normalise() {
        const rf_ball sum = rf_two_sum(high, down);
        up = __dadd_ru(sum.lo, __dadd_ru(up, -down));
        down = sum.lo;
        high = sum.hi;
    }

    /* Each of these is false if the result is unsettled. */

    __device__ __forceinline__ bool round_to_f64(double &result) const {
        const rf_ball least = rf_two_sum(high, down), most = rf_two_sum(high, up);
        /* If an end is half the gap from its own rounding, that end is the one tie between them. */
        const double half_gap = (most.hi - least.hi) * 0.5;
        const bool above = half_gap > 0 && least.lo == half_gap;
        const bool below = half_gap > 0 && most.lo == -half_gap;
        result = below && !above ? least.hi : most.hi;
        return (least.hi == most.hi || above != below) && rf_is_finite(least.lo + most.lo);
    }

    /* Each end is rounded to odd first. An open end that is a double moves in by the least one, of
     * which the sum is a multiple. */
    __device__ __forceinline__ bool round_to_narrower(rf_type type, double &result) const {
        const double inward = down < up ? 0x1p-1074 : 0;
        const rf_ball least = rf_two_sum(high, down), most = rf_two_sum(high, up);
        const double low = rf_round_to_odd(least.hi, least.lo == 0 ? inward : least.lo);
        const double top = rf_round_to_odd(most.hi, most.lo == 0 ? 0 - inward : most.lo);
        result = rf_round_lane_to(type, top);
        return rf_bits(result) == rf_bits(rf_round_lane_to(type, low)) &&
               rf_is_finite(least.lo + most.lo);
    }

    /* An RF_I64 comes as the double with its bits. */
    __device__ __forceinline__ bool round_to(rf_type type, double &result) const {
        if (type == RF_I64) {
            const rf_ball sum = rf_two_sum(high, down);
            int64_t whole = 0;
            const bool known = down == up && rf_join_whole(sum.hi, sum.lo, &whole);
            result = rf_from_bits((uint64_t)whole);
            return known;
        }
        result = non_finite;
        return non_finite != 0 ||
               (type == RF_F64 ? round_to_f64(result) : round_to_narrower(type, result));
    }
};

/* Gives each lane the merge of its own and the lower lanes', back to the nearest that is a head. */
RF_INLINE ScanPrefix rf_segmented_warp_scan(ScanPrefix sum, bool is_head) {
    const int lane = rf_lane_index();
    const unsigned heads = __ballot_sync(RF_ALL_LANES, is_head) | 1;
    const int reach = lane - (31 - __clz((int)(heads & (RF_ALL_LANES >> (31 - lane)))));
#pragma unroll
    for (int by = 1; by < RF_WARP; by *= 2) {
        const ScanPrefix below = rf_shuffle_up(sum, (unsigned)by);
        if (by <= reach)
            sum.merge(below);
    }
    return sum;
}

#endif
