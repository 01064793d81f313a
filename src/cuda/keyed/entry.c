#include "cuda/keyed/keyed.h"

rf_status rf_cuda_reduce_by_key(rf_context *context, const struct rf_keyed_job *job) {
    (void)context, (void)job;
    return rf_fail(RF_ERROR_UNAVAILABLE, "reductions by key have no GPU kernels");
}
