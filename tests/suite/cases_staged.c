/* The CPU's searches that take their results from staged rows of the matrix. */
#include "cpu/search/staged.h"
#include "suite.h"

/* With that much memory, or no limit for 0. */
static void agree_staged(const problem *task, uint64_t memory) {
    answer want = solve(&reference, task);
    for (int t = 0; t < target_count; t++) {
        target own = targets[t];
        own.config.memory = memory;
        own.config.threads = (int32_t)random_between(1, 3);
        CHECK(rf_create(&own.config, &own.context) == RF_OK);
        own.context->forced_engine = RF_FORCE_STAGING;
        answer got = solve(&own, task);
        same_answer(&own, task, &got, &want);
        free_answer(&got);
        rf_destroy(own.context);
    }
    free_answer(&want);
}

static bool skip_on_gpu(void) {
    return skip_if(on_gpu(), "it is about the CPU's searches");
}

CASE(staged_searches_of_every_kind) {
    for (int n = 0; n < scaled(2, 1) * DATA_KINDS && !skip_on_gpu(); n++) {
        const bool alone = one_in(3);
        const rf_type type = draw_type();
        const int64_t rows = alone ? 0 : random_between(1, 12), cols = random_between(1, 16);
        const int64_t others = random_between(1, alone ? 60 : 200);
        const layout how = one_in(2) ? PACKED : (layout)random_between(0, LAYOUTS - 1);
        double *values = make_values((data_kind)(n % DATA_KINDS), type, rows + others, cols);
        sample a = sample_of(values, type, rows, cols, how);
        sample b = sample_of(values + rows * cols, type, others, cols, how);
        problem task = {.op = one_in(2) ? MATCHES : NEAREST,
                        .a = alone ? &b : &a,
                        .b = alone ? NULL : &b,
                        .metric = random_metric_for(&a, &b),
                        .k = random_between(1, others + 2),
                        .prepared = one_in(4),
                        .into = one_in(2)};
        if (task.op == MATCHES || one_in(4))
            task.pairs = (rf_pairs_options){.has_cutoff = 1, .cutoff = cutoff_among_scores(&task)};
        if (one_in(4)) {
            task.pairs.first_row = random_between(0, task.a->view.rows / 2);
            task.pairs.row_count = random_between(1, task.a->view.rows - task.pairs.first_row);
        }
        agree_staged(&task, 0);
        free_sample(&a);
        free_sample(&b);
        free(values);
    }
}

/* The rows are staged in several parts, and a part's matches come in several batches. */
CASE(staged_searches_within_a_limit) {
    if (skip_on_gpu())
        return;
    sample x = make_sample(INTEGER_TIES, RF_F64, scaled(200, 130), 2, PACKED);
    problem task = {MATCHES, &x, .metric = RF_DOT, .pairs = {.has_cutoff = 1, .cutoff = 0}};
    agree_staged(&task, 300 << 10);
    task.into = true;
    agree_staged(&task, 300 << 10);
    agree_staged(&(problem){NEAREST, &x, .metric = RF_DOT, .k = 70}, 200 << 10);
    free_sample(&x);
}

/* Clusters within clusters take every round of the sort. Both zeros and both infinities tie. */
CASE(staged_neighbours_differ_in_their_last_bits) {
    enum { COUNT = 900 };
    static const double ODD_ONES[] = {0, 0x1p-1074, -0x1p-1074, DBL_MAX, -DBL_MAX};
    double values[COUNT];
    for (int n = 0; n < COUNT; n++)
        values[n] = n % 3 == 0 ? RANDOM_OF(ODD_ONES)
                               : 1 + (double)random_between(0, 1) * 0x1p-13 +
                                     (double)random_between(0, 1) * 0x1p-22 +
                                     (double)random_between(0, 90) * 0x1p-52;
    sample a = sample_of((const double[]){0.25, -2}, RF_F64, 2, 1, PACKED);
    sample b = sample_of(values, RF_F64, COUNT, 1, PACKED);
    for (int64_t k = 1; k < COUNT + 100 && !skip_on_gpu(); k += 70)
        agree_staged(&(problem){NEAREST, &a, &b, .metric = RF_DOT, .k = k}, 0);
    free_sample(&a);
    free_sample(&b);
}

/* The engine of own terms serves only matrices. */
CASE(staged_if_many_pairs_are_kept) {
    if (skip_on_gpu() || skip_if(forced_engine, "it is about the planner's choice"))
        return;
    sample x = make_sample(NORMAL, RF_F64, 200, 64, PACKED);
    for (int t = 0; t < target_count; t++) {
        answer got =
            solve(&targets[t], &(problem){NEAREST, &x, &x, .metric = RF_CHEBYSHEV, .k = 150});
        CHECK(got.status == RF_OK && strcmp(targets[t].context->engine, "terms") == 0);
        free_answer(&got);
    }
    free_sample(&x);
}
