/* The pilot's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_PILOT_H
#define RF_CUDA_SEARCH_KERNELS_PILOT_H

#include "cuda/search/kernels/filter.h"

enum { RF_PILOT_QUERIES = 64 };

typedef struct rf_pilot_arguments {
    rf_search_params params; /* of a launch that has filled the bound matrix, in B's order */
    uint32_t *rivals;        /* a count for each query */
} rf_pilot_arguments;

#endif
