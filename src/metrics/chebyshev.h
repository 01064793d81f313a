/* The Chebyshev distance: the greatest |x - y|, or 0 for rows without columns. */
#ifndef RF_METRICS_CHEBYSHEV_H
#define RF_METRICS_CHEBYSHEV_H

#include "metrics/manhattan.h"

RF_INLINE rf_metric_traits rf_chebyshev_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_OWN,
                              .combine = RF_COMBINE_MAX,
                              .last_step = RF_STEP_NONE,
                              .lower_is_nearer = true,
                              .grows_apart = true};
}

RF_INLINE rf_own_term rf_chebyshev_term(rf_lane x, rf_lane y) {
    return rf_manhattan_term(x, y);
}

#endif
