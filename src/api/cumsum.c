/* rf_cumsum and rf_cumsum_axes. */
#include "api/call.h"
#include "api/reduction.h"
#include "scan/job.h"

/* Completes a job that has its input and its segments, and runs it. */
static rf_status run(rf_context *context, const rf_reduce_options *options, rf_extent offsets,
                     void *out, rf_scan_job *job) {
    const rf_matrix *x = &job->x.matrix;
    if (options->keys || options->weights)
        return rf_fail(RF_ERROR_ARGUMENT, "a prefix sum takes no keys or weights");
    rf_reduce_options sum = *options;
    sum.exclusive = 0;
    RF_TRY(rf_validate_reduction(RF_SUM, x->type, &sum, &job->type));
    rf_extent extent;
    RF_TRY(
        rf_validate_array(out, "out", 1, x->rows * x->cols, 0, rf_type_size(job->type), &extent));
    RF_TRY(rf_validate_apart(extent, offsets, "the offsets"));
    RF_TRY(rf_validate_clear_of(extent, &job->x, "x"));
    job->skip_nan = options->skip_nan && !rf_is_integer(x->type);
    job->exclusive = options->exclusive != 0;
    job->out = out;
    if (x->rows == 0 || x->cols == 0)
        return RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, x->space, 0));
    return rf_call_end(&call, call.backend->cumsum(context, job));
}

static rf_status validate_cover(const rf_segments *segments, rf_space space) {
    if (!segments->offsets || (space == RF_DEVICE && segments->count > 0))
        return RF_OK;
    const bool readable = space == RF_HOST;
    const int64_t first = readable ? segments->offsets[0] : 0;
    const int64_t last = readable ? segments->offsets[segments->count] : 0;
    if (first != 0 || last != segments->total)
        return rf_fail(RF_ERROR_DATA,
                       "the offsets of a prefix sum must cover every element, from 0 to %" PRId64
                       ", but they run from %" PRId64 " to %" PRId64,
                       segments->total, first, last);
    return RF_OK;
}

rf_status rf_cumsum(rf_context *context, const rf_matrix *x, const rf_reduce_options *options,
                    void *out) {
    options = options ? options : &rf_default_reduce_options;
    rf_scan_job job = {.width = 1};
    rf_extent offsets;
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_matrix(x, "x", &job.x.matrix));
    RF_TRY(rf_validate_segments(&job.x.matrix, options, &job.segments, &offsets));
    RF_TRY(validate_cover(&job.segments, x->space));
    if (options->over == RF_COLUMNS) {
        job.segments = (rf_segments){1, x->rows, x->rows, NULL};
        job.width = x->cols;
    }
    return run(context, options, offsets, out, &job);
}

rf_status rf_cumsum_axes(rf_context *context, const rf_array *x, uint64_t axes,
                         const rf_reduce_options *options, void *out) {
    options = options ? options : &rf_default_reduce_options;
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_axes(x, axes, options));
    const uint64_t before = (axes - 1) & ~axes, through = axes | before;
    if (through & (through + 1))
        return rf_fail(RF_ERROR_ARGUMENT, "the axes of a prefix sum must be neighbours");
    rf_scan_job job = {0};
    RF_TRY(rf_unfold(x, "x", axes, false, &job.x));
    const int64_t length = job.x.matrix.cols, size = job.x.matrix.rows * length;
    job.width = axes && size ? rf_length_after(x, axes) : 1;
    if (job.width > 1)
        RF_TRY(rf_unfold(x, "x", ~through, false, &job.x));
    const int64_t steps = size / job.width;
    job.segments = (rf_segments){size ? steps / length : 0, length, steps, NULL};
    return run(context, options, (rf_extent){0}, out, &job);
}
