/* Running a task: the one form that reductions, paired rows and accumulation all take. */
#ifndef RF_CUDA_REDUCE_TASK_H
#define RF_CUDA_REDUCE_TASK_H

#include <stdlib.h>

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/runtime/launch.h"

/* ---- Entries in the back end's table ---- */

rf_status rf_cuda_reduce(rf_context *context, const rf_reduce_job *job);
rf_status rf_cuda_mask(rf_context *context, const rf_mask_job *job);
rf_status rf_cuda_paired(rf_context *context, const rf_paired_job *job);
rf_status rf_cuda_fill(rf_context *context, const rf_fill_job *job);
rf_status rf_cuda_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                             rf_superacc *superacc);

/* Allocates the workspace that a context without an allocator keeps, unless that has been done. */
rf_status rf_cuda_fold_reserve(rf_context *context);

/* ---- Device data. These queue their work and return. ---- */

/* Writes every segment's result or, given `superaccs` on the device, adds each to its own. */
rf_status rf_fold_run(rf_context *context, const rf_fold_task *task, rf_shared_superacc *superaccs);

/* Calls `run` with task->work set to a workspace sized for `items` terms or segments. */
rf_status rf_fold_with_workspace(rf_context *context, rf_fold_task *task, int64_t items,
                                 rf_status (*run)(rf_context *context, rf_fold_task *task));

/* Whether the segments are the rows of a dense matrix, and lie closer together in memory than their
 * own elements do: the columns of a row-major matrix. */
static inline bool rf_fold_lies_across(const rf_fold_task *task) {
    const rf_matrix *x = &task->a;
    return !rf_is_sparse(x) && !task->segments.offsets && task->segments.length == x->cols &&
           x->rows > 1 && x->row_stride != 0 && llabs(x->row_stride) < llabs(x->col_stride);
}

/* ---- Host data, passed through the device slab by slab ---- */

/* rf_fold_run for host data. With a `superacc`, the task has one segment. */
rf_status rf_fold_stream(rf_context *context, const rf_fold_task *task,
                         rf_shared_superacc *superacc);

/* Whether it is a reduction of integers. Those in a metric or a weighted mean are read as doubles.
 */
static inline bool rf_folds_integers(const rf_fold_task *task) {
    return !task->paired && rf_is_integer(task->a.type);
}

#define RF_FOLD_KERNEL(file, symbol)                                                               \
    { .module = "reduce/" #file, .name = #symbol }

/* Launches a kernel that has blocks of RF_PLAIN_THREADS, with at least `threads` in all. */
static inline rf_status rf_launch_plain(rf_context *context, rf_kernel *kernel, int64_t threads,
                                        const void *arguments) {
    return rf_cuda_launch(context, kernel, rf_grid_holding(threads, RF_PLAIN_THREADS), arguments);
}

static inline int64_t rf_clamp(int64_t value, int64_t low, int64_t high) {
    return rf_max(low, rf_min(value, high));
}

#endif
