/* From each segment's first extreme to the results of min, max, argmin and argmax. */
#include "cpu/reduce/read.h"

#include "core/bisect.h"

static void merge(const rf_batch *batch, rf_fold_state *into, const rf_fold_state *from) {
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

static void gather_and_keep(const rf_slice *slice) {
    gather(slice);
    merge(slice->batch, slice->worker->kept, slice->worker->states);
}

static rf_status gather_batch(const rf_batch *batch) {
    if (!batch->shared)
        return rf_run_slices(batch, gather);
    const rf_fold *fold = batch->fold;
    for (int w = 0; w < fold->threads; w++)
        for (int64_t lane = 0; lane < batch->end; lane++)
            rf_set_choice(fold->workers[w].kept, lane, rf_no_extreme());
    RF_TRY(rf_run_slices(batch, gather_and_keep));
    for (int64_t lane = 0; lane < batch->end; lane++)
        rf_set_choice(batch->owner->states, lane, rf_no_extreme());
    for (int w = 0; w < fold->threads; w++)
        merge(batch, batch->owner->states, fold->workers[w].kept);
    return RF_OK;
}

/* ---- CSR ---- */

/* The entries of a segment, and the rows that they can be in. */
typedef struct stored {
    const rf_matrix *x;
    int64_t start, first, count, first_row, last_row;
} stored;

static int64_t end_of_row(const void *subject, int64_t r) {
    const stored *in = subject;
    return rf_row_start(in->x, in->first_row + r + 1);
}

/* The index within the segment of its k-th entry. */
static int64_t index_of(const stored *in, int64_t k) {
    const int64_t row = in->first_row + rf_lower_bound(end_of_row, in, in->last_row - in->first_row,
                                                       in->first + k + 1);
    return row * in->x->cols + rf_entry_column(in->x, in->first + k) - in->start;
}

static int64_t gaps_before(const void *in, int64_t k) {
    return index_of(in, k) - k;
}

/* Entry k has index k until the first gap, which is most often at the start. */
static int64_t first_gap(const stored *in) {
    return in->count == 0 || gaps_before(in, 0) > 0 ? 0
                                                    : rf_lower_bound(gaps_before, in, in->count, 1);
}

/* Turns the best entry of a segment into its best element. */
static rf_extreme with_implied_zeros(const rf_fold *fold, int64_t segment, rf_extreme best) {
    const int64_t length = rf_segment_length(fold, segment), cols = fold->x->cols;
    if (length == 0)
        return best;
    stored in = {.x = fold->x,
                 .start = rf_segment_start(&fold->segments, segment),
                 .first = rf_first_position(fold, segment)};
    in.count = rf_first_position(fold, segment + 1) - in.first;
    in.first_row = in.start / cols;
    in.last_row = (in.start + length - 1) / cols;
    if (best.index >= 0)
        best.index = index_of(&in, best.index);
    if (in.count == length || !rf_zero_may_win(best, fold->maximum))
        return best;
    return rf_choose_extreme(best, (rf_extreme){0, first_gap(&in)}, fold->maximum);
}

/* ---- Results ---- */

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
    for (int64_t lane = 0; fold->layout == RF_ENTRIES && lane < batch->end; lane++)
        rf_set_choice(
            owner->states, lane,
            with_implied_zeros(fold, batch->first + lane, rf_choice_of(owner->states, lane)));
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
    RF_TRY(gather_batch(batch));
    rf_write_extremes(batch);
    return RF_OK;
}
