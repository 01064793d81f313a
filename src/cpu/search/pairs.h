/* Every row against every row on the CPU. docs/internals/search.md and cpu-search.md describe it.
 *
 *   sinks     matrix.c, matches.c, nearest.c     take values, and say which they still want
 *   staging   staged.c, compact.c, top_k.c       take many results from rows of the matrix
 *   before    distinct.c, repeats.c, drift.c     look for rows that repeat, or are sorted
 *   search    search.c, choose.c, store.c        feeds an engine blocks within the memory limit
 *   engines   those in engines.c's table         compute a block
 *   rounding  pick.c, settle.c, refine.c         turn bounds and sums into rounded values */
#ifndef RF_CPU_SEARCH_PAIRS_H
#define RF_CPU_SEARCH_PAIRS_H

#include "core/context.h"
#include "search/engine.h"

struct rf_cpu_plan;

/* What is compiled for each instruction set. */
struct rf_pairs_kernels {
    /* The planner's table. Each entry is the start of an rf_cpu_engine. */
    const rf_engine *const *(*engines)(void);

    /* The rounded value of one pair, from its two rows. */
    double (*refine)(const struct rf_cpu_plan *plan, int64_t i, int64_t j);

    /* Counts the nonzero elements of a dense row and, unless `columns` is NULL, lists them. */
    int64_t (*nonzeros)(const rf_matrix *x, int64_t row, int64_t *columns, void *values,
                        rf_type type);

    /* Sets a bit for each of `count` results that is nearer than the threshold or, with `ties`, as
     * near. Gives how many it set. */
    int64_t (*mark)(const rf_pairs_job *job, const void *values, int64_t count, double threshold,
                    bool ties, uint64_t *marks);
};

rf_status rf_cpu_pairs(rf_context *context, const rf_pairs_job *job);
rf_status rf_cpu_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user);
/* For a job with no selection. Threads write the matches where `room` says. */
rf_status rf_cpu_matches_into(rf_context *context, const rf_pairs_job *job, rf_match_room_fn room,
                              void *user);
rf_status rf_cpu_nearest(rf_context *context, const rf_pairs_job *job);
/* `paired` as the direct engine would do it, for a metric that the reductions have no formula for.
 */
rf_status rf_cpu_refine_paired(rf_context *context, const rf_paired_job *job);
rf_status rf_cpu_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                         void **prepared);
void rf_cpu_release(rf_context *context, void *prepared);

#endif
