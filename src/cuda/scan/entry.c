#include "cuda/scan/scan.h"

rf_status rf_cuda_cumsum(rf_context *context, const struct rf_scan_job *job) {
    (void)context, (void)job;
    return rf_fail(RF_ERROR_UNAVAILABLE, "prefix sums have no GPU kernels");
}
