/* Matrix products on the all-pairs engines. */
#ifndef RF_MATMUL_BY_PAIRS_H
#define RF_MATMUL_BY_PAIRS_H

#include "core/context.h"
#include "matmul/job.h"

/* Whether those engines can give the job's results. */
bool rf_pairs_can_multiply(const rf_matmul_job *job);

/* Calls `pairs`, a back end's entry of that name, for each product in turn. */
rf_status rf_multiply_by_pairs(rf_context *context, const rf_matmul_job *job,
                               rf_status (*pairs)(rf_context *, const rf_pairs_job *));

#endif
