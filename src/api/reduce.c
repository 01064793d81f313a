/* rf_reduce, rf_reduce_axes and rf_mask: options become segments. */
#include "api/call.h"
#include "api/reduction.h"

int64_t rf_reduce_count(const rf_matrix *x, const rf_reduce_options *options) {
    options = options ? options : &rf_default_reduce_options;
    rf_matrix view;
    rf_segments segments;
    if (rf_validate_view(x, "x", &view) || rf_find_segments(&view, options, &segments))
        return -1;
    return options->keys ? rf_count_by_key(&view, options) : segments.count;
}

static rf_status start_job(rf_reduction reduction, rf_type elements,
                           const rf_reduce_options *options, void *values, int64_t *indices,
                           rf_reduce_job *job) {
    *job = (rf_reduce_job){.reduction = reduction,
                           .skip_nan = options->skip_nan && !rf_is_integer(elements),
                           .ddof = options->ddof,
                           .values = values};
    job->indices = reduction >= RF_ARGMIN ? indices : NULL;
    return rf_validate_reduction(reduction, elements, options, &job->type);
}

/* Checks the outputs, and hands the job to a back end. */
static rf_status run(rf_context *context, const rf_reduce_job *job, rf_extent offsets) {
    rf_extent outputs[2];
    RF_TRY(rf_validate_results(job->reduction, job->type, job->segments.count, job->values,
                               job->indices, outputs));
    for (const rf_extent *out = outputs; out < outputs + 2; out++) {
        if (out->begin == out->end)
            continue;
        RF_TRY(rf_validate_apart(*out, offsets, "the offsets"));
        RF_TRY(job->array ? rf_validate_clear_of(*out, job->array, "x")
                          : rf_validate_apart_from(*out, &job->x, "x"));
        if (job->weights)
            RF_TRY(rf_validate_clear_of(*out, job->weights, "the weights"));
    }
    if (job->segments.count == 0)
        return RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, job->x.space, 0));
    return rf_call_end(&call, call.backend->reduce(context, job));
}

/* Columns become rows. A sum of everything may go in any order, so it follows the memory. */
static bool is_read_transposed(const rf_reduce_job *job, rf_over over) {
    const rf_matrix *x = &job->x;
    const bool any_order = over == RF_WHOLE && !rf_is_extreme(job->reduction);
    return !rf_is_sparse(x) &&
           (over == RF_COLUMNS || (any_order && x->row_stride == 1 && x->col_stride != 1));
}

rf_status rf_reduce(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                    const rf_reduce_options *options, void *values, int64_t *indices) {
    options = options ? options : &rf_default_reduce_options;
    RF_TRY(rf_require(context, "context"));
    if (options->keys)
        return rf_reduce_by_key(context, reduction, x, options, values, indices);
    RF_TRY(rf_require(x, "x"));
    rf_reduce_job job;
    rf_extent offsets;
    rf_matrix view;
    RF_TRY(rf_validate_matrix(x, "x", &view));
    RF_TRY(start_job(reduction, x->type, options, values, indices, &job));
    RF_TRY(rf_validate_segments(&view, options, &job.segments, &offsets));
    job.x = view;
    job.by_column = rf_is_sparse(x) && options->over == RF_COLUMNS;
    const bool transposed = is_read_transposed(&job, options->over);
    if (transposed) {
        view = rf_transposed(&view);
        (void)rf_validate_view(&view, "x", &job.x); /* the same elements, so it is valid */
    }
    rf_unfolding weights;
    if (options->weights) {
        RF_TRY(rf_unfold_weights(options->weights, 2, (int64_t[]){x->rows, x->cols}, x->space,
                                 transposed ? 1 : 2, &weights));
        job.weights = &weights;
    }
    return run(context, &job, offsets);
}

rf_status rf_reduce_axes(rf_context *context, rf_reduction reduction, const rf_array *x,
                         uint64_t axes, const rf_reduce_options *options, void *values,
                         int64_t *indices) {
    options = options ? options : &rf_default_reduce_options;
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_axes(x, axes, options));
    if (options->keys)
        return rf_reduce_axis_by_key(context, reduction, x, axes, options, values, indices);
    rf_reduce_job job;
    rf_unfolding array, weights;
    RF_TRY(rf_unfold(x, "x", axes, !rf_is_extreme(reduction) && !options->weights, &array));
    RF_TRY(start_job(reduction, x->type, options, values, indices, &job));
    job.x = array.matrix;
    job.array = rf_is_plain(&array) ? NULL : &array;
    job.segments = (rf_segments){job.x.rows, job.x.cols, job.x.rows * job.x.cols, NULL};
    if (options->weights) {
        RF_TRY(rf_unfold_weights(options->weights, x->rank, x->shape, x->space, axes, &weights));
        job.weights = &weights;
    }
    return run(context, &job, (rf_extent){0});
}

rf_status rf_mask(rf_context *context, const rf_matrix *x, const rf_reduce_options *options,
                  const int64_t *indices, void *out) {
    options = options ? options : &rf_default_reduce_options;
    rf_mask_job job = {.by_column = options->over == RF_COLUMNS, .indices = indices, .out = out};
    rf_extent offsets, out_extent, index_extent;
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_validate_matrix(x, "x", &job.x));
    RF_TRY(rf_require_plain_reduction(options, "a mask"));
    RF_TRY(rf_validate_segments(&job.x, options, &job.segments, &offsets));
    job.type = rf_result_type(x, NULL);
    RF_TRY(rf_validate_array(out, "out", 1, job.segments.total, 0, rf_type_size(job.type),
                             &out_extent));
    RF_TRY(rf_validate_apart(out_extent, offsets, "the offsets"));
    RF_TRY(rf_validate_apart_from(out_extent, &job.x, "x"));
    RF_TRY(rf_validate_array(indices, "indices", 1, job.segments.count, 0, sizeof *indices,
                             &index_extent));
    RF_TRY(rf_validate_apart(out_extent, index_extent, "the indices"));
    if (job.segments.total == 0)
        return RF_OK;

    rf_call call;
    RF_TRY(rf_call_begin(&call, context, x->space, 0));
    return rf_call_end(&call, call.backend->mask(context, &job));
}
