/* Whether host data should go to the GPU. A wrong guess costs time and changes no result. */
#ifndef RF_SEARCH_COST_H
#define RF_SEARCH_COST_H

#include "plan/job.h"

/* A GPU's start-up: loading the driver and making the primary context. */
#define RF_GPU_START_SECONDS 0.6

/* Seconds that a started GPU should save on host data, copying counted; negative if it loses.
 * `search` is for matches and nearest. Other operations read each element once, which a CPU does
 * faster than a copy to the GPU, so they never gain. */
double rf_gpu_saving(const rf_pairs_job *job, bool search, int threads);

#endif
