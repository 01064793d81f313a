/* The int8 filter's layout and arguments. Both C and CUDA compile this.
 *
 * A panel's `packed` is [tile][16 columns][row] of 16 bytes, and its `table` is an rf_filter_row
 * for each row. Both are padded to whole strips of rows and whole slabs of columns. */
#ifndef RF_CUDA_KERNELS_PAIRS_FILTER_H
#define RF_CUDA_KERNELS_PAIRS_FILTER_H

#include "cuda/kernels/pairs/arguments.h"

enum {
    RF_STRIP = 2 * RF_TILE, /* a block's rows of A */
    RF_SLAB_COLS = 64,
    RF_SLAB_BYTES = RF_TILE * RF_SLAB_COLS,
    RF_FILTER_STAGE_BYTES = 3 * RF_SLAB_BYTES, /* two tiles of A and one of B */
    RF_FILTER_ROOM_BYTES = 16384               /* shared memory besides the stages */
};

typedef struct rf_quantise_arguments {
    rf_panel panel;
    int64_t slabs;
    int levels;
    const double *centre;
    const rf_filter_frame *frame;
} rf_quantise_arguments;

typedef struct rf_filter_arguments {
    rf_scene scene;
    int slabs, stages;
    int run; /* how many tiles of B a block takes */
    const rf_filter_frame *frame;
} rf_filter_arguments;

#endif
