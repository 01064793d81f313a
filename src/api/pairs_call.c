/* Checking the arguments of an all-pairs call. */
#include "api/pairs_call.h"

#include <inttypes.h>

#include "api/filters.h"
#include "search/selection.h"

static rf_status validate_rows(rf_ask ask, const rf_pairs_options *options, rf_pairs_job *job) {
    const int64_t rows = job->a.rows, first = options->first_row, count = options->row_count;
    job->first_row = first;
    job->row_count = count ? count : rows;
    if (count == 0 && (first != 0 || options->rows))
        return rf_fail(RF_ERROR_ARGUMENT, "first_row and rows need a row_count");
    if (count < 0 || (!options->rows && (first < 0 || first > rows - count)))
        return rf_fail(RF_ERROR_SHAPE,
                       "%" PRId64 " rows from row %" PRId64 " were asked for, of %" PRId64, count,
                       first, rows);
    if (!options->rows)
        return RF_OK;
    if (ask != RF_ASK_NEAREST || first != 0)
        return rf_fail(RF_ERROR_ARGUMENT, "a list of rows is for rf_nearest, without first_row");
    for (int64_t r = 0; r < count; r++)
        if (options->rows[r] < 0 || options->rows[r] >= rows)
            return rf_fail(RF_ERROR_SHAPE, "row %" PRId64 " was asked for, of %" PRId64,
                           options->rows[r], rows);
    return RF_OK;
}

static rf_status validate_options(rf_ask ask, const rf_pairs_options *options, rf_pairs_job *job) {
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    job->has_cutoff = options->has_cutoff != 0;
    job->cutoff = options->cutoff;
    job->has_diagonal = options->has_diagonal != 0;
    job->diagonal = options->diagonal;
    job->stride = options->out_stride ? options->out_stride : job->b.rows;
    RF_TRY(rf_validate_filters(options->filters, job));
    if (ask == RF_ASK_MATRIX && !job->has_cutoff && rf_has_selection(&job->filters))
        return rf_fail(RF_ERROR_ARGUMENT, "the matrix of pairs takes filters only with a cut-off");
    if (ask == RF_ASK_MATCHES && !job->has_cutoff)
        return rf_fail(RF_ERROR_ARGUMENT, "matches and groups need a cut-off: set has_cutoff");
    if (job->has_cutoff && rf_is_nan(job->cutoff))
        return rf_fail(RF_ERROR_ARGUMENT, "the cut-off is NaN");
    if (job->has_diagonal && (ask != RF_ASK_MATRIX || !job->self))
        return rf_fail(RF_ERROR_ARGUMENT, "a diagonal is for rf_pairs without b");
    if (ask == RF_ASK_MATRIX && job->stride < job->b.rows)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "out_stride is %" PRId64 ", but a row has %" PRId64 " results", job->stride,
                       job->b.rows);
    return validate_rows(ask, options, job);
}

rf_status rf_pairs_validate(const rf_context *context, rf_ask ask, rf_metric metric,
                            const rf_matrix *a, const rf_matrix *b, const rf_pairs_options *options,
                            rf_pairs_job *job) {
    *job = (rf_pairs_job){.metric = metric, .type = rf_result_type(a, b), .self = !b};
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_metric(metric));
    RF_TRY(rf_validate_matrix(a, "a", &job->a));
    job->b = job->a;
    if (b)
        RF_TRY(rf_validate_matrix(b, "b", &job->b));
    RF_TRY(rf_validate_comparable(&job->a, &job->b));
    RF_TRY(rf_validate_elements(metric, &job->a, "a"));
    RF_TRY(rf_validate_elements(metric, &job->b, "b"));
    const rf_base *base = rf_base_of(&job->b);
    if (base && base->metric != metric)
        return rf_fail(RF_ERROR_ARGUMENT, "the base was prepared for another metric");
    return validate_options(ask, options ? options : &(rf_pairs_options){0}, job);
}
