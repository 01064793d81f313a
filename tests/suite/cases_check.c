/* The rf_check_ functions, on every layout and in every space. The bounds themselves are tested
 * through the command. */
#include "suite.h"

static const rf_type TYPES[] = {RF_F32, RF_F64, RF_F16, RF_BF16};

static rf_status check_placed(const target *where, const problem *task, const rf_matrix *a,
                              const rf_matrix *b, const rf_matrix *found, rf_report *report) {
    rf_context *context = where->context;
    if (task->op == PAIRED)
        return rf_check_paired(context, task->metric, a, b, found, report);
    if (task->op == PAIRS)
        return rf_check_pairs(context, task->metric, a, b, &task->pairs, found, report);
    rf_reduce_options options = task->reduce;
    void *offsets = options.offsets ? place_bytes(where->space, options.offsets,
                                                  (size_t)(options.segments + 1) * sizeof(int64_t))
                                    : NULL;
    options.offsets = offsets;
    const rf_status status = rf_check_reduce(context, task->reduction, a, &options, found, report);
    if (offsets)
        free_placed(where->space, offsets);
    return status;
}

/* Checks `values`, which are held as a sample of any layout. */
static rf_report check_on(const target *where, const problem *task, const double *values,
                          int64_t count) {
    sample held = sample_of(values, RF_F64, 1, count, (layout)random_between(0, LAYOUTS - 1));
    placed a = place_sample(where->space, task->a), b = {0};
    placed found = place_sample(one_in(2) ? where->space : RF_HOST, &held);
    if (task->b)
        b = place_sample(where->space, task->b);
    rf_report report = {0};
    CHECK(check_placed(where, task, &a.view, task->b ? &b.view : NULL, &found.view, &report) ==
          RF_OK);
    unplace_sample(&a);
    unplace_sample(&found);
    if (task->b)
        unplace_sample(&b);
    free_sample(&held);
    return report;
}

/* The right result is identical; with one entry far off, that entry is named. */
static void right_then_spoiled(const target *where, const problem *task) {
    const rf_type type = rf_result_type(&task->a->view, task->b ? &task->b->view : NULL);
    answer right = solve(&reference, task);
    const int64_t count = (int64_t)right.value_bytes / rf_type_size(type);
    double *values = allocate(count, sizeof *values);
    for (int64_t k = 0; k < count; k++)
        values[k] = rf_load(right.values, type, k);
    rf_report report = check_on(where, task, values, count);
    CHECK(report.verdict == RF_IDENTICAL && report.equal == count && report.worst.entry == -1);

    const int64_t entry = random_between(0, count - 1);
    const double expected = values[entry];
    values[entry] = -0x1p40;
    report = check_on(where, task, values, count);
    CHECK(report.verdict == RF_WRONG && report.equal == count - 1);
    CHECK(report.first.entry == entry && report.worst.entry == entry);
    CHECK(report.first.found == -0x1p40 && (report.first.expected == expected || isnan(expected)));
    free(values);
    free_answer(&right);
}

CASE(check_finds_the_entry_that_is_off) {
    static const operation OPERATIONS_CHECKED[] = {REDUCE, PAIRED, PAIRS};
    static const data_kind KINDS[] = {NORMAL, COUNTS, MOSTLY_ZERO, SIGNED_ZEROS};
    for (int round = 0; round < scaled(300, 40); round++) {
        const int64_t rows = random_between(2, 12), cols = random_between(1, 70);
        const int64_t offsets[] = {0, 1, 1, rows * cols};
        sample x[2];
        for (int k = 0; k < 2; k++)
            x[k] = make_sample(RANDOM_OF(KINDS), RANDOM_OF(TYPES), rows, cols,
                               (layout)random_between(0, LAYOUTS - 1));
        problem task = {.op = RANDOM_OF(OPERATIONS_CHECKED),
                        .a = &x[0],
                        .reduction = (rf_reduction)random_between(RF_SUM, RF_MAX),
                        .reduce = {.over = (rf_over)random_between(RF_WHOLE, RF_SEGMENTS),
                                   .block = 7,
                                   .offsets = offsets,
                                   .segments = COUNT_OF(offsets) - 1},
                        .metric = random_metric_for(&x[0], &x[1]),
                        .pairs = {.first_row = 1, .row_count = rows - 1}};
        task.b = task.op == PAIRED || (task.op == PAIRS && one_in(2)) ? &x[1] : NULL;
        task.pairs.has_diagonal = !task.b;
        right_then_spoiled(&targets[round % target_count], &task);
        free_sample(&x[0]);
        free_sample(&x[1]);
    }
}

CASE(check_takes_indices_from_either_space) {
    const double peaks[] = {2, 3, 0, 3, 3, 1, 3, 1, 3, 1};
    const int64_t indices[] = {1, 3};
    sample x = sample_of(peaks, RF_F32, 2, 5, REVERSED);
    for (int t = 0; t < target_count; t++) {
        const rf_space space = targets[t].space;
        placed input = place_sample(space, &x);
        int64_t *found = place_bytes(space, indices, sizeof indices);
        rf_report report = {0};
        CHECK(rf_check_indices(targets[t].context, RF_ARGMAX, &input.view,
                               &(rf_reduce_options){.over = RF_ROWS}, found, 2, space,
                               &report) == RF_OK);
        CHECK(report.verdict == RF_ROUNDING && report.equal == 1 && report.first.entry == 1 &&
              report.first.expected_index == 1);
        free_placed(space, found);
        unplace_sample(&input);
    }
    free_sample(&x);
}

/* Checks f32 values, on a target, with the operands placed there. */
static rf_diagnosis diagnose(const target *where, rf_operation task, const sample *a,
                             const sample *b, const float *values, int64_t count) {
    placed left = place_sample(where->space, a), right = place_sample(where->space, b);
    void *held = place_bytes(where->space, values, (size_t)count * sizeof *values);
    rf_matrix found = rf_dense(held, RF_F32, 1, count);
    found.space = where->space;
    task.a = &left.view;
    task.b = &right.view;
    rf_diagnosis diagnosis = {0};
    CHECK(rf_check(where->context, &task, &(rf_claim){.values = &found}, NULL, &diagnosis) ==
          RF_OK);
    free_placed(where->space, held);
    unplace_sample(&left);
    unplace_sample(&right);
    return diagnosis;
}

/* The same words come from every device. */
CASE(check_explains_a_loop_and_a_lost_term) {
    enum { ROWS = 9, DEPTH = 200, COLS = 40 };
    sample a = make_sample(NORMAL, RF_F32, ROWS, DEPTH, PACKED);
    sample b = make_sample(NORMAL, RF_F32, DEPTH, COLS, PACKED);
    const float *x = a.view.data, *y = b.view.data;
    static float products[2][ROWS * COLS], prefixes[2][ROWS * DEPTH];
    for (int lost = 0; lost < 2; lost++)
        for (int64_t row = 0; row < ROWS; row++) {
            float *sums = products[lost] + row * COLS, sum = 0;
            memset(sums, 0, COLS * sizeof *sums);
            for (int k = 0; k < DEPTH; k++) {
                const float element = lost && k == 0 ? 0 : x[row * DEPTH + k];
                prefixes[lost][row * DEPTH + k] = sum += element;
                for (int col = 0; col < COLS; col++)
                    sums[col] += element * y[k * COLS + col];
            }
        }
    const rf_operation product = {.kind = RF_OP_MATMUL};
    const rf_operation scan = {RF_OP_CUMSUM, .reduce = &(rf_reduce_options){.over = RF_ROWS}};
    for (int n = 0; n < 4; n++) {
        const int lost = n % 2;
        const rf_operation task = n < 2 ? product : scan;
        const float *found = n < 2 ? products[lost] : prefixes[lost];
        const int64_t count = n < 2 ? ROWS * COLS : ROWS * DEPTH;
        const rf_diagnosis plain = diagnose(&reference, task, &a, &b, found, count);
        CHECK(plain.report.verdict == (lost ? RF_WRONG : RF_ROUNDING));
        CHECK(strstr(plain.explanation, lost ? "the first" : "a left-to-right f32 loop"));
        for (int t = 0; t < target_count; t++)
            CHECK(strcmp(diagnose(&targets[t], task, &a, &b, found, count).text, plain.text) == 0);
    }
    free_sample(&a);
    free_sample(&b);
}

CASE(check_refuses_bad_arguments) {
    rf_context *context = reference.context;
    const float data[6] = {0};
    const int64_t index = 0;
    const rf_matrix x = rf_dense(data, RF_F32, 2, 3), other = rf_dense(data, RF_F32, 3, 2);
    const rf_reduce_options no_offsets = {.over = RF_SEGMENTS, .segments = 1};
    rf_report report;
    CHECK(rf_check_reduce(NULL, RF_SUM, &x, NULL, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_reduce(context, RF_SUM, NULL, NULL, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_reduce(context, RF_SUM, &x, NULL, NULL, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_reduce(context, RF_SUM, &x, NULL, &x, NULL) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_reduce(context, RF_SUM, &x, &no_offsets, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_reduce(context, (rf_reduction)99, &x, NULL, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_indices(context, RF_SUM, &x, NULL, &index, 1, RF_HOST, &report) ==
          RF_ERROR_ARGUMENT);
    CHECK(rf_check_indices(context, RF_ARGMIN, &x, NULL, &index, -1, RF_HOST, &report) ==
          RF_ERROR_ARGUMENT);
    CHECK(rf_check_paired(context, RF_DOT, &x, NULL, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_pairs(context, RF_DOT, &x, &other, NULL, &x, &report) == RF_ERROR_SHAPE);
    rf_diagnosis diagnosis;
    const rf_claim claim = {.values = &x};
    const rf_operation sum = {.a = &x}, unknown = {(rf_operation_kind)99, .a = &x};
    CHECK(rf_check(context, &unknown, &claim, NULL, &diagnosis) == RF_ERROR_ARGUMENT);
    CHECK(rf_check(context, &sum, &(rf_claim){0}, NULL, &diagnosis) == RF_ERROR_ARGUMENT);
    CHECK(rf_check(context, &sum, &claim, &(rf_check_options){.accumulate = RF_I64}, &diagnosis) ==
          RF_ERROR_ARGUMENT);
    for (rf_operation_kind kind = RF_OP_REDUCE; kind <= RF_OP_CONVERT; kind++)
        CHECK(kind == RF_OP_FILL || rf_check(context, &(rf_operation){kind, .k = 1}, &claim, NULL,
                                             &diagnosis) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_fill(context, RF_F32, 2, 3, NAN, 1, 0, &x, &report) == RF_ERROR_ARGUMENT);
    CHECK(rf_check_fill(context, RF_F32, INT64_MAX, 3, 0, 1, 0, &x, &report) == RF_ERROR_ARGUMENT);
}
