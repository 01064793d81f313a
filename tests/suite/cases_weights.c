/* Weighted means: their edge cases, their ties, long integers, and CSR too large to walk. */
#include "suite.h"

/* Weights of a matrix, from `values` of its shape. They lie along one axis unless that is -1. */
static array_sample weights_of(const double *values, rf_type type, int64_t rows, int64_t cols,
                               int axis) {
    const int64_t strides[] = {axis < 0 ? cols : axis == 0, axis != 0};
    return array_sample_of(values, type, 2, (int64_t[]){rows, cols}, strides);
}

static problem mean_of(const sample *x, const array_sample *weights, rf_over over) {
    return (problem){REDUCE, x, .reduction = RF_MEAN, .reduce.over = over, .weights = weights};
}

CASE(weights_give_known_results) {
    const double nan = rf_nan(), infinity = rf_infinity();
    const struct {
        double x[3], weights[3];
        bool skip_nan;
        double mean;
    } CASES[] = {{{1, 0, 4}, {1, 2, 5}, false, 21.0 / 8},
                 {{1, 0, 4}, {-1, -2, -5}, false, 21.0 / 8},
                 {{0, 0, 0}, {-1, -2, -5}, false, 0},
                 {{1, 2, 3}, {0x1p1000, 1, -0x1p1000}, false, -0x1p1001},
                 {{0x1p1000, 0x1p1000, 0}, {0x1p1000, 0x1p1000, 0x1p1001}, false, 0x1p999},
                 {{0x1p-1074, 0x1p-1073, 0}, {0x1p-1074, 0x1p-1074, 0}, false, 0x1p-1073},
                 {{1, 0, 4}, {1, 1, -2}, false, nan},
                 {{1, 0, 4}, {1, infinity, 1}, false, nan},
                 {{1, infinity, 4}, {1, 0, 1}, true, nan},
                 {{1, nan, 4}, {1, 0, 1}, false, nan},
                 {{1, 0, 4}, {1, nan, 1}, true, nan},
                 {{1, nan, 4}, {1, nan, 1}, true, 2.5},
                 {{1, nan, 4}, {1, 0x1p200, 1}, true, 2.5},
                 {{nan, nan, nan}, {1, 1, 1}, true, nan}};
    for (int c = 0; c < COUNT_OF(CASES); c++)
        for (int round = 0; round < 2 * LAYOUTS; round++) {
            /* Two equal rows, or two equal columns, with the weights along them. */
            const int axis = round % 2;
            double x_values[6], w_values[6];
            for (int k = 0; k < 6; k++) {
                x_values[k] = CASES[c].x[axis ? k % 3 : k / 2];
                w_values[k] = CASES[c].weights[axis ? k % 3 : k / 2];
            }
            sample x = sample_of(x_values, RF_F64, 3 - axis, 2 + axis, (layout)(round / 2));
            array_sample weights =
                weights_of(w_values, RF_F64, 3 - axis, 2 + axis, one_in(3) ? -1 : axis);
            problem task = mean_of(&x, &weights,
                                   one_in(4) ? RF_WHOLE
                                   : axis    ? RF_ROWS
                                             : RF_COLUMNS);
            task.reduce.skip_nan = CASES[c].skip_nan;
            answer want = solve(&reference, &task);
            CHECK(rf_bits(rf_load(want.values, RF_F64, 0)) == rf_bits(CASES[c].mean));
            agree(&task);
            free_answer(&want);
            free_sample(&x);
            free_sample(&weights.store);
        }
}

/* Weights of 1, 2, 1 put many means exactly on a tie, and rows of zeros give exactly 0. */
CASE(weights_with_ties_and_zeros_stay_fast) {
    const int64_t rows = scaled(3000, 300);
    double *values = allocate(rows * 3, sizeof *values), *each = allocate(rows * 3, sizeof *each);
    for (int round = 0; round < 2 * LAYOUTS; round++) {
        const rf_type type = round % 2 ? RF_F64 : RF_F32;
        const int64_t least = (int64_t)1 << (type == RF_F64 ? 52 : 23);
        for (int64_t k = 0; k < rows * 3; k++) {
            values[k] = k / 3 % 5 ? (double)random_between(least, 2 * least - 1) : 0;
            each[k] = 1 + (k % 3 == 1);
        }
        sample x = sample_of(values, type, rows, 3, (layout)(round / 2));
        array_sample weights = weights_of(each, type, rows, 3, 1);
        const problem task = mean_of(&x, &weights, RF_ROWS);
        /* The CPU's anchored sums cannot show that products of 53 bits were added exactly. */
        if (type == RF_F32 || on_gpu() || rf_is_sparse(&x.view))
            agree_without_fallback(&task);
        else
            agree(&task);
        free_sample(&x);
        free_sample(&weights.store);
    }
    free(values);
    free(each);
}

/* (2^62 + 1) (2^60 + 1) - 2^62 2^60, over weights that add up to 1: every last bit counts. */
CASE(weights_and_elements_may_be_long_integers) {
    const double values[] = {0x1p62, 0x1p62}, each[] = {0x1p60, -0x1p60};
    for (layout how = PACKED; how < LAYOUTS; how++) {
        sample x = sample_of(values, RF_I64, 1, 2, how);
        array_sample weights = weights_of(each, RF_I64, 1, 2, -1);
        *(int64_t *)x.view.data += 1 + (1 << 10);
        *(int64_t *)weights.store.view.data += 1;
        const problem task = mean_of(&x, &weights, RF_WHOLE);
        answer want = solve(&reference, &task);
        CHECK(rf_load(want.values, RF_F64, 0) == 0x1p70 + 0x1p62 + 0x1p60);
        agree(&task);
        free_answer(&want);
        free_sample(&x);
        free_sample(&weights.store);
    }
}

/* Segments that a small GPU takes in parts, or whose partial sums threads and blocks merge. */
CASE(weights_of_long_segments) {
    const int64_t rows = 3, cols = scaled(150000, 12000), offsets[] = {5, 5, cols + 7, rows * cols};
    static const data_kind KINDS[] = {NORMAL, CANCELLING, NOT_FINITE};
    for (int round = 0; round < scaled(30, 15); round++) {
        const bool tall = one_in(2);
        const int64_t down = tall ? cols : rows, across = tall ? rows : cols;
        const rf_type type = one_in(2) ? RF_F32 : RF_F64;
        sample x = make_sample(KINDS[round % 3], type, down, across,
                               (layout)random_between(0, LAYOUTS - 1));
        double *each = make_values(one_in(2) ? PIXELS : NORMAL, type, down, across);
        array_sample weights = weights_of(each, type, down, across, (int)random_between(-1, 1));
        problem task = mean_of(&x, &weights, (rf_over)(round % 5));
        task.reduce.skip_nan = one_in(2);
        task.reduce.block = cols + 1;
        task.reduce.offsets = task.reduce.over == RF_SEGMENTS ? offsets : NULL;
        task.reduce.segments = COUNT_OF(offsets) - 1;
        agree(&task);
        if (on_gpu())
            agree_with_cpu(96 << 10, task);
        free_sample(&x);
        free_sample(&weights.store);
        free(each);
    }
}

/* Only the diagonal is stored: a walk over the billions of other elements would not end in time. */
CASE(weights_of_csr_follow_its_entries) {
    const int64_t side = scaled(1 << 17, 1 << 16);
    sample x = {.data = fence((size_t)side * sizeof(double)),
                .offsets = fence((size_t)(side + 1) * sizeof(int64_t)),
                .columns = fence((size_t)side * sizeof(int64_t)),
                .name = "a diagonal"};
    double *each = allocate(side, sizeof *each);
    for (int64_t k = 0; k < side; k++) {
        ((double *)x.data.bytes)[k] = (double)side;
        ((int64_t *)x.columns.bytes)[k] = k;
        ((int64_t *)x.offsets.bytes)[k + 1] = k + 1;
        each[k] = k % 2 ? 3 : 1;
    }
    x.view =
        rf_csr(x.data.bytes, RF_F64, side, side, RF_CSR64, x.offsets.bytes, x.columns.bytes, side);
    array_sample weights = weights_of(each, RF_F64, 1, side, 1);
    weights.shape[0] = side;
    for (int round = 0; round < 4; round++) {
        const int axis = round % 2;
        weights.strides[axis] = 1;
        weights.strides[!axis] = 0;
        const problem task = mean_of(&x, &weights,
                                     round >= 2 ? RF_WHOLE
                                     : axis     ? RF_ROWS
                                                : RF_COLUMNS);
        for (int t = 0; t < target_count; t++) {
            answer got = solve(&targets[t], &task);
            CHECK(got.status == RF_OK);
            for (int64_t k = 0; k < (round >= 2 ? 1 : side); k++)
                CHECK(rf_load(got.values, RF_F64, k) == (round >= 2 ? 1 : each[k] / 2));
            free_answer(&got);
        }
    }
    free_sample(&x);
    free_sample(&weights.store);
    free(each);
}
