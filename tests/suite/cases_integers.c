/* Integers count as they are stored. The random problems compare them with the reference too. */
#include "suite.h"

static const int64_t NANOSECONDS = 1700000000000000000;

/* A sample with these very integers. */
static sample sample_of_integers(const int64_t *integers, rf_type type, int64_t rows, int64_t cols,
                                 layout how) {
    double *values = allocate(rows * cols, sizeof *values);
    for (int64_t k = 0; k < rows * cols; k++)
        values[k] = integers[k] != 0;
    sample x = sample_of(values, type, rows, cols, how);
    free(values);
    for (int64_t k = 0; k < rows * cols; k++) {
        const int64_t offset = rf_is_sparse(&x.view) ? rf_stored_entry(&x.view, k / cols, k % cols)
                                                     : rf_offset_of(&x.view, k);
        if (integers[k])
            ((int64_t *)x.view.data)[offset] = integers[k];
    }
    return x;
}

/* The reference's first value, after every target has agreed with it. */
static double agreed_value(const problem *task, int64_t *index) {
    agree(task);
    answer result = solve(&reference, task);
    const double value = rf_load(result.values, RF_F64, 0);
    *index = result.indices ? rf_index_at(result.indices, RF_CSR64, 0) : -1;
    free_answer(&result);
    return value;
}

CASE(integers_give_known_results) {
    const int64_t big = (int64_t)1 << 53, t = NANOSECONDS;
    const struct {
        rf_type type;
        rf_reduction reduction;
        int64_t x[4];
        double value;
        int64_t index;
    } KNOWN[] = {
        {RF_I64, RF_SUM, {big + 1, -big, 0, 0}, 1, -1},
        {RF_I64, RF_SUM, {INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN}, -0x1p65, -1},
        {RF_I64, RF_SUM, {big, 1, 0, 0}, 0x1p53, -1}, /* a tie, to even */
        {RF_I64, RF_SUM, {big, 3, 0, 0}, 0x1p53 + 4, -1},
        {RF_U64, RF_SUM, {-1, -1, 2, 0}, 0x1p65, -1},
        {RF_I64, RF_MEAN, {INT64_MAX, -INT64_MAX, 1, 0}, 0.25, -1},
        {RF_I64, RF_VAR, {t + 1, t + 2, t + 3, t + 4}, 1.25, -1},
        {RF_I64, RF_STD, {t + 1, t + 7, t + 1, t + 7}, 3, -1},
        {RF_U64, RF_STD, {-1, -3, -1, -3}, 1, -1},
        {RF_I64, RF_NORM, {INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN}, 0x1p64, -1},
        {RF_I64,
         RF_NORM,
         {3 * (big / 4 + 1), 4 * (big / 4 + 1), 0, 0},
         5 * 0x1p51 + 4,
         -1}, /* tie */
        {RF_I64, RF_ARGMAX, {t + 1, t + 3, t + 2, t + 3}, 1.7e18, 1},
        {RF_I64, RF_ARGMIN, {t + 3, t + 2, t + 1, t + 1}, 1.7e18, 2},
        {RF_I64, RF_ARGMAX, {INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN}, -0x1p63, 0},
        {RF_I64, RF_ARGMAX, {-t, -1, 0, 0}, 0, 2},
        {RF_U64, RF_ARGMAX, {5, -2, -1, INT64_MAX}, 0x1p64, 2},
        {RF_U64, RF_ARGMIN, {-1, -1, -1, -1}, 0x1p64, 0},
    };
    for (int k = 0; k < COUNT_OF(KNOWN); k++)
        for (int shape = 0; shape < 3; shape++) {
            static const rf_over OVER[] = {RF_ROWS, RF_WHOLE, RF_COLUMNS};
            for (layout how = PACKED; how < LAYOUTS; how += small_run ? 2 : 1) {
                sample x =
                    sample_of_integers(KNOWN[k].x, KNOWN[k].type, 1 << shape, 4 >> shape, how);
                int64_t index;
                const double value =
                    agreed_value(&(problem){REDUCE, &x, .reduction = KNOWN[k].reduction,
                                            .reduce.over = OVER[shape]},
                                 &index);
                if (rf_bits(value) != rf_bits(KNOWN[k].value) || index != KNOWN[k].index)
                    fail("result %d on %s is %a at %d", k, x.name, value, (int)index);
                free_sample(&x);
            }
        }
}

/* Times within a microsecond of each other round to a few doubles. */
static sample make_times(int64_t rows, int64_t cols, layout how) {
    int64_t *times = allocate(rows * cols, sizeof *times);
    for (int64_t k = 0; k < rows * cols; k++)
        times[k] = how >= CSR32 && one_in(50) ? 0 : NANOSECONDS + random_between(0, 999);
    const sample x = sample_of_integers(times, one_in(2) ? RF_I64 : RF_U64, rows, cols, how);
    free(times);
    return x;
}

/* Shapes that threads and warps share in each of their ways. */
CASE(integers_in_long_and_short_segments) {
    static const rf_reduction REDUCTIONS[] = {RF_SUM, RF_STD, RF_ARGMAX, RF_ARGMIN};
    static const layout HOW[] = {PACKED, COLUMN_MAJOR, CSR32, PADDED};
    const int64_t total = scaled(300000, 1 << 14), widths[] = {3, 9, 70, total / 5};
    for (int w = 0; w < COUNT_OF(widths); w++)
        for (int h = 0; h < 3; h++) {
            sample x = make_times(total / widths[w], widths[w], HOW[h + (h == 2 && w == 2)]);
            const int64_t size = x.view.rows * x.view.cols;
            const int64_t offsets[] = {7, 7, 40, size / 3, size / 3 + 1, size / 2, size - 9};
            for (rf_over over = RF_WHOLE; over <= RF_SEGMENTS; over++)
                agree(&(problem){REDUCE, &x, .reduction = REDUCTIONS[(w + h + (int)over) % 4],
                                 .reduce = {over, .block = size / 4 + 1, .offsets = offsets,
                                            .segments = COUNT_OF(offsets) - 1, .ddof = w % 2}});
            agree(&(problem){ACCUMULATE, &x, .k = 0});
            free_sample(&x);
        }
}

/* Host data then reaches the GPU in parts, whose extremes may round to one value. */
GPU_CASE(integers_pass_through_a_small_gpu) {
    for (int k = 0; k < scaled(24, 8); k++) {
        sample x = make_times(k % 2 ? 9000 : 3, k % 2 ? 3 : 9000, k % 4 < 2 ? PACKED : CSR64);
        agree_with_cpu(64 << 10, (problem){REDUCE, &x, .reduction = k % 3 ? RF_ARGMAX : RF_VAR,
                                           .reduce.over = k % 2 ? RF_COLUMNS : RF_ROWS});
        agree_with_cpu(64 << 10, (problem){ACCUMULATE, &x, .k = 0});
        free_sample(&x);
    }
}

/* Every value, in rows that end within a vector, and with other types. */
CASE(bytes_are_read_in_every_layout) {
    const int64_t rows = scaled(700, 40), cols = 259;
    double *values = allocate(rows * cols, sizeof *values);
    for (rf_type type = RF_I8; type <= RF_U8; type++)
        for (layout how = PACKED; how < LAYOUTS; how++) {
            const double least = type == RF_I8 ? INT8_MIN : 0;
            for (int64_t k = 0; k < rows * cols; k++)
                values[k] = least + (double)(k % 256);
            sample x = sample_of(values, type, rows, cols, how);
            sample y = make_sample(NORMAL, one_in(2) ? RF_F32 : RF_F64, rows, cols, PACKED);
            int64_t index;
            CHECK(agreed_value(&(problem){REDUCE, &x, .reduction = RF_MIN}, &index) == least);
            CHECK(agreed_value(&(problem){REDUCE, &x, .reduce = {RF_BLOCKS, .block = 256}},
                               &index) == 256 * least + 255 * 128);
            agree(&(problem){REDUCE, &x, .reduction = RF_STD, .reduce.over = RF_COLUMNS});
            agree(&(problem){PAIRED, &x, &y, .metric = random_metric()});
            agree(&(problem){ACCUMULATE, &x, &x, .k = 0});
            free_sample(&x);
            free_sample(&y);
        }
    free(values);
}

/* Repeated rows are found by hashing them, and the last of these ends at a fence. */
CASE(bytes_in_repeated_rows_of_odd_length) {
    sample x = make_sample(FEW_DISTINCT_ROWS, RF_U8, 520, 21, PACKED);
    agree(&(problem){NEAREST, &x, .metric = RF_DOT, .k = 3});
    free_sample(&x);
}

static double accumulated(const target *where, const sample *a, const sample *b) {
    placed left = place_sample(where->space, a), right = place_sample(where->space, b);
    rf_accumulator *sum;
    double value = rf_nan();
    CHECK(rf_accumulator_create(&sum) == RF_OK);
    CHECK(rf_accumulator_add_products(where->context, sum, &left.view,
                                      a == b ? &left.view : &right.view) == RF_OK);
    /* Less 2^120, so that the lowest bits show. */
    const double factors[] = {0x1p60, -0x1p60};
    const rf_matrix up = rf_dense(factors, RF_F64, 1, 1),
                    down = rf_dense(factors + 1, RF_F64, 1, 1);
    CHECK(rf_accumulator_add_products(where->context, sum, &up, &down) == RF_OK);
    CHECK(rf_accumulator_round(sum, RF_F64, &value) == RF_OK);
    rf_accumulator_destroy(sum);
    unplace_sample(&left);
    unplace_sample(&right);
    return value;
}

CASE(integer_products_are_exact) {
    const int64_t power = (int64_t)1 << 60, above[] = {power + 1, 0}, below[] = {power - 1, 5};
    for (layout how = PACKED; how < LAYOUTS; how++) {
        sample a = sample_of_integers(above, RF_I64, 1, 2, how);
        sample b = sample_of_integers(below, RF_U64, 1, 2, PACKED);
        sample floats = sample_of((double[]){0x1p60, 3}, RF_F32, 1, 2, how);
        for (int t = 0; t < target_count; t++) {
            CHECK(accumulated(&targets[t], &a, &b) == -1);
            CHECK(accumulated(&targets[t], &floats, &a) == 0x1p60);
            CHECK(accumulated(&targets[t], &a, &a) == 0x1p61); /* and 1, which is rounded off */
        }
        free_sample(&a);
        free_sample(&b);
        free_sample(&floats);
    }
}

static void check_refused(const problem *task) {
    for (int t = -1; t < target_count; t++) {
        answer result = solve(t < 0 ? &reference : &targets[t], task);
        CHECK(result.status == RF_ERROR_DATA && strstr(rf_message(), "2^53"));
        free_answer(&result);
    }
}

CASE(comparisons_refuse_integers_that_no_double_equals) {
    const int64_t big = (int64_t)1 << 53;
    const int64_t held[] = {big, -big, INT64_MIN, big + 2, 0, 1}, odd[] = {1, 0, 2, 3, -big - 1, 4};
    for (layout how = PACKED; how < LAYOUTS; how++) {
        sample good = sample_of_integers(held, RF_I64, 3, 2, how);
        sample bad = sample_of_integers(odd, how % 2 ? RF_I64 : RF_U64, 3, 2, how);
        sample floats = make_sample(NORMAL, RF_F32, 3, 2, PACKED);
        for (operation op = PAIRED; op <= NEAREST; op = op == PAIRED ? PAIRS : op + 1) {
            problem task = {op,
                            &good,
                            op == GROUPS ? NULL : &floats,
                            .metric = RF_SQEUCLIDEAN,
                            .k = 2,
                            .pairs = {.has_cutoff = 1, .cutoff = 1e300}};
            agree(&task);
            task.a = &bad;
            check_refused(&task);
            CHECK(strstr(rf_message(), how < CSR32 ? "row 2, column 0 of a" : "entry 3 of a"));
            task.a = op == GROUPS ? &bad : &floats;
            task.b = op == GROUPS ? NULL : &bad;
            check_refused(&task);
            task.prepared = op != PAIRED;
            check_refused(&task);
        }
        free_sample(&good);
        free_sample(&bad);
        free_sample(&floats);
    }
}

CASE(integers_convert_with_one_rounding) {
    /* Each rounds in f64 onto a midpoint of f32, which it lies beside. */
    const int64_t midpoint = ((int64_t)1 << 60) + ((int64_t)1 << 36);
    const int64_t x[] = {midpoint + 1, midpoint, -midpoint - 1, ((int64_t)1 << 53) + 1};
    const double weights[] = {0.5, 0.5, 2, 3};
    const rf_matrix view = rf_dense(x, RF_I64, 1, 4);
    float narrow[4];
    double wide[4];
    rf_convert_options options = {.type = RF_F32};
    CHECK(rf_convert(reference.context, &view, &options, narrow, NULL) == RF_OK);
    CHECK(narrow[0] == 0x1.000002p60F && narrow[1] == 0x1p60F && narrow[2] == -0x1.000002p60F);
    options.weights = weights;
    CHECK(rf_convert(reference.context, &view, &options, narrow, NULL) == RF_OK);
    CHECK(narrow[0] == 0x1.000002p59F && narrow[1] == 0x1p59F && narrow[2] == -0x1.000002p61F);
    options.type = 0;
    CHECK(rf_convert(reference.context, &view, &options, wide, NULL) == RF_OK);
    CHECK(wide[3] == 3 * 0x1p53 + 4); /* 3 * 2^53 if the element were rounded first */
}

CASE(checks_tell_integers_that_round_alike) {
    const int64_t x[] = {NANOSECONDS + 2, NANOSECONDS + 1, NANOSECONDS + 2};
    const rf_verdict verdicts[] = {RF_IDENTICAL, RF_WRONG, RF_ROUNDING};
    const rf_matrix view = rf_dense(x, RF_I64, 1, 3);
    rf_report report;
    for (int64_t index = 0; index < 3; index++)
        CHECK(rf_check_indices(reference.context, RF_ARGMAX, &view, NULL, &index, 1, RF_HOST,
                               &report) == RF_OK &&
              report.verdict == verdicts[index]);
    const double variance = 2.0 / 9;
    const rf_matrix found = rf_dense(&variance, RF_F64, 1, 1);
    CHECK(rf_check_reduce(reference.context, RF_VAR, &view, NULL, &found, &report) == RF_OK &&
          report.verdict == RF_IDENTICAL);
    CHECK(rf_check_paired(reference.context, RF_DOT, &view, &view, &found, &report) ==
          RF_ERROR_DATA);
}

CASE(unknown_types_are_refused) {
    const double x = 1;
    double out;
    for (int type = -17; type < 40; type++) {
        const rf_matrix view = rf_dense(&x, (rf_type)type, 1, 1);
        const bool known = type >= RF_F32 && type <= RF_U32;
        CHECK(rf_reduce(reference.context, RF_SUM, &view, NULL, &out, NULL) ==
              (known ? RF_OK : RF_ERROR_ARGUMENT));
    }
}
