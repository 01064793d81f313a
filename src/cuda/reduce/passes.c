/* A task on device data: the fast pass, then the exact one. */
#include "cuda/reduce/walkers.h"

/* Whether the nested walkers are the only ones for floats, or the best. Elements of 16 bits gain
 * where several are loaded at once. */
static bool suits_nest(const rf_fold_task *task, rf_nest *nest) {
    const bool only = task->arrays[0] || rf_is_weighted_mean(task);
    if (!only && (task->paired || task->a.type == task->type))
        return false;
    return rf_find_nest_of(task, nest) &&
           (only || rf_is_widened(task) || rf_reads_words(task, nest));
}

static rf_status walk(rf_context *context, const rf_fold_task *task) {
    rf_nest nest;
    if (suits_nest(task, &nest))
        return rf_walk_nest(context, task, &nest);
    if (rf_is_weighted_mean(task))
        return rf_walk_weights(context, task);
    if (task->by_column)
        return rf_walk_sparse_columns(context, task, NULL);
    if (rf_is_sparse(&task->a) || rf_is_sparse(&task->b) || task->segments.offsets)
        return task->paired ? rf_walk_sparse_pairs(context, task) : rf_walk_ragged(context, task);
    const bool short_ones = rf_suits_rows(context, task);
    if ((!short_ones || task->segments.count == 1) && rf_has_strides(task) &&
        (task->paired || !rf_is_widened(task)))
        return rf_walk_strided(context, task);
    return short_ones ? rf_walk_rows(context, task) : rf_walk_ragged(context, task);
}

/* At least the number of terms in all segments together. */
static int64_t most_terms(const rf_fold_task *task) {
    const bool entries_only = rf_is_sparse(&task->a) && !task->by_column && !task->paired;
    const int64_t entries =
        rf_is_sparse(&task->a) && rf_is_weighted_mean(task) ? task->a.entries : 0;
    return entries_only ? task->a.entries : task->segments.total + entries;
}

static int64_t exact_warps(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * RF_EXACT_BLOCKS * RF_EXACT_WARPS;
}

static rf_grid exact_grid(int64_t warps) {
    return (rf_grid){.blocks = rf_divide_up(warps, RF_EXACT_WARPS),
                     .threads = RF_EXACT_WARPS * RF_WARP_LANES,
                     .shared = (int64_t)RF_EXACT_WARPS * RF_WARP_SCRATCH_BYTES};
}

static rf_status run_both_passes(rf_context *context, rf_fold_task *task) {
    static rf_kernel redo = RF_FOLD_KERNEL(exact, rf_redo);
    static rf_kernel redo_unfolded = RF_FOLD_KERNEL(exact, rf_redo_unfolded);
    task->huge = most_terms(task) / rf_max(task->work.superacc_count / 2, 1) + 1;
    RF_TRY(walk(context, task));
    if (task->extreme)
        return RF_OK;
    const int64_t work_items = rf_max(task->segments.count, most_terms(task) / RF_LEAST_PIECE);
    const rf_grid grid = exact_grid(rf_min(work_items, exact_warps(context)));
    if (!task->arrays[0])
        return rf_cuda_launch(context, &redo, grid, task);
    const rf_unfolded_task unfolded = {*task, {*task->arrays[0], *task->arrays[task->paired]}};
    return rf_cuda_launch(context, &redo_unfolded, grid, &unfolded);
}

static rf_status add_to_superaccs(rf_context *context, const rf_fold_task *task,
                                  rf_shared_superacc *superaccs) {
    static rf_kernel kernel = RF_FOLD_KERNEL(exact, rf_add_to_superaccs);
    const int64_t count = task->segments.count;
    const int64_t pieces = rf_min(most_terms(task) / RF_LEAST_PIECE, exact_warps(context)) / count;
    const rf_superacc_arguments arguments = {*task, superaccs, rf_max(pieces, 1)};
    return rf_cuda_launch(context, &kernel, exact_grid(count * arguments.pieces), &arguments);
}

rf_status rf_fold_run(rf_context *context, const rf_fold_task *task,
                      rf_shared_superacc *superaccs) {
    rf_fold_task ready = *task;
    ready.status = context->cuda->status;
    if (rf_folds_integers(task))
        return rf_fold_integers(context, &ready, superaccs);
    if (superaccs)
        return add_to_superaccs(context, &ready, superaccs);
    if (rf_suits_small(context, task))
        return rf_walk_small(context, &ready);
    const int64_t items = rf_max(most_terms(task), task->segments.count);
    return rf_fold_with_workspace(context, &ready, items, run_both_passes);
}
