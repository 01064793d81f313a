/* Refining pairs of long rows. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_LONG_ROWS_H
#define RF_CUDA_SEARCH_KERNELS_LONG_ROWS_H

#include "cuda/search/kernels/arguments.h"
#include "exact/pair_sums.h"

/* A warp takes so many columns of a pair. */
enum { RF_LONG_SLICE = 2048 };

typedef struct rf_long_rows_arguments {
    rf_search_params params;
    /* Where to look for open entries: the launch's bound matrix, or else this part of the list. */
    int64_t from, to;
    uint32_t most;   /* of them are taken */
    uint32_t *count; /* of those that were found */
    rf_entry **taken;
    rf_pair_sums *sums; /* [slice][entry] */
} rf_long_rows_arguments;

#endif
