/* The arguments of the kernels for reductions by key. Both C and CUDA compile this. */
#ifndef RF_CUDA_KEYED_KERNELS_ARGUMENTS_H
#define RF_CUDA_KEYED_KERNELS_ARGUMENTS_H

#include "cuda/runtime/kernels/status.h"
#include "keyed/table.h"

enum {
    RF_SCATTER_THREADS = 512,
    RF_SCATTER_RUN = 4, /* neighbouring places that one thread takes */
    RF_KEYED_THREADS = 256,
    RF_GATHER_THREADS = 128,
    RF_GATHER_RUN = 128,   /* the most members that one thread adds */
    RF_SIMPLE_COLUMNS = 2, /* that one thread gathers and rounds, for a simple job */
    RF_SORT_WARPS = 4,
    RF_SORT_DIGIT_BITS = 9
};

/* The places in order of key, and then of place. An entry has its key above `place_bits`. Group g
 * has entries starts[g] up to starts[g + 1]. */
typedef struct rf_key_index {
    const uint64_t *entries;
    int64_t *starts;
    int place_bits;
} rf_key_index;

typedef struct rf_keyed_arguments {
    rf_keyed_job job;
    rf_keyed_table table, census;
    rf_key_index index; /* may have no entries */
    rf_device_status *status;
    uint32_t *marked; /* NULL, or a word that is set once a result is marked */

    /* For scattering. */
    rf_visit visit;
    int64_t first_place; /* of the whole input, if the job is a slab of it */
    bool placing;        /* the second pass of an extreme: the ranks are known */
    /* A block first adds to a table of its own in shared memory, if the cell is below
     * `shared_cells`. Neighbouring threads take different copies of that. */
    int shared_cells, copies;
} rf_keyed_arguments;

/* One pass of a radix sort. A warp takes `piece` entries. */
typedef struct rf_sort_arguments {
    const void *keys; /* the first pass reads these, and the others `from` */
    rf_type key_type;
    const uint64_t *from;
    uint64_t *to;
    int64_t length, groups, piece, pieces;
    int shift, digits;
    int64_t *counts; /* for each digit, of each piece; then those of the pieces before it */
    int64_t *totals; /* for each digit */
    rf_key_index index;
    rf_device_status *status;
    const uint32_t *needed; /* NULL, or a word that must be set for anything to be done */
} rf_sort_arguments;

#endif
