/* rf_check_reduce and rf_check_indices. */
#include "check/checker.h"

/* A reduction's arguments, on the host. */
typedef struct reduction_call {
    rf_matrix x;
    rf_reduce_options options;
    rf_reduce_job job; /* the same, for reading its terms */
} reduction_call;

static rf_status fetch_call(rf_host_call *host_call, rf_reduction reduction, const rf_matrix *x,
                            const rf_reduce_options *options, reduction_call *call) {
    RF_TRY(rf_fetch_matrix(host_call, x, "x", &call->x));
    call->options = options ? *options : (rf_reduce_options){0};
    RF_TRY(rf_require_plain_reduction(&call->options, "a check"));
    rf_segments segments;
    RF_TRY(rf_find_segments(&call->x, &call->options, &segments));
    const void *offsets = segments.offsets;
    if (call->options.over == RF_SEGMENTS)
        RF_TRY(rf_fetch_array(host_call, x->space, &offsets, segments.count + 1, sizeof(int64_t),
                              "offsets"));
    segments.offsets = call->options.offsets = offsets;
    call->job = (rf_reduce_job){.reduction = reduction,
                                .type = rf_result_type(x, NULL),
                                .x = call->x,
                                .segments = segments,
                                .skip_nan = call->options.skip_nan != 0,
                                .ddof = call->options.ddof};
    return RF_OK;
}

static rf_status turn_columns_into_rows(rf_host_call *host_call, reduction_call *call) {
    const rf_matrix *x = &call->x;
    if (call->options.over != RF_COLUMNS)
        return RF_OK;
    if (!rf_is_sparse(x)) {
        call->job.x = rf_transposed(x);
        return RF_OK;
    }
    static const char PURPOSE[] = "the transposed matrix";
    void *data = rf_host_call_allocate(host_call, x->entries, rf_type_size(x->type), PURPOSE);
    void *offsets = rf_host_call_allocate(host_call, x->cols + 1, sizeof(int64_t), PURPOSE);
    void *indices = rf_host_call_allocate(host_call, x->entries, sizeof(int64_t), PURPOSE);
    if (!data || !offsets || !indices)
        return RF_ERROR_MEMORY;
    call->job.x = rf_csr(data, x->type, x->cols, x->rows, x->storage, offsets, indices, x->entries);
    return rf_transpose(host_call->context, x, data, offsets, indices);
}

/* All the results are one row. */
static rf_status compute(rf_context *context, const void *argument, int64_t first, int64_t count,
                         void *values) {
    (void)first, (void)count;
    const reduction_call *call = argument;
    /* The values of argmin and argmax are those of min and max. */
    const rf_reduction reduction = call->job.reduction;
    return rf_reduce(context,
                     reduction == RF_ARGMIN   ? RF_MIN
                     : reduction == RF_ARGMAX ? RF_MAX
                                              : reduction,
                     &call->x, &call->options, values, NULL);
}

rf_status rf_check_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                          const rf_reduce_options *options, const rf_matrix *found,
                          rf_report *report) {
    RF_HOST_CALL(host_call, context);
    reduction_call call;
    RF_TRY(fetch_call(host_call, reduction, x, options, &call));
    RF_TRY(turn_columns_into_rows(host_call, &call));
    const int64_t count = call.job.segments.count;
    const rf_check_spec spec = {call.job.type, found,
                                rf_is_extreme(reduction) ? NULL : rf_allow_reduction, &call.job,
                                .depth = call.job.segments.total / rf_max(count, 1)};
    return rf_check_windows(host_call, spec, 1, count, compute, &call, report);
}

rf_status rf_check_indices(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                           const rf_reduce_options *options, const int64_t *found, int64_t count,
                           rf_space space, rf_report *report) {
    if (reduction != RF_ARGMIN && reduction != RF_ARGMAX)
        return rf_fail(RF_ERROR_ARGUMENT, "only RF_ARGMIN and RF_ARGMAX give indices");
    RF_HOST_CALL(host_call, context);
    rf_matrix indices = rf_dense(found, RF_I64, 1, count);
    reduction_call call;
    RF_TRY(rf_fetch_array(host_call, space, &indices.data, count, sizeof *found, "found"));
    RF_TRY(fetch_call(host_call, reduction, x, options, &call));
    rf_reduce_job *job = &call.job;
    const int64_t entries = job->segments.count;
    job->values =
        rf_host_call_allocate(host_call, entries, rf_type_size(job->type), "the right values");
    job->indices = rf_host_call_allocate(host_call, entries, sizeof(int64_t), "the right indices");
    if (!job->values || !job->indices)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_reduce(context, reduction, &call.x, &call.options, job->values, job->indices));
    RF_TRY(turn_columns_into_rows(host_call, &call));
    RF_TRY(rf_report_begin(context, report, entries, &indices));
    return entries == count ? rf_judge_indices(context, job, indices.data, report) : RF_OK;
}
