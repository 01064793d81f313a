/* The dots engines' arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_DOTS_H
#define RF_CUDA_SEARCH_KERNELS_DOTS_H

#include "cuda/search/kernels/arguments.h"

enum {
    /* A block multiplies so many rows of the longer side by up to as many of the shorter, in
       multiples of the grain, a step of columns at a time. Its sums start again after each stretch.
     */
    RF_DOTS_SIDE = 64,
    RF_DOTS_GRAIN = 16,
    RF_DOTS_THREADS = 128,
    RF_DOTS_STEP = 32,
    RF_DOTS_STRETCH = 256,
    /* The same for sums in double-double, and the shared memory that they take for a row. */
    RF_DOUBLED_DOTS_SIDE = 32,
    RF_DOUBLED_DOTS_THREADS = 256,
    RF_DOUBLED_DOTS_BLOCKS = 2,
    RF_DOUBLED_DOTS_ROW_BYTES = sizeof(double[RF_DOTS_STEP + 4][2]),
    /* A block that rounds takes this many pairs at most, and this many rows of either matrix. */
    RF_DOTS_ROUNDED_PAIRS = 2048,
    RF_DOTS_ROUNDED_ROWS = 256
};

/* How many blocks share a multiprocessor, by their rows of the shorter side. */
#define RF_DOTS_BLOCKS(few) ((few) <= 16 ? 5 : (few) <= 32 ? 4 : 3)

/* Of a sum in double-double, as a share of |a| |b|: see kernels/doubled_dots.cu. */
#define RF_DOUBLED_DOTS_ERROR 0x1p-67

/* What is summed of a row alone. */
typedef struct rf_dots_row {
    double squares;
    /* Under a correlation, its total. Otherwise 0 only if no element has its sign bit set. */
    double other;
} rf_dots_row;

enum { RF_MAY_HAVE_SIGNS = 1 };

/* Some rows of a panel, and where a slice has their sums. */
typedef struct rf_dots_side {
    int64_t first, rows;
    int64_t pitch; /* from one's dot products to the next one's */
    int64_t words; /* before their rf_dots_row */
} rf_dots_side;

typedef struct rf_dots_arguments {
    rf_search_params params;
    rf_dots_side a, b;
    int64_t slice_cols, slice_words, plane_words;
    int slices;
    /* For each slice, a plane: the dot products, and then the rows of A and of B. Sums that are
     * `doubled` have their low words in a second plane. */
    double *sums;
    bool doubled;
    bool sparse; /* a dot product of -0 says that no column has two elements that are not 0 */
    bool plain;  /* the elements are floats or bytes, so nothing overflows or underflows */
    bool ranks;  /* these are all of B's rows, and no query has a neighbour yet */
} rf_dots_arguments;

/* The side with few rows has them in its panel's `packed`, as doubles, column by column; and their
 * sums of squares in its `table`, in two words each. */
typedef struct rf_sparse_dots_arguments {
    rf_dots_arguments dots;
    bool few_are_a;
    /* A row of the other side takes 2^few_bits of those at a time, and 2^entry_bits lanes share
     * its entries for each. Together that is a warp at most. */
    int few_bits, entry_bits;
} rf_sparse_dots_arguments;

/* The narrowest tiles that cover the shorter side's `rows` in as few as the widest do. */
RF_INLINE int64_t rf_dots_tile_width(int64_t rows, bool doubled) {
    const int64_t tiles = rf_divide_up(rows, doubled ? RF_DOUBLED_DOTS_SIDE : RF_DOTS_SIDE);
    return rf_round_up(rf_divide_up(rows, tiles), RF_DOTS_GRAIN);
}

RF_INLINE int64_t rf_dots_tiles(int64_t a_rows, int64_t b_rows, bool doubled) {
    const int64_t few = rf_min(a_rows, b_rows);
    return rf_divide_up(rf_max(a_rows, b_rows), RF_DOTS_SIDE) *
           rf_divide_up(few, rf_dots_tile_width(few, doubled));
}

/* The rows of B, and of A, that one block rounds. */
RF_INLINE int rf_dots_width(const rf_dots_arguments *work) {
    return (int)rf_min(work->b.rows, RF_DOTS_ROUNDED_ROWS);
}

RF_INLINE int rf_dots_height(const rf_dots_arguments *work) {
    return (int)rf_min(RF_DOTS_ROUNDED_PAIRS / rf_dots_width(work), RF_DOTS_ROUNDED_ROWS);
}

/* The lanes that add up a word's slices. */
RF_INLINE int rf_dots_slice_lanes(const rf_dots_arguments *work) {
    return work->slices > 16 ? 8 : 1;
}

/* The most additions that a term passes through: within a stretch, where a row's squares also join
 * four lanes; of the stretches; and of the slices. */
RF_INLINE double rf_dots_depth(const rf_dots_arguments *work) {
    const int64_t depth = rf_min(work->slice_cols, RF_DOTS_STRETCH) +
                          work->slice_cols / RF_DOTS_STRETCH +
                          work->slices / rf_dots_slice_lanes(work) + 4;
    return (double)depth;
}

#endif
