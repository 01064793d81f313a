/* What the CPU's reductions do only at some size or on some data: batches that threads share,
 * anchors that must be corrected, pivots, and staying off the exact path. */
#include "suite.h"

static const rf_type RESULT_TYPES[] = {RF_F32, RF_F64};

static bool on_cpu(void) {
    return targets[0].config.device == RF_CPU;
}

static void agree_on(const sample *x, rf_over over, const rf_reduction *reductions, int count) {
    for (int r = 0; r < count; r++)
        agree(&(problem){.op = REDUCE,
                         .a = x,
                         .reduction = reductions[r],
                         .reduce = {.over = over, .skip_nan = one_in(4)}});
}

/* One long row, a few long columns, and more columns than a batch holds. */
CASE(cpu_folds_shared) {
    static const data_kind KINDS[] = {FAR_FROM_ORIGIN, CANCELLING, WIDE_EXPONENTS, NOT_FINITE};
    static const int64_t COLUMNS[] = {1, 19, 4200};
    for (int k = 0; on_cpu() && k < scaled(COUNT_OF(KINDS), 2); k++) {
        for (int c = 0; c < COUNT_OF(COLUMNS); c++) {
            const int64_t rows = scaled(1 << 20, 1 << 18) / COLUMNS[c] + 30;
            const rf_reduction two[] = {RF_STD, one_in(2) ? RF_SUM : RF_ARGMIN};
            sample x =
                make_sample(KINDS[k], RANDOM_OF(RESULT_TYPES), COLUMNS[c], rows, COLUMN_MAJOR);
            agree_on(&x, RF_ROWS, two, COUNT_OF(two));
            free_sample(&x);
        }
    }
}

/* Sizes that drift and jump along row-major order, so that every guess at an anchor is wrong. */
CASE(cpu_folds_changing_scale) {
    static const rf_reduction SUMS[] = {RF_SUM, RF_VAR, RF_NORM};
    static const int64_t COLUMNS[] = {5, 24, 70, 1100};
    for (int round = 0; on_cpu() && round < scaled(24, 4); round++) {
        const int64_t cols = COLUMNS[round % COUNT_OF(COLUMNS)], rows = 20000 / cols;
        double *values = make_values(one_in(2) ? NORMAL : COUNTS, RF_F32, rows, cols);
        for (int64_t k = 0, exponent = 0; k < rows * cols; k++) {
            if (one_in(3 * cols))
                exponent = one_in(8) ? random_between(-60, 40) : rf_min(exponent + 3, 60);
            values[k] = ldexp(values[k], (int)exponent);
        }
        sample x = sample_of(values, RANDOM_OF(RESULT_TYPES), rows, cols, PACKED);
        agree_on(&x, RF_ROWS, SUMS, COUNT_OF(SUMS));
        agree_on(&x, RF_COLUMNS, SUMS, COUNT_OF(SUMS));
        agree(&(problem){.op = PAIRED, .a = &x, .b = &x, .metric = RF_DOT});
        free_sample(&x);
        free(values);
    }
}

/* The first of equal extremes wins across pieces, slices and threads, and keeps its sign. */
CASE(cpu_folds_first_extreme) {
    static const rf_reduction EXTREMES[] = {RF_MIN, RF_MAX, RF_ARGMIN, RF_ARGMAX};
    const double choices[] = {0.0, -0.0, 1, -1, rf_infinity(), -rf_infinity(), rf_nan()};
    const int64_t rows = scaled(6000, 300), cols = 50;
    double *values = allocate(rows * cols, sizeof *values);
    for (int round = 0; on_cpu() && round < scaled(16, 6); round++) {
        const double ground = RANDOM_OF(choices), rare[] = {RANDOM_OF(choices), RANDOM_OF(choices)};
        for (int64_t k = 0; k < rows * cols; k++)
            values[k] = one_in(rows) ? RANDOM_OF(rare) : ground;
        sample x = sample_of(values, RANDOM_OF(RESULT_TYPES), rows, cols,
                             one_in(3) ? COLUMN_MAJOR : PACKED);
        for (rf_over over = RF_WHOLE; over <= RF_COLUMNS; over++)
            agree_on(&x, over, &RANDOM_OF(EXTREMES), 1);
        free_sample(&x);
    }
    free(values);
}

static int64_t fallbacks_of(const target *where) {
    rf_statistics statistics = {0};
    CHECK(rf_get_statistics(where->context, &statistics) == RF_OK);
    return statistics.fallbacks;
}

static void expect_fast_path(const problem *task, int64_t results) {
    for (int t = 0; t < target_count; t++) {
        const int64_t before = fallbacks_of(&targets[t]);
        answer got = solve(&targets[t], task);
        const int64_t fallbacks = fallbacks_of(&targets[t]) - before;
        if (got.status != RF_OK || fallbacks > results / 100)
            fail("[%s] %s, reduction %d or metric %d: %d fallbacks", targets[t].name, task->a->name,
                 task->reduction, task->metric, (int)fallbacks);
        free_answer(&got);
    }
}

/* Ties and exact zeros are common, and must not take the exact path. */
CASE(cpu_folds_ordinary_data_stays_fast) {
    static const data_kind KINDS[] = {NORMAL, COUNTS, PIXELS, MOSTLY_ZERO};
    static const int64_t COLUMNS[] = {16, 128};
    const int64_t rows = 400;
    for (int k = 0; on_cpu() && k < COUNT_OF(KINDS) * scaled(8, 1); k++) {
        const int shape = k / COUNT_OF(KINDS);
        const data_kind kind = KINDS[k % COUNT_OF(KINDS)];
        const layout how = shape & 4 ? COLUMN_MAJOR : PACKED;
        sample a = make_sample(kind, RESULT_TYPES[shape & 1], rows, COLUMNS[shape >> 1 & 1], how);
        sample b = make_sample(kind, a.view.type, rows, a.view.cols, how);
        for (rf_reduction r = RF_SUM; r <= RF_NORM; r++)
            expect_fast_path(
                &(problem){.op = REDUCE, .a = &a, .reduction = r, .reduce.over = RF_ROWS}, rows);
        for (rf_metric m = RF_DOT; m <= RF_EUCLIDEAN; m++)
            expect_fast_path(&(problem){.op = PAIRED, .a = &a, .b = &b, .metric = m}, rows);
        free_sample(&a);
        free_sample(&b);
    }
}

/* Their moments cancel, in part or altogether, until a pivot is taken off. */
CASE(cpu_folds_level_rows_stay_fast) {
    const int64_t rows = 200, cols = 100;
    for (int round = 0; on_cpu() && round < 4; round++) {
        const rf_type type = RESULT_TYPES[round & 1];
        double *values = make_values(FAR_FROM_ORIGIN, type, rows, cols);
        for (int64_t k = 0; k < rows * cols / 2; k++)
            values[k] = values[k - k % cols];
        sample x = sample_of(values, type, rows, cols, round & 2 ? COLUMN_MAJOR : PACKED);
        const problem task = {.op = REDUCE, .a = &x, .reduction = RF_STD, .reduce.over = RF_ROWS};
        expect_fast_path(&task, rows);
        agree(&task);
        free_sample(&x);
        free(values);
    }
}

static const rf_reduction EVERY_REDUCTION[] = {RF_SUM, RF_MEAN, RF_VAR,    RF_STD,   RF_NORM,
                                               RF_MIN, RF_MAX,  RF_ARGMIN, RF_ARGMAX};

/* Each way to read short segments, on both sides of the length where the next takes over. */
CASE(cpu_folds_short_rows) {
    static const int64_t COLUMNS[] = {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 128, 129, 256, 257};
    static const data_kind KINDS[] = {NORMAL,          NOT_FINITE, SIGNED_ZEROS, ROW_SCALES,
                                      FAR_FROM_ORIGIN, SUBNORMAL,  NEAR_OVERFLOW};
    static const rf_type TYPES[] = {RF_F32, RF_F64, RF_F64, RF_F16};
    static const layout HOWS[] = {PACKED, PACKED, PADDED, SPREAD};
    for (int round = 0; on_cpu() && round < COUNT_OF(COLUMNS) * scaled(8, 1); round++) {
        sample x = make_sample(RANDOM_OF(KINDS), RANDOM_OF(TYPES), random_between(16, 50),
                               COLUMNS[round % COUNT_OF(COLUMNS)], RANDOM_OF(HOWS));
        agree_on(&x, RF_ROWS, EVERY_REDUCTION, COUNT_OF(EVERY_REDUCTION));
        free_sample(&x);
    }
}

/* Few columns, whose rows are taken interleaved, and more, whose last group reads into the next
 * row. */
CASE(cpu_folds_narrow_columns) {
    static const data_kind KINDS[] = {NORMAL, COUNTS, NOT_FINITE, SIGNED_ZEROS, FAR_FROM_ORIGIN};
    static const rf_type TYPES[] = {RF_F32, RF_F64, RF_BF16};
    for (int round = 0; on_cpu() && round < scaled(72, 9); round++) {
        sample x = make_sample(RANDOM_OF(KINDS), RANDOM_OF(TYPES), random_between(250, 700),
                               2 + round % 18, PACKED);
        agree_on(&x, RF_COLUMNS, EVERY_REDUCTION, COUNT_OF(EVERY_REDUCTION));
        free_sample(&x);
    }
}

/* Squares that overflow or underflow are added on a scale. Rows go from one end of the range to
 * the other, so their results pass through 0, the subnormal numbers and infinity. */
CASE(cpu_folds_rescaled) {
    static const rf_reduction SQUARING[] = {RF_VAR, RF_STD, RF_NORM};
    static const int64_t COLUMNS[] = {3, 16, 140};
    const int64_t step = scaled(1, 16), rows = 2096 / step;
    for (int round = 0; on_cpu() && round < 2 * COUNT_OF(COLUMNS); round++) {
        const int64_t cols = COLUMNS[round / 2];
        double *values = make_values(NORMAL, RF_F64, rows, cols);
        for (int64_t k = 0; k < rows * cols; k++)
            values[k] = ldexp(values[k], (int)(k / cols * step) - 1074);
        sample x = sample_of(values, RF_F64, rows, cols, round % 2 ? COLUMN_MAJOR : PACKED);
        agree_on(&x, RF_ROWS, SQUARING, COUNT_OF(SQUARING));
        expect_fast_path(
            &(problem){.op = REDUCE, .a = &x, .reduction = RF_NORM, .reduce.over = RF_ROWS},
            5 * rows); /* one in forty is subnormal */
        free_sample(&x);
        free(values);
    }
}

/* The variance of a and 1023 zeros is 1023 a^2 / 2^20, which has 54 bits and so is on a tie. An
 * element that scaling flushes to 0 has to break it. */
CASE(cpu_folds_rescaled_tie) {
    const double a = 3000001 * 0x1p400, values[][1024] = {{a, 0}, {a, 0x1p-600}, {a, -0x1p-600}};
    sample x =
        sample_of((const double *)values, RF_F64, COUNT_OF(values), COUNT_OF(values[0]), PACKED);
    agree(&(problem){.op = REDUCE, .a = &x, .reduction = RF_VAR, .reduce.over = RF_ROWS});
    free_sample(&x);
}

/* The std of two elements is on a tie about one time in four. */
CASE(cpu_folds_couples_stay_fast) {
    const int64_t rows = 500;
    for (int round = 0; on_cpu() && round < 4; round++) {
        sample x = make_sample(NORMAL, RESULT_TYPES[round & 1], rows, 2,
                               round & 2 ? COLUMN_MAJOR : PACKED);
        const problem task = {.op = REDUCE, .a = &x, .reduction = RF_STD, .reduce.over = RF_ROWS};
        expect_fast_path(&task, rows);
        agree(&task);
        free_sample(&x);
    }
}

/* Columns are checked many rows at a time. One that falls must be found wherever it is. */
CASE(cpu_folds_csr_with_one_fault) {
    enum { ROWS = 3, COLS = 1 << 13, ENTRIES = ROWS * COLS };
    static const int32_t PLACES[] = {
        1, COLS - 1, COLS + 1, 2 * COLS - 1, 2 * COLS + 1, 2 * COLS + 2, ENTRIES - 1};
    const int32_t offsets[] = {0, COLS, COLS, 2 * COLS, ENTRIES};
    int32_t *columns = allocate(ENTRIES, sizeof *columns);
    float *data = allocate(ENTRIES, sizeof *data), sum;
    for (int32_t k = 0; k < ENTRIES; k++)
        columns[k] = k % COLS;
    const rf_matrix x = rf_csr(data, RF_F32, ROWS + 1, COLS, RF_CSR32, offsets, columns, ENTRIES);
    CHECK(rf_reduce(reference.context, RF_SUM, &x, NULL, &sum, NULL) == RF_OK);
    for (int p = 0; p < COUNT_OF(PLACES); p++) {
        columns[PLACES[p]]--;
        CHECK(rf_reduce(reference.context, RF_SUM, &x, NULL, &sum, NULL) == RF_ERROR_DATA);
        columns[PLACES[p]]++;
    }
    free(columns);
    free(data);
}
