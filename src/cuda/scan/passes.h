/* The passes of a prefix sum of device data. They queue their work and return. */
#ifndef RF_CUDA_SCAN_PASSES_H
#define RF_CUDA_SCAN_PASSES_H

#include "cuda/runtime/launch.h"
#include "cuda/scan/kernels/arguments.h"

/* The fast pass, and the exact one behind it, which returns at once if all is settled. */
rf_status rf_scan_on_device(rf_context *context, const rf_scan_job *job);

/* Plans the exact pass of a job, with sums of at most `bytes`. */
rf_exact_scan_arguments rf_plan_exact_scan(const rf_context *context, const rf_scan_job *job,
                                           int64_t bytes);
rf_status rf_scan_exactly(rf_context *context, const rf_exact_scan_arguments *args);

#endif
