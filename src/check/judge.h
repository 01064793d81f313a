/* Comparing entries with the right ones, and filling in the report. Host data only. */
#ifndef RF_CHECK_JUDGE_H
#define RF_CHECK_JUDGE_H

#include "check/terms.h"
#include "core/context.h"

typedef struct rf_check_spec {
    rf_type type;
    const rf_matrix *found;
    rf_allow_fn allow; /* NULL: the entries are copies, and are allowed nothing */
    const void *subject;
    int64_t depth; /* about how many terms an entry has */
    /* The cut-off and diagonal that turn right values into entries, or NULL. */
    const rf_pairs_job *rules;
} rf_check_spec;

/* Starts a report. False if the counts differ, which is the whole verdict. */
bool rf_report_begin(rf_report *report, int64_t entries, int64_t found_entries, bool all_zero);

rf_status rf_is_all_zero(rf_context *context, const rf_matrix *x, bool *all_zero);

/* Adds to the report the entries from `first` on, whose right values are those of `right` in
 * row-major order. Successive calls go up through the entries. */
rf_status rf_judge_values(rf_context *context, const rf_check_spec *spec, const rf_matrix *right,
                          int64_t first, rf_report *report);

/* Adds every entry. The job's `indices` and `values` are the right ones. */
rf_status rf_judge_indices(rf_context *context, const rf_reduce_job *job, const int64_t *found,
                           rf_report *report);

#endif
