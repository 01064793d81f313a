/* A tall matrix with few columns would leave SIMD lanes idle. So it is viewed as a wider one, with
 * k consecutive rows as one row, and the k lanes of each column are merged afterwards. */
#include "cpu/reduce/read.h"

enum {
    LEAST_ELEMENTS = 1 << 14, /* of a slice, to pay for the merging */
    MOST_INTERLEAVED = 16,
    MOST_VECTORS = RF_INTERLEAVED_LANES / 2 / RF_LANES
};

/* Reads `rows` rows from `first` on, of which every `interleaved` count as one. */
static void read_rows(const rf_slice *slice, rf_read_fn read, int64_t first, int64_t rows,
                      int64_t interleaved) {
    rf_fold fold = *slice->batch->fold;
    rf_batch batch = *slice->batch;
    const int64_t width = interleaved * fold.segments.count, length = rows / interleaved;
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

/* Copies one state for each segment, from `lane` on. Those lanes saw rows first, first + step and
 * so on, which matters only for the index of an extreme. */
static void take_part(const rf_slice *slice, int64_t lane, int64_t first, int64_t step,
                      rf_fold_state *part) {
    const rf_fold_state *states = slice->worker->states;
    const rf_lane_mask from = rf_lane_numbers() + lane % RF_LANES;
    const int64_t last = (lane + slice->batch->end - 1) / RF_LANES;
    for (int64_t v = 0; v * RF_LANES < slice->batch->end; v++) {
        const rf_fold_state *low = &states[lane / RF_LANES + v],
                            *high = &states[rf_min(lane / RF_LANES + v + 1, last)];
        for (int k = 0; k < RF_STATE_VECTORS; k++)
            part[v].vector[k] = rf_permute(low->vector[k], high->vector[k], from);
        if (slice->batch->fold->extreme)
            part[v].where = (first + part[v].where * step) | (part[v].where < 0);
    }
}

void rf_read_interleaved(const rf_slice *slice, rf_read_fn read, rf_merge_fn merge) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t width = fold->segments.count;
    const int64_t rows = rf_min(slice->to, fold->segments.length) - slice->from;
    const int64_t interleaved =
        rf_is_gapless(batch)
            ? rf_min(rf_min(fold->batch_size, RF_INTERLEAVED_LANES) / width, MOST_INTERLEAVED)
            : 0;
    if (interleaved < 2 || rows * width < LEAST_ELEMENTS || batch->attempt.shifted) {
        read(slice);
        return;
    }
    rf_fold_state total[MOST_VECTORS], part[MOST_VECTORS];
    read_rows(slice, read, slice->from, rows, interleaved);
    take_part(slice, 0, slice->from, interleaved, total);
    for (int64_t k = 1; k < interleaved; k++) {
        take_part(slice, k * width, slice->from + k, interleaved, part);
        merge(batch, total, part);
    }
    const int64_t rest = rows % interleaved, first = slice->from + rows - rest;
    if (rest) {
        read_rows(slice, read, first, rest, 1);
        take_part(slice, 0, first, 1, part);
        merge(batch, total, part);
    }
    memcpy(slice->worker->states, total, (size_t)rf_divide_up(width, RF_LANES) * sizeof *total);
}
