/* What the host hands to the kernels of matrix products. Both C and CUDA compile this. */
#ifndef RF_CUDA_MATMUL_KERNELS_ARGUMENTS_H
#define RF_CUDA_MATMUL_KERNELS_ARGUMENTS_H

#include "cuda/runtime/kernels/status.h"
#include "exact/product.h"
#include "matmul/job.h"

enum {
    RF_PRODUCT_THREADS = 128,
    RF_PRODUCT_WARPS = RF_PRODUCT_THREADS / 32,
    /* The tile kernel: a warp's results are a square, and it takes some of the depth at a time. */
    RF_TILE_SIDE = 32,
    RF_TILE_STEP = 16,
    RF_TILE_BLOCKS = 3,            /* on a multiprocessor */
    RF_TILE_ROOM_BYTES = 12 << 10, /* of shared memory, for a warp */
    RF_LIFTED_THREADS = 64,        /* that share such a square in the lifted kernel */
    RF_LIFTED_BLOCKS = 6,
    RF_LIFTED_SPAN = 32,
    /* The direct kernel: a thread may take this many rows of one column. */
    RF_DIRECT_ROWS = 4,
    RF_LONG_ROW_THREADS = 512,
    RF_RESOLVING_BLOCKS = 5,
    RF_COPY_SIDE = 64
};

/* One slice of a dot product: a ball, whose low word is kept apart since few have one. */
typedef struct __attribute__((aligned(16))) rf_slice_sum {
    double hi, radius; /* the radius is negative if an element is not finite */
} rf_slice_sum;

/* An exact sum that many warps add to. It has cache lines of its own, so no multiprocessor holds a
 * stale copy when the last of them reads it. */
typedef struct __attribute__((aligned(128))) rf_shared_sum {
    rf_fixed sum;
    uint32_t slices_done, not_finite;
    uint32_t digits[RF_SUM_DIGITS];
} rf_shared_sum;

/* A depth that is cut into slices. Results are numbered in row-major order, without gaps. */
typedef struct rf_slices {
    int64_t count, depth;
    rf_slice_sum *sums; /* [slice][result]; NULL if there is one slice */
    double *lows;       /* likewise; NULL if the sums are plain */
    /* The results that those leave open. The first `capacity` have a cleared exact sum. */
    unsigned long long *open_count;
    int64_t *open;
    rf_shared_sum *exact;
    int64_t capacity;
} rf_slices;

/* How the tile kernel reads an operand: in lines of four elements, which run along the depth
 * unless `across`. All is in bytes. */
typedef struct rf_tile_layout {
    int64_t line_stride, element_stride, step;
    int size;          /* of an element */
    int line_bytes;    /* 0 unless every line is one aligned run */
    bool whole_floats; /* every line is also four f32 that all exist, or none */
    bool across;
} rf_tile_layout;

/* A divisor below 2^32, with 2^64 over it rounded up; or with 0, if it is 1. */
typedef struct rf_divisor {
    uint64_t inverse;
    uint32_t value;
} rf_divisor;

typedef struct rf_product_params {
    rf_device_status *status;
    bool symmetric; /* results below the diagonal are copies of those above */
    bool squares;   /* a block's four tiles form one, and share their operands */
    int lane_bits;  /* 2 to this many lanes share a result, in the direct and the merging kernel */
    bool quads;     /* f32 results can be stored four at a time */
    /* A launch numbers its squares, tiles or patches by slice, by product, and within that. */
    rf_divisor products, units, units_across;
    rf_tile_layout layouts[2];
    rf_slices slices;
    uint8_t
        *spoiled; /* if `a` is CSR: whether each column of `b` has an element that is not finite */
    int64_t longest_row; /* of CSR, that the direct kernel takes; a block takes each longer one */
    rf_matmul_job job;
} rf_product_params;

/* Results that were rounded to a wider type, for a window of one product. */
typedef struct rf_narrow_arguments {
    rf_product_params params;
    rf_matrix wider; /* without gaps */
    int64_t first_row, first_col;
} rf_narrow_arguments;

typedef struct rf_copy_rows_arguments {
    rf_matrix from;
    void *to; /* row-major, without gaps */
} rf_copy_rows_arguments;

#endif
