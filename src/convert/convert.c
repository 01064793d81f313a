/* rf_convert: a change of type, storage or column weights. */
#include <inttypes.h>

#include "convert/errand.h"

enum { TASK_ELEMENTS = 1 << 18 };

typedef struct conversion {
    rf_context *context;
    rf_matrix x;
    rf_convert_options options;
    void *out;
    int64_t task_rows;
    _Atomic int64_t overflow; /* INT64_MAX: none */
} conversion;

/* x * weight, fit to be rounded to `type`. An f64 product can land on the midpoint of two f32
 * values that the exact product only lies beside; one step toward the exact product undoes that.
 * A midpoint has at most 25 of a double's 53 bits. */
RF_INLINE double weigh(double x, double weight, rf_type type) {
    const double product = x * weight;
    if (type == RF_F64 || rf_bits(product) & ((1 << 28) - 1) || product == 0 ||
        !rf_is_finite(product))
        return product;
    const double error = fma(x, weight, -product);
    if (error == 0)
        return product;
    return rf_from_bits((error > 0) == (product > 0) ? rf_bits(product) + 1 : rf_bits(product) - 1);
}

static void note_overflow(conversion *job, int64_t place) {
    int64_t known = job->overflow;
    while (place < known && !atomic_compare_exchange_weak(&job->overflow, &known, place))
        continue;
}

static void convert_row(conversion *job, int64_t row) {
    const rf_matrix x = job->x;
    const rf_convert_options options = job->options;
    const bool sparse = rf_is_sparse(&x);
    const int64_t first = sparse ? rf_row_start(&x, row) : 0;
    const int64_t end = sparse ? rf_row_start(&x, row + 1) : x.cols;
    const int64_t size = rf_type_size(options.type);
    if (sparse && options.dense)
        memset((char *)job->out + row * x.cols * size, 0, (size_t)(x.cols * size));
    for (int64_t k = first; k < end; k++) {
        const int64_t col = sparse ? rf_entry_column(&x, k) : k, place = row * x.cols + col;
        const double element =
            rf_load(x.data, x.type, sparse ? k : row * x.row_stride + k * x.col_stride);
        const double value = rf_round_to(
            options.type,
            options.weights ? weigh(element, options.weights[col], options.type) : element);
        if (!rf_is_finite(value) && rf_is_finite(element))
            note_overflow(job, place);
        rf_store(job->out, options.type, options.dense ? place : k, value);
    }
}

static void convert_some(void *argument, int64_t task, int worker) {
    (void)worker;
    conversion *job = argument;
    const int64_t first = task * job->task_rows, end = rf_min(first + job->task_rows, job->x.rows);
    for (int64_t row = first; row < end; row++)
        convert_row(job, row);
    rf_progress_add(job->context, end - first);
}

static rf_status validate_options(const rf_matrix *x, rf_convert_options *options) {
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    options->type = options->type ? options->type : rf_result_type(x, NULL);
    options->dense = options->dense || !rf_is_sparse(x);
    if (options->type != RF_F32 && options->type != RF_F64)
        return rf_fail(RF_ERROR_ARGUMENT, "a conversion gives f32 or f64 only");
    /* Any other weight would change the zeros that sparse storage implies. */
    for (int64_t col = 0; options->weights && col < x->cols; col++)
        if (!(options->weights[col] > 0 && rf_is_finite(options->weights[col])))
            return rf_fail(RF_ERROR_DATA, "weight %" PRId64 " is %g, not positive and finite", col,
                           options->weights[col]);
    return RF_OK;
}

static rf_status convert(rf_errand *errand, const rf_matrix *x, const rf_convert_options *options,
                         void *out, int64_t *overflow) {
    conversion job = {.context = errand->context, .options = *options, .overflow = INT64_MAX};
    RF_TRY(rf_fetch_matrix(errand, x, "x", &job.x));
    RF_TRY(validate_options(&job.x, &job.options));
    const int64_t count = job.options.dense ? x->rows * x->cols : x->entries;
    rf_parcel parcel;
    RF_TRY(rf_parcel_open(errand, x, out, count, rf_type_size(job.options.type), "out", &parcel));
    RF_TRY(rf_validate_apart(parcel.extent, rf_extent_of(options->weights, x->cols, sizeof(double)),
                             "the weights"));
    job.out = parcel.host;
    if (count > 0) {
        job.task_rows = TASK_ELEMENTS / rf_divide_up(count, x->rows) + 1;
        rf_progress_begin(job.context, x->rows);
        RF_TRY(rf_parallel(job.context, job.context->threads, rf_divide_up(x->rows, job.task_rows),
                           convert_some, &job));
    }
    if (overflow)
        *overflow = job.overflow == INT64_MAX ? -1 : job.overflow;
    return rf_parcel_send(errand, &parcel);
}

rf_status rf_convert(rf_context *context, const rf_matrix *x, const rf_convert_options *options,
                     void *out, int64_t *overflow) {
    rf_errand errand;
    RF_TRY(rf_errand_begin(&errand, context));
    return rf_errand_end(
        &errand, convert(&errand, x, options ? options : &(rf_convert_options){0}, out, overflow));
}
