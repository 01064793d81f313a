/* Sparse rows whose length no double holds. The reference would visit every implied zero, so the
 * rows are chosen to have results that one division gives. */
#include "suite.h"

static const int64_t LENGTH = ((int64_t)1 << 53) + 1;

/* Rows enough to fill a vector, since some short cuts are taken only by all lanes together. */
enum { ROWS = 8, STORED = 4 };

static void expect(problem task, rf_type type, const double first[STORED], double value) {
    double rows[ROWS * STORED];
    union {
        float f32[ROWS];
        double f64[ROWS];
    } results;
    for (int64_t r = 0; r < ROWS; r++) {
        memcpy(rows + r * STORED, first, STORED * sizeof *first);
        rf_store(&results, type, r, value);
    }
    const answer want = {.values = (char *)&results,
                         .value_bytes = (size_t)(ROWS * rf_type_size(type))};
    sample x = sample_of(rows, type, ROWS, STORED, CSR64);
    task.reduce.over = RF_ROWS;
    x.view.cols = LENGTH;
    task.a = &x;
    for (int t = 0; t < target_count; t++) {
        answer got = solve(&targets[t], &task);
        same_answer(&targets[t], &task, &got, &want);
        free_answer(&got);
    }
    free_sample(&x);
}

CASE(bounds_count_less_nans) {
    static const double FIRST[STORED] = {NAN, 1, NAN, NAN};
    expect((problem){.op = REDUCE, .reduction = RF_MEAN, .reduce.skip_nan = true}, RF_F64, FIRST,
           1 / (double)(LENGTH - 3));
}

/* The squared deviations add up to 2 exactly, as the mean is 0. */
CASE(bounds_count_less_ddof) {
    static const double FIRST[STORED] = {1, -1};
    for (rf_type type = RF_F32; type <= RF_F64; type++)
        expect((problem){.op = REDUCE, .reduction = RF_VAR, .reduce.ddof = LENGTH - 4}, type, FIRST,
               2.0 / 4);
}
