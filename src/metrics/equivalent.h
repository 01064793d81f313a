/* Metrics that have the same values as simpler ones. */
#ifndef RF_METRICS_EQUIVALENT_H
#define RF_METRICS_EQUIVALENT_H

#include "metrics/metrics.h"

/* In one column the root undoes the square. The difference is often on a tie, which no ball around
 * a root can settle. */
RF_INLINE rf_metric rf_simplest_metric(rf_metric metric, int64_t cols) {
    return cols == 1 && metric == RF_EUCLIDEAN ? RF_MANHATTAN : metric;
}

#endif
