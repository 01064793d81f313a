/* The thin engine's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_THIN_H
#define RF_CUDA_SEARCH_KERNELS_THIN_H

#include "cuda/search/kernels/arguments.h"

/* A block's rows from the short side, and from the long one. */
enum { RF_THIN_FEW = 16, RF_THIN_MANY = 64 };

/* Some rows of a panel. */
typedef struct rf_thin_side {
    int64_t first, rows;
} rf_thin_side;

typedef struct rf_thin_arguments {
    rf_search_params params;
    const double *centre;
    bool a_is_short;
    rf_thin_side few, many;
} rf_thin_arguments;

#endif
