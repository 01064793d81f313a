/* The int8 filter's layout and arguments. Both C and CUDA compile this.
 *
 * A panel's `packed` is [tile][plane][16 columns][row] of 16 bytes, and its `table` is an
 * rf_filter_row for each row. Both are padded to whole strips of rows and whole slabs of columns.
 */
#ifndef RF_CUDA_SEARCH_KERNELS_FILTER_H
#define RF_CUDA_SEARCH_KERNELS_FILTER_H

#include "cuda/search/kernels/arguments.h"

enum {
    RF_FEW_ROWS = 8,             /* a block's rows of A, without the tensor cores */
    RF_FILTER_ROOM_BYTES = 16384 /* shared memory besides the stages */
};

typedef struct rf_quantise_arguments {
    rf_cuda_panel panel;
    int64_t slabs;
    int levels;
    int fine_bits; /* the second plane's step is 2^-this of the first's; 0 without one */
    const double *centre;
    const rf_filter_frame *frame;
} rf_quantise_arguments;

typedef struct rf_filter_arguments {
    rf_search_params params;
    int slabs, stages, fine_bits;
    int run; /* how many tiles of B a block takes */
    const rf_filter_frame *frame;
} rf_filter_arguments;

#endif
