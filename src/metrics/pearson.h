/* Pearson's correlation: the cosine of two rows less their means, or 0 if either is constant. */
#ifndef RF_METRICS_PEARSON_H
#define RF_METRICS_PEARSON_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_pearson_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_PRODUCT,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NORMALISE,
                              .lower_is_nearer = false,
                              .less_means = true};
}

#endif
