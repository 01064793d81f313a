
#include "api/base.h"
#include "api/integers.h"

static rf_status compare(const rf_call *call, const rf_paired_job *job) {
    RF_TRY(rf_follow_changes(call, &job->a));
    RF_TRY(rf_follow_changes(call, &job->b));
    RF_TRY(rf_require_doubles(call, &job->a, "a", 0, job->a.rows));
    RF_TRY(rf_require_doubles(call, &job->b, "b", 0, job->b.rows));
    return call->backend->paired(call->context, job);
}

rf_status rf_paired(rf_context *context, rf_metric metric, const rf_matrix *a, const rf_matrix *b,
                    void *values) {
    rf_paired_job job = {.metric = metric, .type = rf_result_type(a, b), .values = values};
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_metric(metric));
    RF_TRY(rf_validate_matrix(a, "a", &job.a));
    RF_TRY(rf_validate_matrix(b, "b", &job.b));
    RF_TRY(rf_validate_comparable(a, b));
    RF_TRY(rf_validate_elements(metric, a, "a"));
    RF_TRY(rf_validate_elements(metric, b, "b"));
    if (a->rows != b->rows && a->rows != 1 && b->rows != 1)
        return rf_fail(RF_ERROR_SHAPE,
                       "paired needs equal numbers of rows, or one row: the shapes are %" PRId64
                       " x %" PRId64 " and %" PRId64 " x %" PRId64,
                       a->rows, a->cols, b->rows, b->cols);
    job.rows = a->rows == 1 ? b->rows : a->rows;
    if (a->rows < job.rows)
        job.a.row_stride = 0;
    if (b->rows < job.rows)
        job.b.row_stride = 0;
    rf_extent extent;
    RF_TRY(rf_validate_array(values, "values", 1, job.rows, 0, rf_type_size(job.type), &extent));
    RF_TRY(rf_validate_apart_from(extent, &job.a, "a"));
    RF_TRY(rf_validate_apart_from(extent, &job.b, "b"));
    if (job.rows == 0)
        return RF_OK;

    rf_call call;
    RF_TRY(rf_call_begin(&call, context, a->space, 0));
    return rf_call_end(&call, compare(&call, &job));
}
