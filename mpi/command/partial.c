#include "partial.h"

#include "api/call.h"
#include "api/validate.h"

enum { FILTER_BATCH = 8192 }; /* elements that are copied without their NaNs at a time */

partial *partials_create(rf_context *context, int64_t count) {
    partial *partials = rf_allocate(context, count, sizeof *partials, "partial results");
    for (int64_t p = 0; partials && p < count; p++)
        partials[p] = (partial){.extreme = rf_no_extreme()};
    return partials;
}

static void offer_extreme(const reduction_job *job, partial *into, rf_extreme found,
                          double remainder) {
    const rf_extreme best = rf_choose_rounded(into->extreme, found, into->remainder - remainder,
                                              rf_seeks_maximum(job->kind));
    if (best.index == found.index)
        into->remainder = remainder;
    into->extreme = best;
}

static rf_status add_extreme(const reduction_job *job, partial *into, const rf_matrix *x,
                             int64_t first, int64_t row_step) {
    const bool maximum = rf_seeks_maximum(job->kind);
    const rf_reduce_options whole = {.skip_nan = job->options->skip_nan};
    int64_t at;
    RF_TRY(rf_reduce(job->context, maximum ? RF_ARGMAX : RF_ARGMIN, x, &whole, NULL, &at));
    if (at < 0)
        return RF_OK;
    const int64_t row = at / x->cols, col = at % x->cols;
    const rf_extreme found = {rf_element(x, row, col), first + row * row_step + col};
    offer_extreme(job, into, found, rf_element_remainder(x, row, col));
    return RF_OK;
}

/* The exact sum of the elements, or of their squares. */
static rf_status accumulate(rf_context *context, const rf_matrix *x, bool squares,
                            rf_superacc *sum) {
    rf_matrix view;
    rf_call call;
    rf_superacc_clear(sum, RF_FORMULA_SUM);
    RF_TRY(rf_validate_view(x, "x", &view));
    RF_TRY(rf_call_begin(&call, context, RF_HOST, 0));
    return rf_call_end(&call,
                       call.backend->accumulate(context, &view, squares ? &view : NULL, sum));
}

/* Lays the sums out as rf_superacc_add would. Only the plain sum tells NaN from infinity. */
static rf_status superacc_of(const reduction_job *job, const rf_matrix *x, rf_superacc *superacc) {
    rf_superacc squares;
    RF_TRY(accumulate(job->context, x, job->kind == RF_NORM, superacc));
    if (job->kind == RF_NORM && superacc->seen)
        return accumulate(job->context, x, false, superacc);
    if (job->kind != RF_VAR && job->kind != RF_STD)
        return RF_OK;
    RF_TRY(accumulate(job->context, x, true, &squares));
    superacc->sum[1] = squares.sum[0];
    return RF_OK;
}

static void add_superacc(const reduction_job *job, partial *into, const rf_superacc *superacc,
                         int64_t count) {
    rf_superacc_merge(&into->superacc, superacc, rf_reduction_formula(job->kind));
    into->count += count;
}

static rf_status add_all_but_nan(const reduction_job *job, partial *into, const rf_matrix *x) {
    double numbers[FILTER_BATCH];
    int64_t count = 0, left = x->rows * x->cols;
    for (int64_t row = 0; row < x->rows; row++)
        for (int64_t col = 0; col < x->cols; col++) {
            numbers[count] = rf_element(x, row, col);
            count += !rf_is_nan(numbers[count]);
            left--;
            if (count == FILTER_BATCH || (count > 0 && left == 0)) {
                rf_superacc superacc;
                RF_TRY(superacc_of(job, (rf_matrix[]){rf_dense(numbers, RF_F64, 1, count)},
                                   &superacc));
                add_superacc(job, into, &superacc, count);
                count = 0;
            }
        }
    return RF_OK;
}

rf_status partial_add(const reduction_job *job, partial *into, const rf_matrix *x, int64_t first,
                      int64_t row_step) {
    if (x->rows == 0 || x->cols == 0)
        return RF_OK;
    if (rf_is_extreme(job->kind))
        return add_extreme(job, into, x, first, row_step);
    /* A sum may go in any order, so it follows the memory. */
    const rf_matrix view = x->rows > 1 && x->row_stride < x->col_stride ? rf_transposed(x) : *x;
    rf_superacc superacc;
    RF_TRY(superacc_of(job, &view, &superacc));
    if (job->options->skip_nan && (superacc.seen & RF_SAW_NAN))
        return add_all_but_nan(job, into, &view);
    add_superacc(job, into, &superacc, x->rows * x->cols);
    return RF_OK;
}

static void merge_partials(void *into, const void *from, const void *setting) {
    const reduction_job *job = setting;
    partial *left = into;
    const partial *right = from;
    if (rf_is_extreme(job->kind))
        offer_extreme(job, left, right->extreme, right->remainder);
    else
        add_superacc(job, left, &right->superacc, right->count);
}

void partials_merge(const reduction_job *job, partial *partials, int64_t count) {
    communicator_merge(partials, (int)count, sizeof *partials, merge_partials, job);
}

void partial_finish(const reduction_job *job, const partial *from, int64_t place) {
    rf_scratch scratch;
    rf_store(job->values, job->type, place,
             rf_is_extreme(job->kind)
                 ? from->extreme.value
                 : rf_superacc_round(&from->superacc, rf_reduction_formula(job->kind), job->type,
                                     from->count, job->options->ddof, &scratch));
    if (job->indices)
        job->indices[place] = from->extreme.index;
}
