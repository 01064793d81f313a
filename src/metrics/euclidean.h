/* The Euclidean distance. */
#ifndef RF_METRICS_EUCLIDEAN_H
#define RF_METRICS_EUCLIDEAN_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_euclidean_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_SQUARED_DIFFERENCE,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_ROOT,
                              .lower_is_nearer = true,
                              .grows_apart = true};
}

#endif
