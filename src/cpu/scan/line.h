/* A line is all the steps of one neighbour. These walk part of one, a block at a time: by vectors
 * where that proves enough, and else by the exact running sum. */
#ifndef RF_CPU_SCAN_LINE_H
#define RF_CPU_SCAN_LINE_H

#include "cpu/scan/scan.h"
#include "scan/running.h"

/* What the tasks of a call share. */
typedef struct rf_scan_call {
    rf_context *context;
    const rf_scan_job *job;
    _Atomic int64_t overflow; /* the first result that RF_I64 does not hold, or INT64_MAX */
} rf_scan_call;

/* Turns loaded elements into their values, and gives `rests` if any is an integer that needs one.
 */
const double *rf_split_loaded(const rf_scan_job *job, int count, double *x, double *rests);

/* Sets `total` to the exact sum of some steps. */
void rf_sum_line(const rf_scan_call *call, int64_t line, rf_steps steps, rf_superacc *total);

/* Writes the results of some steps. `carry`, which is used up, is the sum of their segment before
 * them, or NULL for none. */
void rf_scan_line(rf_scan_call *call, int64_t line, rf_steps steps, rf_superacc *carry);

#endif
