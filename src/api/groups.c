/* Groups of matching rows, by union-find in the caller's array: no pair is kept. A row's link is -1
 * until it has a match, and afterwards never points to a higher row. */
#include "api/groups.h"

#include "api/filters.h"
#include "api/naming.h"
#include "api/pairs_call.h"
#include "cpu/cpu.h"
#include "cpu/search/distinct.h"
#include "search/selection.h"

static int64_t find_root(int64_t *link, int64_t row) {
    if (link[row] < 0)
        link[row] = row;
    while (link[row] != row) {
        link[row] = link[link[row]];
        row = link[row];
    }
    return row;
}

static int join(void *link, int64_t count, const int64_t *i, const int64_t *j, const void *values) {
    (void)values;
    for (int64_t m = 0; m < count; m++) {
        const int64_t left = find_root(link, i[m]), right = find_root(link, j[m]);
        ((int64_t *)link)[rf_max(left, right)] = rf_min(left, right);
    }
    return 0;
}

static rf_status validate_output(const rf_matrix *a, const int64_t *groups) {
    rf_matrix view;
    rf_extent extent;
    RF_TRY(rf_validate_view(a, "a", &view));
    RF_TRY(rf_validate_array(groups, "groups", 1, view.rows, 0, sizeof *groups, &extent));
    return rf_validate_apart_from(extent, &view, "a");
}

rf_status rf_groups_by(__typeof__(rf_matches) *search, rf_context *context, rf_metric metric,
                       const rf_matrix *a, const rf_pairs_options *options, int64_t *groups) {
    RF_TRY(validate_output(a, groups));
    for (int64_t row = 0; row < a->rows; row++)
        groups[row] = -1;
    RF_TRY(search(context, metric, a, NULL, options, join, groups));
    for (int64_t row = 0; row < a->rows; row++)
        if (groups[row] >= 0)
            groups[row] = groups[groups[row]]; /* lower rows already point at their roots */
    return RF_OK;
}

/* ---- Rows that repeat: one of each class is compared ---- */

/* Whatever a row matches, its copies do. They match each other only if it passes the cut-off with
 * itself, which no metric promises. The classes' groups come first in the caller's array, and no
 * row's class is above the row, so they can be spread in place from the end. */
static void spread_groups(const rf_pairs_job *job, const rf_distinct *rows, const void *own_values,
                          int64_t *groups) {
    fenv_t callers;
    rf_environment_enter(&callers);
    const double cutoff = rf_round_to(job->type, job->cutoff);
    for (int64_t row = job->a.rows - 1; row >= 0; row--) {
        const int64_t class = rows->class_of[row], first = rows->first[class];
        const bool alone = rows->next[first] < 0 ||
                           !rf_passes(job->metric, rf_load(own_values, job->type, class), cutoff);
        groups[row] = groups[class] >= 0 ? rows->first[groups[class]] : alone ? -1 : first;
    }
    rf_environment_leave(&callers);
}

static rf_status group_classes(rf_context *context, const rf_pairs_job *job,
                               const rf_distinct *rows, const rf_pairs_options *options,
                               int64_t *groups) {
    const rf_matrix *classes = &rows->matrix;
    void *own_values =
        rf_allocate(context, classes->rows, (size_t)rf_type_size(job->type), "the distinct rows");
    rf_status status = own_values ? rf_paired(context, job->metric, classes, classes, own_values)
                                  : RF_ERROR_MEMORY;
    if (status == RF_OK)
        status = rf_groups_by(rf_matches, context, job->metric, classes, options, groups);
    if (status == RF_OK)
        spread_groups(job, rows, own_values, groups);
    rf_release(context, own_values);
    return status;
}

/* Sets `done` unless few rows repeat, or anything fails: a search of all rows may need less memory,
 * and names the right row in its message. */
static rf_status group_repeats(rf_context *context, const rf_pairs_job *job,
                               const rf_pairs_options *options, int64_t *groups, bool *done) {
    rf_distinct rows;
    fenv_t callers;
    rf_environment_enter(&callers);
    rf_progress_begin(context, 0);
    rf_status status =
        rf_find_distinct(context, &job->a, (rf_range){0, job->a.rows}, job->a.rows, &rows);
    rf_environment_leave(&callers);
    if (rows.copy)
        status = group_classes(context, job, &rows, options, groups);
    *done = rows.copy && status == RF_OK;
    rf_release_distinct(context, &rows);
    return status == RF_CANCELLED ? status : RF_OK;
}

rf_status rf_groups(rf_context *context, rf_metric metric, const rf_matrix *a,
                    const rf_pairs_options *options, int64_t *groups) {
    rf_pairs_job job;
    bool done = false;
    RF_TRY(validate_output(a, groups));
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATCHES, metric, a, NULL, options, &job));
    RF_TRY(rf_validate_apart_from_filters(rf_extent_of(groups, a->rows, sizeof *groups), &job));
    /* The reference stays plain, a window's rows meet only those after them, and a selection may
     * tell equal rows apart. */
    if (job.a.space == RF_HOST && context->host_backend == &rf_cpu_backend && !options->row_count &&
        !rf_has_selection(&job.filters))
        RF_TRY(group_repeats(context, &job, options, groups, &done));
    if (!done)
        RF_TRY(rf_groups_by(rf_links, context, metric, a, options, groups));
    return rf_name_rows(context, rf_naming_base(&job.a), RF_HOST, groups, job.a.rows);
}
