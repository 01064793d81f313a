/* A rectangle of a host task's operands, copied to the device. */
#ifndef RF_CUDA_REDUCE_SLAB_H
#define RF_CUDA_REDUCE_SLAB_H

#include "cuda/reduce/task.h"

typedef struct rf_rectangle {
    int64_t row, rows, col, cols;
} rf_rectangle;

/* Whether the rectangle takes at most `device_bytes` there, and `host_bytes` on its way. */
bool rf_slab_fits(const rf_fold_task *task, rf_rectangle part, int64_t device_bytes,
                  int64_t host_bytes);

/* Sets `slab` to the task with the rectangle for its operands. The caller gives it segments and
 * outputs, and frees it even after a failure. */
rf_status rf_slab_upload(rf_context *context, const rf_fold_task *task, rf_rectangle part,
                         rf_fold_task *slab);
void rf_slab_free(rf_context *context, rf_fold_task *slab);

#endif
