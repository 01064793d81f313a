/* Matrix products by way of the comparisons, which are the fastest for large and for sparse ones,
 * and for single dot products. They compare rows with rows, and give f32 or f64. */
#ifndef RF_MATMUL_BY_PAIRS_H
#define RF_MATMUL_BY_PAIRS_H

#include "core/context.h"
#include "matmul/job.h"

/* Whether the results are one list of long dot products, and if so the job of `paired` for them. */
bool rf_paired_for(const rf_matmul_job *job, rf_paired_job *paired);

/* Whether dense operands have so few results, and so deep, that the all-pairs engines would be
 * slow. */
bool rf_is_deep_and_narrow(const rf_matmul_job *job);

/* The other way round: whether a matrix of pairs is such a product, and if so that job. */
bool rf_matmul_for(const rf_context *context, const rf_pairs_job *pairs, rf_matmul_job *job);

/* A back end's `pairs`. */
typedef rf_status (*rf_pairs_fn)(rf_context *context, const rf_pairs_job *job);

/* The job for all rows of one product's `a`, against `columns`: those of its `b` from `first` on,
 * as rows. If its type is not the product's, it needs other `values`, to be rounded again. */
rf_pairs_job rf_pairs_for(const rf_matmul_job *job, const rf_matrix *columns, int64_t first);

/* Runs such a job as a step of a call whose progress is counted in results. */
rf_status rf_run_pairs(rf_context *context, rf_pairs_fn pairs, const rf_pairs_job *job);

/* Does a whole job on host data. */
rf_status rf_multiply_by_pairs(rf_context *context, const rf_matmul_job *job, rf_pairs_fn pairs);

#endif
