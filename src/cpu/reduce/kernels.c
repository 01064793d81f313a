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
    if (fold->nest)
        return rf_side_by_side(fold->nest, rf_type_size(fold->x->type)) > 1 ? RF_ACROSS : RF_ALONG;
    const bool metric = fold->operands == 2 && fold->formula != RF_FORMULA_WEIGHTED_MEAN;
    const rf_matrix *a = fold->x, *b = fold->x + metric; /* weights follow their elements */
    if (rf_is_sparse(a) && rf_is_sparse(b))
        return fold->operands == 1 ? RF_ENTRIES : RF_ENTRY_PAIRS;
    if (fold->operands == 1 && !fold->segments.offsets && fold->segments.length == 1 &&
        fold->segments.total > 1 && fold->result == fold->type)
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
    if (fold->nest)
        return x->col_stride == 1;
    return rf_is_flat(x) || (x->col_stride == 1 && are_rows(&fold->segments, x));
}

/* Sets the layout, and whether and how the operands are read in place. */
static void choose_walk(rf_fold *fold) {
    fold->layout = layout_of(fold);
    fold->direct = fold->extreme || !fold->skip_nan;
    for (int k = 0; k < fold->operands; k++) {
        const rf_matrix *x = &fold->x[k];
        fold->direct &= x->type == fold->type && !fold->words[k] && is_contiguous(fold, x);
        fold->gap[k] = rf_is_sparse(x) ? 0 : x->row_stride - x->cols;
    }
    fold->in_place = fold->direct && fold->nest && fold->layout == RF_ALONG;
    fold->direct &= !fold->in_place;
    fold->spreads = fold->formula == RF_FORMULA_WEIGHTED_MEAN && fold->layout == RF_ACROSS &&
                    !fold->nest && !fold->skip_nan && fold->x[0].type == fold->type &&
                    fold->x[0].row_stride == 1 && fold->x[1].row_stride == 0 && !fold->words[0] &&
                    !fold->words[1];
    fold->in_fields = fold->layout != RF_SINGLES && rf_suits_fields(fold);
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

/* ---- Reductions ---- */

static rf_fold fold_of(rf_context *context, const rf_reduce_job *job) {
    const rf_matrix *weights = job->weights ? &job->weights->matrix : NULL;
    rf_fold fold = {.context = context,
                    .x = {job->x, weights ? *weights : job->x},
                    .operands = weights ? 2 : 1,
                    .segments = job->segments,
                    .extreme = rf_is_extreme(job->reduction),
                    .maximum = rf_seeks_maximum(job->reduction),
                    .skip_nan = job->skip_nan,
                    .formula =
                        weights ? RF_FORMULA_WEIGHTED_MEAN : rf_reduction_formula(job->reduction),
                    .ddof = job->ddof,
                    .type = rf_result_type(&job->x, weights),
                    .result = job->type,
                    .values = job->values,
                    .indices = job->indices};
    for (int k = 0; weights && k < 2; k++)
        if (rf_is_long_integer(fold.x[k].type)) {
            fold.words[k] = fold.x[k].type;
            fold.x[k].type = RF_F64;
        }
    return fold;
}

/* Makes the fold's matrices those of the nest, which it keeps unless they say it all. */
static rf_status run_nest(rf_fold *fold, const rf_nest *nest) {
    const rf_loop *loops = nest->loops;
    for (int k = 0; k < 2; k++) {
        const int operand = k < fold->operands ? k : 0;
        rf_matrix *x = &fold->x[k];
        x->rows = fold->segments.count;
        x->cols = fold->segments.length;
        x->row_stride = nest->kept ? loops[nest->kept - 1].stride[operand] : x->cols;
        x->col_stride = nest->reduced ? loops[nest->kept + nest->reduced - 1].stride[operand] : 1;
    }
    fold->nest = nest->kept > 1 || nest->reduced > 1 ? nest : NULL;
    for (int a = 1; a < nest->kept; a++)
        fold->scattered |= loops[a].place > loops[a - 1].place;
    choose_walk(fold);
    return rf_fold_run(fold);
}

/* Elements in the order of their indices. For a single result whose innermost loop is not that of
 * the memory, the loops up to that one make segments of their own, which lie side by side. */
static rf_status choose_in_order(rf_context *context, const rf_reduce_job *job) {
    rf_fold fold = fold_of(context, job);
    rf_nest nest;
    (void)rf_find_nest(job->array, NULL, &fold.segments, RF_INDEX_ORDER, &nest);
    const rf_loop *last = &nest.loops[rf_max(nest.reduced - 1, 0)], *closest = last;
    for (const rf_loop *loop = nest.loops; nest.kept == 0 && loop < last; loop++)
        if (loop->stride[0] != 0 && imaxabs(loop->stride[0]) < imaxabs(closest->stride[0]))
            closest = loop;
    if (closest != last) {
        fold.segments = rows_of(fold.segments.total / closest->place, closest->place);
        fold.one_result = true;
        (void)rf_find_nest(job->array, NULL, &fold.segments, RF_INDEX_ORDER, &nest);
    }
    return run_nest(&fold, &nest);
}

/* The order of the elements changes the value of an extreme only by which zero comes first. So it
 * matters only if a result is zero, and some element is -0: the least of all, read as an integer.
 */
static rf_status mind_zeros(rf_context *context, const rf_reduce_job *job) {
    const int64_t size = rf_type_size(job->x.type), count = job->segments.count;
    if (rf_is_integer(job->x.type))
        return RF_OK;
    int64_t zero = 0, least;
    while (zero < count && rf_load(job->values, job->type, zero) != 0)
        zero++;
    if (zero == count)
        return RF_OK;
    rf_reduce_job search = {RF_MIN, RF_I64, job->x, rows_of(1, job->segments.total),
                            .values = &least};
    search.x.type = size == 8 ? RF_I64 : size == 4 ? RF_I32 : RF_I16;
    rf_fold fold = fold_of(context, &search);
    rf_nest nest;
    (void)rf_find_nest(job->array, NULL, &fold.segments, RF_ANY_ORDER, &nest);
    RF_TRY(run_nest(&fold, &nest));
    return least == INT64_MIN >> (64 - 8 * size) ? choose_in_order(context, job) : RF_OK;
}

static rf_status reduce(rf_context *context, const rf_reduce_job *job) {
    if (job->by_column)
        return rf_reduce_sparse_columns(context, job);
    if (job->weights && rf_is_sparse(&job->x))
        return rf_weigh_sparse_segments(context, job);
    if (job->array && job->indices)
        return choose_in_order(context, job);
    rf_fold fold = fold_of(context, job);
    if (job->array || job->weights) {
        const rf_unfolding plain = rf_unfolding_of(&job->x);
        rf_nest nest;
        if (rf_find_nest(job->array ? job->array : &plain, job->weights, &job->segments,
                         RF_ANY_ORDER, &nest)) {
            RF_TRY(run_nest(&fold, &nest));
            return fold.extreme && nest.permuted ? mind_zeros(context, job) : RF_OK;
        }
    } else if (!rf_is_sparse(&job->x) && job->x.cols == 1 && !rf_is_flat(&job->x)) {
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

/* ---- Metrics and accumulators ---- */

static rf_status paired(rf_context *context, const rf_paired_job *job) {
    rf_fold fold = {.context = context,
                    .x = {job->a, job->b},
                    .operands = 2,
                    .segments = rows_of(job->rows, job->a.cols),
                    .formula = rf_metric_formula(job->metric),
                    .type = job->type,
                    .result = job->type,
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
    fold.result = fold.type;
    read_in_memory_order(&fold);
    choose_walk(&fold);
    return rf_fold_accumulate(&fold, superacc);
}

const rf_fold_kernels RF_ISA(rf_fold) = {reduce, paired, rf_fill_matrix, accumulate};
