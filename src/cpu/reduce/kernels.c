/* The entry points: each describes its job as a fold, and picks the way to walk the data. */

#include "cpu/reduce/read.h"

/* Whether a column's elements are closer in memory than a row's. */
static bool is_column_major(const rf_matrix *x) {
    return !rf_is_sparse(x) && x->rows > 1 && x->cols > 1 && x->row_stride != 0 &&
           imaxabs(x->row_stride) < imaxabs(x->col_stride);
}

static rf_segments rows_of(int64_t rows, int64_t cols) {
    return (rf_segments){.count = rows, .length = cols, .total = rows * cols};
}

static bool are_rows(const rf_segments *segments, const rf_matrix *x) {
    return !segments->offsets && segments->length == x->cols;
}

static bool is_whole(const rf_segments *segments) {
    return !segments->offsets && segments->count == 1;
}

static rf_layout layout_of(const rf_fold *fold) {
    const rf_matrix *a = fold->x, *b = fold->x + fold->operands - 1;
    if (rf_is_sparse(a) && rf_is_sparse(b))
        return fold->operands == 1 ? RF_ENTRIES : RF_ENTRY_PAIRS;
    if (fold->operands == 1 && !fold->segments.offsets && fold->segments.length == 1 &&
        fold->segments.total > 1)
        return RF_SINGLES;
    if (rf_is_sparse(a) || rf_is_sparse(b) || !are_rows(&fold->segments, a))
        return RF_ALONG;
    if (a->cols == 1 && rf_is_flat(a) && rf_is_flat(b))
        return RF_ACROSS;
    const bool across = (is_column_major(a) && (is_column_major(b) || b->row_stride == 0)) ||
                        (is_column_major(b) && a->row_stride == 0);
    return across ? RF_ACROSS : RF_ALONG;
}

static bool is_contiguous(const rf_fold *fold, const rf_matrix *x) {
    if (fold->layout == RF_ACROSS)
        return x->row_stride == 1;
    if (rf_is_sparse(x))
        return fold->layout == RF_ENTRIES;
    return rf_is_flat(x) || (x->col_stride == 1 && are_rows(&fold->segments, x));
}

/* Sets the layout, and whether and how the operands are read in place. */
static void choose_walk(rf_fold *fold) {
    fold->layout = layout_of(fold);
    fold->direct = fold->extreme || !fold->skip_nan;
    for (int k = 0; k < fold->operands; k++) {
        const rf_matrix *x = &fold->x[k];
        fold->direct &= x->type == fold->type && is_contiguous(fold, x);
        fold->gap[k] = rf_is_sparse(x) ? 0 : x->row_stride - x->cols;
    }
    const int64_t length = fold->segments.offsets ? 0 : fold->segments.length;
    if (fold->layout == RF_ALONG && fold->direct && length > 0 && length < rf_lanes_of(fold->type))
        fold->layout = RF_TINY_ROWS;
}

/* A sum of everything does not depend on the order, so it is read in the order of memory. */
static void read_in_memory_order(rf_fold *fold) {
    for (int k = 0; k < fold->operands; k++)
        if (!is_column_major(&fold->x[k]))
            return;
    for (int k = 0; k < fold->operands; k++)
        fold->x[k] = rf_transposed(&fold->x[k]);
}

static rf_status reduce(rf_context *context, const rf_reduce_job *job) {
    if (job->by_column)
        return rf_reduce_sparse_columns(context, job);
    rf_fold fold = {.context = context,
                    .x = {job->x, job->x},
                    .operands = 1,
                    .segments = job->segments,
                    .extreme = rf_is_extreme(job->reduction),
                    .maximum = rf_seeks_maximum(job->reduction),
                    .skip_nan = job->skip_nan,
                    .formula = rf_reduction_formula(job->reduction),
                    .ddof = job->ddof,
                    .type = job->type,
                    .values = job->values,
                    .indices = job->indices};
    if (!rf_is_sparse(&job->x) && job->x.cols == 1 && !rf_is_flat(&job->x)) {
        fold.x[0] = rf_transposed(&job->x); /* the same order, in one strided row */
    } else if (is_whole(&job->segments) && !fold.extreme) {
        read_in_memory_order(&fold);
    } else if (is_whole(&job->segments) && is_column_major(&job->x)) {
        fold.segments = rows_of(job->x.rows, job->x.cols);
        fold.one_result = true;
    }
    choose_walk(&fold);
    return rf_fold_run(&fold);
}

static rf_status paired(rf_context *context, const rf_paired_job *job) {
    rf_fold fold = {.context = context,
                    .x = {job->a, job->b},
                    .operands = 2,
                    .segments = rows_of(job->rows, job->a.cols),
                    .formula = rf_metric_formula(job->metric),
                    .type = job->type,
                    .values = job->values};
    choose_walk(&fold);
    return rf_fold_run(&fold);
}

static rf_status accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                            rf_superacc *superacc) {
    const int64_t total = a->rows * a->cols;
    const bool squares = rf_are_integer_squares(a, b);
    rf_fold fold = {.context = context,
                    .x = {*a, b ? *b : *a},
                    .operands = b && !squares ? 2 : 1,
                    .segments = rows_of(1, total),
                    .formula = squares ? RF_FORMULA_NORM
                               : b     ? RF_FORMULA_DOT
                                       : RF_FORMULA_SUM,
                    .type = rf_result_type(a, b)};
    if (b && rf_is_sparse(a) && rf_is_sparse(b))
        fold.segments = rows_of(a->rows, a->cols);
    read_in_memory_order(&fold);
    choose_walk(&fold);
    return rf_fold_accumulate(&fold, superacc);
}

const rf_fold_kernels RF_ISA(rf_fold) = {reduce, paired, rf_fill_matrix, accumulate};
