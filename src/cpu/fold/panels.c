/* Cutting a slice into panels.
 *
 * Segments that lie side by side, such as the columns of a row-major matrix, are read in place a
 * few rows at a time, so that memory streams in a few long runs. Short rows are transposed first,
 * after which they look the same. */
#include <inttypes.h>

#include "cpu/fold/read.h"

enum {
    /* A panel spans about as much memory as the first cache holds, within these depths. Rows whose
     * stride is a large power of two share one cache set, which has at least LEAST_DEPTH ways. */
    PANEL_BYTES = 1 << 15,
    LEAST_DEPTH = 8,
    MOST_DEPTH = 32,
    TURNED_BYTES = 4096 /* of short rows in one panel, or less than twice that */
};

/* For a kernel that reads a buffer, where prefetching finds nothing to do. */
static rf_lookout look_at(const void *staged) {
    return (rf_lookout){.next = (uintptr_t)staged, .row_end = UINTPTR_MAX};
}

/* For `depth` rows of `bytes`, `stride` apart. Narrow ones are taken to have no gaps. */
static rf_lookout look_below(const char *here, int64_t bytes, int64_t stride, int64_t depth) {
    const int64_t rows = depth + RF_LEAD_BYTES / rf_max(bytes, RF_LINE_BYTES);
    const uintptr_t next = (uintptr_t)here + (uintptr_t)rows * (uintptr_t)stride;
    const bool narrow = bytes < depth * RF_VECTOR_BYTES;
    return (rf_lookout){next, narrow ? UINTPTR_MAX : next + (uintptr_t)bytes, bytes, stride};
}

/* ---- Short rows ---- */

static void walk_short_rows(const rf_slice *slice, rf_panel_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t length = fold->segments.length, size = rf_type_size(fold->type);
    int64_t most = (int64_t)2 * RF_GROUP;
    while (most < batch->end && most * rf_max(length * size, RF_VECTOR_BYTES) < TURNED_BYTES)
        most *= 2;
    rf_panel panel = {
        .data = {(char *)slice->worker->staged[0], (char *)slice->worker->staged[1]},
        .stride = {most * size, most * size},
        .depth = length,
        .lookout = {look_at(slice->worker->staged[0]), look_at(slice->worker->staged[1])}};
    for (panel.lane = batch->begin; panel.lane < batch->end; panel.lane += most) {
        panel.width = rf_min(most, batch->end - panel.lane);
        for (int k = 0; k < fold->operands; k++) {
            const int64_t pitch = (length + fold->gap[k]) * size;
            const rf_block rows = {(const char *)fold->x[k].data +
                                       (batch->first + panel.lane) * pitch,
                                   pitch, panel.width, length, RF_LEAD_BYTES};
            rf_turn_block(fold->type, &rows, slice->worker->staged[k], panel.stride[k]);
        }
        kernel(slice, &panel);
    }
}

/* ---- Segments side by side ---- */

/* Replaces the NaN elements of a staged panel by their lane's filler, and counts them. */
RF_INLINE void replace_nan(rf_type type, const rf_slice *slice, const rf_panel *panel) {
    const rf_batch *batch = slice->batch;
    for (int64_t k = 0; k < panel->width; k += RF_LANES) {
        const int64_t v = (panel->lane + k) / RF_LANES;
        const rf_lane filler = batch->attempt.shifted ? batch->owner->pivots[v] : rf_splat(0);
        rf_lane skipped = slice->worker->states[v].skipped;
        for (int64_t r = 0; r < panel->depth; r++) {
            char *row = (char *)slice->worker->staged[0] + r * panel->stride[0];
            const rf_lane x = rf_load_lane(row, type, k);
            const rf_lane_mask nan = rf_nan_as(RF_F64, x);
            rf_store_lane(row, type, k, rf_select(nan, filler, x));
            skipped += rf_only_if(nan, rf_splat(1));
        }
        slice->worker->states[v].skipped = skipped;
    }
}

static void stage_panel(const rf_slice *slice, rf_panel *panel) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t size = rf_type_size(fold->type), bytes = panel->width * size;
    const int64_t stride = rf_divide_up(panel->width, RF_GROUP) * RF_GROUP * size;
    for (int k = 0; k < fold->operands; k++) {
        const rf_matrix *x = &fold->x[k];
        const char *from = rf_element_address(x, slice->batch->first + panel->lane, panel->row);
        const int64_t step = x->col_stride * rf_type_size(x->type);
        char *to = (char *)slice->worker->staged[k];
        panel->data[k] = to;
        panel->stride[k] = stride;
        panel->lookout[k] = look_at(to);
        for (int64_t r = 0; r < panel->depth; r++) {
            if (fold->direct && bytes <= RF_VECTOR_BYTES)
                *(rf_lane *)(to + r * stride) = rf_load_bytes(from + r * step, bytes);
            else
                rf_stage_dense(x, from + r * step, x->row_stride, panel->width, fold->type,
                               to + r * stride);
        }
    }
    if (fold->skip_nan && !fold->extreme && fold->type == RF_F64)
        replace_nan(RF_F64, slice, panel);
    else if (fold->skip_nan && !fold->extreme)
        replace_nan(RF_F32, slice, panel);
}

static void walk_across(const rf_slice *slice, rf_panel_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t size = rf_type_size(fold->type), stride = fold->x[0].col_stride * size;
    int64_t depth = MOST_DEPTH;
    while (depth > LEAST_DEPTH && imaxabs(stride) > PANEL_BYTES / depth)
        depth /= 2;
    const int64_t staged_width = RF_STAGED_BYTES / 2 / (depth * size);
    const int64_t in_place = fold->direct ? (batch->end - batch->begin) / RF_GROUP * RF_GROUP : 0;
    const int64_t end = rf_min(slice->to, fold->segments.length);
    for (int64_t row = slice->from; row < end; row += depth) {
        rf_panel panel = {.lane = batch->begin, .width = in_place, .row = row};
        panel.depth = rf_min(depth, end - row);
        for (int k = 0; k < fold->operands; k++) {
            panel.data[k] = rf_element_address(&fold->x[k], batch->first + panel.lane, row);
            panel.stride[k] = fold->x[k].col_stride * size;
            panel.lookout[k] = look_below(panel.data[k], in_place * size, panel.stride[k], depth);
        }
        if (in_place)
            kernel(slice, &panel);
        for (panel.lane += in_place; panel.lane < batch->end; panel.lane += staged_width) {
            panel.width = rf_min(staged_width, batch->end - panel.lane);
            stage_panel(slice, &panel);
            kernel(slice, &panel);
        }
    }
}

void rf_walk_panels(const rf_slice *slice, rf_panel_fn kernel) {
    if (slice->batch->fold->layout == RF_ACROSS)
        walk_across(slice, kernel);
    else
        walk_short_rows(slice, kernel);
}
