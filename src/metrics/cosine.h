/* The cosine of the angle between two rows. */
#ifndef RF_METRICS_COSINE_H
#define RF_METRICS_COSINE_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_cosine_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_PRODUCT,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NORMALISE,
                              .lower_is_nearer = false};
}

#endif
