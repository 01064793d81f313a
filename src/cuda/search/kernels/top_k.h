/* The arguments for merging candidates into the top-k. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_TOP_K_H
#define RF_CUDA_SEARCH_KERNELS_TOP_K_H

#include "cuda/search/kernels/arguments.h"

/* Candidates that were set aside unrefined, because later launches will rule most of them out. */
typedef struct rf_deferred {
    rf_entry *entries; /* `each` places for each row of the round; NULL if there are none */
    uint32_t *counts;
    uint32_t each;
} rf_deferred;

/* Without a bound matrix or deferred candidates, they are the sink's grouped entries. */
typedef struct rf_choose_arguments {
    rf_search_params params;
    const rf_filter_frame *frame;
    uint32_t each;    /* for each row, or part of a row of the bound matrix; 0 if row_starts says */
    uint32_t batch;   /* how many entries are refined together, at most */
    bool top_k_fit;   /* in shared memory */
    bool mostly_open; /* the candidates are a filter's */
    bool best_first;  /* k of the open ones are refined before the others */
    rf_deferred deferred;
    bool defers, takes_deferred; /* it adds to those; or they are its candidates */
    bool only_left;              /* the rows whose row_counts the lean kernel has set */
    bool refines;                /* that kernel may, since the rows suit it */
} rf_choose_arguments;

/* The lean kernel's sizes. A thread takes up to RF_LEAN_RUNS runs, each of RF_RUN_PIECES pieces of
 * 16 bytes. */
enum {
    RF_MOST_LEAN_K = 32,
    RF_MOST_LEAN_THREADS = 512,
    RF_MOST_LEAN_BATCH = 64,
    RF_LEAN_RUNS = 16,
    RF_RUN_PIECES = 4,
    /* Of shared memory: a thread's maxima and its best two; a place, an entry and its sums. */
    RF_LEAN_THREAD_BYTES = (RF_LEAN_RUNS + 2) * sizeof(float),
    RF_LEAN_CANDIDATE_BYTES = sizeof(uint32_t) + sizeof(rf_entry) + 5 * sizeof(double)
};

#endif
