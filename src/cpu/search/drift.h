/* Rows that are sorted, or drift, in a search of a matrix with itself.
 *
 * A pair is offered to both of its rows, so a row meets those before it in rising order, and each
 * could displace the last. The rows beside it give a first threshold that prevents this. */
#ifndef RF_CPU_SEARCH_DRIFT_H
#define RF_CPU_SEARCH_DRIFT_H

#include "cpu/search/engine.h"

typedef enum rf_drift {
    RF_NO_DRIFT,
    RF_NEAR_BESIDE, /* a row is near those beside it */
    RF_ALIKE_BESIDE /* it is only like them, as under a dot product */
} rf_drift;

/* A plan that serves only for refining the job's pairs. */
rf_cpu_plan rf_refining_plan(rf_context *context, const rf_pairs_job *job);

/* From a sample, for a task. */
rf_drift rf_find_drift(const rf_cpu_plan *plan);

/* A threshold that k of the rows beside row i pass, and no farther than `first`. There must be more
 * than k rows. */
double rf_threshold_beside(const rf_cpu_plan *plan, int64_t i, int64_t k, double first);

#endif
