/* The block of a matrix product that the main loops compute. Both C and CUDA compile this.
 *
 * A loop multiplies a strip of A by a tile of B, a slab at a time: 64 bytes of each row, which hold
 * int8 or f16 numbers. A strip's slab is [8 rows][core matrix][row] of 16 bytes, and a tile's is
 * either half of that. */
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
    RF_STAGE_BYTES = RF_STRIP_SLAB_BYTES + RF_TILE_SLAB_BYTES,
    /* Tensor cores read operands in core matrices of this many rows and bytes. */
    RF_CORE_ROWS = 8,
    RF_CORE_COLS = 16,
    RF_CORE_BYTES = RF_CORE_ROWS * RF_CORE_COLS,
    RF_MMA_DEPTH = 2 * RF_CORE_COLS,
    /* The most stages of the mma.sync loop; those of the wgmma loop, and the bytes before them. */
    RF_MOST_PIPELINE_STAGES = 3,
    RF_MOST_RING_STAGES = 9,
    RF_RING_HEADER_BYTES = 384
};

/* For rows of so many bytes. Even a row without columns has one. */
RF_INLINE int64_t rf_slabs_for(int64_t bytes) {
    return rf_divide_up(rf_max(bytes, 1), RF_SLAB_COLS);
}

/* Where in a slab a row has this byte. */
RF_INLINE int rf_slab_offset(int row, int byte) {
    return row / RF_CORE_ROWS * RF_CORE_ROWS * RF_SLAB_COLS + byte / RF_CORE_COLS * RF_CORE_BYTES +
           row % RF_CORE_ROWS * RF_CORE_COLS + byte % RF_CORE_COLS;
}

#endif
