/* Arguments for moving chosen rows. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_GATHER_H
#define RF_CUDA_SEARCH_KERNELS_GATHER_H

#include "core/matrix.h"

/* Row n of `packed` is row chosen[n] of the dense matrix, or row n if `chosen` is NULL. */
typedef struct rf_gather_arguments {
    rf_matrix x;
    const uint32_t *chosen;
    int64_t count;
    void *packed;
    bool scatter; /* so the matrix is written, not read */
} rf_gather_arguments;

typedef struct rf_naming_arguments {
    const int64_t *ids;
    int64_t known; /* how many there are */
    int64_t *rows, count;
} rf_naming_arguments;

#endif
