/* The GPU's labeller: see rf_kmeans_steps. */
#ifndef RF_CUDA_KMEANS_LABELLER_H
#define RF_CUDA_KMEANS_LABELLER_H

#include "core/context.h"

rf_status rf_cuda_open_labeller(rf_context *context, const rf_pairs_job *job, void **state);
rf_status rf_cuda_label(rf_context *context, void *state, const rf_pairs_job *job);
void rf_cuda_close_labeller(rf_context *context, void *state);

#endif
