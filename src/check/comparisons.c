/* rf_check_paired and rf_check_pairs. */
#include "api/pairs_call.h"
#include "check/checker.h"
#include "search/selection.h"

static rf_status measure_rows(rf_host_call *host_call, rf_type type, const rf_matrix *x,
                              const rf_length **lengths) {
    rf_length *each =
        rf_host_call_allocate(host_call, x->rows, sizeof *each, "the lengths of the rows");
    if (!each)
        return RF_ERROR_MEMORY;
    for (int64_t row = 0; row < x->rows; row++)
        RF_TRY(rf_row_length(host_call->context, type, x, row, &each[row]));
    *lengths = each;
    return RF_OK;
}

/* `b` may be NULL: `a` with itself. */
static rf_status fetch_comparison(rf_host_call *host_call, rf_metric metric, const rf_matrix *a,
                                  const rf_matrix *b, rf_comparison *job) {
    *job = (rf_comparison){.metric = metric, .type = rf_result_type(a, b)};
    RF_TRY(rf_validate_metric(metric));
    if (rf_subtracts_means(metric))
        return rf_fail(RF_ERROR_ARGUMENT,
                       "%s cannot be checked: its error depends on how the means are taken out. "
                       "Check the cosine of the rows less their means",
                       rf_metric_name(metric));
    RF_TRY(rf_fetch_matrix(host_call, a, "a", &job->a));
    job->b = job->a;
    if (b) {
        RF_TRY(rf_fetch_matrix(host_call, b, "b", &job->b));
        RF_TRY(rf_validate_comparable(a, b));
    }
    if (!rf_normalises(metric))
        return RF_OK;
    RF_TRY(measure_rows(host_call, job->type, &job->a, &job->a_lengths));
    job->b_lengths = job->a_lengths;
    return b ? measure_rows(host_call, job->type, &job->b, &job->b_lengths) : RF_OK;
}

/* All the results are one row. */
static rf_status compute_paired(rf_context *context, const void *argument, int64_t first,
                                int64_t count, void *values) {
    (void)first, (void)count;
    const rf_comparison *job = argument;
    return rf_paired(context, job->metric, &job->a, &job->b, values);
}

rf_status rf_check_paired(rf_context *context, rf_metric metric, const rf_matrix *a,
                          const rf_matrix *b, const rf_matrix *found, rf_report *report) {
    RF_HOST_CALL(host_call, context);
    rf_comparison job;
    RF_TRY(rf_require(b, "b"));
    RF_TRY(fetch_comparison(host_call, metric, a, b, &job));
    job.paired = true;
    const rf_check_spec spec = {job.type, found, rf_allow_comparison, &job, .depth = job.a.cols};
    return rf_check_windows(host_call, spec, 1, a->rows == 1 ? b->rows : a->rows, compute_paired,
                            &job, report);
}

/* The values before any cut-off: an entry may have crossed that by rounding. */
static rf_status compute_pairs(rf_context *context, const void *argument, int64_t first,
                               int64_t count, void *values) {
    const rf_pairs_job *job = argument;
    const rf_pairs_options rows = {.first_row = job->first_row + first, .row_count = count};
    return rf_pairs(context, job->metric, job->self ? &job->b : &job->a, job->self ? NULL : &job->b,
                    &rows, values);
}

rf_status rf_check_pairs(rf_context *context, rf_metric metric, const rf_matrix *a,
                         const rf_matrix *b, const rf_pairs_options *options,
                         const rf_matrix *found, rf_report *report) {
    RF_HOST_CALL(host_call, context);
    rf_pairs_options asked = options ? *options : (rf_pairs_options){0};
    rf_comparison job;
    rf_pairs_job rules;
    asked.out_stride = 0;
    RF_TRY(fetch_comparison(host_call, metric, a, b, &job));
    RF_TRY(rf_pairs_validate(context, RF_ASK_MATRIX, metric, &job.a, b ? &job.b : NULL, &asked,
                             &rules));
    if (rf_has_selection(&rules.filters))
        return rf_fail(RF_ERROR_ARGUMENT, "a matrix with filters, or with a cut-off for each row, "
                                          "cannot be checked: check it without them");
    rules.cutoff = rf_round_to(rules.type, rules.cutoff);
    rules.diagonal = rf_round_to(rules.type, rules.diagonal);
    job.first_row = rules.first_row;
    const rf_check_spec spec = {job.type, found, rf_allow_comparison, &job, job.a.cols, &rules};

    const int64_t rows = rules.row_count, cols = job.b.rows;
    rf_base *base = NULL;
    /* Several windows share a prepared base, unless it might crowd a memory limit. */
    if (rf_check_window(context, job.type, rows, cols) < rows && !rf_base_of(&job.b) &&
        context->host_memory.limit == 0) {
        RF_TRY(rf_prepare(context, metric, &job.b, &base));
        rules.b = *rf_base_matrix(base);
    }
    const rf_status status =
        rf_check_windows(host_call, spec, rows, cols, compute_pairs, &rules, report);
    rf_base_destroy(base);
    return status;
}
