/* The dot product. */
#ifndef RF_METRICS_DOT_H
#define RF_METRICS_DOT_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_dot_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_PRODUCT,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NONE,
                              .lower_is_nearer = false};
}

#endif
