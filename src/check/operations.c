/* From an operation's arguments to its formula, its operands and its right result. */
#include "api/pairs_call.h"
#include "api/reduction.h"
#include "check/checker.h"

/* ---- Precision ---- */

static bool is_narrower(rf_float_format a, rf_float_format b) {
    return a.unit > b.unit || a.largest < b.largest;
}

/* Integers count as f64, which may hold them where a narrower type does not. */
static rf_float_format format_of_inputs(const rf_operands *operands, bool wider) {
    const rf_float_format a = rf_float_format_of(operands->a.matrix.type);
    const rf_float_format b = operands->has_b ? rf_float_format_of(operands->b.matrix.type) : a;
    return (a.unit < b.unit) == wider ? a : b;
}

static rf_status choose_precision(rf_checker *checker, rf_type result) {
    const rf_check_options *options = checker->options;
    rf_model *model = &checker->subject.model;
    if ((options->accumulate &&
         (!rf_is_known_type(options->accumulate) || rf_is_integer(options->accumulate))) ||
        (unsigned)options->products > RF_IN_BF16 || (unsigned)options->order > RF_TREE)
        return rf_fail(RF_ERROR_ARGUMENT, "the check's accumulate, products or order is unknown");
    const rf_type theirs = checker->has_indices ? result : checker->found.type;
    const bool narrower = is_narrower(rf_float_format_of(theirs), rf_float_format_of(result));
    checker->precision = narrower ? theirs : result;
    checker->right_type = rf_result_type_of(result);
    model->output = rf_float_format_of(checker->precision);
    model->sums = rf_float_format_of(options->accumulate ? options->accumulate
                                                         : rf_result_type_of(checker->precision));
    model->order = options->order;
    model->products = rf_format_of_products(options->products);

    const rf_float_format inputs = format_of_inputs(&checker->subject.operands, true);
    if (model->products.unit > 0)
        model->inputs = model->products;
    else if (model->sums.unit > inputs.unit)
        model->inputs = model->sums;
    if (model->output.unit > inputs.unit && model->output.unit > model->inputs.unit)
        model->inputs = model->output;
    if (model->products.unit == 0 && model->inputs.unit > model->sums.unit)
        model->products = model->inputs;
    const double f32 = rf_float_format_of(RF_F32).unit;
    model->truncates = model->sums.unit >= f32 && (model->products.unit > 0 || inputs.unit > f32);
    return RF_OK;
}

/* Where the operation can, it rounds straight to the precision that was found. */
static rf_status choose_own_precision(rf_checker *checker, rf_type asked, rf_type usual) {
    RF_TRY(choose_precision(checker, asked && asked != RF_I64 ? asked : usual));
    checker->right_type = checker->precision;
    return RF_OK;
}

/* ---- Operands ---- */

/* A dense matrix is unfolded as an array of two axes is. CSR is left as it is. */
static rf_status unfold_matrix(const rf_matrix *x, const char *name, uint64_t axes,
                               rf_unfolding *unfolding) {
    rf_matrix view;
    RF_TRY(rf_validate_matrix(x, name, &view));
    *unfolding = rf_unfolding_of(&view);
    if (rf_is_sparse(&view))
        return RF_OK;
    const rf_array array = {view.type,
                            view.space,
                            2,
                            .data = view.data,
                            .shape = (int64_t[]){view.rows, view.cols},
                            .strides = (int64_t[]){view.row_stride, view.col_stride}};
    return rf_unfold(&array, name, axes, false, unfolding);
}

enum { DOWN = 1, ALONG = 2 }; /* the axes of a matrix */

static rf_segments whole_rows(int64_t length) {
    return (rf_segments){1, length, length, NULL};
}

static rf_status set_shape(rf_checker *checker, int64_t rows, int64_t cols) {
    checker->rows = rows;
    checker->cols = cols;
    if (rows < 0 || cols < 0 || __builtin_mul_overflow(rows, cols, &(int64_t){0}))
        return rf_fail(RF_ERROR_ARGUMENT, "the size of the result is negative, or overflows");
    return RF_OK;
}

/* ---- Reductions and prefix sums ---- */

static const rf_reduce_options *reduce_options(const rf_operation *operation) {
    return operation->reduce ? operation->reduce : &rf_default_reduce_options;
}

static rf_model model_of_reduction(const rf_checker *checker, const rf_reduce_options *options) {
    const rf_reduction reduction = checker->operation->reduction;
    const bool spread = reduction == RF_VAR || reduction == RF_STD;
    if (checker->operation->kind == RF_OP_CUMSUM)
        return (rf_model){.skip_nan = options->skip_nan, .running = true};
    if (reduction >= RF_MIN)
        return (rf_model){checker->has_indices ? RF_LOCATES : RF_CHOOSES,
                          .greatest = reduction == RF_MAX || reduction == RF_ARGMAX,
                          .skip_nan = options->skip_nan};
    return (rf_model){.summand = options->weights                 ? RF_X_TIMES_Y
                                 : spread || reduction == RF_NORM ? RF_X_SQUARED
                                                                  : RF_X,
                      .divisor = options->weights                 ? RF_BY_WEIGHTS
                                 : spread || reduction == RF_MEAN ? RF_BY_COUNT
                                                                  : RF_BY_NOTHING,
                      .centred = spread,
                      .root = reduction == RF_STD || reduction == RF_NORM,
                      .skip_nan = options->skip_nan,
                      .ddof = spread ? options->ddof : 0};
}

/* Gives the axes that are reduced, and the rows that the operand has once it is unfolded. */
static rf_status unfold_reduced(rf_checker *checker, uint64_t *axes, int64_t *rows) {
    static const char *const PARTS[] = {"", "row", "column", "block", "segment"};
    const rf_operation *operation = checker->operation;
    const rf_reduce_options *options = reduce_options(operation);
    rf_operands *operands = &checker->subject.operands;
    if (operation->a_array) {
        RF_TRY(rf_validate_axes(operation->a_array, *axes = operation->axes, options));
        RF_TRY(rf_unfold(operation->a_array, "x", *axes, false, &operands->a));
        operands->segments = whole_rows(operands->a.matrix.cols);
        operands->inner = rf_length_after(operation->a_array, *axes);
        *rows = operands->a.matrix.rows;
        return RF_OK;
    }
    const rf_matrix *x = operation->a;
    const rf_over over = options->over;
    *axes = over == RF_ROWS ? ALONG : over == RF_COLUMNS ? DOWN : DOWN | ALONG;
    RF_TRY(unfold_matrix(x, "x", *axes, &operands->a));
    RF_TRY(rf_find_segments(x, options, &operands->segments));
    if (over == RF_ROWS || over == RF_COLUMNS)
        operands->segments = whole_rows(over == RF_ROWS ? x->cols : x->rows);
    *rows = over == RF_ROWS ? x->rows : over == RF_COLUMNS ? x->cols : 1;
    operands->inner = over == RF_COLUMNS ? x->cols : 1;
    checker->part = PARTS[over];
    return RF_OK;
}

static rf_status describe_reduction(rf_checker *checker) {
    const rf_operation *operation = checker->operation;
    const rf_reduce_options *options = reduce_options(operation);
    rf_operands *operands = &checker->subject.operands;
    const bool scans = operation->kind == RF_OP_CUMSUM;
    uint64_t axes;
    int64_t rows;
    if (checker->has_indices && (scans || operation->reduction < RF_ARGMIN))
        return rf_fail(RF_ERROR_ARGUMENT, "only RF_ARGMIN and RF_ARGMAX give indices");
    RF_TRY(unfold_reduced(checker, &axes, &rows));
    operands->inner = rf_max(operands->inner, 1);
    operands->kind = scans ? RF_PER_ELEMENT : RF_PER_SEGMENT;
    operands->exclusive = options->exclusive;
    operands->has_b = options->weights;
    if (options->weights)
        RF_TRY(rf_unfold(options->weights, "weights", axes, false, &operands->b));
    if (options->keys) {
        operands->segments.count = options->keys->groups;
        checker->part = "group";
    }
    checker->subject.model = model_of_reduction(checker, options);
    RF_TRY(choose_own_precision(
        checker, options->type,
        rf_result_type(&operands->a.matrix, operands->has_b ? &operands->b.matrix : NULL)));
    checker->right_type = checker->has_indices ? RF_I64 : checker->right_type;

    /* A prefix sum has its input's shape, and a result by key a row or a column for each. */
    RF_TRY(set_shape(checker, rows, scans ? operands->segments.total : operands->segments.count));
    const int64_t entries = checker->rows * checker->cols;
    const rf_array *array = operation->a_array;
    const int64_t cols = scans                 ? !array        ? operation->a->cols
                                                 : array->rank ? array->shape[array->rank - 1]
                                                               : 1
                         : !options->keys      ? entries
                         : operands->inner > 1 ? operands->inner
                                               : operands->segments.count;
    return set_shape(checker, cols ? entries / cols : 1, cols);
}

static rf_status compute_reduction(const rf_checker *checker, void *out) {
    const rf_operation *operation = checker->operation;
    rf_context *context = checker->context;
    rf_reduce_options options = *reduce_options(operation);
    options.type = checker->has_indices ? 0 : checker->right_type;
    if (operation->kind == RF_OP_CUMSUM)
        return operation->a_array
                   ? rf_cumsum_axes(context, operation->a_array, operation->axes, &options, out)
                   : rf_cumsum(context, operation->a, &options, out);
    /* The values of argmin and argmax are those of min and max. */
    rf_reduction reduction = operation->reduction;
    if (!checker->has_indices && (reduction == RF_ARGMIN || reduction == RF_ARGMAX))
        reduction = reduction == RF_ARGMIN ? RF_MIN : RF_MAX;
    void *values = checker->has_indices ? NULL : out;
    return operation->a_array ? rf_reduce_axes(context, reduction, operation->a_array,
                                               operation->axes, &options, values, out)
                              : rf_reduce(context, reduction, operation->a, &options, values, out);
}

/* ---- Comparisons and products ---- */

static rf_model model_of_metric(rf_metric metric) {
    const rf_metric_traits traits = rf_traits(metric);
    return (rf_model){.action = traits.term == RF_TERM_BITS ? RF_COUNTS_BITS : RF_ADDS,
                      .summand = traits.term == RF_TERM_PRODUCT              ? RF_X_TIMES_Y
                                 : traits.term == RF_TERM_SQUARED_DIFFERENCE ? RF_GAP_SQUARED
                                                                             : RF_METRICS_TERM,
                      .divisor = rf_normalises(metric) ? RF_BY_NORMS : RF_BY_NOTHING,
                      .metric = metric,
                      .centred = traits.less_means,
                      .root = rf_takes_root(metric),
                      .complement = traits.complement,
                      .greatest = traits.combine == RF_COMBINE_MAX};
}

static rf_status describe_pairs(rf_checker *checker) {
    const rf_operation *operation = checker->operation;
    rf_subject *subject = &checker->subject;
    rf_pairs_job *rules = &subject->rules;
    rf_pairs_options options = operation->pairs ? *operation->pairs : (rf_pairs_options){0};
    options.out_stride = 0;
    RF_TRY(rf_pairs_validate(checker->context, RF_ASK_MATRIX, operation->metric, operation->a,
                             operation->b, &options, rules));
    rules->cutoff = rf_round_to(rules->type, rules->cutoff);
    rules->diagonal = rf_round_to(rules->type, rules->diagonal);
    subject->has_rules = rules->has_cutoff || rules->has_diagonal;
    subject->operands.kind = RF_PER_PAIR;
    subject->operands.first_row = rules->first_row;
    subject->operands.height = rules->row_count;
    subject->operands.width = rules->b.rows;
    checker->prepared = rules->b;
    return set_shape(checker, rules->row_count, rules->b.rows);
}

static rf_status describe_comparison(rf_checker *checker) {
    const rf_operation *operation = checker->operation;
    const rf_matrix *a = operation->a, *b = operation->b;
    rf_operands *operands = &checker->subject.operands;
    RF_TRY(rf_validate_metric(operation->metric));
    RF_TRY(unfold_matrix(a, "a", ALONG, &operands->a));
    RF_TRY(unfold_matrix(b || operation->kind == RF_OP_PAIRED ? b : a, "b", ALONG, &operands->b));
    operands->has_b = true;
    operands->kind = RF_PER_ROW;
    operands->segments = whole_rows(a->cols);
    checker->subject.model = model_of_metric(operation->metric);
    checker->part = "row";
    RF_TRY(choose_precision(checker, rf_result_type(a, b)));
    return operation->kind == RF_OP_PAIRS
               ? describe_pairs(checker)
               : set_shape(checker, 1, a->rows == 1 ? operands->b.matrix.rows : a->rows);
}

static rf_status describe_product(rf_checker *checker) {
    const rf_operation *operation = checker->operation;
    const rf_array *a = operation->a_array, *b = operation->b_array;
    rf_operands *operands = &checker->subject.operands;
    if (a || b) {
        RF_TRY(rf_require(a && b ? a : NULL, "one of the two arrays"));
        if (a->rank < 2 || a->rank != b->rank || a->rank > RF_MOST_AXES)
            return rf_fail(RF_ERROR_SHAPE, "a and b need the same number of axes, and at least 2");
        RF_TRY(rf_unfold(a, "a", (uint64_t)1 << (a->rank - 1), false, &operands->a));
        RF_TRY(rf_unfold(b, "b", (uint64_t)1 << (b->rank - 2), false, &operands->b));
    } else {
        RF_TRY(unfold_matrix(operation->a, "a", ALONG, &operands->a));
        RF_TRY(unfold_matrix(operation->b, "b", DOWN, &operands->b));
    }
    operands->has_b = true;
    operands->kind = RF_PER_PAIR;
    operands->height = a ? a->shape[a->rank - 2] : operation->a->rows;
    operands->width = b ? b->shape[b->rank - 1] : operation->b->cols;
    operands->segments = whole_rows(operands->a.matrix.cols);
    checker->subject.model = model_of_metric(RF_DOT);
    RF_TRY(choose_own_precision(checker, operation->type,
                                rf_result_type(&operands->a.matrix, &operands->b.matrix)));
    return set_shape(checker, operands->a.matrix.rows, operands->width);
}

/* The values before any cut-off, since an entry may have crossed that by rounding. Several windows
 * share a prepared base, unless it might crowd a memory limit. */
static rf_status compute_pairs(rf_checker *checker, int64_t first, int64_t count, void *out) {
    const rf_pairs_job *rules = &checker->subject.rules;
    const rf_matrix *b = &checker->prepared;
    if (count < checker->rows && !rf_base_of(b) && checker->context->host_memory.limit == 0) {
        RF_TRY(rf_prepare(checker->context, rules->metric, b, &checker->base));
        checker->prepared = *rf_base_matrix(checker->base);
    }
    const rf_pairs_options rows = {.first_row = rules->first_row + first, .row_count = count};
    return rf_pairs(checker->context, rules->metric, rules->self ? b : checker->operation->a,
                    rules->self ? NULL : b, &rows, out);
}

/* ---- Fills and conversions ---- */

static rf_status describe_fill(rf_checker *checker) {
    const rf_operation *fill = checker->operation;
    const rf_type type = fill->type ? fill->type : RF_F64;
    if (type != RF_F32 && type != RF_F64)
        return rf_fail(RF_ERROR_ARGUMENT, "a fill is f32 or f64");
    checker->subject.model.action = RF_FILLS;
    checker->subject.fill = (rf_fill_job){
        .cols = fill->cols, .start = fill->start, .step = fill->step, .row_step = fill->row_step};
    checker->subject.operands.a.matrix = rf_dense(NULL, RF_F64, 0, 0);
    checker->subject.operands.a.matrix.space =
        rf_is_sparse(&checker->found) ? RF_HOST : checker->found.space;
    RF_TRY(choose_precision(checker, type));
    return set_shape(checker, fill->rows, fill->cols);
}

static rf_status describe_conversion(rf_checker *checker) {
    const rf_matrix *x = checker->operation->a;
    const rf_convert_options *options = checker->operation->convert;
    RF_TRY(unfold_matrix(x, "x", ALONG, &checker->subject.operands.a));
    checker->subject.model.action =
        options && (options->weights || options->tfidf) ? RF_WEIGHS : RF_COPIES;
    RF_TRY(choose_precision(checker,
                            options && options->type ? options->type : rf_result_type(x, NULL)));
    return set_shape(checker, x->rows, x->cols);
}

/* A sparse matrix is converted, and compared with, as it is stored. */
static rf_status compute_conversion(rf_checker *checker, void *out) {
    const rf_operation *operation = checker->operation;
    rf_convert_options options = operation->convert ? *operation->convert : (rf_convert_options){0};
    options.type = options.type ? options.type : checker->right_type;
    options.dense = 0;
    if (rf_is_sparse(operation->a)) {
        rf_matrix *right = &checker->subject.right;
        *right = *operation->a;
        right->type = options.type;
        right->data = out;
        right->base = NULL;
    }
    return rf_convert(checker->context, operation->a, &options, out, NULL);
}

/* ---- All of them ---- */

rf_status rf_describe_operation(rf_checker *checker) {
    const rf_operation_kind kind = checker->operation->kind;
    checker->part = "";
    if (checker->has_indices && kind != RF_OP_REDUCE)
        return rf_fail(RF_ERROR_ARGUMENT, "this operation gives values, and no indices");
    RF_TRY(kind <= RF_OP_CUMSUM   ? describe_reduction(checker)
           : kind <= RF_OP_PAIRS  ? describe_comparison(checker)
           : kind == RF_OP_MATMUL ? describe_product(checker)
           : kind == RF_OP_FILL   ? describe_fill(checker)
                                  : describe_conversion(checker));
    checker->home = checker->subject.operands.a.matrix.space;
    return RF_OK;
}

rf_status rf_compute_right(rf_checker *checker, int64_t first, int64_t count, void *values) {
    const rf_operation *op = checker->operation;
    rf_context *context = checker->context;
    const rf_matmul_options product = {.type = checker->right_type};
    rf_matrix *right = &checker->subject.right;
    *right = rf_dense(values, checker->right_type, count, checker->cols);
    right->space = checker->home;
    switch (op->kind) {
    case RF_OP_PAIRED:
        return rf_paired(context, op->metric, op->a, op->b, values);
    case RF_OP_PAIRS:
        return count ? compute_pairs(checker, first, count, values) : RF_OK;
    case RF_OP_MATMUL:
        return op->a_array ? rf_matmul_batched(context, op->a_array, op->b_array, &product, values)
                           : rf_matmul(context, op->a, op->b, &product, values);
    case RF_OP_FILL:
        return rf_fill_rows(context, right, first, op->start, op->step, op->row_step);
    case RF_OP_CONVERT:
        return compute_conversion(checker, values);
    default:
        return compute_reduction(checker, values);
    }
}
