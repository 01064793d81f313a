/* Matrix products on a GPU, as the back end's table sees them. */
#ifndef RF_CUDA_MATMUL_MATMUL_H
#define RF_CUDA_MATMUL_MATMUL_H

#include "core/context.h"

rf_status rf_cuda_matmul(rf_context *context, const struct rf_matmul_job *job);

#endif
