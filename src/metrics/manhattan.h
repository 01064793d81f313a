/* The Manhattan distance: the sum of |x - y|. */
#ifndef RF_METRICS_MANHATTAN_H
#define RF_METRICS_MANHATTAN_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_manhattan_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_OWN,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NONE,
                              .lower_is_nearer = true,
                              .grows_apart = true};
}

/* The larger element less the smaller. */
RF_INLINE rf_own_term rf_manhattan_term(rf_lane x, rf_lane y) {
    const rf_lane_mask rising = x < y;
    return (rf_own_term){rf_select(rising, y, x), -rf_select(rising, x, y), rf_abs(x - y)};
}

#endif
