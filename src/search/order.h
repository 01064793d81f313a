/* The order of neighbours, for every back end and for MPI. Both C and CUDA compile this.
 *
 * It acts on rounded values: the nearer comes first, -0 equals +0, and a tie goes to the lower
 * index. NaN passes no cut-off and is no neighbour. */
#ifndef RF_SEARCH_ORDER_H
#define RF_SEARCH_ORDER_H

#include "metrics/metrics.h"

/* A value on the scale where higher is nearer. Applied again, it gives the value back. */
RF_INLINE double rf_score(rf_metric metric, double value) {
    return rf_lower_is_nearer(metric) ? -value : value;
}

/* The value that every other one is at least as near as. */
RF_INLINE double rf_farthest_value(rf_metric metric) {
    return rf_score(metric, -rf_infinity());
}

/* Whether a value is at least as near as the cut-off. */
RF_INLINE bool rf_passes(rf_metric metric, double value, double cutoff) {
    return rf_lower_is_nearer(metric) ? value <= cutoff : value >= cutoff;
}

/* Whether one neighbour comes before another. An index of -1 comes after all others of its score.
 * There is no branch, since a heap would mispredict half of them. */
RF_INLINE bool rf_ranks_before(double score, int64_t index, double other_score,
                               int64_t other_index) {
    return (score > other_score) |
           ((score == other_score) & ((uint64_t)index < (uint64_t)other_index));
}

#endif
