/* Cutting a slice into panels.
 *
 * Segments that lie side by side, such as the columns of a row-major matrix, are read in place a
 * few rows at a time, so that memory streams in a few long runs. Tiny rows are transposed first,
 * after which they look the same. */
#include "cpu/reduce/read.h"

enum {
    /* A panel spans about this much memory, but has this depth at least. Rows whose stride is a
     * large power of two share one set of L1, which has that many ways. */
    PANEL_BYTES = 1 << 13,
    LEAST_DEPTH = 8,
    IN_ORDER_BYTES = 1 << 17, /* two such panels and their states stay in L2 */
    ROW_LEAD_BYTES = 1024,    /* with LEAST_DEPTH rows, about RF_LEAD_BYTES in all */
    TINY_LANES = 64           /* tiny rows in one panel */
};

/* ---- Tiny rows ---- */

static void walk_tiny_rows(const rf_slice *slice, rf_panel_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t length = fold->segments.length, size = rf_type_size(fold->type);
    rf_panel panel = {.data = {(char *)slice->worker->staged[0], (char *)slice->worker->staged[1]},
                      .stride = {TINY_LANES * size, TINY_LANES * size},
                      .depth = length};
    for (panel.lane = batch->begin; panel.lane < batch->end; panel.lane += TINY_LANES) {
        panel.width = rf_min(TINY_LANES, batch->end - panel.lane);
        for (int k = 0; k < fold->operands; k++) {
            const int64_t pitch = (length + fold->gap[k]) * size;
            const rf_block rows = {(const char *)fold->x[k].data +
                                       (batch->first + panel.lane) * pitch,
                                   pitch, panel.width, length, RF_LEAD_BYTES};
            if (panel.width % RF_GROUP) /* kernels read whole groups */
                memset(slice->worker->staged[k], 0, (size_t)(length * panel.stride[k]));
            rf_transpose_block(fold->type, &rows, slice->worker->staged[k], panel.stride[k]);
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
    panel->lead = 0; /* prefetching finds nothing to do */
    for (int k = 0; k < fold->operands; k++) {
        const rf_matrix *x = &fold->x[k];
        const char *from = rf_element_address(x, slice->batch->first + panel->lane, panel->row);
        const int64_t step = x->col_stride * rf_type_size(x->type);
        char *to = (char *)slice->worker->staged[k];
        panel->data[k] = to;
        panel->stride[k] = stride;
        if (bytes < stride) /* kernels read whole groups */
            memset(to, 0, (size_t)(panel->depth * stride));
        for (int64_t r = 0; r < panel->depth; r++) {
            if (fold->direct && bytes <= RF_VECTOR_BYTES)
                *(rf_lane *)(to + r * stride) = rf_load_bytes(from + r * step, bytes);
            else
                rf_stage_dense(x, from + r * step, x->row_stride, panel->width, fold->type,
                               to + r * stride);
        }
    }
    rf_scale_staged(fold, slice->worker->staged[0], panel->depth * stride / size);
    if (fold->skip_nan && !fold->extreme)
        RF_AS(fold->type, replace_nan, slice, panel);
}

/* f64 sums store so much state after each panel that twice the depth pays. */
static int64_t depth_of(const rf_fold *fold, int64_t row_bytes) {
    const int64_t least = fold->type == RF_F64 && !fold->extreme ? 2 * LEAST_DEPTH : LEAST_DEPTH;
    int64_t depth = RF_ONE_PANEL;
    while (fold->segments.length > RF_ONE_PANEL && depth > least && depth * row_bytes > PANEL_BYTES)
        depth /= 2;
    return depth;
}

/* How many lanes of a panel can be read in place. A last group that is not whole reads on into
 * the next row, if there is no gap before it; those lanes give no result. */
static int64_t width_in_place(const rf_batch *batch, int64_t rows_after) {
    const int64_t width = batch->end - batch->begin;
    if (!batch->fold->direct)
        return 0;
    return rf_is_gapless(batch) && rows_after * width >= RF_GROUP ? width
                                                                  : width / RF_GROUP * RF_GROUP;
}

static void walk_across(const rf_slice *slice, rf_panel_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t size = rf_type_size(fold->type), length = fold->segments.length;
    const int64_t row_bytes = rf_vectors_in(batch->end - batch->begin) * RF_LANES * size;
    const int64_t depth = depth_of(fold, row_bytes), end = rf_min(slice->to, length);
    const int64_t staged_width = RF_STAGED_BYTES / 2 / (depth * size);
    const bool in_order = rf_is_gapless(batch) && depth * row_bytes <= IN_ORDER_BYTES;
    const int64_t lead =
        in_order ? depth * row_bytes + RF_LEAD_BYTES : rf_min(ROW_LEAD_BYTES, row_bytes);
    for (int64_t row = slice->from; row < end; row += depth) {
        rf_panel panel = {.lane = batch->begin,
                          .row = row,
                          .depth = rf_min(depth, end - row),
                          .in_order = in_order,
                          .lead = lead,
                          .row_bytes = row_bytes};
        panel.width = width_in_place(batch, length - row - panel.depth);
        for (int k = 0; k < fold->operands; k++) {
            panel.data[k] = rf_element_address(&fold->x[k], batch->first + panel.lane, panel.row);
            panel.stride[k] = fold->x[k].col_stride * size;
            panel.onward[k] = length > depth ? depth * panel.stride[k] : row_bytes;
        }
        if (panel.width)
            kernel(slice, &panel);
        for (panel.lane += panel.width; panel.lane < batch->end; panel.lane += staged_width) {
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
        walk_tiny_rows(slice, kernel);
}
