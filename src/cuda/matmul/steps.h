/* The ways in which the GPU does a matrix product, or a part of one. Each adds its results to the
 * call's progress. */
#ifndef RF_CUDA_MATMUL_STEPS_H
#define RF_CUDA_MATMUL_STEPS_H

#include "cuda/matmul/plan.h"
#include "cuda/runtime/launch.h"

#define RF_PRODUCT_KERNEL(file, kernel)                                                            \
    { .module = "matmul/" file, .name = "rf_matmul_" kernel }

/* The kernels number a launch's threads in 32 bits. */
#define RF_MOST_PRODUCT_THREADS ((int64_t)1 << 31)

static inline rf_divisor rf_divisor_of(int64_t value) {
    return (rf_divisor){UINT64_MAX / (uint64_t)value + 1, (uint32_t)value};
}

/* ---- launch.c: device data, with no waiting ---- */

rf_product_limits rf_limits_of(const rf_context *context);
rf_status rf_launch_product(rf_context *context, const rf_matmul_job *job, bool captured);

/* ---- large.c: device data on the all-pairs engines, which wait ---- */

rf_status rf_cuda_multiply_by_pairs(rf_context *context, const rf_matmul_job *job);

/* ---- upload.c: host data ---- */

/* A job on the device that stands for one on the host. */
typedef struct rf_uploaded_job {
    rf_context *context;
    rf_matmul_job job;
    const void *blocks[3];
} rf_uploaded_job;

/* The device memory that the copy of `a` (side 0) or of a dense `b` (side 1) takes. */
int64_t rf_operand_bytes(const rf_matmul_job *job, int side);

/* Free the copy even after a failure. */
rf_status rf_upload_job(rf_context *context, const rf_matmul_job *job, rf_uploaded_job *copy);
void rf_free_uploaded_job(const rf_uploaded_job *copy);

#endif
