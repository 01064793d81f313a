/* The arguments of the kernels that sort rows into cells and rule tiles out. Both C and CUDA
 * compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_CELLS_H
#define RF_CUDA_SEARCH_KERNELS_CELLS_H

#include "cuda/search/kernels/filter.h"

enum {
    RF_MOST_CELLS = 512,
    RF_SKETCH_COLS = 16,
    RF_LABELLED_ROWS = 2, /* by one thread */
    RF_GAP_CELLS = 32     /* of one block */
};

/* A row's elements in the columns that spread most. Near rows have near sketches. */
typedef struct __attribute__((aligned(16))) rf_sketch {
    float of[RF_SKETCH_COLS];
} rf_sketch;

/* What a row's cell is found by. */
typedef struct __attribute__((aligned(16))) rf_cell_finder {
    int32_t columns[RF_SKETCH_COLS];
    rf_sketch origin; /* is taken off every sketch, which keeps products small */
    rf_sketch pivots[RF_MOST_CELLS];
    float biases[RF_MOST_CELLS]; /* minus half of their squares */
} rf_cell_finder;

typedef struct rf_sorting_arguments {
    rf_cuda_panel panel;
    const rf_filter_frame *frame;
    const double *spreads; /* of the columns */
    rf_cell_finder *finder;
    int cells;
    uint16_t *labels; /* each row's cell */
    /* The rows after the first tile are taken by this stride, and all are cut into segments of so
     * many rows. Each segment from `first_sorted` on is sorted. */
    int64_t stride, segment;
    int first_sorted;
} rf_sorting_arguments;

typedef struct rf_radii_arguments {
    rf_cuda_panel panel, pivots;
    rf_filter_format format;
} rf_radii_arguments;

typedef struct rf_pruning_arguments {
    rf_filter_arguments filter; /* of the launch that is to be pruned */
    rf_cuda_panel pivots;
    const float *bounds; /* of the round's packed rows with the pivots, padded to whole tiles */
    float *gaps;         /* [strip][RF_MOST_CELLS], the least of its rows' */
} rf_pruning_arguments;

#endif
