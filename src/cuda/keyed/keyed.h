/* Reductions by key on a GPU, as the back end's table sees them. */
#ifndef RF_CUDA_KEYED_KEYED_H
#define RF_CUDA_KEYED_KEYED_H

#include "core/context.h"

rf_status rf_cuda_reduce_by_key(rf_context *context, const struct rf_keyed_job *job);

#endif
