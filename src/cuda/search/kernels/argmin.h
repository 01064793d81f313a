/* The argmin engine's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_ARGMIN_H
#define RF_CUDA_SEARCH_KERNELS_ARGMIN_H

#include "cuda/search/kernels/short_rows.h"

/* The doubles that a row takes in shared memory. The padding keeps lanes that read different rows
 * on different banks. */
#define RF_ARGMIN_PITCH(cols) ((cols) > 3 ? (cols) + 2 : ((cols) + 1) / 2 * 2)

typedef struct rf_argmin_arguments {
    rf_queries queries;
    /* B is cut into slices, and a block holds a chunk of one at a time. 2^part_bits lanes share a
     * query, and each takes a part of the chunk. */
    int slices, slice_rows, chunk_rows, part_bits;
    rf_neighbour *bests; /* [query][slice], if there are several slices */
    int joining_bits;    /* 2 to this many lanes then join a query's */
} rf_argmin_arguments;

#endif
