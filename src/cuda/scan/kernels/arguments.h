/* The arguments of the kernels for prefix sums. Both C and CUDA compile this. */
#ifndef RF_CUDA_SCAN_KERNELS_ARGUMENTS_H
#define RF_CUDA_SCAN_KERNELS_ARGUMENTS_H

#include "cuda/runtime/kernels/status.h"
#include "scan/job.h"

enum {
    RF_SCAN_THREADS = 128,
    RF_SCAN_ITEMS = 16, /* neighbouring steps that a thread takes of a warp's tile */
    RF_SCAN_TILE = 32 * RF_SCAN_ITEMS,
    RF_SCAN_STEPS = 8, /* that a thread takes at a time, beside other lines */
    RF_CARRY_BYTES = 32,
    RF_CARRY_RADIX = 32,
    RF_PIECE_THREADS = 32
};

/* The steps are cut into spans. */
typedef struct rf_scan_arguments {
    rf_scan_job job;
    int64_t span, spans;
    /* NULL if every span starts a segment. Else a sum for each span and line: at first, of the
     * span's steps in the segment where the next span starts. */
    void *carries;
    int64_t stride; /* the spans that each of those covers, at the level that is to be scanned */
    uint32_t *unsettled; /* set if any result is */
    rf_device_status *status;
} rf_scan_arguments;

typedef struct rf_piece_sum {
    rf_superacc sum;
    rf_scratch scratch;
    bool has_head; /* the piece before it has */
} rf_piece_sum;

/* The exact pass takes the lines one after another, and cuts that order into pieces. */
typedef struct rf_exact_scan_arguments {
    rf_scan_job job;
    int64_t piece, pieces;
    /* One more than there are pieces. If `carried`, each gets what its piece carries on from: the
     * caller sets the first, and the last is for the steps after the job's. */
    rf_piece_sum *sums;
    bool carried;
    bool continues;            /* step 0 is no head */
    const uint32_t *unsettled; /* NULL, or a word that must be set for anything to be done */
    rf_device_status *status;
    int64_t first_place,
        place_stride; /* in the whole output, if the job is part of one line of it */
} rf_exact_scan_arguments;

#endif
