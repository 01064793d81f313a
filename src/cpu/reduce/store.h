/* Storing some lanes of vector v of a batch, in any type of result. */
#ifndef RF_CPU_REDUCE_STORE_H
#define RF_CPU_REDUCE_STORE_H

#include "cpu/reduce/offsets.h"

#include "exact/result.h"

/* A bit for each lane that has a segment. */
RF_INLINE unsigned rf_lanes_in(const rf_batch *batch, int64_t v) {
    return (1U << rf_min(batch->end - v * RF_LANES, RF_LANES)) - 1;
}

/* For values that the floating type holds. */
RF_INLINE void rf_store_lanes(const rf_batch *batch, int64_t v, unsigned lanes, rf_lane values) {
    const rf_type type = batch->fold->result;
    if (lanes == RF_ALL_LANES && rf_type_size(type) > 2) {
        rf_store_lane(batch->values, type, v * RF_LANES,
                      rf_select(rf_nan_as(RF_F64, values), rf_splat(rf_nan()), values));
        return;
    }
    for (; lanes; lanes &= lanes - 1)
        rf_store_result(batch->values, type, v * RF_LANES + __builtin_ctz(lanes),
                        values[__builtin_ctz(lanes)]);
}

RF_INLINE void rf_note_overflow(const rf_batch *batch, int64_t lane) {
    rf_atomic_min(batch->fold->overflow, rf_result_number(batch->fold, batch->first + lane));
}

/* For RF_I64, from what rf_join_whole takes. */
RF_INLINE void rf_store_wholes(const rf_batch *batch, int64_t v, unsigned lanes, rf_lane hi,
                               rf_lane lo) {
    for (; lanes; lanes &= lanes - 1) {
        const int k = __builtin_ctz(lanes);
        if (!rf_join_whole(hi[k], lo[k], (int64_t *)batch->values + v * RF_LANES + k))
            rf_note_overflow(batch, v * RF_LANES + k);
    }
}

#endif
