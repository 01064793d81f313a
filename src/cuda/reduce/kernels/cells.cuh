/* Sums that any thread may add to, in global memory. An atomic addition returns what it added to,
 * so TwoSum can tell its error, which goes to a second word; the errors of that go to a radius. */
#ifndef RF_CUDA_REDUCE_KERNELS_CELLS_CUH
#define RF_CUDA_REDUCE_KERNELS_CELLS_CUH

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/reduce/kernels/sums.cuh"
#include "exact/weighted.h"

RF_INLINE double add_and_tell_error(double *sum, double x) {
    return x == 0 ? 0 : rf_two_sum(atomicAdd(sum, x), x).lo;
}

RF_INLINE void add_to_cell(rf_column_cell &cell, int s, rf_ball term) {
    const double error = add_and_tell_error(&cell.sums.hi[s], term.hi);
    const double lost = fabs(add_and_tell_error(&cell.sums.lo[s], error)) +
                        fabs(add_and_tell_error(&cell.sums.lo[s], term.lo)) + term.radius;
    if (lost != 0)
        atomicAdd(&cell.sums.radius[s], lost);
}

/* The radius was summed to nearest. Fewer than 2^51 roundings cannot have halved it. */
RF_INLINE DoubleWord cell_sum(const rf_column_cell &cell, int s) {
    const double lo = cell.sums.lo[s], radius = 2 * cell.sums.radius[s];
    return {cell.sums.hi[s], __dadd_rd(lo, -radius), __dadd_ru(lo, radius)};
}

RF_INLINE void add_weighted(rf_column_cell &cell, const rf_weighted_sums &sums) {
    add_to_cell(cell, 0, sums.products);
    add_to_cell(cell, 1, sums.weights);
    if (sums.not_finite)
        atomicAdd(&cell.sums.nans, (unsigned long long)sums.not_finite);
}

RF_INLINE rf_weighted_sums weighted_sums_of(const rf_column_cell &cell) {
    return {cell_sum(cell, 0).ball(true), cell_sum(cell, 1).ball(true), (int64_t)cell.sums.nans};
}

#endif
