/* From each segment's first extreme to the results of min, max, argmin and argmax. */
#include "cpu/reduce/read.h"

static void merge(const rf_batch *batch, void *into, const void *from) {
    for (int64_t lane = 0; lane < batch->end; lane++)
        rf_set_choice(into, lane,
                      rf_choose_extreme(rf_choice_of(into, lane), rf_choice_of(from, lane),
                                        batch->fold->maximum));
}

static void gather(const rf_slice *slice) {
    if (rf_reads_panels(slice->batch))
        rf_read_interleaved(slice, rf_search_across, merge);
    else
        rf_search_along(slice);
}

static void write_choices(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_fold_state *states = batch->owner->states;
    int64_t lane = 0;
    for (; lane + RF_LANES <= batch->end; lane += RF_LANES, states++) {
        const rf_lane_mask nan = rf_nan_as(RF_F64, states->best);
        if (fold->values)
            rf_store_lane(fold->values, fold->type, batch->first + lane,
                          rf_select(nan, rf_splat(rf_nan()), states->best));
        if (fold->indices)
            memcpy(fold->indices + batch->first + lane, &states->where, sizeof states->where);
    }
    for (; lane < batch->end; lane++)
        rf_store_extreme(rf_choice_of(batch->owner->states, lane), fold->type, fold->values,
                         fold->indices, batch->first + lane);
}

void rf_write_extremes(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    rf_worker *owner = batch->owner;
    for (int64_t lane = 0; fold->layout == RF_ENTRIES && lane < batch->end; lane++) {
        const int64_t s = batch->first + lane, first = rf_first_position(fold, s);
        rf_set_choice(owner->states, lane,
                      rf_with_implied_zeros(fold->x, &fold->segments, s,
                                            rf_choice_of(owner->states, lane), fold->maximum, first,
                                            rf_first_position(fold, s + 1) - first));
    }
    if (!fold->one_result) {
        write_choices(batch);
        return;
    }
    for (int64_t lane = 0; lane < batch->end; lane++) {
        rf_extreme choice = rf_choice_of(owner->states, lane);
        if (choice.index >= 0)
            choice.index += rf_segment_start(&fold->segments, batch->first + lane);
        owner->best = rf_choose_element(fold->x, false, 0, owner->best, choice, fold->maximum);
    }
}

rf_status rf_settle_extremes(rf_batch *batch) {
    RF_TRY(rf_run_slices(batch, gather, merge));
    rf_write_extremes(batch);
    return RF_OK;
}
