/* The steps of a reduction by key on a GPU. They queue their work and return. */
#ifndef RF_CUDA_KEYED_PASSES_H
#define RF_CUDA_KEYED_PASSES_H

#include "cuda/keyed/kernels/arguments.h"
#include "cuda/runtime/launch.h"

#define RF_KEYED_KERNEL(file, symbol)                                                              \
    { .module = "keyed/" #file, .name = #symbol }

/* A kernel that comes in two kinds, and whether the second suits a job. */
#define RF_BOTH_KINDS(file, symbol)                                                                \
    { RF_KEYED_KERNEL(file, symbol), RF_KEYED_KERNEL(file, symbol##_simply) }

static inline bool rf_runs_simply(const rf_keyed_job *job) {
    return rf_is_simple(job) && !rf_is_sparse(&job->x.matrix);
}

/* For a kernel of gather.cu, with a row of threads for each of `rows`. */
static inline rf_grid rf_gather_grid(const rf_keyed_arguments *args, int64_t rows) {
    const int64_t each = rf_runs_simply(&args->job) ? RF_SIMPLE_COLUMNS : 1;
    return rf_grid_holding(rows * rf_divide_up(args->table.columns, each), RF_GATHER_THREADS);
}

/* ---- table.c ---- */

/* Sizes a table for as many of the results as `bytes` allow, with no words yet. */
rf_keyed_table rf_plan_table(const rf_keyed_job *job, int64_t bytes);

/* Moves `table`, which starts zeroed, to the next window of that plan. False after the last. */
bool rf_next_window(const rf_keyed_job *job, const rf_keyed_table *plan, rf_keyed_table *table);

rf_status rf_clear_table(rf_context *context, const rf_keyed_job *job, const rf_keyed_table *table);

/* Adds what `visit` comes to of the job's elements to the table. An extreme takes two such passes.
 */
rf_status rf_scatter(rf_context *context, rf_keyed_arguments *args);

/* Stores the results of the table's window, or marks. */
rf_status rf_finish_table(rf_context *context, const rf_keyed_arguments *args);

/* ---- sort.c ---- */

/* The memory that sorting takes, or INT64_MAX if the keys cannot be sorted. */
int64_t rf_index_bytes(const rf_keyed_job *job);

/* Sets args->index, in `memory` of that size. If `if_marked`, it is built only where *args->marked
 * is set by then. */
rf_status rf_index_keys(rf_context *context, rf_keyed_arguments *args, void *memory,
                        bool if_marked);

/* ---- device.c ---- */

/* The whole of a job whose data is on the device. Outside a capture it waits. */
rf_status rf_reduce_device_groups(rf_context *context, const rf_keyed_job *job);

#endif
