/* Trees of bounding boxes over the rows of a dense device matrix: see kernels/tree.h. */
#ifndef RF_CUDA_SEARCH_TREE_BUILD_H
#define RF_CUDA_SEARCH_TREE_BUILD_H

#include "cuda/search/engine.h"
#include "cuda/search/kernels/tree.h"

/* By direction, it is the normalised rows that are sorted and boxed. */
typedef enum rf_tree_order { RF_BY_PLACE, RF_BY_DIRECTION, RF_BY_INDEX } rf_tree_order;

/* The least number of bits that count the rows. */
static inline int rf_bits_for(int64_t rows) {
    return rows > 1 ? 64 - rf_leading_zeros((uint64_t)rows - 1) : 0;
}

/* What a tree keeps, a multiple of 128; and what building it allocates for the while. */
int64_t rf_tree_bytes(int64_t rows, int64_t cols);
int64_t rf_tree_building_bytes(int64_t rows, int64_t cols, rf_tree_order order);

/* Roughly what each multiprocessor spends on building. */
double rf_tree_building_cycles(int64_t rows, rf_tree_order order, int multiprocessors);

/* The tree that `memory` holds. */
rf_tree rf_tree_in(void *memory, int64_t rows, int64_t cols);

rf_status rf_build_tree(rf_context *context, const rf_matrix *x, rf_tree_order order, void *memory);

#endif
