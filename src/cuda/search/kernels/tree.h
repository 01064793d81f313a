/* The layout of a tree of bounding boxes, and its kernels' arguments. Both C and CUDA compile this.
 *
 * Level 0 has the rows, in the order of a k-d tree with median splits. Node n of the next level is
 * the box of nodes 32 n to 32 n + 31, which are a *group*. The top level is one group. */
#ifndef RF_CUDA_SEARCH_KERNELS_TREE_H
#define RF_CUDA_SEARCH_KERNELS_TREE_H

#include "cuda/search/kernels/short_rows.h"

enum {
    RF_GROUP_BITS = 5,
    RF_GROUP = 1 << RF_GROUP_BITS,
    RF_TREE_LEVELS = 7, /* for 2^31 rows */
    RF_TREE_COLS = 32,
    RF_SORTED_BITS = 11, /* a block sorts 2 to this many rows, two for each thread */
    RF_SORT_THREADS = 1 << (RF_SORTED_BITS - 1)
};

/* `low` and `high` are [group][column][node], and are one array at level 0. For a metric that
 * normalises, the boxes are of the normalised rows. */
typedef struct rf_tree_level {
    double *low, *high;
    uint32_t *index; /* the lowest of a node's finite rows, or RF_NO_ROW_INDEX if it has none */
    int64_t groups;
} rf_tree_level;

typedef struct rf_tree {
    rf_tree_level levels[RF_TREE_LEVELS];
    uint32_t *order; /* of all rows, finite or not */
    int top;
} rf_tree;

typedef struct __attribute__((aligned(8))) rf_sort_key {
    uint32_t row, key;
} rf_sort_key;

typedef struct rf_build_arguments {
    rf_tree tree;
    rf_matrix x;
    rf_matrix places;        /* what is sorted and boxed: x, or its normalised rows */
    const rf_sort_key *from; /* NULL for the rows' own order */
    rf_sort_key *to;
    int bits;  /* of the length of a segment that is sorted, or of a run that is merged */
    int level; /* whose boxes are found */
} rf_build_arguments;

typedef struct rf_tree_arguments {
    rf_queries queries;
    rf_tree tree;
} rf_tree_arguments;

typedef struct rf_tree_matches_arguments {
    rf_tree_arguments search;
    rf_search_params params;
} rf_tree_matches_arguments;

#endif
