/* Judging a result on the device, and bringing the terms of an entry to the host. */
#include "cuda/check/kernels/arguments.h"
#include "cuda/runtime/launch.h"

static rf_kernel judge_items = {.module = "check/judge", .name = "rf_judge_items"};
static rf_kernel copy_terms = {.module = "check/judge", .name = "rf_copy_terms"};

rf_status rf_cuda_judge(rf_context *context, const rf_subject *subject, int64_t depth,
                        rf_check_tally *tally) {
    /* A launch reads at most so many terms, so that a cancel is heard. It has a whole wave. */
    const int64_t launch_terms = (int64_t)1 << 34, resident = rf_resident_threads(context) / 2;
    const int64_t items = rf_count_items(subject);
    const int64_t each = rf_max(launch_terms / (depth + 1), resident);
    const rf_grid grid = rf_grid_holding(rf_min(items, resident), RF_JUDGING_THREADS);
    const size_t bytes = (size_t)grid.blocks * sizeof *tally;
    RF_RELEASED rf_check_tally *parts = rf_allocate(context, 1, bytes, "a check's tallies");
    if (!parts)
        return RF_ERROR_MEMORY;
    RF_CUDA_LOCAL(tallies, context, grid.blocks + 1, sizeof *tally, "a check's tallies");
    rf_judging_arguments arguments = {*subject, .tallies = tallies.memory,
                                      .first_wrong = (void *)((char *)tallies.memory + bytes)};
    const int64_t first_wrong = tally->verdict == RF_WRONG ? tally->first.entry : INT64_MAX;
    RF_TRY(rf_cuda_upload(context, arguments.first_wrong, &first_wrong, sizeof first_wrong));
    rf_progress_begin(context, items);
    for (; arguments.first_item < items; arguments.first_item += each) {
        arguments.end_item = rf_min(arguments.first_item + each, items);
        RF_TRY(rf_cuda_launch(context, &judge_items, grid, &arguments));
        RF_TRY(rf_cuda_download(context, parts, tallies.memory, bytes));
        for (int64_t block = 0; block < grid.blocks; block++)
            rf_merge_tallies(tally, &parts[block]);
        rf_progress_add(context, arguments.end_item - arguments.first_item);
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}

rf_status rf_cuda_copy_terms(rf_context *context, const rf_operands *operands, int64_t entry,
                             int64_t count, double *x, double *y) {
    RF_CUDA_LOCAL(block, context, 2 * count, sizeof *x, "the terms of an entry");
    const rf_term_copying_arguments arguments = {*operands, entry, count, block.memory,
                                                 (double *)block.memory + count};
    RF_TRY(rf_cuda_launch(context, &copy_terms, rf_grid_holding(count, RF_JUDGING_THREADS),
                          &arguments));
    RF_TRY(rf_cuda_download(context, x, arguments.x, (size_t)count * sizeof *x));
    return rf_cuda_download(context, y, arguments.y, operands->has_b * (size_t)count * sizeof *y);
}
