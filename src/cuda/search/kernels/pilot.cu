/* Measures how blunt a filter is. A block takes a query's upper bounds, and counts its rivals: the
 * other rows that the filter could not tell from the best. Its copies have the same bound, and no
 * filter would rule them out. */
#include "cuda/search/kernels/filter_rows.cuh"
#include "cuda/search/kernels/pilot.h"

struct bounded_row {
    float bound;
    int row;
};

RF_INLINE bounded_row better(bounded_row a, bounded_row b) {
    return b.bound > a.bound || (b.bound == a.bound && b.row < a.row) ? b : a;
}

RF_KERNEL(rf_pairs_count_rivals, RF_MOST_LIST_THREADS, 1, rf_pilot_arguments) {
    __shared__ bounded_row bests[RF_WARP];
    __shared__ uint32_t counts[RF_WARP];
    static_assert(RF_MOST_LIST_THREADS == RF_WARP * RF_WARP);
    const rf_search_params &params = args.params;
    const float *bounds = rf_bounds_row(&params, blockIdx.x);
    const int rows = (int)params.b.x.rows;
    bounded_row best = {(float)-rf_infinity(), 0};
#pragma unroll 8
    for (int j = (int)threadIdx.x; j < rows; j += RF_MOST_LIST_THREADS)
        best = better(best, {bounds[j], j});
    best = rf_warp_merge(best, better);
    if (rf_lane_index() == 0)
        bests[rf_warp()] = best;
    __syncthreads();
    best = rf_warp_merge(bests[rf_lane_index()], better);

    const rf_row_terms a = rf_terms_of(params.a)[blockIdx.x], b = rf_terms_of(params.b)[best.row];
    const float score = best.bound - rf_margin_of(a, b);
    uint32_t count = 0;
#pragma unroll 8
    for (int j = (int)threadIdx.x; j < rows; j += RF_MOST_LIST_THREADS)
        count += bounds[j] >= score && bounds[j] != best.bound;
    count = rf_warp_sum(count);
    if (rf_lane_index() == 0)
        counts[rf_warp()] = count;
    __syncthreads();
    count = rf_warp_sum(counts[rf_lane_index()]);
    if (threadIdx.x == 0)
        args.rivals[blockIdx.x] = count;
}
