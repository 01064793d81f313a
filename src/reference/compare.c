/* Two rows side by side, and the calls that are just that: paired and the accumulator. */
#include "exact/own_terms.h"
#include "reference/entries.h"

/* Walks the stored elements of one row. Past the last, `col` is the number of columns. */
typedef struct row_cursor {
    const rf_matrix *x;
    int64_t row, entry, end, col;
} row_cursor;

static inline void settle(row_cursor *at) {
    if (at->entry == at->end)
        at->col = at->x->cols;
    else
        at->col = rf_is_sparse(at->x) ? rf_entry_column(at->x, at->entry) : at->entry;
}

static row_cursor start_of(const rf_matrix *x, int64_t row) {
    row_cursor at = {x, row, 0, x->cols, 0};
    if (rf_is_sparse(x)) {
        at.entry = rf_row_start(x, row);
        at.end = rf_row_start(x, row + 1);
    }
    settle(&at);
    return at;
}

/* The element in column `col`, which the cursor has not passed; then the cursor is past it. */
static inline double take(row_cursor *at, int64_t col) {
    if (at->col != col)
        return 0;
    const double x = rf_is_sparse(at->x) ? rf_load(at->x->data, at->x->type, at->entry)
                                         : rf_element(at->x, at->row, col);
    at->entry++;
    settle(at);
    return x;
}

double rf_reference_compare(rf_context *context, rf_metric metric, rf_type type, const rf_matrix *a,
                            int64_t i, const rf_matrix *b, int64_t j) {
    const rf_metric_traits traits = rf_traits(metric);
    const rf_formula formula = rf_formula_of(traits);
    const bool maximum = traits.combine == RF_COMBINE_MAX, wide = type == RF_F64;
    if (rf_interrupted(context))
        return rf_nan();
    rf_combined greatest = {0};
    rf_superacc superacc;
    rf_scratch scratch;
    rf_superacc_clear(&superacc, formula);
    row_cursor left = start_of(a, i), right = start_of(b, j);
    for (int64_t col, count = 1; (col = rf_min(left.col, right.col)) < a->cols; count++) {
        const double x = take(&left, col), y = take(&right, col);
        if (maximum)
            rf_combine(traits, &greatest, x, y, wide);
        else
            rf_superacc_add_term(&superacc, metric, x, y);
        if (count % RF_CARRY_INTERVAL == 0)
            rf_superacc_carry(&superacc, formula);
        if (rf_interrupted_at(context, count))
            return rf_nan();
    }
    return maximum ? rf_round_combined(traits, greatest, 0, wide, wide).value
                   : rf_superacc_round(&superacc, formula, type, 0, 0, &scratch);
}

static void compare_row(rf_context *context, const void *argument, int64_t row) {
    const rf_paired_job *job = argument;
    rf_store(job->values, job->type, row,
             rf_reference_compare(context, job->metric, job->type, &job->a,
                                  job->a.rows == 1 ? 0 : row, &job->b, job->b.rows == 1 ? 0 : row));
}

rf_status rf_reference_paired(rf_context *context, const rf_paired_job *job) {
    rf_progress_begin(context, job->rows);
    return rf_reference_each(context, job->rows, job->a.cols, compare_row, job);
}

/* What `take` will leave out of an integer beyond 2^53. */
static double remainder_in(const row_cursor *at, int64_t col) {
    return at->col == col ? rf_element_remainder(at->x, at->row, col) : 0;
}

static rf_status add_row(rf_context *context, rf_superacc *superacc, const rf_matrix *a,
                         const rf_matrix *b, int64_t row) {
    row_cursor left = start_of(a, row), right = start_of(b ? b : a, row);
    for (int64_t col, count = 1; (col = rf_min(left.col, right.col)) < a->cols; count++) {
        const double x_rest = remainder_in(&left, col), x = take(&left, col);
        const double y_rest = remainder_in(&right, col), y = take(&right, col);
        if (b)
            rf_superacc_add_pair(superacc, RF_FORMULA_DOT, x, y);
        else
            rf_superacc_add(superacc, RF_FORMULA_SUM, x);
        if (rf_is_finite(x) && rf_is_finite(y)) {
            rf_fixed_add_product(superacc->sum, x_rest, b ? y : 1, 0);
            rf_fixed_add_product(superacc->sum, x, b ? y_rest : 0, 0);
            rf_fixed_add_product(superacc->sum, x_rest, b ? y_rest : 0, 0);
        }
        if (count % RF_CARRY_INTERVAL == 0)
            rf_superacc_carry(superacc, RF_FORMULA_SUM);
        RF_TRY(rf_progress_poll_at(context, count));
    }
    rf_superacc_carry(superacc, RF_FORMULA_SUM); /* a dot product has the same one sum */
    return RF_OK;
}

rf_status rf_reference_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                                  rf_superacc *superacc) {
    rf_progress_begin(context, a->rows);
    for (int64_t row = 0; row < a->rows; row++) {
        RF_TRY(add_row(context, superacc, a, b, row));
        rf_progress_add(context, 1);
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}
