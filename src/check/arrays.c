/* rf_check_fill and rf_check_convert. */
#include "check/checker.h"

static rf_status compute_fill(rf_context *context, const void *argument, int64_t first,
                              int64_t count, void *values) {
    const rf_fill_job *job = argument;
    const rf_matrix out = rf_dense(values, job->type, count, job->cols);
    return rf_fill_rows(context, &out, first, job->start, job->step, job->row_step);
}

rf_status rf_check_fill(rf_context *context, rf_type type, int64_t rows, int64_t cols, double start,
                        double step, double row_step, const rf_matrix *found, rf_report *report) {
    if (rows < 0 || cols < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "the shape of the fill is negative");
    const rf_fill_job job = {.type = type,
                             .rows = rows,
                             .cols = cols,
                             .start = start,
                             .step = step,
                             .row_step = row_step};
    const rf_check_spec spec = {type, found, rf_allow_filling, .subject = &job};
    RF_HOST_CALL(host_call, context);
    return rf_check_windows(host_call, spec, rows, cols, compute_fill, &job, report);
}

/* The subject is the result type. */
static rf_allowance allow_weighting(rf_context *context, const void *subject, int64_t entry,
                                    double result, rf_required required) {
    (void)context, (void)entry, (void)required;
    return rf_allow_weighted(*(const rf_type *)subject, result);
}

/* A sparse matrix is converted, and compared with, as it is stored. */
rf_status rf_check_convert(rf_context *context, const rf_matrix *x,
                           const rf_convert_options *options, const rf_matrix *found,
                           rf_report *report) {
    RF_HOST_CALL(host_call, context);
    rf_convert_options asked = options ? *options : (rf_convert_options){0};
    rf_matrix theirs, right;
    RF_TRY(rf_fetch_matrix(host_call, found, "found", &theirs));
    RF_TRY(rf_fetch_matrix(host_call, x, "x", &right));
    asked.type = asked.type ? asked.type : rf_result_type(x, NULL);
    asked.dense = 0;
    void *values =
        rf_host_call_allocate(host_call, rf_is_sparse(x) ? x->entries : x->rows * x->cols,
                              rf_type_size(asked.type), "the right result");
    if (!values)
        return RF_ERROR_MEMORY;
    rf_host_call_stage(host_call, 0, 1, 2);
    RF_TRY(rf_convert(context, &right, &asked, values, NULL));
    right = rf_is_sparse(x) ? rf_csr(values, asked.type, x->rows, x->cols, x->storage,
                                     right.row_offsets, right.col_indices, x->entries)
                            : rf_dense(values, asked.type, x->rows, x->cols);

    RF_TRY(rf_report_begin(context, report, x->rows * x->cols, &theirs));
    const rf_check_spec spec = {asked.type, &theirs,
                                asked.weights || asked.tfidf ? allow_weighting : NULL,
                                .subject = &asked.type};
    rf_host_call_stage(host_call, 1, 1, 2);
    return report->verdict == RF_WRONG ? RF_OK : rf_judge_values(context, &spec, &right, 0, report);
}
