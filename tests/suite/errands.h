/* The calls that the workload leaves out: a new context, conversions, tf-idf, a transpose, checks
 * and an accumulator. Their inputs show any change of rounding. Cases run them under adverse
 * conditions, and nothing but the library allocates meanwhile. */
#ifndef ERRANDS_H
#define ERRANDS_H

#include "suite.h"

enum { ERRAND_ROWS = 6, ERRAND_COLS = 5, ERRAND_SIZE = ERRAND_ROWS * ERRAND_COLS };

typedef struct errand_results {
    double weights[ERRAND_COLS], turned[ERRAND_SIZE];
    int64_t offsets[ERRAND_COLS + 1], indices[ERRAND_SIZE];
    float converted[ERRAND_SIZE], sums[2];
    rf_report reports[2];
} errand_results;

typedef struct errands {
    rf_config config;
    sample x;
    placed in_space;
    errand_results want;
} errands;

errands make_errands(const target *where);
void free_errands(errands *all);

/* Fails the case if they succeed with other results than at first. */
rf_status run_errands(const errands *all);

#endif
