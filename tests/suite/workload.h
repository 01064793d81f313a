/* A fixed set of problems that visits every operation and engine, with the reference's answers.
 * Cases run it under adverse conditions. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "suite.h"

enum { WORKLOAD_SAMPLES = 4, WORKLOAD_PROBLEMS = 11 * WORKLOAD_SAMPLES + 1 };

typedef struct workload {
    sample samples[WORKLOAD_SAMPLES];
    problem problems[WORKLOAD_PROBLEMS];
    answer answers[WORKLOAD_PROBLEMS];
    int64_t offsets[4], listed[3];
} workload;

/* `rows` is at least 8. */
workload *make_workload(data_kind kind, int64_t rows, int64_t cols);
void free_workload(workload *work);

/* Checks one problem, or all of them, on a target. */
void check_problem(const workload *work, int index, const target *where);
void check_workload(const workload *work, const target *where);

/* A target like another, with a context of its own. */
target fresh_target(const target *model);

#endif
