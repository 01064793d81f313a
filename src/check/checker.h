/* What the rf_check_ functions share. Each computes the right result through the public API, from
 * host views of its inputs, and compares the caller's with it (judge.h). */
#ifndef RF_CHECK_CHECKER_H
#define RF_CHECK_CHECKER_H

#include "check/judge.h"
#include "convert/host_call.h"

typedef struct rf_checker {
    rf_host_call host_call;
    rf_matrix found; /* on the host */
    bool all_zero;   /* of `found` */
    rf_report *report;
} rf_checker;

/* On success, rf_host_call_end must follow. */
rf_status rf_checker_begin(rf_checker *checker, rf_context *context, const rf_matrix *found,
                           rf_report *report);

/* Writes the right values of rows `first` up to `first + count` of a result, without gaps. */
typedef rf_status (*rf_compute_fn)(rf_context *context, const void *argument, int64_t first,
                                   int64_t count, void *values);

/* How many rows of a rows x cols result rf_checker_run holds at a time. */
int64_t rf_checker_window(const rf_checker *checker, rf_type type, int64_t rows, int64_t cols);

/* Fills in the report on a rows x cols result. `compute` is called at least once, so it may be left
 * to check the operation's arguments. */
rf_status rf_checker_run(rf_checker *checker, rf_check_spec spec, int64_t rows, int64_t cols,
                         rf_compute_fn compute, const void *argument);

#endif
