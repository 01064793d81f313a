/* Storing a segment's result, or deferring it to the exact pass.
 *
 * An unsettled segment goes on the worklist, and its output gets a sentinel by which the exact pass
 * finds it if the list overflows. A long one gets a shared superaccumulator instead, while any is
 * free, so that many warps can work on it. */
#ifndef RF_CUDA_REDUCE_KERNELS_RESULTS_CUH
#define RF_CUDA_REDUCE_KERNELS_RESULTS_CUH

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/runtime/kernels/common.cuh"
#include "exact/result.h"

/* A NaN that no result holds, in any type. */
constexpr uint64_t UNSETTLED = ~(uint64_t)0;

/* A few short pieces cut the latency of a lone segment. Further pieces pay only if they are
 * long. */
constexpr int64_t FEW_PIECES = 16, LONG_PIECE = 4096, MOST_PIECES = 4096;

/* Into how many pieces the exact pass cuts a segment that has a shared superaccumulator. */
RF_INLINE uint32_t exact_pieces(int64_t terms) {
    return (uint32_t)rf_min(terms / RF_LEAST_PIECE,
                            rf_min(FEW_PIECES + terms / LONG_PIECE, MOST_PIECES));
}

RF_INLINE bool is_unsettled(const rf_fold_task &task, int64_t segment) {
    if (task.result == RF_F64)
        return ((const uint64_t *)task.values)[segment] == UNSETTLED;
    return task.result == RF_F32 ? ((const uint32_t *)task.values)[segment] == (uint32_t)UNSETTLED
                                 : ((const uint16_t *)task.values)[segment] == (uint16_t)UNSETTLED;
}

RF_INLINE void write_bits(const rf_fold_task &task, int64_t segment, uint64_t bits) {
    if (task.result == RF_F64)
        ((uint64_t *)task.values)[segment] = bits;
    else if (task.result == RF_F32)
        ((uint32_t *)task.values)[segment] = (uint32_t)bits;
    else
        ((uint16_t *)task.values)[segment] = (uint16_t)bits;
}

/* This and the next take the commonest type of result, as a constant. */
RF_INLINE void store_value(const rf_fold_task &task, rf_type usual, int64_t segment, double value) {
    if (task.result == usual)
        rf_store(task.values, usual, segment, value);
    else
        rf_store_result(task.values, task.result, segment, value);
}

RF_INLINE void store_extreme(const rf_fold_task &task, rf_type usual, int64_t segment,
                             rf_extreme chosen) {
    if (task.values)
        store_value(task, usual, segment,
                    task.result == usual ? chosen.value
                                         : rf_round_lane_to(task.result, chosen.value));
    if (task.indices)
        task.indices[segment] = chosen.index;
}

RF_INLINE void defer(const rf_fold_task &task, int64_t segment, int64_t terms) {
    const rf_fold_workspace &work = task.work;
    const uint32_t pieces = exact_pieces(terms);
    if (pieces > 1 && (int64_t)atomicAdd(&work.worklist->requests[terms >= task.huge], 1ULL) <
                          work.superacc_count / 2) {
        const unsigned long long before = atomicAdd(&work.worklist->shared, 1ULL << 32 | pieces);
        rf_shared_superacc *shared = work.superaccs + (before >> 32);
#pragma unroll 1
        for (int w = 0; w < (int)(sizeof shared->superacc / sizeof(int64_t)); w++)
            ((int64_t *)&shared->superacc)[w] = 0;
        shared->nans = 0;
        shared->segment = segment;
        shared->arrivals = 0;
        shared->first_piece = (uint32_t)before;
        write_bits(task, segment, 0);
        return;
    }
    const int64_t place = (int64_t)atomicAdd(&work.worklist->listed, 1ULL);
    if (place < work.list_length)
        work.list[place] = segment;
    write_bits(task, segment, UNSETTLED);
}

RF_INLINE void store_or_defer(const rf_fold_task &task, int64_t segment, rf_rounded result,
                              int64_t terms) {
    if (result.settled)
        rf_store_result(task.values, task.result, segment, result.value);
    else
        defer(task, segment, terms);
}

/* The distance between two numbers is |x - y|, and their deviation is half that. Either is often a
 * tie, whose square is too long for a double word; but one subtraction rounds it correctly, and
 * halving it is exact, if this holds. */
RF_INLINE bool is_plain_gap(double gap) {
    return rf_is_finite(gap) && gap >= RF_SAFE_SIZE;
}

/* The distance between paired rows of one element. */
RF_INLINE rf_rounded gap_between(const rf_fold_task &task, int64_t row) {
    const rf_matrix &a = task.a, &b = task.b;
    if (rf_is_sparse(&a) || rf_is_sparse(&b))
        return {0, false};
    const double gap = fabs(rf_element(&a, row, 0) - rf_element(&b, row, 0));
    return {gap, is_plain_gap(gap)};
}

#endif
