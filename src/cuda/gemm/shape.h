/* The block of a matrix product that the main loops compute. Both C and CUDA compile this.
 *
 * An int8 loop multiplies a strip of A by a tile of B, a slab of columns at a time. */
#ifndef RF_CUDA_GEMM_SHAPE_H
#define RF_CUDA_GEMM_SHAPE_H

#include "exact/portable.h"

enum {
    RF_GEMM_THREADS = 256, /* that hold sums */
    RF_TILE = 128,         /* rows */
    RF_STRIP = 2 * RF_TILE,
    RF_SLAB_COLS = 64,
    RF_TILE_SLAB_BYTES = RF_TILE * RF_SLAB_COLS,
    RF_STRIP_SLAB_BYTES = RF_STRIP * RF_SLAB_COLS,
    /* A stage of the pipeline holds a slab of A, and then one of B. */
    RF_INT8_STAGE_BYTES = RF_STRIP_SLAB_BYTES + RF_TILE_SLAB_BYTES,
    /* Tensor cores read operands in core matrices of this many rows and bytes. */
    RF_CORE_ROWS = 8,
    RF_CORE_COLS = 16,
    RF_CORE_BYTES = RF_CORE_ROWS * RF_CORE_COLS,
    RF_MMA_DEPTH = 2 * RF_CORE_COLS,
    /* The wgmma loop's ring: its most stages, and the bytes of its barriers. */
    RF_MOST_RING_STAGES = 9,
    RF_RING_BARRIER_BYTES = 256
};

/* Even a row without columns has one. */
RF_INLINE int64_t rf_slabs_for(int64_t cols) {
    return rf_divide_up(rf_max(cols, 1), RF_SLAB_COLS);
}

#endif
