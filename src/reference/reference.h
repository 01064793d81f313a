/* The `exact` path: every result from the exact layer, by the plainest loops. Host data only. */
#ifndef RF_REFERENCE_REFERENCE_H
#define RF_REFERENCE_REFERENCE_H

#include "core/context.h"

extern const rf_backend rf_reference_backend;

/* The metric of row i of `a` and row j of `b`, in any types and storage. It is for a task on any
 * thread, and gives NaN if that is interrupted. */
double rf_reference_compare(rf_context *context, rf_metric metric, rf_type type, const rf_matrix *a,
                            int64_t i, const rf_matrix *b, int64_t j);

/* The back end's `accumulate`, which also takes integers that no double equals. */
rf_status rf_reference_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                                  rf_superacc *superacc);

/* The back end's entries of the same names. */
rf_status rf_reference_reduce(rf_context *context, const rf_reduce_job *job);
rf_status rf_reference_reduce_by_key(rf_context *context, const struct rf_keyed_job *job);
rf_status rf_reference_cumsum(rf_context *context, const struct rf_scan_job *job);
rf_status rf_reference_matmul(rf_context *context, const struct rf_matmul_job *job);

/* A mask is only a copy, so the CPU back end uses this one too. */
rf_status rf_reference_mask(rf_context *context, const rf_mask_job *job);

#endif
