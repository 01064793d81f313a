/* rf_reduce and rf_mask: options become segments. */

#include "api/call.h"

static const rf_reduce_options WHOLE = {.over = RF_WHOLE};

static rf_status validate_offsets(const rf_segments *segments) {
    int64_t previous = 0;
    for (int64_t s = 0; s <= segments->count; previous = segments->offsets[s++]) {
        const int64_t offset = segments->offsets[s];
        if (offset < 0 || offset > segments->total)
            return rf_fail(RF_ERROR_DATA,
                           "offset %" PRId64 " is %" PRId64 ", outside the matrix's 0 to %" PRId64,
                           s, offset, segments->total);
        if (offset < previous)
            return rf_fail(RF_ERROR_DATA,
                           "offsets must not decrease, but offset %" PRId64 " is %" PRId64
                           " after %" PRId64,
                           s, offset, previous);
    }
    return RF_OK;
}

/* The checked inputs of either call. */
typedef struct inputs {
    rf_matrix x;
    rf_segments segments;
    rf_extent offsets;
} inputs;

static rf_status validate_inputs(const rf_context *context, const rf_matrix *x,
                                 const rf_reduce_options *options, inputs *in) {
    *in = (inputs){0};
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_matrix(x, "x", &in->x));
    RF_TRY(rf_find_segments(&in->x, options, &in->segments));
    if (options->over != RF_SEGMENTS)
        return RF_OK;
    RF_TRY(rf_validate_array(options->offsets, "offsets", 1, options->segments + 1, 0,
                             sizeof(int64_t), &in->offsets));
    return x->space == RF_HOST ? validate_offsets(&in->segments) : RF_OK;
}

static rf_status validate_output(const inputs *in, const void *out, const char *name, int64_t count,
                                 int64_t size, rf_extent *extent) {
    RF_TRY(rf_validate_array(out, name, 1, count, 0, size, extent));
    RF_TRY(rf_validate_apart(*extent, in->offsets, "the offsets"));
    return rf_validate_apart_from(*extent, &in->x, "x");
}

int64_t rf_reduce_count(const rf_matrix *x, const rf_reduce_options *options) {
    rf_matrix view;
    rf_segments segments;
    if (rf_validate_view(x, "x", &view) ||
        rf_find_segments(&view, options ? options : &WHOLE, &segments))
        return -1;
    return segments.count;
}

/* Columns become rows. A sum of everything may go in any order, so it follows the memory. */
static void orient(rf_reduce_job *job, rf_over over) {
    const rf_matrix *x = &job->x;
    if (rf_is_sparse(x)) {
        job->by_column = over == RF_COLUMNS;
        return;
    }
    const bool any_order = over == RF_WHOLE && !rf_is_extreme(job->reduction);
    if (over == RF_COLUMNS || (any_order && x->row_stride == 1 && x->col_stride != 1)) {
        const rf_matrix transposed = rf_transposed(x);
        (void)rf_validate_view(&transposed, "x", &job->x); /* the same elements, so it is valid */
    }
}

rf_status rf_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                    const rf_reduce_options *options, void *values, int64_t *indices) {
    options = options ? options : &WHOLE;
    inputs in;
    RF_TRY(validate_inputs(context, x, options, &in));
    if ((unsigned)reduction > RF_ARGMAX)
        return rf_fail(RF_ERROR_ARGUMENT, "%d is not a reduction", (int)reduction);
    if (options->ddof < 0)
        return rf_fail(RF_ERROR_ARGUMENT, "ddof is negative: %" PRId64, options->ddof);
    const bool indexed = reduction >= RF_ARGMIN;
    const int64_t count = in.segments.count;
    rf_reduce_job job = {.reduction = reduction,
                         .type = rf_result_type(x, NULL),
                         .x = in.x,
                         .segments = in.segments,
                         .skip_nan = options->skip_nan && !rf_is_integer(x->type),
                         .ddof = options->ddof,
                         .values = values,
                         .indices = indexed ? indices : NULL};
    rf_extent value_extent = {0}, index_extent = {0};
    if (values || !indexed)
        RF_TRY(
            validate_output(&in, values, "values", count, rf_type_size(job.type), &value_extent));
    if (indexed)
        RF_TRY(validate_output(&in, indices, "indices", count, sizeof *indices, &index_extent));
    RF_TRY(rf_validate_apart(value_extent, index_extent, "the other output"));
    if (count == 0)
        return RF_OK;
    orient(&job, options->over);

    rf_call call;
    RF_TRY(rf_call_begin(&call, context, x->space, 0));
    return rf_call_end(&call, call.backend->reduce(context, &job));
}

rf_status rf_mask(rf_context *context, const rf_matrix *x, const rf_reduce_options *options,
                  const int64_t *indices, void *out) {
    options = options ? options : &WHOLE;
    inputs in;
    RF_TRY(validate_inputs(context, x, options, &in));
    const rf_mask_job job = {.type = rf_result_type(x, NULL),
                             .x = in.x,
                             .segments = in.segments,
                             .by_column = options->over == RF_COLUMNS,
                             .indices = indices,
                             .out = out};
    rf_extent out_extent, index_extent;
    RF_TRY(
        validate_output(&in, out, "out", in.segments.total, rf_type_size(job.type), &out_extent));
    RF_TRY(rf_validate_array(indices, "indices", 1, in.segments.count, 0, sizeof *indices,
                             &index_extent));
    RF_TRY(rf_validate_apart(out_extent, index_extent, "the indices"));
    if (in.segments.total == 0)
        return RF_OK;

    rf_call call;
    RF_TRY(rf_call_begin(&call, context, x->space, 0));
    return rf_call_end(&call, call.backend->mask(context, &job));
}
