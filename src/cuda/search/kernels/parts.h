/* Arguments of the kernels that serve a search in parts. Both C and CUDA compile this. */
#ifndef RF_CUDA_SEARCH_KERNELS_PARTS_H
#define RF_CUDA_SEARCH_KERNELS_PARTS_H

#include "cuda/search/kernels/filter.h"
#include "cuda/search/kernels/short_rows.h"
#include "parts/items.h"

/* A block is one warp, and takes a piece of the rows. */
typedef struct rf_allowed_arguments {
    const uint8_t *allow;
    int64_t rows, piece;
    uint32_t *counts, *list;
} rf_allowed_arguments;

enum {
    RF_SET_CHUNK = 1024, /* rows whose bounds a warp holds at a time */
    /* The kernel that filters has one large block on a multiprocessor, so that the queries there
       are of one set, whose rows stay in the cache. Each warp's room follows all their top-k. */
    RF_MOST_SET_WARPS = 20,
    RF_SET_ROOM_BYTES = (RF_SET_CHUNK + 64) * 4
};

typedef struct rf_sets_arguments {
    rf_queries queries;
    const rf_part *sets; /* in order of their keys */
    int64_t count;
    const uint32_t *b_rows;
    rf_small_sets small; /* a query of any other set gets padding */
    /* The rest is for the kernel that filters. A's panel holds just the queries. */
    rf_cuda_panel a, b;
    rf_filter_format format;
    const rf_filter_frame *frame;
} rf_sets_arguments;

#endif
