#include "workload.h"

workload *make_workload(data_kind kind, int64_t rows, int64_t cols) {
    workload *work = allocate(1, sizeof *work);
    *work = (workload){.samples = {make_sample(kind, RF_F32, rows, cols, PACKED),
                                   make_sample(kind, RF_F64, rows, cols, COLUMN_MAJOR),
                                   make_sample(kind, RF_F16, rows, cols, PADDED),
                                   make_sample(MOSTLY_ZERO, RF_F32, rows, cols, CSR32)},
                       .offsets = {1, 1, 7, rows * cols},
                       .listed = {5, 2, 2}};
    problem *next = work->problems;
    for (const sample *x = work->samples; x < work->samples + WORKLOAD_SAMPLES; x++) {
        const sample *first = work->samples;
        const rf_pairs_options close = {.has_cutoff = 1, .cutoff = 0.25},
                               listed = {.rows = work->listed, .row_count = 3};
        *next++ = (problem){REDUCE, x, .reduction = RF_MEAN};
        *next++ = (problem){REDUCE, x, .reduction = RF_STD, .reduce.over = RF_COLUMNS};
        *next++ =
            (problem){REDUCE, x, .reduce = {RF_SEGMENTS, .offsets = work->offsets, .segments = 3}};
        *next++ = (problem){MASK, x, .reduction = RF_ARGMAX, .reduce.over = RF_ROWS};
        *next++ = (problem){PAIRED, x, first, .metric = RF_EUCLIDEAN};
        *next++ = (problem){ACCUMULATE, x, x, .k = 0};
        *next++ =
            (problem){PAIRS, x, .metric = RF_COSINE, .pairs = {.has_diagonal = 1, .diagonal = 0.1}};
        *next++ = (problem){MATCHES, x, first, .metric = RF_COSINE, .pairs = close};
        *next++ = (problem){GROUPS, x, .metric = RF_COSINE, .pairs = close};
        *next++ = (problem){NEAREST, x, .metric = RF_SQEUCLIDEAN, .k = 3, .prepared = true};
        *next++ = (problem){NEAREST, x, .metric = RF_DOT, .k = 2, .pairs = listed};
    }
    *next = (problem){FILL, work->samples, .start = 0x1p-140, .step = 0x1.8p-149, .row_step = 0.1};
    for (int k = 0; k < WORKLOAD_PROBLEMS; k++) {
        work->answers[k] = solve(&reference, &work->problems[k]);
        CHECK(work->answers[k].status == RF_OK);
    }
    return work;
}

void free_workload(workload *work) {
    for (int k = 0; k < WORKLOAD_PROBLEMS; k++)
        free_answer(&work->answers[k]);
    for (int k = 0; k < WORKLOAD_SAMPLES; k++)
        free_sample(&work->samples[k]);
    free(work);
}

void check_problem(const workload *work, int index, const target *where) {
    answer got = solve(where, &work->problems[index]);
    same_answer(where, &work->problems[index], &got, &work->answers[index]);
    free_answer(&got);
}

void check_workload(const workload *work, const target *where) {
    for (int k = 0; k < WORKLOAD_PROBLEMS; k++)
        check_problem(work, k, where);
}

target fresh_target(const target *model) {
    target copy = *model;
    if (rf_create(&copy.config, &copy.context) != RF_OK)
        give_up(rf_message());
    return copy;
}
