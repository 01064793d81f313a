/* The postings engine's index and arguments. Both C and CUDA compile this.
 *
 * A panel's `table` is that of sparse.h, with all rows in one chunk. Its `packed` has a tree of the
 * rows' sizes, then those sizes, and then the postings, which are just rows' indices. */
#ifndef RF_CUDA_SEARCH_KERNELS_POSTINGS_H
#define RF_CUDA_SEARCH_KERNELS_POSTINGS_H

#include "cuda/search/kernels/sparse.h"
#include "cuda/search/kernels/tree.h"

enum { RF_SIZE_WORDS = 2, RF_SAMPLED_ENTRIES = 1024 };

typedef struct rf_postings_arguments {
    rf_queries queries;
    rf_cuda_panel b;
    rf_tree tree;
    double *sizes; /* each row's rf_size_floor, or whether it has any bit; NaN if not finite */
    uint32_t *postings;
} rf_postings_arguments;

typedef struct rf_postings_matches_arguments {
    rf_postings_arguments search;
    rf_search_params params;
} rf_postings_matches_arguments;

/* ---- Sampling ---- */

typedef struct rf_sampled_entry {
    int64_t col, row_length;
} rf_sampled_entry;

typedef struct rf_sample_arguments {
    rf_matrix x;
    uint32_t first; /* of the sample's numbers */
    rf_sampled_entry *entries;
} rf_sample_arguments;

/* Entry n of a scattered sample of a CSR matrix that has some. The multiplier is 2^64 over the
 * golden ratio, and squaring n keeps two samples of one matrix from avoiding each other. */
RF_INLINE rf_sampled_entry rf_sample_entry(const rf_matrix *x, uint64_t n) {
    const int64_t start = rf_row_start(x, 0), count = rf_row_start(x, x->rows) - start;
    const int64_t entry =
        start + (int64_t)rf_multiply_high(n * n * 0x9e3779b97f4a7c15U, (uint64_t)count);
    int64_t row = 0;
    for (int64_t after = x->rows; after - row > 1;) {
        const int64_t middle = row + (after - row) / 2;
        if (rf_row_start(x, middle) <= entry)
            row = middle;
        else
            after = middle;
    }
    const rf_sampled_entry found = {count ? rf_entry_column(x, entry) : 0,
                                    rf_row_start(x, row + 1) - rf_row_start(x, row)};
    return found;
}

#endif
