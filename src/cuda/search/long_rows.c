/* Refining a few pairs of very long rows with the whole GPU: see kernels/long_rows.cu. */
#include "cuda/search/kernels/long_rows.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("long_rows", rf_pairs_long_collect);
RF_PAIRS_KERNEL("long_rows", rf_pairs_long_slices);
RF_PAIRS_KERNEL("long_rows", rf_pairs_long_join);

/* For each multiprocessor. Fewer pairs would fill the GPU without slices, but only slices of rows
 * stay in its cache. */
enum { MOST_PAIRS = 256, BLOCKS = 3 };

rf_status rf_refine_long_rows(rf_cuda_search *search, int64_t from, int64_t to) {
    rf_context *context = search->context;
    const rf_problem *problem = &search->plan.chosen.problem;
    if (problem->cols < RF_LONG_ROW || problem->a_csr || problem->b_csr ||
        rf_family_of(problem->metric) != RF_PLAIN_PRODUCTS)
        return RF_OK;
    const int64_t slices = rf_divide_up(problem->cols, RF_LONG_SLICE);
    const int64_t each = slices * (int64_t)sizeof(rf_pair_sums) + (int64_t)sizeof(rf_entry *);
    const rf_cuda_sink *sink = &search->params.sink;
    const int64_t wanted = sink->bounds ? sink->job.row_count * sink->k : to - from;
    const int64_t most =
        rf_min(rf_min(wanted, (int64_t)MOST_PAIRS * problem->limits.multiprocessors),
               (rf_launch_scratch(problem) - (int64_t)sizeof(uint32_t)) / each);
    if (most < 1)
        return RF_OK;
    RF_CUDA_LOCAL(room, context, most * each + (int64_t)sizeof(uint32_t), 1, "sums of pairs");
    rf_long_rows_arguments work = {search->params, from, to, (uint32_t)most, .sums = room.memory};
    work.taken = (rf_entry **)(work.sums + most * slices);
    work.count = (uint32_t *)(work.taken + most);
    RF_TRY(rf_cuda_memset(context, work.count, 0, sizeof *work.count));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_long_collect, rf_grid_for(to - from), &work));
    const rf_grid resident = {.blocks = (int64_t)BLOCKS * problem->limits.multiprocessors,
                              .threads = RF_PAIRS_THREADS};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_long_slices, resident, &work));
    return rf_cuda_launch(context, &rf_pairs_long_join, rf_grid_for(most * RF_WARP_THREADS), &work);
}
