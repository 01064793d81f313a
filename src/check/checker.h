/* What the rf_check_ functions share. Each computes the right result through the public API, from
 * host views of its inputs, and compares the caller's with it. */
#ifndef RF_CHECK_CHECKER_H
#define RF_CHECK_CHECKER_H

#include "check/terms.h"
#include "convert/host_call.h"

typedef struct rf_check_spec {
    rf_type type;
    const rf_matrix *found;
    rf_allow_fn allow; /* NULL: the entries are copies, and are allowed nothing */
    const void *subject;
    int64_t depth; /* about how many terms an entry has */
    /* The cut-off and diagonal that turn right values into entries, or NULL. */
    const rf_pairs_job *rules;
} rf_check_spec;

/* Starts a report on `entries` entries. If `found` has another number, that is the whole verdict.
 */
rf_status rf_report_begin(rf_context *context, rf_report *report, int64_t entries,
                          const rf_matrix *found);

/* Adds to the report the entries from `first` on, whose right values are those of `right` in
 * row-major order. Successive calls go up through the entries. */
rf_status rf_judge_values(rf_context *context, const rf_check_spec *spec, const rf_matrix *right,
                          int64_t first, rf_report *report);

/* Adds every entry. The job's `indices` and `values` are the right ones. */
rf_status rf_judge_indices(rf_context *context, const rf_reduce_job *job, const int64_t *found,
                           rf_report *report);

/* Writes the right values of rows `first` up to `first + count` of a result, without gaps. */
typedef rf_status (*rf_compute_fn)(rf_context *context, const void *argument, int64_t first,
                                   int64_t count, void *values);

/* How many rows of a rows x cols result rf_check_windows holds at a time. */
int64_t rf_check_window(const rf_context *context, rf_type type, int64_t rows, int64_t cols);

/* Fills in the report on a rows x cols result. `spec.found` may be on the device. `compute` is
 * called at least once, so it may be left to check the operation's arguments. */
rf_status rf_check_windows(rf_host_call *host_call, rf_check_spec spec, int64_t rows, int64_t cols,
                           rf_compute_fn compute, const void *argument, rf_report *report);

#endif
