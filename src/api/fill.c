#include <limits.h>

#include "api/call.h"

static const int64_t INDEX_LIMIT = (int64_t)1 << 53;

/* The powers of two that a sum's terms span: all are multiples of 2^low, and below 2^high. */
typedef struct span {
    int low, high;
} span;

/* Takes in x * n, for every whole n from 0 to `most`. Integers only: the caller's floating-point
 * environment is still in force. */
static void span_add(span *bits, double x, int64_t most) {
    const rf_unpacked term = rf_unpack(x);
    if (term.mantissa == 0 || most == 0)
        return;
    const int length = 128 - rf_leading_zeros(term.mantissa) - rf_leading_zeros((uint64_t)most);
    bits->low = (int)rf_min(bits->low, term.exponent + rf_trailing_zeros(term.mantissa));
    bits->high = (int)rf_max(bits->high, term.exponent + length);
}

/* Three terms add at most two bits, and the sum must fit 53 bits and the range of a double. */
static bool is_plain(const rf_fill_job *job) {
    span bits = {INT_MAX / 2, INT_MIN / 2};
    span_add(&bits, job->start, 1);
    span_add(&bits, job->step, job->cols - 1);
    span_add(&bits, job->row_step, job->first_row + job->rows - 1);
    return bits.high + 2 - bits.low <= 53 && bits.high + 2 <= 1024;
}

rf_status rf_fill_rows(rf_context *context, const rf_matrix *out, int64_t first_row, double start,
                       double step, double row_step) {
    rf_matrix view;
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_view(out, "out", &view));
    if (rf_is_sparse(&view) || view.type != rf_result_type(&view, NULL))
        return rf_fail(RF_ERROR_ARGUMENT, "fill writes dense f32 or f64 only");
    if (view.col_stride != 1 || view.row_stride < view.cols)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "fill needs a column stride of 1 and a row stride of at least %" PRId64
                       ", not %" PRId64 " and %" PRId64,
                       view.cols, view.col_stride, view.row_stride);
    if (!rf_is_finite(start) || !rf_is_finite(step) || !rf_is_finite(row_step))
        return rf_fail(RF_ERROR_ARGUMENT, "fill needs a finite start and steps, not %g, %g and %g",
                       start, step, row_step);
    if (view.rows == 0 || view.cols == 0)
        return RF_OK;
    if (first_row < 0 || first_row > INDEX_LIMIT - view.rows || view.cols > INDEX_LIMIT)
        return rf_fail(RF_ERROR_ARGUMENT, "fill counts rows and columns from 0 to 2^53 only");
    rf_fill_job job = {.type = view.type,
                       .space = view.space,
                       .first_row = first_row,
                       .rows = view.rows,
                       .cols = view.cols,
                       .stride = view.row_stride,
                       .start = start,
                       .step = step,
                       .row_step = row_step,
                       .out = (void *)view.data};
    job.plain = is_plain(&job);

    rf_call call;
    RF_TRY(rf_call_begin(&call, context, view.space, 0));
    return rf_call_end(&call, call.backend->fill(context, &job));
}

rf_status rf_fill(rf_context *context, const rf_matrix *out, double start, double step,
                  double row_step) {
    return rf_fill_rows(context, out, 0, start, step, row_step);
}
