/* Handing out short rows: segments of one length, a fixed distance apart. They are read in place
 * where that is possible, and otherwise staged many at a time. */
#include "cpu/reduce/read.h"

/* Up to this length, the overhead of a general run is significant. */
enum { SHORT_BYTES = 1024 };

_Static_assert(RF_LEAD_BYTES + RF_LANES * SHORT_BYTES <= RF_STAGED_BYTES, "rows fit the buffer");

/* Replaces the NaN elements of staged rows by their lane's filler, and counts them. */
RF_INLINE void replace_nan(rf_type type, const rf_slice *slice, const rf_rows *rows) {
    rf_fold_state *states = slice->worker->states;
    rf_lane *staged = slice->worker->staged[0];
    for (int64_t lane = rows->lane; lane < rows->lane + rows->count; lane += RF_LANES)
        states[lane / RF_LANES].skipped = rf_splat(0);
    const int64_t lanes = rf_lanes_of(type), count = rows->count * rows->length;
    for (int64_t k = 0; k < count; k += lanes) {
        const rf_lane_mask nan =
            rf_nan_as(type, staged[k / lanes]) & rf_leading_as(type, count - k);
        for (unsigned rest = rf_mask_bits_as(type, nan); rest; rest &= rest - 1) {
            const int64_t place = k + __builtin_ctz(rest), lane = rows->lane + place / rows->length;
            rf_store(staged, type, place, rf_filler(slice->batch, lane));
            states[lane / RF_LANES].skipped[lane % RF_LANES]++;
        }
    }
}

static void stage_rows(const rf_slice *slice, rf_rows *rows) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t position = (slice->batch->first + rows->lane) * rows->length;
    for (int k = 0; k < 2; k++) {
        char *to = (char *)slice->worker->staged[k];
        if (k < fold->operands)
            rf_stage_elements(fold, k, position, rows->count * rows->length, to);
        rows->data[k] = to;
        rows->pitch[k] = rows->length * rf_type_size(fold->type);
    }
    rf_adjust_staged(fold, slice->worker, 0, rows->count * rows->length);
    if (fold->skip_nan && !fold->extreme)
        RF_AS(fold->type, replace_nan, slice, rows);
}

static void find_rows(const rf_batch *batch, rf_rows *rows) {
    const rf_fold *fold = batch->fold;
    for (int k = 0; k < 2; k++) {
        rows->pitch[k] = (rows->length + fold->gap[k]) * rf_type_size(fold->type);
        rows->data[k] =
            (const char *)fold->x[k].data + (batch->first + rows->lane) * rows->pitch[k];
    }
    rows->lead = RF_LEAD_BYTES;
}

/* How many lanes from `lane` on, and before `end`, are in vectors that all need a result. */
static int64_t wanted_from(const rf_batch *batch, int64_t lane, int64_t end) {
    int64_t next = batch->retry ? lane : end;
    while (next < end && batch->owner->pending[next / RF_LANES])
        next += RF_LANES;
    return next - lane;
}

int64_t rf_walk_rows(const rf_slice *slice, rf_rows_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t length = fold->segments.length, size = rf_type_size(fold->type);
    if (fold->layout != RF_ALONG || fold->segments.offsets || length == 0 ||
        length > SHORT_BYTES / size)
        return batch->begin;
    const bool cut_short = rf_segment_length(fold, batch->first + batch->end - 1) < length;
    const int64_t end = (batch->end - cut_short) / RF_LANES * RF_LANES;
    const int64_t most =
        fold->direct ? end : rf_divide_up(RF_LEAD_BYTES, RF_LANES * length * size) * RF_LANES;
    for (int64_t lane = batch->begin; lane < end;) {
        rf_rows rows = {.lane = lane,
                        .count = wanted_from(batch, lane, rf_min(lane + most, end)),
                        .length = length};
        lane += rf_max(rows.count, RF_LANES);
        if (rows.count == 0)
            continue;
        if (fold->direct)
            find_rows(batch, &rows);
        else
            stage_rows(slice, &rows);
        kernel(slice, &rows);
    }
    return end;
}
