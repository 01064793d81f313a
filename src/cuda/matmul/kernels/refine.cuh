/* Closing open results without leaving the warp that found them. Its lanes are shared out among
 * them, and each result is summed as an expansion. If what that spills leaves one open still, the
 * whole warp adds it up in fixed point. */
#ifndef RF_CUDA_MATMUL_KERNELS_REFINE_CUH
#define RF_CUDA_MATMUL_KERNELS_REFINE_CUH

#include "cuda/matmul/kernels/expansion.cuh"

/* A warp's shared memory. */
struct rf_exact_room {
    rf_fixed sum;
    uint32_t digits[RF_SUM_DIGITS];
};

/* The whole warp calls this, for one result whose elements are finite. */
RF_COLD void rf_put_exactly(const rf_product_params &params, rf_result_place place,
                            rf_exact_room &room) {
    const rf_terms<RF_ANY_TYPE> terms(params.job, place);
    for (int limb = rf_lane_index(); limb < RF_LIMBS; limb += RF_WARP)
        room.sum.limb[limb] = 0;
    for (int64_t first = terms.first; first < terms.end; first += RF_CARRY_INTERVAL) {
        __syncwarp();
        const int64_t end = rf_min(first + RF_CARRY_INTERVAL, terms.end);
        for (int64_t n = first + rf_lane_index(); n < end; n += RF_WARP) {
            const double2 term = terms.at(n);
            rf_fixed_add_product(&room.sum, term.x, term.y, 0);
        }
        __syncwarp();
        if (rf_lane_index() == 0 && end < terms.end)
            rf_fixed_carry(&room.sum);
    }
    __syncwarp();
    if (rf_lane_index() == 0) {
        rf_count_fallbacks(params.status, 1);
        rf_put(params, place, rf_round_fixed(params.job.type, &room.sum, room.digits));
    }
    __syncwarp();
}

/* Keeps a bound on all that was spilled. It is NaN if a factor was not finite. */
struct rf_spill_to_radius {
    double radius = 0;

    __device__ void operator()(double x, double y) {
        radius = rf_is_finite(x) && rf_is_finite(y) ? __fma_ru(fabs(x), fabs(y), radius) : rf_nan();
    }
};

/* The whole warp calls this. `open` has a bit for each lane whose `place` is to be closed. */
RF_COLD void rf_refine_lanes(const rf_product_params &params, unsigned open, rf_result_place place,
                             rf_exact_room &room) {
    const int count = __popc(open), lanes = RF_WARP >> (32 - __clz(count - 1));
    const int group = rf_lane_index() / lanes, lane = rf_lane_index() % lanes;
    for (int skipped = 0; skipped < min(group, count - 1); skipped++)
        open &= open - 1;
    place = rf_shuffle(place, __ffs((int)open) - 1);

    rf_expansion sum;
    rf_spill_to_radius spill;
    if (group < count)
        rf_with_refining_terms(params.job, [&](auto kind) {
            const typename decltype(kind)::terms terms(params.job, place);
            sum.add_terms(terms, terms.first + lane, terms.end, lanes, spill);
        });
    sum.gather(lanes, spill);
    const double radius = rf_warp_merge(
        spill.radius, [](double a, double b) { return __dadd_ru(a, b); }, lanes);
    const rf_rounded result =
        rf_ball_round_to(rf_ball_add(rf_two_sum(sum.words[0], sum.words[1]),
                                     rf_ball_of(sum.words[2], 0, radius), true),
                         params.job.type);

    const bool leads = group < count && lane == 0, known = result.settled || rf_is_nan(radius);
    if (leads && known)
        rf_put(params, place, rf_is_nan(radius) ? radius : result.value);
    for (unsigned hard = __ballot_sync(RF_ALL_LANES, leads && !known); hard; hard &= hard - 1)
        rf_put_exactly(params, rf_shuffle(place, __ffs((int)hard) - 1), room);
}

/* The whole warp calls this. Bit r of `open_rows` asks for the result r rows below `place`. */
RF_INLINE void rf_refine(const rf_product_params &params, unsigned open_rows, rf_result_place place,
                         rf_exact_room &room) {
    for (unsigned open; (open = __ballot_sync(RF_ALL_LANES, open_rows)); open_rows &= open_rows - 1)
        rf_refine_lanes(params, open,
                        {place.product, place.row + __ffs((int)open_rows) - 1, place.col}, room);
}

#endif
