/* Reductions by key: matrices and arrays become a job with a row for each key. */
#include "api/call.h"
#include "api/reduction.h"
#include "keyed/keys.h"

static rf_status validate_keys(const rf_keys *keys, int64_t length, int64_t width,
                               rf_extent *extent, int64_t *count) {
    RF_TRY(rf_require_zero(keys->reserved, sizeof keys->reserved, "keys"));
    if (!rf_is_known_type(keys->type) || !rf_is_integer(keys->type))
        return rf_fail(RF_ERROR_ARGUMENT, "keys must be integers");
    if (keys->count != length)
        return rf_fail(RF_ERROR_SHAPE, "there are %" PRId64 " keys for an axis of length %" PRId64,
                       keys->count, length);
    if (keys->groups < 0 || __builtin_mul_overflow(keys->groups, width, count))
        return rf_fail(RF_ERROR_ARGUMENT, "%" PRId64 " groups are not possible", keys->groups);
    return rf_validate_array(keys->data, "keys", 1, length, 0, rf_type_size(keys->type), extent);
}

/* Completes a job that has its inputs and their sizes, and runs it. */
static rf_status run(rf_context *context, rf_reduction reduction, const rf_reduce_options *options,
                     void *values, int64_t *indices, rf_keyed_job *job) {
    const rf_matrix *x = &job->x.matrix;
    rf_extent keys, outputs[2];
    int64_t count;
    RF_TRY(rf_validate_reduction(reduction, x->type, options, &job->type));
    RF_TRY(validate_keys(options->keys, job->length, job->width, &keys, &count));
    RF_TRY(rf_validate_results(reduction, job->type, count, values, indices, outputs));
    for (const rf_extent *out = outputs; out < outputs + 2; out++) {
        RF_TRY(rf_validate_apart(*out, keys, "the keys"));
        RF_TRY(rf_validate_clear_of(*out, &job->x, "x"));
        if (options->weights)
            RF_TRY(rf_validate_clear_of(*out, &job->weights, "the weights"));
    }
    job->reduction = reduction;
    job->formula = options->weights           ? RF_FORMULA_WEIGHTED_MEAN
                   : rf_is_extreme(reduction) ? RF_FORMULA_SUM
                                              : rf_reduction_formula(reduction);
    job->skip_nan = options->skip_nan && !rf_is_integer(x->type);
    job->keys = options->keys->data;
    job->key_type = options->keys->type;
    job->groups = options->keys->groups;
    job->ddof = options->ddof;
    job->values = values;
    job->indices = reduction >= RF_ARGMIN ? indices : NULL;
    if (count == 0)
        return x->space == RF_HOST ? rf_check_keys(context, job) : RF_OK;
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, x->space, 0));
    return rf_call_end(&call, call.backend->reduce_by_key(context, job));
}

static rf_status validate_over(rf_over over) {
    if (over != RF_ROWS && over != RF_COLUMNS)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "keys go with RF_COLUMNS, for a key in each row, or RF_ROWS");
    return RF_OK;
}

int64_t rf_count_by_key(const rf_matrix *x, const rf_reduce_options *options) {
    const bool across = options->over == RF_ROWS;
    int64_t count;
    if (validate_over(options->over) ||
        validate_keys(options->keys, across ? x->cols : x->rows, across ? x->rows : x->cols,
                      &(rf_extent){0}, &count))
        return -1;
    return count;
}

rf_status rf_reduce_by_key(rf_context *context, rf_reduction reduction, const rf_matrix *x,
                           const rf_reduce_options *options, void *values, int64_t *indices) {
    rf_keyed_job job = {0};
    RF_TRY(rf_validate_matrix(x, "x", &job.x.matrix));
    RF_TRY(validate_over(options->over));
    const bool across = options->over == RF_ROWS;
    job.length = across ? x->cols : x->rows;
    job.width = across ? x->rows : x->cols;
    job.inner = across ? 1 : job.width;
    job.transposed = across && rf_is_sparse(x);
    if (across && !job.transposed) {
        const rf_matrix transposed = rf_transposed(x);
        RF_TRY(rf_validate_view(&transposed, "x", &job.x.matrix));
    }
    if (options->weights)
        RF_TRY(rf_unfold_weights(options->weights, 2, (int64_t[]){x->rows, x->cols}, x->space,
                                 across ? 1 : 2, &job.weights));
    return run(context, reduction, options, values, indices, &job);
}

rf_status rf_reduce_axis_by_key(rf_context *context, rf_reduction reduction, const rf_array *x,
                                uint64_t axes, const rf_reduce_options *options, void *values,
                                int64_t *indices) {
    if (axes == 0 || axes & (axes - 1))
        return rf_fail(RF_ERROR_ARGUMENT, "keys lie along one axis");
    rf_keyed_job job = {0};
    RF_TRY(rf_unfold(x, "x", ~axes, false, &job.x));
    job.length = job.x.matrix.rows;
    job.width = job.x.matrix.cols;
    job.inner = rf_length_after(x, axes);
    if (options->weights)
        RF_TRY(
            rf_unfold_weights(options->weights, x->rank, x->shape, x->space, ~axes, &job.weights));
    return run(context, reduction, options, values, indices, &job);
}
