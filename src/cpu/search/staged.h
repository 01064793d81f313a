/* Searches that keep a large share of their pairs. Rounding every pair by vectors then costs less
 * than offering the results one by one. So some rows of the whole matrix at a time are staged in a
 * buffer, and all threads take the results from there. */
#ifndef RF_CPU_SEARCH_STAGED_H
#define RF_CPU_SEARCH_STAGED_H

#include "cpu/search/engine.h"

/* For tests: as a forced engine, it stages every search that can be. */
#define RF_FORCE_STAGING "staged"

enum { RF_MARKS_PER_WORD = 64 };

typedef struct rf_stage {
    rf_cpu_sink sink; /* takes the place of the search's own */
    rf_pairs_job job; /* its window is the rows in the buffer. `values` is NULL if there is none */
    int64_t height;
    int threads; /* that take the results */
    void *scratch;
} rf_stage;

/* ---- staged.c ---- */

/* Sets up `stage` if that should be faster than the plan's choice, and there is room. It then
 * changes the choice and the sink to those for the matrix. */
rf_status rf_consider_staging(rf_cpu_plan *plan, rf_stage *stage);

struct rf_cpu_search;

/* Fills the buffer with each part of the job's window in turn, and calls `take`. */
typedef rf_status (*rf_stage_fn)(rf_context *context, const rf_stage *stage, const void *argument);
rf_status rf_run_staged(struct rf_cpu_search *search, rf_stage_fn take, const void *argument);

/* ---- compact.c ---- */

/* Where matches go: to the arrays that `room` gives, or else through `buffer` to `receive`. */
typedef struct rf_match_output {
    rf_match_fn receive;
    rf_match_room_fn room;
    void *user;
    int64_t *buffer, capacity; /* three words for each of so many matches */
} rf_match_output;

typedef struct rf_match_columns {
    int64_t *i, *j;
    void *values;
} rf_match_columns;

/* A batch of `count` > 0 matches is written between these two calls. */
static inline rf_status rf_open_batch(const rf_match_output *out, int64_t count,
                                      rf_match_columns *to) {
    if (out->room)
        return out->room(out->user, count, &to->i, &to->j, &to->values) ? rf_cancelled() : RF_OK;
    *to = (rf_match_columns){out->buffer, out->buffer + count, out->buffer + 2 * count};
    return RF_OK;
}

static inline rf_status rf_close_batch(const rf_match_output *out, int64_t count,
                                       rf_match_columns to) {
    return out->receive && out->receive(out->user, count, to.i, to.j, to.values) ? rf_cancelled()
                                                                                 : RF_OK;
}

int64_t rf_compacting_bytes(int64_t pairs);

/* An rf_stage_fn for an rf_match_output, whose capacity is at least RF_LEAST_COMPACTED or all the
 * pairs. */
enum { RF_LEAST_COMPACTED = 1024 };
rf_status rf_compact_matches(rf_context *context, const rf_stage *stage, const void *output);

/* ---- top_k.c ---- */

/* For each thread. */
int64_t rf_top_k_bytes(int64_t others, int64_t k);

/* An rf_stage_fn for the rf_pairs_job whose neighbours it writes. */
rf_status rf_take_top_k(rf_context *context, const rf_stage *stage, const void *job);

#endif
