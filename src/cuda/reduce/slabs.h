/* Slabs: rectangles of a task's operands on the host, copied to the device. */
#ifndef RF_CUDA_REDUCE_SLABS_H
#define RF_CUDA_REDUCE_SLABS_H

#include "cuda/reduce/task.h"

typedef struct rf_rectangle {
    int64_t row, rows, col, cols;
} rf_rectangle;

/* A task on a rectangle of another's operands, which it holds on the device as plain matrices. */
typedef struct rf_slab {
    rf_context *context;
    rf_fold_task task;
} rf_slab;

/* Whether the rectangle takes at most `device_bytes` there, and `host_bytes` on its way. */
bool rf_slab_fits(const rf_fold_task *task, rf_rectangle part, int64_t device_bytes,
                  int64_t host_bytes);

/* The caller then gives it segments and outputs, and frees it even after a failure. */
rf_status rf_upload_slab(rf_slab *to, const rf_fold_task *task, rf_rectangle part);
void rf_free_slab(rf_slab *held);

#endif
