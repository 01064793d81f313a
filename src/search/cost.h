/* Cost models that both devices share. A wrong guess costs time and changes no result. */
#ifndef RF_SEARCH_COST_H
#define RF_SEARCH_COST_H

#include "search/planner.h"

/* What an inverted index spends on a pair of rows, in any unit of time. */
typedef struct rf_index_rates {
    /* Reading a pair's sum by scanning all sums; or else visiting the sum of each product. */
    double scan, visit;
    /* Adding a product from a list of postings; or else a term of A to a column that is stored in
     * full. A rate of 0 for `visit` or `dense_term` means that the engine has no such way. */
    double product, dense_term;
    double indexing; /* an entry of B, once for all rows of A */
} rf_index_rates;

double rf_index_cost(const rf_index_rates *rates, rf_sparsity sparsity, int64_t a_rows);

/* A GPU's start-up: loading the driver and making the primary context. */
#define RF_GPU_START_SECONDS 0.6

/* Seconds that a started GPU should save on host data, copying counted; negative if it loses.
 * `search` is for matches and nearest. Other operations read each element once, which a CPU does
 * faster than a copy to the GPU, so they never gain. */
double rf_gpu_saving(const rf_pairs_job *job, bool search, int threads);

#endif
