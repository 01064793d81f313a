/* Judges a result where it lies, by check/judge.h. A thread takes an item at a time, so
 * neighbouring threads read neighbouring entries, and the same row of a product's first operand. */
#include "cuda/check/kernels/arguments.h"
#include "cuda/runtime/kernels/common.cuh"

RF_KERNEL(rf_judge_items, RF_JUDGING_THREADS, 4, rf_judging_arguments) {
    __shared__ rf_check_tally tallies[RF_JUDGING_THREADS];
    rf_check_tally &tally = tallies[threadIdx.x] = rf_empty_tally();
    for (int64_t item = args.first_item + rf_grid_thread(); item < args.end_item;
         item += rf_grid_threads()) {
        const int64_t first_wrong = (int64_t) * (volatile unsigned long long *)args.first_wrong;
        rf_judge_item(nullptr, &args.subject, item, first_wrong, &tally);
        if (tally.verdict == RF_WRONG && tally.first.entry < first_wrong)
            atomicMin(args.first_wrong, (unsigned long long)tally.first.entry);
    }
    __syncthreads();
    if (threadIdx.x != 0)
        return;
    for (int other = 1; other < RF_JUDGING_THREADS; other++)
        rf_merge_tallies(&tally, &tallies[other]);
    args.tallies[blockIdx.x] = tally;
}

RF_KERNEL(rf_copy_terms, RF_JUDGING_THREADS, 4, rf_term_copying_arguments) {
    const rf_entry_terms terms = rf_terms_of_entry(&args.operands, args.entry);
    for (int64_t k = rf_grid_thread(); k < args.count; k += rf_grid_threads()) {
        const int64_t place = rf_place_of_term(&terms, k);
        args.x[k] = rf_element_along(terms.a, terms.a_row, place).value;
        args.y[k] = terms.b ? rf_element_along(terms.b, terms.b_row, place).value : 0;
    }
}
