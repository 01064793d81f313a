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
    TINY_LANES = 64,          /* tiny rows in one panel */
    /* Neighbouring segments of a nest are worth panels of their own if they have this many
     * elements, and are this many groups or else whole groups. */
    LEAST_ELEMENTS = 256,
    LEAST_GROUPS = 4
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
    const int64_t segment = slice->batch->first + panel->lane;
    panel->lead = 0; /* prefetching finds nothing to do */
    for (int k = 0; k < fold->operands; k++) {
        char *to = (char *)slice->worker->staged[k];
        panel->data[k] = to;
        panel->stride[k] = stride;
        if (fold->direct && !fold->nest && bytes <= RF_VECTOR_BYTES && stride == RF_VECTOR_BYTES) {
            const char *from = rf_element_address(&fold->x[k], segment, panel->row);
            for (int64_t r = 0; r < panel->depth; r++)
                slice->worker->staged[k][r] =
                    rf_load_bytes(from + r * fold->x[k].col_stride * size, bytes);
            continue;
        }
        if (bytes < stride) /* kernels read whole groups */
            memset(to, 0, (size_t)(panel->depth * stride));
        rf_stage_across(fold, k, segment, panel, to);
    }
    rf_adjust_staged(fold, slice->worker, 0, panel->depth * stride / size);
    if (fold->skip_nan && !fold->extreme)
        RF_AS(fold->type, replace_nan, slice, panel);
}

static void spread_weights(const rf_slice *slice, rf_panel *panel) {
    const rf_fold *fold = slice->batch->fold;
    panel->data[1] = (const char *)slice->worker->staged[1];
    panel->stride[1] = RF_GROUP * rf_type_size(fold->type);
    rf_panel group = *panel;
    group.width = RF_GROUP;
    rf_stage_across(fold, 1, 0, &group, (char *)slice->worker->staged[1]);
}

/* f64 sums store so much state after each panel that twice the depth pays. */
static int64_t depth_of(const rf_fold *fold, int64_t row_bytes) {
    const int64_t least = fold->type == RF_F64 && !fold->extreme ? 2 * LEAST_DEPTH : LEAST_DEPTH;
    int64_t depth = RF_ONE_PANEL;
    while (fold->segments.length > RF_ONE_PANEL && depth > least && depth * row_bytes > PANEL_BYTES)
        depth /= 2;
    return depth;
}

/* Lanes `begin` up to `end`, of which the first `straight` lie a row stride apart. Whole groups of
 * those can be read in place. A last group that is not whole reads on into the next row, if there
 * is no gap before it; those lanes give no result. */
static void walk_lanes(const rf_slice *slice, rf_panel_fn kernel, int64_t begin, int64_t end,
                       int64_t straight) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t size = rf_type_size(fold->type), length = fold->segments.length;
    const int64_t row_bytes = rf_vectors_in(end - begin) * RF_LANES * size;
    const int64_t depth = depth_of(fold, row_bytes), last = rf_min(slice->to, length);
    const int64_t staged_width =
        RF_STAGED_BYTES / 2 / (rf_min(depth, length) * size * RF_GROUP) * RF_GROUP;
    const int64_t in_place = fold->direct || fold->spreads ? straight / RF_GROUP * RF_GROUP : 0;
    const bool gapless = rf_is_gapless(batch);
    const bool nearly =
        fold->nest && fold->x->col_stride > 0 && fold->x->col_stride < straight + RF_GROUP;
    const bool in_order = (gapless || nearly) && depth * row_bytes <= IN_ORDER_BYTES;
    const int64_t lead =
        in_order ? depth * row_bytes + RF_LEAD_BYTES : rf_min(ROW_LEAD_BYTES, row_bytes);
    rf_panel panel = {.in_order = in_order, .row_bytes = row_bytes};
    for (panel.row = slice->from; panel.row < last; panel.row += panel.depth) {
        panel.depth = rf_min(depth - (panel.row & (depth - 1)), last - panel.row);
        if (in_place)
            panel.depth = rf_min(panel.depth, rf_run_from(fold, panel.row));
        const bool reads_on =
            fold->direct && gapless && (length - panel.row - panel.depth) * straight >= RF_GROUP;
        panel.lane = begin;
        panel.width = reads_on ? straight : in_place;
        panel.lead = lead;
        for (int k = 0; panel.width && k < fold->operands; k++) {
            const int64_t offset = rf_segment_offset(fold, k, batch->first + begin) +
                                   rf_element_offset(fold, k, panel.row);
            panel.data[k] = (const char *)fold->x[k].data + offset * size;
            panel.stride[k] = fold->x[k].col_stride * size;
            panel.onward[k] = length > depth ? depth * panel.stride[k] : row_bytes;
        }
        panel.spread = fold->spreads;
        if (panel.width && panel.spread)
            spread_weights(slice, &panel);
        if (panel.width)
            kernel(slice, &panel);
        panel.spread = false;
        for (panel.lane += panel.width; panel.lane < end; panel.lane += staged_width) {
            panel.width = rf_min(staged_width, end - panel.lane);
            stage_panel(slice, &panel);
            kernel(slice, &panel);
        }
    }
}

/* A nest may have gaps between its segments. It is walked from one to the next, if they are far
 * enough apart, and otherwise a staged panel's width at a time. */
static void walk_across(const rf_slice *slice, rf_panel_fn kernel) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t width = rf_neighbours_from(fold, 0), length = fold->segments.length;
    const bool apart = width == fold->segments.count ||
                       (width * length >= LEAST_ELEMENTS &&
                        (width % RF_GROUP == 0 || width / RF_GROUP >= LEAST_GROUPS));
    const int64_t staged =
        RF_STAGED_BYTES / 2 / (rf_min(length, RF_ONE_PANEL) * rf_type_size(fold->type));
    for (int64_t lane = batch->begin, end; lane < batch->end; lane = end) {
        const int64_t straight =
            apart ? rf_min(rf_neighbours_from(fold, batch->first + lane), batch->end - lane) : 0;
        end = rf_min(
            lane + (apart ? rf_vectors_in(straight) * RF_LANES : staged / RF_GROUP * RF_GROUP),
            batch->end);
        walk_lanes(slice, kernel, lane, end, straight);
    }
}

void rf_walk_panels(const rf_slice *slice, rf_panel_fn kernel) {
    if (slice->batch->fold->layout == RF_ACROSS)
        walk_across(slice, kernel);
    else
        walk_tiny_rows(slice, kernel);
}
