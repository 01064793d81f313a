/* Storing a segment's result, or leaving it to the exact pass.
 *
 * An unsettled segment goes on a list, and its output gets a mark by which the exact pass finds it
 * if the list is full. A long one gets a shared tally instead, while those last, so that many warps
 * can work on it. */
#ifndef RF_CUDA_KERNELS_FOLD_RESULTS_CUH
#define RF_CUDA_KERNELS_FOLD_RESULTS_CUH

#include "cuda/kernels/common.cuh"
#include "cuda/kernels/fold/arguments.h"
#include "exact/finish.h"

/* A NaN that no result holds, in either type. */
constexpr uint64_t UNSETTLED = ~(uint64_t)0;

constexpr int64_t MOST_PIECES = 4096;

/* Into how many pieces the exact pass cuts a segment that has a shared tally. */
RF_INLINE uint32_t exact_pieces(int64_t terms) {
    return (uint32_t)rf_min(terms / RF_LEAST_PIECE, MOST_PIECES);
}

RF_INLINE bool is_unsettled(const rf_fold_task &task, int64_t segment) {
    return task.type == RF_F64 ? ((const uint64_t *)task.values)[segment] == UNSETTLED
                               : ((const uint32_t *)task.values)[segment] == (uint32_t)UNSETTLED;
}

RF_INLINE void write_bits(const rf_fold_task &task, int64_t segment, uint64_t bits) {
    if (task.type == RF_F64)
        ((uint64_t *)task.values)[segment] = bits;
    else
        ((uint32_t *)task.values)[segment] = (uint32_t)bits;
}

RF_INLINE void defer(const rf_fold_task &task, int64_t segment, int64_t terms) {
    const rf_fold_workspace &work = task.work;
    const uint32_t pieces = exact_pieces(terms);
    if (pieces > 1 && (int64_t)atomicAdd(&work.backlog->applicants[terms >= task.huge], 1ULL) <
                          work.tally_count / 2) {
        const unsigned long long before = atomicAdd(&work.backlog->shared, 1ULL << 32 | pieces);
        work.tallies[before >> 32].segment = segment;
        work.tallies[before >> 32].first_piece = (uint32_t)before;
        write_bits(task, segment, 0);
        return;
    }
    const int64_t place = (int64_t)atomicAdd(&work.backlog->listed, 1ULL);
    if (place < work.list_length)
        work.list[place] = segment;
    write_bits(task, segment, UNSETTLED);
}

/* What a fast path knows of a segment. */
template <typename Count> struct Evidence {
    rf_ball first, second, third; /* the sums that tally.h lists for the formula */
    double rough;                 /* all of them added plainly */
    Count nans;                 /* left out of the sums */
    bool constant;                /* every element is known to be the same finite number */
};

/* `length` counts the segment's elements, and `terms` what the exact pass would have to read. */
template <typename T, typename Count>
RF_INLINE void settle(const rf_fold_task &task, rf_formula formula, const Evidence<Count> &seen,
                      int64_t segment, Count length, Count terms) {
    constexpr bool wide = sizeof(T) == sizeof(double);
    const Count count = length - seen.nans;
    rf_rounded result;
    if (seen.nans && !task.skip_nan) {
        result = {rf_nan(), true};
    } else if (seen.constant) {
        result = {count > task.ddof ? 0 : rf_nan(), true};
    } else if (!wide && !rf_is_finite(seen.rough)) { /* in f64 that may be an overflow */
        const bool passes = formula <= RF_FORMULA_MEAN || formula == RF_FORMULA_NORM;
        result = {passes ? seen.rough : rf_nan(), true};
    } else {
        constexpr int64_t EXACT_COUNTS = (int64_t)1 << 53;
        result = rf_finish(formula, wide, seen.first, seen.second, seen.third, (double)count,
                           (double)task.ddof);
        result.settled &= formula == RF_FORMULA_SUM || count < EXACT_COUNTS;
    }
    if (result.settled)
        rf_store(task.values, wide ? RF_F64 : RF_F32, segment, result.value);
    else
        defer(task, segment, terms);
}

RF_INLINE void store_extreme(const rf_fold_task &task, rf_type type, int64_t segment,
                             rf_extreme chosen) {
    if (task.values)
        rf_store(task.values, type, segment, chosen.value);
    if (task.indices)
        task.indices[segment] = chosen.index;
}

#endif
