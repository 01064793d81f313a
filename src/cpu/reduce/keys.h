/* Extremes compare keys. Elements keep their own width, and a minimum is the maximum of elements
 * with the sign flipped. Nothing is rounded, so there is nothing to prove. */
#ifndef RF_CPU_REDUCE_KEYS_H
#define RF_CPU_REDUCE_KEYS_H

#include "cpu/reduce/read.h"

RF_INLINE rf_lane rf_flipped(rf_lane x, rf_lane sign) {
    return (rf_lane)((rf_lane_mask)x ^ (rf_lane_mask)sign);
}

RF_INLINE rf_lane rf_sign_for(rf_type type, const rf_fold *fold) {
    return rf_splat_as(type, fold->maximum ? 0.0 : -0.0);
}

#endif
