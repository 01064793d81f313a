/* Prefix sums on a GPU, as the back end's table sees them. */
#ifndef RF_CUDA_SCAN_SCAN_H
#define RF_CUDA_SCAN_SCAN_H

#include "core/context.h"

rf_status rf_cuda_cumsum(rf_context *context, const struct rf_scan_job *job);

#endif
