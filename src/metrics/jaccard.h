/* The Jaccard distance: of the places where either row is nonzero, the share where only one is. In
 * its packed form the elements are bits. */
#ifndef RF_METRICS_JACCARD_H
#define RF_METRICS_JACCARD_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_jaccard_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_BITS,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_SHARE,
                              .lower_is_nearer = true,
                              .counts = true};
}

RF_INLINE rf_metric_traits rf_packed_jaccard_traits(void) {
    rf_metric_traits traits = rf_jaccard_traits();
    traits.packed = true;
    return traits;
}

#endif
