/* From each segment's first extreme to the results of min, max, argmin and argmax. */
#include "cpu/reduce/read.h"
#include "cpu/reduce/store.h"

static void merge(const rf_batch *batch, void *into, const void *from) {
    for (int64_t lane = 0; lane < batch->end; lane++)
        rf_set_choice(into, lane,
                      rf_choose_extreme(rf_choice_of(into, lane), rf_choice_of(from, lane),
                                        batch->fold->maximum));
}

static void gather(const rf_slice *slice) {
    if (slice->batch->fold->in_fields)
        rf_gather_fields(slice);
    else if (rf_reads_panels(slice->batch))
        rf_read_interleaved(slice, rf_search_across, merge);
    else
        rf_search_along(slice);
}

/* A zero has none, though the state may still hold that of the entry which it beat. */
static rf_lane remainders_of(const rf_fold *fold, const rf_fold_state *state) {
    return rf_folds_integers(fold) ? rf_only_if(state->best != 0.0, state->rest) : rf_splat(0);
}

/* For results of another type than the elements were read as. */
static void convert_choices(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    for (int64_t v = 0; v * RF_LANES < batch->end; v++) {
        const rf_lane best = batch->owner->states[v].best,
                      rest = remainders_of(fold, &batch->owner->states[v]);
        const rf_lane odd = rf_select(rest != 0.0, rf_round_to_odd(best, rest), best);
        if (fold->result == RF_I64)
            rf_store_wholes(batch, v, rf_lanes_in(batch, v), best, rest);
        else
            rf_store_lanes(batch, v, rf_lanes_in(batch, v), rf_round_lane_to(fold->result, odd));
    }
}

void rf_store_choices(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_fold_state *states = batch->owner->states;
    void *values = fold->result == fold->type ? batch->values : NULL;
    if (batch->values && !values)
        convert_choices(batch);
    int64_t lane = 0;
    for (; lane + RF_LANES <= batch->end; lane += RF_LANES, states++) {
        const rf_lane_mask nan = rf_nan_as(RF_F64, states->best);
        if (values)
            rf_store_lane(values, fold->type, lane,
                          rf_select(nan, rf_splat(rf_nan()), states->best));
        if (batch->indices)
            memcpy(batch->indices + lane, &states->where, sizeof states->where);
    }
    for (; lane < batch->end; lane++)
        rf_store_extreme(rf_choice_of(batch->owner->states, lane), fold->type, values,
                         batch->indices, lane);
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
        rf_store_choices(batch);
        return;
    }
    for (int64_t lane = 0; lane < batch->end; lane++) {
        rf_extreme choice = rf_choice_of(owner->states, lane);
        if (choice.index >= 0)
            choice.index += rf_result_number(fold, batch->first + lane) * fold->segments.length;
        rf_improve_best(fold, owner, choice,
                        remainders_of(fold, &owner->states[lane / RF_LANES])[lane % RF_LANES]);
    }
}

rf_status rf_settle_extremes(rf_batch *batch) {
    RF_TRY(rf_run_slices(batch, gather, merge));
    rf_write_extremes(batch);
    return RF_OK;
}
