/* Searches in which one engine gives way to another, while memory splits the rows into panels. */
#include "suite.h"

/* agree(), with another memory limit on every target. */
static void agree_within(uint64_t memory, const problem *task) {
    answer want = solve(&reference, task);
    for (int t = 0; t < target_count; t++) {
        target tight = targets[t];
        tight.config.memory = memory;
        CHECK(rf_create(&tight.config, &tight.context) == RF_OK);
        answer got = solve(&tight, task);
        same_answer(&tight, task, &got, &want);
        free_answer(&got);
        rf_destroy(tight.context);
    }
    free_answer(&want);
}

/* One query, whose matches are handed over as they are found. The first row of b matches, and the
 * filter meets more than it can bear only in the last ones, long after memory has split b. */
CASE(bounds_filter_gives_up_after_a_match) {
    enum { ROWS = 6000, CROWD = 3000, COLS = 8, MEMORY = 1 << 20 };
    double *values = make_values(NORMAL, RF_F32, ROWS, COLS);
    for (int64_t r = ROWS - CROWD; r < ROWS; r++)
        memcpy(values + r * COLS, values, COLS * sizeof *values);
    sample a = sample_of(values, RF_F32, 1, COLS, PACKED);
    sample b = sample_of(values, RF_F32, ROWS, COLS, PACKED);
    agree_within(MEMORY, &(problem){.op = MATCHES,
                                    .a = &a,
                                    .b = &b,
                                    .metric = RF_SQEUCLIDEAN,
                                    .pairs = {.has_cutoff = true, .cutoff = 0}});
    free_sample(&a);
    free_sample(&b);
    free(values);
}

/* Stretches of rows of unlike kinds, so that engines change in the middle of a call. */
static sample patchwork(const double *common, rf_type type, int64_t rows, int64_t cols,
                        layout how) {
    double *values = allocate(rows * cols, sizeof *values);
    for (int64_t first = 0, count; first < rows; first += count) {
        count = rf_min(rows - first, random_between(1, 1 + rows / 2));
        double *patch =
            make_values((data_kind)random_between(0, DATA_KINDS - 1), type, count, cols);
        const int64_t copies = one_in(2) ? 2 : 100;
        for (int64_t r = 0; r < count; r++)
            memcpy(values + (first + r) * cols, one_in(copies) ? common : patch + r * cols,
                   (size_t)cols * sizeof *values);
        free(patch);
    }
    const sample x = sample_of(values, type, rows, cols, how);
    free(values);
    return x;
}

CASE(bounds_patchwork_in_little_memory) {
    static const operation OPS[] = {PAIRS, MATCHES, MATCHES, NEAREST};
    for (int64_t trial = 0; trial < scaled(40, 2); trial++) {
        const rf_type type = one_in(2) ? RF_F32 : RF_F64;
        const layout how = one_in(4) ? CSR32 : PACKED;
        const int64_t cols = random_between(1, 20);
        const bool self = one_in(6);
        double *common = make_values(NORMAL, type, 1, cols);
        sample a = patchwork(common, type, self ? 200 : random_between(1, 9), cols, how);
        sample b = patchwork(common, type, random_between(300, scaled(5000, 2000)), cols, how);
        problem task = {.op = RANDOM_OF(OPS),
                        .a = &a,
                        .b = self ? NULL : &b,
                        .metric = random_metric(),
                        .k = random_between(1, 12)};
        task.pairs.cutoff = cutoff_among_scores(&task);
        task.pairs.has_cutoff = task.op == MATCHES || one_in(3);
        agree_within((uint64_t)1 << random_between(19, 22), &task);
        free_sample(&a);
        free_sample(&b);
        free(common);
    }
}
