/* The staged engine's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_STAGED_H
#define RF_CUDA_SEARCH_KERNELS_STAGED_H

#include "cuda/search/kernels/arguments.h"

typedef struct rf_staged_arguments {
    rf_search_params params;
    const void *values;  /* a row for each of the round's */
    int64_t first, cols; /* the rows of B's panel that those meet */
} rf_staged_arguments;

#endif
