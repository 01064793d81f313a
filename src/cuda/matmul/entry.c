#include "cuda/matmul/matmul.h"
#include "cuda/search/pairs.h"
#include "matmul/by_pairs.h"

rf_status rf_cuda_matmul(rf_context *context, const rf_matmul_job *job) {
    if (!rf_pairs_can_multiply(job))
        return rf_fail(RF_ERROR_UNAVAILABLE, "the GPU has no kernels for this matrix product");
    return rf_multiply_by_pairs(context, job, rf_cuda_pairs);
}
