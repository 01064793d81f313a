/* The Hamming distance: how many elements differ. In its packed form the elements are bits. */
#ifndef RF_METRICS_HAMMING_H
#define RF_METRICS_HAMMING_H

#include "metrics/traits.h"

RF_INLINE rf_metric_traits rf_hamming_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_OWN,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NONE,
                              .lower_is_nearer = true,
                              .grows_apart = true,
                              .counts = true};
}

RF_INLINE rf_own_term rf_hamming_term(rf_lane x, rf_lane y) {
    const rf_lane differs = rf_only_if(x != y, rf_splat(1));
    return (rf_own_term){differs, rf_splat(0), differs};
}

RF_INLINE rf_metric_traits rf_packed_hamming_traits(void) {
    return (rf_metric_traits){.term = RF_TERM_BITS,
                              .combine = RF_COMBINE_SUM,
                              .last_step = RF_STEP_NONE,
                              .lower_is_nearer = true,
                              .counts = true,
                              .packed = true};
}

#endif
