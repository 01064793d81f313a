/* Every row against every row on the CPU. docs/cpu-similarity.md describes the method.
 *
 *   sinks     matrix.c, matches.c, nearest.c    take rounded values, and say which they still want
 *   search     choose.c, store.c, search.c        pick an engine, and feed it blocks within the
 * limit engines   tiles.c, filter.c, sparse.c       compute a block; compiled for each instruction
 * set proofs    settle.c, refine.c                turn sums into correctly rounded values */
#ifndef RF_CPU_SEARCH_PAIRS_H
#define RF_CPU_SEARCH_PAIRS_H

#include "plan/context.h"

struct rf_cpu_engine;

/* What is compiled for each instruction set. */
struct rf_pairs_kernels {
    const struct rf_cpu_engine *tiles, *sparse;
    const struct rf_cpu_engine *(*filter)(void); /* asks the processor what it has */
    const struct rf_cpu_engine *direct;          /* refines each pair, and needs no memory */

    /* Counts the nonzero elements of a dense row and, unless `columns` is NULL, lists them. */
    int64_t (*nonzeros)(const rf_matrix *x, int64_t row, int64_t *columns, void *values,
                        rf_type type);
};

rf_status rf_cpu_pairs(rf_context *context, const rf_pairs_job *job);
rf_status rf_cpu_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user);
rf_status rf_cpu_nearest(rf_context *context, const rf_pairs_job *job);
rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared);
void rf_cpu_release(rf_context *context, void *prepared);

#endif
