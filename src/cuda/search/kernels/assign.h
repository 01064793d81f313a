/* The assign engine's arguments. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_ASSIGN_H
#define RF_CUDA_SEARCH_KERNELS_ASSIGN_H

#include "cuda/search/kernels/filter.h"

/* A query's two most promising rows, and upper bounds on the scores of each and of all other rows.
 * The bounds leave out the query's own bias. */
typedef struct rf_shortlist {
    float bounds[3];
    uint32_t rows[2];
} rf_shortlist;

/* The numbers of the undecided queries follow it. */
typedef struct rf_undecided {
    uint32_t count;
    uint32_t unsettled;      /* not 0 if a scan met a pair that only the exact layer can round */
    rf_filter_shares shares; /* of the base, which the bounds were made with */
} rf_undecided;

typedef struct rf_assign_arguments {
    rf_cuda_panel queries, base;
    rf_filter_format format;
    const rf_filter_frame *frame;
    int stages, parts;
    rf_shortlist *shortlists; /* [part][query], for whole tiles of queries */

    rf_pairs_job job; /* its results are those of these queries, on the device */
    rf_entry cutoff;
    uint32_t *doubtful; /* how many queries are to be settled, and then which; NULL for all */
    rf_undecided *undecided;
    uint32_t most_scanned; /* with more undecided queries, none is scanned */
} rf_assign_arguments;

/* Shared memory besides the main loop's. */
enum { RF_ASSIGN_ROOM_BYTES = 16384 + 128 };

#endif
