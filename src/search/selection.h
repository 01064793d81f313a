/* Which pairs a search keeps, by the caller's rf_filters. Both C and CUDA compile this.
 *
 * Inside the library those are called the job's selection, since "filter" names an engine. Rows i
 * and j count within the whole matrices. A job with a cut-off for each row has `has_cutoff` set,
 * and the farthest value for `cutoff`. */
#ifndef RF_SEARCH_SELECTION_H
#define RF_SEARCH_SELECTION_H

#include "core/job.h"

RF_INLINE bool rf_has_selection(const rf_filters *filters) {
    return filters->allow || filters->within.a || filters->across.a || filters->cutoffs;
}

RF_INLINE bool rf_is_allowed(const rf_filters *filters, int64_t j) {
    return !filters->allow || filters->allow[j];
}

RF_INLINE bool rf_keys_meet(const rf_filters *filters, int64_t i, int64_t j) {
    return (!filters->within.a || filters->within.a[i] == filters->within.b[j]) &&
           (!filters->across.a || filters->across.a[i] != filters->across.b[j]);
}

/* Whether the pair counts, whatever its value. A row whose cut-off is NaN meets nothing. */
RF_INLINE bool rf_is_selected(const rf_filters *filters, int64_t i, int64_t j) {
    return rf_is_allowed(filters, j) && rf_keys_meet(filters, i, j) &&
           (!filters->cutoffs || !rf_is_nan(filters->cutoffs[i]));
}

/* The farthest rounded value that row i may have. It is never NaN, so it serves as a threshold. */
RF_INLINE double rf_cutoff_of(const rf_pairs_job *job, int64_t i) {
    if (!job->filters.cutoffs)
        return job->has_cutoff ? job->cutoff : rf_farthest_value(job->metric);
    const double cutoff = job->filters.cutoffs[i];
    return rf_is_nan(cutoff) ? -rf_farthest_value(job->metric) : rf_round_to(job->type, cutoff);
}

/* Whether a pair with this rounded value is a match, or may be a neighbour. */
RF_INLINE bool rf_qualifies(const rf_pairs_job *job, int64_t i, int64_t j, double value) {
    return rf_passes(job->metric, value, rf_cutoff_of(job, i)) &&
           rf_is_selected(&job->filters, i, j);
}

/* rf_matrix_entry, for a job that may have a selection. */
RF_INLINE double rf_selected_entry(const rf_pairs_job *job, int64_t i, int64_t j, double value) {
    const bool left_out = job->has_cutoff && !rf_qualifies(job, i, j, value);
    return left_out && !(job->has_diagonal && i == j) ? 0 : rf_matrix_entry(job, i, j, value);
}

/* Makes a place of the job's matrix, which was filled as if there were no selection, obey it. */
RF_INLINE void rf_select_entry(const rf_pairs_job *job, int64_t row, int64_t j) {
    const int64_t place = row * job->stride + j;
    rf_store(
        job->values, job->type, place,
        rf_selected_entry(job, job->first_row + row, j, rf_load(job->values, job->type, place)));
}

/* The same filters for matrices that start at these rows of the whole ones. */
RF_INLINE rf_filters rf_selection_from(rf_filters filters, int64_t i, int64_t j) {
#define RF_SKIP(array, rows) ((array) = (array) ? (array) + (rows) : NULL)
    RF_SKIP(filters.within.a, i), RF_SKIP(filters.across.a, i), RF_SKIP(filters.cutoffs, i);
    RF_SKIP(filters.within.b, j), RF_SKIP(filters.across.b, j), RF_SKIP(filters.allow, j);
#undef RF_SKIP
    return filters;
}

#endif
