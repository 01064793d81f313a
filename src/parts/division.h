/* What the files of this folder share. */
#ifndef RF_PARTS_DIVISION_H
#define RF_PARTS_DIVISION_H

#include "parts/parts.h"

/* ---- sets.c ---- */

/* Some rows in order of their keys, and in their own order within a key. All is on the host. */
typedef struct rf_sorted_rows {
    rf_row_list list;    /* it has no array if the rows were in order */
    const int64_t *keys; /* row n has keys[n - origin] */
    int64_t origin;
    void *fetched; /* keys from a device */
} rf_sorted_rows;

/* The host memory that sorting takes for a row, with a set of its own. */
enum { RF_SORTED_ROW_BYTES = sizeof(int64_t) + 2 * sizeof(uint32_t) + sizeof(rf_part) };

/* Sorts `count` rows from `first` on. `keys` is in the mover's space, and is for all rows. Release
 * them whether or not this succeeds. */
rf_status rf_sort_rows(rf_context *context, const rf_mover *mover, const int64_t *keys,
                       int64_t first, int64_t count, rf_sorted_rows *sorted);
void rf_release_sorted(rf_context *context, rf_sorted_rows *sorted);

/* Allocates a set for each key that A's rows have, in order. */
rf_status rf_find_sets(rf_context *context, const rf_sorted_rows *a, const rf_sorted_rows *b,
                       rf_part **sets, int64_t *count);

/* ---- divide.c ---- */

/* While a division is open, the context reports to this, which passes it on to the caller. */
typedef struct rf_scaled_progress {
    rf_progress_fn report;
    void *user;
    double from, span; /* what the running step's own progress stands for */
    double reported;
    bool cancelled;
} rf_scaled_progress;

/* The parts of a job. Each row that is asked for is in one of them. */
typedef struct rf_division {
    rf_context *context;
    const rf_searcher *searcher;
    rf_pairs_job job;
    rf_scaled_progress progress;
    rf_part *parts; /* NULL if the job is not divided */
    int64_t count;
    rf_sorted_rows a, b; /* `a` is zeroed if it would equal `b` */
    bool a_is_b, by_sets;
    uint32_t *placed[2]; /* the lists of A and B, if they were allocated by the mover */
} rf_division;

/* Starts a division, and says whether any rows of A are worth dividing. Close it in any case. */
rf_status rf_open_division(rf_division *division, rf_context *context, const rf_searcher *searcher,
                           const rf_pairs_job *job, bool *pays);

/* Makes a part of each set, or one of the allowed rows, for these rows of A. */
rf_status rf_divide_rows(rf_division *division, int64_t first, int64_t count);

/* Joins parts that are not worth a call each, and brings the lists to the data's space. Says
 * whether every part has room. */
rf_status rf_finish_division(rf_division *division, bool *fits);

void rf_close_division(rf_division *division);

/* A part's rows, for the host to read. */
rf_row_list rf_rows_of_a(const rf_division *division, rf_part part);
rf_row_list rf_rows_of_b(const rf_division *division, rf_part part);

/* Roughly the terms of one of the job's pairs, and what it costs beside them. */
static inline double rf_pair_terms(const rf_pairs_job *job) {
    enum { PAIR = 32, ENTRY = 4 };
    const rf_matrix *b = &job->b;
    return PAIR +
           (rf_is_sparse(b) ? ENTRY * (double)b->entries / (double)b->rows : (double)b->cols);
}

/* ---- part.c ---- */

/* A part as a job of its own, which has no outputs yet. */
typedef struct rf_part_job {
    rf_pairs_job job;
    rf_row_list a, b; /* in the data's space */
    const void *blocks[4];
} rf_part_job;

/* The most memory that the part takes, with any neighbours. */
double rf_part_bytes(const rf_division *division, rf_part part);

/* Close it whether or not this succeeds. A part without rows of B gets only its lists. */
rf_status rf_open_part(rf_context *context, const rf_division *division, rf_part part,
                       rf_part_job *opened);
void rf_close_part(rf_context *context, const rf_division *division, rf_part_job *opened);

/* ---- run.c ---- */

/* It may be called on any thread, with a context that is that thread's alone. */
typedef rf_status (*rf_part_fn)(rf_context *context, rf_part part, const rf_part_job *opened,
                                void *argument);

/* Opens each part and calls `search` on it, until one fails. Progress is reported as going from
 * `from` to `to`. */
rf_status rf_run_parts(rf_division *division, double from, double to, rf_part_fn search,
                       void *argument);

#endif
