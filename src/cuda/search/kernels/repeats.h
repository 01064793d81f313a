/* Arguments for finding rows that repeat. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_REPEATS_H
#define RF_CUDA_SEARCH_KERNELS_REPEATS_H

#include "core/matrix.h"

#define RF_FREE_SLOT UINT32_MAX

typedef struct rf_repeats_arguments {
    rf_matrix x; /* dense */
    /* A hash table with more slots than there are rows. For each set of equal rows, one slot has
     * the first two to arrive. It starts as RF_FREE_SLOT throughout. */
    uint32_t (*table)[2];
    int64_t slots;
    uint32_t *stand_ins; /* for each row: itself, or for a later arrival the second of its set */
} rf_repeats_arguments;

#endif
