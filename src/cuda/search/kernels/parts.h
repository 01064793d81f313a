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
    RF_WARP_CHUNK = 1024, /* rows whose bounds a warp holds at a time */
    /* Kernels that filter by warps have one large block on a multiprocessor, so that the queries
       there are of one set, whose rows stay in the cache. Each warp's room follows all top-k. */
    RF_MOST_FILTERING_WARPS = 20,
    RF_WARP_ROOM_BYTES = (RF_WARP_CHUNK + 64 + RF_WARP_CHUNK / RF_RUN_ROWS) * 4
};

/* A's panel holds just the queries. */
typedef struct rf_warp_arguments {
    rf_queries queries;
    rf_cuda_panel a, b;
    rf_filter_format format;
    const rf_filter_frame *frame;
} rf_warp_arguments;

typedef struct rf_sets_arguments {
    rf_warp_arguments work; /* without the filter, only its queries */
    const rf_part *sets;    /* in order of their keys */
    int64_t count;
    const uint32_t *b_rows;
    rf_small_sets small; /* a query of any other set gets padding */
} rf_sets_arguments;

typedef struct rf_maxima_arguments {
    rf_warp_arguments work;
    const float *maxima;
    int64_t pitch;
} rf_maxima_arguments;

#endif
