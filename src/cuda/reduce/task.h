/* Running a task: the one form that reductions, paired rows and accumulation all take. */
#ifndef RF_CUDA_REDUCE_TASK_H
#define RF_CUDA_REDUCE_TASK_H

#include <stdlib.h>

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/runtime/launch.h"

/* ---- Device data. These queue their work and return. ---- */

/* Writes every segment's result. */
rf_status rf_fold_run(rf_context *context, const rf_fold_task *task);

/* Adds every segment to its own superaccumulator on the device. */
rf_status rf_fold_add_to_superaccs(rf_context *context, const rf_fold_task *task,
                                   rf_shared_superacc *superaccs);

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

rf_status rf_fold_stream(rf_context *context, const rf_fold_task *task);

/* Adds the task's one segment to a superaccumulator on the device. */
rf_status rf_fold_stream_to_superacc(rf_context *context, const rf_fold_task *task,
                                     rf_shared_superacc *superacc);

/* Whether it is a reduction of integers. Those in a metric are read as doubles. */
static inline bool rf_folds_integers(const rf_fold_task *task) {
    return !task->paired && rf_is_integer(task->a.type);
}

static inline int64_t rf_clamp(int64_t value, int64_t low, int64_t high) {
    return rf_max(low, rf_min(value, high));
}

#endif
