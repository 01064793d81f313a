/* Passes over the rows that find the nearest of some centres. */
#include "kmeans/kmeans.h"

rf_matrix rf_some_centres(const rf_kmeans_run *run, int64_t first, int64_t count) {
    const rf_kmeans_job *job = &run->job;
    rf_matrix all = rf_dense(job->clusters->centres, job->type, job->k, job->x.cols);
    all.space = job->x.space;
    return rf_some_rows(&all, first, count);
}

rf_pairs_job rf_search_among(const rf_kmeans_run *run, const rf_matrix *centres) {
    return (rf_pairs_job){.metric = RF_SQEUCLIDEAN,
                          .type = run->job.type,
                          .a = run->job.x,
                          .b = *centres,
                          .row_count = run->job.x.rows,
                          .stride = 1};
}

void rf_begin_stage(rf_kmeans_run *run, double start, double span) {
    run->stage_start = start;
    run->stage_span = span;
    rf_progress_begin(run->context, 0);
}

rf_status rf_pass_over_rows(rf_kmeans_run *run, const rf_matrix *centres, void *distances,
                            rf_pass_fn use, void *user) {
    enum { MOST_ROWS = 1 << 24, ROOM_SHARE = 8 };
    const rf_matrix *x = &run->job.x;
    const int64_t size = rf_type_size(run->job.type), row_bytes = ROOM_SHARE * (8 + size);
    const int64_t rows = rf_max(
        run->steps->room(run->context, rf_min(x->rows, MOST_ROWS) * row_bytes) / row_bytes, 1);
    RF_KMEANS_ARRAY(results, run, rows, 8 + (distances ? 0 : size), "the nearest centres");
    rf_pairs_job job = rf_search_among(run, centres);
    job.indices = results.memory;
    const double start = run->stage_start, per_row = run->stage_span / (double)x->rows;
    for (; job.first_row < x->rows; job.first_row += job.row_count) {
        job.row_count = rf_min(rows, x->rows - job.first_row);
        job.values =
            distances ? (char *)distances + job.first_row * size : (char *)(job.indices + rows);
        rf_begin_stage(run, start + per_row * (double)job.first_row,
                       per_row * (double)job.row_count);
        RF_TRY(rf_progress_poll(run->context));
        RF_TRY(run->backend->nearest(run->context, &job));
        RF_TRY(use(run, &job, user));
    }
    return RF_OK;
}

rf_status rf_run_on_rows(rf_kmeans_run *run, const rf_pairs_job *job, rf_kmeans_task task,
                         int64_t *changes) {
    rf_findings found;
    task.items = job->row_count;
    task.type = job->type;
    task.step = run->job.clusters->steps;
    task.rows = job->indices;
    task.values = job->values;
    RF_TRY(run->steps->run(run->context, &task, &found));
    if (found.not_finite)
        return rf_fail(RF_ERROR_DATA, "row %" PRId64 " is not finite: it holds NaN or infinity",
                       job->first_row + job->row_count - (int64_t)found.not_finite);
    *changes += (int64_t)found.changes;
    return RF_OK;
}
