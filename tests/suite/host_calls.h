/* The calls that the workload leaves out: a new context, conversions, tf-idf, a transpose, checks
 * and an accumulator. Their inputs show any change of rounding. Cases run them under adverse
 * conditions, and nothing but the library allocates meanwhile. */
#ifndef HOST_CALLS_H
#define HOST_CALLS_H

#include "suite.h"

enum { HOST_CALL_ROWS = 6, HOST_CALL_COLS = 5, HOST_CALL_SIZE = HOST_CALL_ROWS * HOST_CALL_COLS };

typedef struct host_call_results {
    double weights[HOST_CALL_COLS], turned[HOST_CALL_SIZE];
    int64_t offsets[HOST_CALL_COLS + 1], indices[HOST_CALL_SIZE];
    float converted[HOST_CALL_SIZE], sums[2];
    rf_report reports[2];
} host_call_results;

typedef struct host_calls {
    rf_config config;
    sample x;
    placed in_space;
    host_call_results want;
} host_calls;

host_calls make_host_calls(const target *where);
void free_host_calls(host_calls *all);

/* Fails the case if they succeed with other results than at first. */
rf_status run_host_calls(const host_calls *all);

#endif
