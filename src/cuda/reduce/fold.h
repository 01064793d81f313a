/* Reductions, paired rows and fill on a GPU: their entries in the back end's table. */
#ifndef RF_CUDA_REDUCE_FOLD_H
#define RF_CUDA_REDUCE_FOLD_H

#include "cuda/runtime/device.h"

rf_status rf_cuda_reduce(rf_context *context, const rf_reduce_job *job);
rf_status rf_cuda_mask(rf_context *context, const rf_mask_job *job);
rf_status rf_cuda_paired(rf_context *context, const rf_paired_job *job);
rf_status rf_cuda_fill(rf_context *context, const rf_fill_job *job);
rf_status rf_cuda_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                             rf_superacc *superacc);

/* Allocates the workspace that a context without an allocator keeps, unless that has been done. */
rf_status rf_cuda_fold_reserve(rf_context *context);

#endif
