/* The sparse engine's inverted index and arguments. Both C and CUDA compile this.
 *
 * B's rows are taken in chunks whose sums fit in shared memory. A term is one column within one
 * chunk. A panel's `table` is a hash table of the terms that occur, so its size goes by the entries
 * and not by the columns. Its `packed` holds their postings, each term's together and in no
 * particular order. */
#ifndef RF_CUDA_SEARCH_KERNELS_SPARSE_H
#define RF_CUDA_SEARCH_KERNELS_SPARSE_H

#include "cuda/search/kernels/arguments.h"

enum { RF_MOST_CHUNK_BITS = 11, RF_INDEX_LANES = 128, RF_SPARSE_THREADS = 128 };

/* How many terms a panel could have. */
RF_INLINE int64_t rf_possible_terms(const rf_cuda_panel *panel) {
    return (((panel->x.rows - 1) >> panel->chunk_bits) + 1) * panel->x.cols;
}

/* All zero bytes when free. The table has one more at its end, which counts the postings. */
typedef struct __attribute__((aligned(16))) rf_term_slot {
    unsigned long long key; /* 1 + chunk * cols + column */
    uint32_t end, count;    /* its postings are the `count` before `end` */
} rf_term_slot;

/* A posting is an element divided by its row's power, and that row's place in the chunk. An f64
 * element takes two doubles. Any other leaves its double's lowest bits free for the place. */
enum { RF_POSTING_ROW_MASK = 4095 };

#endif
