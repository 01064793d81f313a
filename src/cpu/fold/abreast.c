/* A few segments side by side, such as the columns of a tall matrix, would leave most lanes idle.
 * So several rows are taken abreast, as one row of that many times the segments, and the states of
 * the lanes that share a segment are merged afterwards. */
#include "cpu/fold/read.h"

enum { LEAST_ROWS = 256 }; /* of a slice, to pay for the merging */

/* Reads `rows` rows from `first` on, of which every `abreast` count as one. */
static void read_rows(const rf_slice *slice, rf_read_fn read, int64_t first, int64_t rows,
                      int64_t abreast) {
    rf_fold fold = *slice->batch->fold;
    rf_batch batch = *slice->batch;
    const int64_t width = abreast * fold.segments.count, length = rows / abreast;
    for (int k = 0; k < fold.operands; k++) {
        fold.x[k].data = rf_element_address(&fold.x[k], 0, first);
        fold.x[k].rows = fold.x[k].col_stride = width;
        fold.x[k].cols = length;
    }
    fold.segments = (rf_segments){.count = width, .length = length, .total = width * length};
    batch.fold = &fold;
    batch.end = width;
    read(&(rf_slice){&batch, slice->worker, 0, INT64_MAX});
}

/* The state of the lanes of a group from `lane` on, whose rows were first, first + step and so on.
 */
static rf_state part_of(const rf_fold *fold, const rf_state *group, int64_t lane, int64_t first,
                        int64_t step) {
    const rf_lane_mask from = (rf_lane_numbers() + lane) & (RF_GROUP - 1);
    rf_state part = {0};
    for (int k = 0; k < RF_STATE_VECTORS; k++)
        part.vector[k] = rf_permute(group[0].vector[k], group[1].vector[k], from);
    if (fold->extreme)
        part.where = (first + part.where * step) | (part.where < 0);
    return part;
}

void rf_read_abreast(const rf_slice *slice, rf_read_fn read, rf_merge_fn merge) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t width = fold->segments.count;
    const int64_t rows = rf_min(slice->to, fold->segments.length) - slice->from;
    if (width > RF_LANES || rows < LEAST_ROWS || batch->attempt.shifted || !rf_is_gapless(batch)) {
        read(slice);
        return;
    }
    const int64_t abreast = RF_GROUP / width, rest = rows % abreast;
    rf_state *states = slice->worker->states;
    read_rows(slice, read, slice->from, rows, abreast);
    rf_state total = part_of(fold, states, 0, slice->from, abreast);
    for (int64_t k = 1; k < abreast; k++) {
        const rf_state part = part_of(fold, states, k * width, slice->from + k, abreast);
        merge(batch, &total, &part);
    }
    if (rest) {
        read_rows(slice, read, slice->from + rows - rest, rest, 1);
        const rf_state part = part_of(fold, states, 0, slice->from + rows - rest, 1);
        merge(batch, &total, &part);
    }
    states[0] = total;
}
