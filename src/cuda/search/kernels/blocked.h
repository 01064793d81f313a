/* The blocked engine's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_BLOCKED_H
#define RF_CUDA_SEARCH_KERNELS_BLOCKED_H

#include "cuda/search/kernels/arguments.h"
#include "exact/pair_sums.h"

enum {
    RF_BLOCKED_THREADS = 128,
    /* A group of lanes takes so many rows of each matrix, for plain sums and for doubled ones.
     * Plain sums with a side of one row have a kernel that takes only that. */
    RF_PLAIN_SIDE = 4,
    RF_DOUBLED_SIDE = 2,
    RF_MOST_RANKED_ROWS = 256 /* and the threads of a block that finishes pairs */
};

typedef struct rf_blocked_arguments {
    rf_search_params params;
    int64_t first_a, a_rows, first_b, b_rows; /* within the panels */
    /* The columns are cut into slices, and 2^lane_bits lanes share each. When the sums are
     * finished, 2^slice_bits lanes share a pair's slices. */
    int64_t slice_cols;
    int slices, lane_bits, slice_bits;
    bool doubled;
    bool ranks;   /* a block has all pairs of some queries, and writes their neighbours */
    double *sums; /* [word][slice][pair] */
} rf_blocked_arguments;

/* How many words a pair's open sums have. */
RF_INLINE int rf_words_of_sums(rf_metric metric, bool doubled) {
    const rf_metric_traits kind = rf_needs_moments(metric) ? rf_moments_kind() : rf_traits(metric);
    const int sums = rf_sums_of_kind(kind);
    return (doubled ? 3 * sums : sums + (kind.term == RF_TERM_PRODUCT)) +
           (kind.term == RF_TERM_OWN);
}

#endif
