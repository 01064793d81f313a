/* A task on device data: the fast pass, then the exact one. */
#include "cuda/fold/task.h"

enum { EXACT_WARPS_PER_MULTIPROCESSOR = 20 /* what the kernels' registers allow */ };

/* At least the number of terms in all segments together. */
static int64_t most_terms(const rf_fold_task *task) {
    const bool entries_only = rf_is_sparse(&task->a) && !task->by_column && !task->paired;
    return entries_only ? task->a.entries : task->segments.total;
}

static int64_t exact_warps(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * EXACT_WARPS_PER_MULTIPROCESSOR;
}

static rf_grid exact_grid(int64_t warps) {
    return (rf_grid){.blocks = rf_divide_up(warps, RF_EXACT_WARPS),
                     .threads = RF_EXACT_WARPS * RF_WARP_LANES,
                     .shared = (int64_t)RF_EXACT_WARPS * RF_DESK_BYTES};
}

rf_status rf_fold_run(rf_context *context, const rf_fold_task *task) {
    static rf_kernel redo = {.module = "fold/exact", .name = "rf_redo"};
    rf_fold_task ready = *task;
    RF_TRY(rf_fold_workspace_of(context, &ready.work));
    ready.huge = most_terms(task) / rf_max(ready.work.tally_count / 2, 1) + 1;
    ready.status = context->cuda->status;
    bool complete = task->extreme;
    RF_TRY(rf_fold_walk(context, &ready, &complete));
    if (complete)
        return RF_OK;
    const int64_t chores = rf_max(task->segments.count, most_terms(task) / RF_LEAST_PIECE);
    return rf_cuda_launch(context, &redo, exact_grid(rf_min(chores, exact_warps(context))), &ready);
}

rf_status rf_fold_add_to_tallies(rf_context *context, const rf_fold_task *task,
                                 rf_shared_tally *tallies) {
    static rf_kernel kernel = {.module = "fold/exact", .name = "rf_add_to_tallies"};
    const int64_t count = task->segments.count;
    const int64_t pieces = rf_min(most_terms(task) / RF_LEAST_PIECE, exact_warps(context)) / count;
    rf_tally_arguments arguments = {*task, tallies, rf_max(pieces, 1)};
    arguments.task.status = context->cuda->status;
    return rf_cuda_launch(context, &kernel, exact_grid(count * arguments.pieces), &arguments);
}
