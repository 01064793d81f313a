/* rf_convert: a change of type, storage or column weights. */

#include "convert/tfidf.h"

enum { TASK_ELEMENTS = 1 << 17 };

static const rf_convert_options NO_OPTIONS;

typedef struct conversion {
    rf_context *context;
    rf_matrix x;
    rf_convert_options options;
    rf_weights weights;
    void *out;
    int64_t count;            /* of its elements */
    _Atomic int64_t overflow; /* INT64_MAX: none */
} conversion;

/* Whether rounding a double to f32 could break a tie. A midpoint has at most 25 of its 53 bits. */
RF_INLINE bool may_be_midpoint(double x) {
    return !(rf_bits(x) & ((1 << 28) - 1)) && x != 0 && rf_is_finite(x);
}

/* A double can land on the midpoint of two f32 values that the exact number, x + error, only lies
 * beside. One step toward the exact number undoes that. */
RF_INLINE double step_toward(double x, double error) {
    if (error == 0)
        return x;
    return rf_from_bits((error > 0) == (x > 0) ? rf_bits(x) + 1 : rf_bits(x) - 1);
}

/* x * weight, fit to be rounded to `type`. */
RF_INLINE double weigh(double x, double weight, rf_type type) {
    const double product = x * weight;
    if (type == RF_F64 || !may_be_midpoint(product))
        return product;
    return step_toward(product, fma(x, weight, -product));
}

/* The same for an integer that is x + rest. `weight` may be NULL. */
static double weigh_integer(double x, double rest, const double *weight, rf_type type) {
    if (!weight)
        return type == RF_F32 && may_be_midpoint(x) ? step_toward(x, rest) : x;
    rf_superacc superacc;
    rf_scratch scratch;
    rf_superacc_clear(&superacc, RF_FORMULA_DOT);
    rf_superacc_add_pair(&superacc, RF_FORMULA_DOT, x, *weight);
    rf_superacc_add_pair(&superacc, RF_FORMULA_DOT, rest, *weight);
    return rf_superacc_round(&superacc, RF_FORMULA_DOT, type, 0, 0, &scratch);
}

/* Columns, or CSR entries, `first` up to `end` of a row. `type` is that of the elements. */
RF_INLINE void convert_part(conversion *job, rf_type type, bool weighted, int64_t row,
                            int64_t first, int64_t end) {
    const rf_matrix x = job->x;
    const rf_convert_options options = job->options;
    const rf_weights weights = job->weights;
    const bool sparse = rf_is_sparse(&x);
    for (int64_t k = first; k < end; k++) {
        const int64_t col = sparse ? rf_entry_column(&x, k) : k, place = row * x.cols + col;
        const int64_t offset = sparse ? k : row * x.row_stride + k * x.col_stride;
        const double *weight = weighted ? weights.weight + rf_slot_of(&weights, col) : NULL;
        const double element = rf_load(x.data, type, offset);
        double value = weighted ? weigh(element, *weight, options.type) : element;
        if (rf_is_long_integer(type) && rf_is_inexact(x.data, type, offset))
            value = weigh_integer(element, rf_load_remainder(x.data, type, offset), weight,
                                  options.type);
        value = rf_round_to(options.type, value);
        if (!rf_is_finite(value) && rf_is_finite(element))
            rf_atomic_min(&job->overflow, place);
        rf_store(job->out, options.type, options.dense ? place : k, value);
    }
}

RF_INLINE void convert_part_as(conversion *job, rf_type type, int64_t row, int64_t first,
                               int64_t end) {
    if (job->weights.weight)
        convert_part(job, type, true, row, first, end);
    else
        convert_part(job, type, false, row, first, end);
}

RF_INLINE void convert_any_part(conversion *job, int64_t row, int64_t first, int64_t end) {
#define CONVERT(id, Stored, kind, result, load)                                                    \
    if (type == (id))                                                                              \
        convert_part_as(job, id, row, first, end);
    const rf_type type = job->x.type;
    if (rf_is_integer(type)) {
        RF_INTEGER_TYPES(CONVERT)
    } else {
        RF_FLOATING_TYPES(CONVERT)
    }
#undef CONVERT
}

/* A task writes a stretch of the output, wherever its rows end. */
static void convert_some(void *argument, int64_t task, int worker) {
    (void)worker;
    conversion *job = argument;
    const rf_matrix *x = &job->x;
    const int64_t from = task * TASK_ELEMENTS, to = rf_min(from + TASK_ELEMENTS, job->count);
    const int64_t size = rf_type_size(job->options.type);
    const bool dense = job->options.dense, expanding = dense && rf_is_sparse(x);
    if (expanding)
        memset((char *)job->out + from * size, 0, (size_t)((to - from) * size));
    int64_t row = dense ? from / x->cols : rf_row_of_entry(x, from, 0, x->rows);
    for (int64_t at = from; at < to; row++) {
        const int64_t origin = dense ? row * x->cols : 0;
        const int64_t next = rf_min(to, dense ? origin + x->cols : rf_row_start(x, row + 1));
        const int64_t first = expanding ? rf_find_entry(x, row, at - origin) : at - origin;
        const int64_t end = expanding ? rf_find_entry(x, row, next - origin) : next - origin;
        convert_any_part(job, row, first, end);
        at = next;
        if (rf_interrupted_at(job->context, row))
            return;
    }
    rf_progress_add(job->context, to - from);
}

static rf_status validate_options(rf_context *context, const rf_matrix *x,
                                  rf_convert_options *options) {
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    options->type = options->type ? options->type : rf_result_type(x, NULL);
    options->dense = options->dense || !rf_is_sparse(x);
    if (options->type != RF_F32 && options->type != RF_F64)
        return rf_fail(RF_ERROR_ARGUMENT, "a conversion gives f32 or f64 only");
    if (options->weights && options->tfidf)
        return rf_fail(RF_ERROR_ARGUMENT, "a conversion takes weights or tfidf, not both");
    /* Any other weight would change the zeros that sparse storage implies. */
    for (int64_t col = 0; options->weights && col < x->cols; col++) {
        RF_TRY(rf_progress_poll_at(context, col));
        if (!(options->weights[col] > 0 && rf_is_finite(options->weights[col])))
            return rf_fail(RF_ERROR_DATA, "weight %" PRId64 " is %g, not positive and finite", col,
                           options->weights[col]);
    }
    return RF_OK;
}

static rf_status find_weights(rf_host_call *host_call, const rf_matrix *x, conversion *job) {
    const rf_matrix *corpus = job->options.tfidf;
    job->weights = (rf_weights){.weight = (double *)job->options.weights}; /* only read */
    if (!corpus)
        return RF_OK;
    rf_matrix host = job->x;
    if (corpus != x)
        RF_TRY(rf_fetch_matrix(host_call, corpus, "tfidf", &host));
    RF_TRY(rf_validate_comparable(&job->x, &host));
    return rf_make_tfidf_weights(host_call, &host, &job->weights);
}

rf_status rf_convert(rf_context *context, const rf_matrix *x, const rf_convert_options *options,
                     void *out, int64_t *overflow) {
    RF_HOST_CALL(host_call, context);
    options = options ? options : &NO_OPTIONS;
    conversion job = {.context = context, .options = *options, .overflow = INT64_MAX};
    RF_TRY(rf_fetch_matrix(host_call, x, "x", &job.x));
    RF_TRY(validate_options(context, &job.x, &job.options));
    const int64_t count = job.options.dense ? x->rows * x->cols : x->entries;
    rf_host_output output;
    RF_TRY(rf_host_output_open(host_call, x, out, count, rf_type_size(job.options.type), "out",
                               &output));
    RF_TRY(rf_validate_apart(output.extent, rf_extent_of(options->weights, x->cols, sizeof(double)),
                             "the weights"));
    RF_TRY(find_weights(host_call, x, &job));
    job.out = output.host;
    job.count = count;
    rf_progress_begin(context, count);
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(count, TASK_ELEMENTS), convert_some,
                       &job));
    if (overflow)
        *overflow = job.overflow == INT64_MAX ? -1 : job.overflow;
    return rf_host_outputs_send(host_call, &output, 1);
}
