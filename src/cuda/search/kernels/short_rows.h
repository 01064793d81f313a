/* What the host hands to the kernels for short rows, dense or sparse. Both C and CUDA compile this.
 */
#ifndef RF_CUDA_SEARCH_KERNELS_SHORT_ROWS_H
#define RF_CUDA_SEARCH_KERNELS_SHORT_ROWS_H

#include "cuda/search/kernels/arguments.h"
#include "exact/superacc.h"

enum { RF_SHORT_THREADS = 128, RF_SHORT_WARPS = RF_SHORT_THREADS / 32 };

enum { RF_SHORT_FAMILIES = RF_PLAIN_PRODUCTS | RF_COMPLEMENTS | RF_OWN_TERMS };

/* A row's index has 32 bits. This one is no row's, and ranks after all others. */
#define RF_NO_ROW_INDEX UINT32_MAX

/* Where a warp adds up a pair exactly. It needs no initial value. */
typedef struct rf_exact_workspace {
    rf_superacc superacc;
    rf_fixed totals[2];
    rf_scratch scratch;
} rf_exact_workspace;

/* Some rows of A that meet all of B in one launch. Everything is on the device. */
typedef struct rf_queries {
    rf_pairs_job job;      /* its results start with these rows' */
    int64_t first;         /* of them, within job.a */
    const uint32_t *order; /* in which warps take them, or NULL */
    int64_t k;
    rf_exact_workspace *workspaces; /* one for each warp of the grid */
    rf_device_status *status;
} rf_queries;

typedef struct __attribute__((aligned(16))) rf_neighbour {
    double score;
    uint32_t index;
} rf_neighbour;

/* A block's shared memory for the sink of neighbours: each warp's newcomers, and its k best. */
RF_INLINE int64_t rf_top_k_bytes(int64_t k) {
    return (RF_SHORT_THREADS + RF_SHORT_WARPS * k) * (int64_t)sizeof(rf_neighbour);
}

#endif
