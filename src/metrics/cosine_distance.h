/* The cosine distance: 1 less the cosine, before any rounding. */
#ifndef RF_METRICS_COSINE_DISTANCE_H
#define RF_METRICS_COSINE_DISTANCE_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_cosine_distance_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_PRODUCT,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NORMALISE,
                              .lower_is_nearer = true,
                              .complement = true};
}

#endif
