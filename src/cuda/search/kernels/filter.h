/* The filters' layout and arguments. Both C and CUDA compile this.
 *
 * A panel's `packed` is [strip][plane][slab], and its `table` is an rf_filter_row for each row.
 * Both are padded to whole strips of rows, and rows to whole slabs. */
#ifndef RF_CUDA_SEARCH_KERNELS_FILTER_H
#define RF_CUDA_SEARCH_KERNELS_FILTER_H

#include "cuda/search/kernels/arguments.h"

enum {
    RF_FEW_ROWS = 8,             /* a block's rows of A, without the tensor cores */
    RF_FILTER_TERMS_BYTES = 6144 /* of shared memory, before the main loop's stages */
};

/* A matrix of maxima has a query's best bound in each run of this many rows of B. */
enum { RF_RUN_ROWS = 16 };

RF_INLINE int64_t rf_maxima_pitch(int64_t tiles) {
    return tiles * (RF_TILE / RF_RUN_ROWS);
}

/* How a filter stores a row. */
typedef struct rf_filter_format {
    int slabs;     /* in a plane */
    int fine_bits; /* a second plane's step is 2^-this of the first's; 0 without one */
    bool halves;   /* f16 numbers, not int8 */
} rf_filter_format;

RF_INLINE int64_t rf_strip_bytes(rf_filter_format format) {
    return (int64_t)format.slabs * (format.fine_bits ? 2 : 1) * RF_STRIP_SLAB_BYTES;
}

/* Where in `packed` a row's first slab starts. */
RF_INLINE int64_t rf_packed_offset(rf_filter_format format, int64_t row) {
    return (int64_t)((uint64_t)row / RF_STRIP) * rf_strip_bytes(format) +
           rf_slab_offset((int)((uint64_t)row % RF_STRIP), 0);
}

typedef struct rf_quantise_arguments {
    rf_cuda_panel panel; /* it need have no summaries */
    rf_filter_format format;
    int levels;
    int64_t rows_ahead; /* how far to prefetch: a row's second pass leaves memory idle */
    const double *centre;
    const rf_filter_frame *frame;
} rf_quantise_arguments;

typedef struct rf_marked_chunk {
    uint32_t length, strip; /* within A's panel */
} rf_marked_chunk;

/* The groups of 8 products that a launch has marked, in chunks that one warp fills. A group has
 * rows 0, 1, 8 and 9 of A with rows 0 and 8 of B, counted from its place: that is its row of B's
 * panel times RF_STRIP, plus its row in the strip. */
typedef struct rf_marked_groups {
    void *sums; /* two fragments for each group */
    uint32_t *places;
    rf_marked_chunk *headers;
    uint32_t chunks;
    int chunk_bits;    /* each has 2 to this many groups, and no fewer than a warp has lanes */
    float *min_scores; /* of the round's rows, as they are packed */
} rf_marked_groups;

enum { RF_MARKED_GROUP = 8, RF_MARKED_GROUP_BYTES = (RF_MARKED_GROUP + 1) * sizeof(uint32_t) };

typedef struct rf_filter_arguments {
    rf_search_params params;
    rf_filter_format format;
    rf_marked_groups marked;
    int stages;
    int run; /* how many tiles of B a block takes */
    const rf_filter_frame *frame;
    uint32_t *needed; /* of a pruned launch */
} rf_filter_arguments;

/* The list for one block of a pruned launch: a count, so many tiles of its run, and a 0. */
RF_INLINE int64_t rf_needed_pitch(const rf_filter_arguments *args) {
    return args->run + 2;
}

RF_INLINE uint32_t *rf_needed_tiles(const rf_filter_arguments *args, int64_t strip, int64_t run) {
    return args->needed +
           (run * rf_round_strips(&args->params, RF_STRIP) + strip) * rf_needed_pitch(args);
}

#endif
