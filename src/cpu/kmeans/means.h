/* Running sums of each centre's rows, which a step updates by just the rows that have moved. A sum
 * is a ball, so nothing drifts unseen, and a mean that it cannot round is left to the back end. */
#ifndef RF_CPU_KMEANS_MEANS_H
#define RF_CPU_KMEANS_MEANS_H

#include "core/context.h"

/* Each thread adds what it meets to a table of its own. A centre's sum is that of all tables. */
typedef struct rf_running_sums {
    rf_context *context;
    rf_matrix x, centres;
    int64_t tables;
    int64_t pitch;   /* doubles for a centre in a table */
    double *sums;    /* [table][centre][vector of columns][high, low, radius] */
    int64_t *counts; /* [table][centre], with `count_pitch` to a table */
    int64_t count_pitch;
    int32_t *summed; /* the centre that each row is in, or -1 */
} rf_running_sums;

/* Leaves `sums->sums` NULL if they would take more than half of the room. Otherwise that is all
 * there is to release. */
rf_status rf_open_running_sums(rf_context *context, const rf_pairs_job *job, rf_running_sums *sums);

/* As `move` of rf_kmeans_steps. */
rf_status rf_move_by_running_sums(rf_running_sums *sums, const int64_t *labels, int64_t *stamps,
                                  int64_t step, bool *all_moved);

#endif
