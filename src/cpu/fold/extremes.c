/* Finding the first extreme of each segment. Nothing is rounded, so there is nothing to prove.
 *
 * Elements keep their own width, and a minimum is the maximum of elements with the sign flipped.
 * Along a run, one pass finds the greatest value, and a second looks for its place only if that is
 * needed. Across a panel, each lane keeps the best so far and its row. */
#include "cpu/fold/read.h"

enum { CHAINS = 2, LOOK = 64 / RF_FLOAT_LANES /* vectors whose lanes fit the bits of one word */ };

RF_INLINE rf_lane flipped(rf_lane x, rf_lane sign) {
    return (rf_lane)((rf_lane_mask)x ^ (rf_lane_mask)sign);
}

RF_INLINE rf_lane sign_for(rf_type type, const rf_fold *fold) {
    return rf_splat_as(type, fold->maximum ? 0.0 : -0.0);
}

/* ---- Along ---- */

/* One vector of a run; `padding` beyond its end. */
RF_INLINE rf_lane load_last(rf_type type, const char *data, int64_t first, int64_t count,
                            rf_lane padding) {
    const int64_t size = rf_type_size(type), part = rf_min(count - first, rf_lanes_of(type));
    return rf_blend(rf_leading_as(type, part), rf_load_bytes(data + first * size, part * size),
                    padding);
}

/* The extreme among the numbers of a run, in every lane; the opposite infinity if it has none. */
RF_INLINE rf_lane extreme_value(rf_type type, const char *data, int64_t count, rf_lane sign,
                                bool *has_nan) {
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    const rf_lane lowest = rf_splat_as(type, -rf_infinity());
    rf_lane top[CHAINS] = {lowest, lowest};
    rf_lane_mask numbers = ~(rf_lane_mask){0};
    int64_t k = 0;
    for (; k + CHAINS * lanes <= count; k += CHAINS * lanes) {
        RF_UNROLL
        for (int c = 0; c < CHAINS; c++) {
            const rf_lane x = rf_load_vector(data + (k + c * lanes) * size);
            if (c * RF_VECTOR_BYTES % RF_LINE_BYTES == 0)
                rf_prefetch(data, (k + c * lanes) * size + RF_AHEAD_BYTES);
            top[c] = rf_larger_as(type, flipped(x, sign), top[c]);
            numbers &= rf_equal_as(type, x, x);
        }
    }
    for (; k < count; k += lanes) {
        const rf_lane x = load_last(type, data, k, count, flipped(lowest, sign));
        top[0] = rf_larger_as(type, flipped(x, sign), top[0]);
        numbers &= rf_equal_as(type, x, x);
    }
    *has_nan = rf_mask_bits_as(type, ~numbers) != 0;
    rf_lane all = rf_larger_as(type, top[0], top[1]);
    RF_UNROLL
    for (int distance = 1; distance < rf_lanes_of(type); distance *= 2)
        all = rf_larger_as(type, all, rf_exchange(type, all, distance));
    return flipped(all, sign);
}

RF_INLINE uint64_t hits(rf_type type, bool nan, rf_lane x, rf_lane wanted) {
    return rf_mask_bits_as(type, nan ? rf_nan_as(type, x) : rf_equal_as(type, x, wanted));
}

/* The first NaN, or else the first element equal to `wanted`; -1 if there is none. Going backwards
 * through the whole run needs no branch that depends on the data. */
RF_INLINE int64_t find(rf_type type, bool nan, const char *data, int64_t count, rf_lane wanted) {
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    int64_t found = -1, first = count - count % (LOOK * lanes);
    uint64_t bits = 0;
    for (int64_t k = first; k < count; k += lanes)
        bits |= hits(type, nan, load_last(type, data, k, count, wanted), wanted) << (k - first);
    bits &= ((uint64_t)1 << (count - first)) - 1;
    for (;;) {
        const int64_t here = first + __builtin_ctzll(bits | (uint64_t)1 << 63);
        found += (here - found) & -(int64_t)(bits != 0);
        if (first == 0)
            return found;
        first -= LOOK * lanes;
        bits = 0;
        RF_UNROLL
        for (int v = 0; v < LOOK; v++)
            bits |= hits(type, nan, rf_load_vector(data + (first + v * lanes) * size), wanted)
                    << (v * lanes);
    }
}

/* `placed` asks for the true index. Without it, any index within the right run will do. */
RF_INLINE rf_extreme search_span(rf_type type, const rf_slice *slice, int64_t lane, bool placed) {
    const rf_fold *fold = slice->batch->fold;
    const rf_span span = rf_span_of(slice, lane);
    rf_extreme best = rf_no_extreme();
    for (int64_t first = span.begin; first < span.end; first += rf_longest_run(type)) {
        const int64_t count = rf_min(span.end - first, rf_longest_run(type));
        const int64_t offset = slice->from + first - span.begin;
        const char *data =
            rf_read_run(fold, type, slice->worker, slice->batch->first + lane, first, count, 0)
                .data[0];
        bool has_nan;
        const rf_lane wanted = extreme_value(type, data, count, sign_for(type, fold), &has_nan);
        const double value = rf_first_as(type, wanted);
        if (has_nan && !fold->skip_nan)
            return (rf_extreme){rf_nan(), offset + find(type, true, data, count, wanted)};
        if (best.index >= 0 && (fold->maximum ? value <= best.value : value >= best.value))
            continue;
        if (!placed && !has_nan && value != 0) {
            best = (rf_extreme){value, offset};
            continue;
        }
        const int64_t k = find(type, false, data, count, wanted);
        if (k >= 0)
            best = (rf_extreme){rf_load(data, type, k), offset + k};
    }
    return best;
}

RF_INLINE void search_along(rf_type type, const rf_slice *slice) {
    const rf_fold *fold = slice->batch->fold;
    const bool placed = fold->indices || fold->one_result || fold->layout == RF_ENTRIES;
    for (int64_t lane = slice->batch->begin; lane < slice->batch->end; lane++)
        rf_set_choice(slice->worker->states, lane, search_span(type, slice, lane, placed));
}

/* ---- Across ---- */

/* The best key of each lane and its row in the slice, as elements and indices of the same width. */
typedef struct leader {
    rf_lane key;
    rf_lane_mask row;
} leader;

/* A key leads if it is greater, or if either is NaN and that should change the leader: a NaN takes
 * the lead and keeps it, or with `skip` it is the start, which any number replaces. */
RF_INLINE rf_lane_mask takes_lead(rf_type type, bool skip, rf_lane key, rf_lane best) {
    const rf_lane number = skip ? key : best;
    if (type == RF_F64)
        return ~(key <= best) & rf_equal_as(type, number, number);
    const rf_floats floats = (rf_floats)number;
    return (rf_lane_mask)(~((rf_floats)key <= (rf_floats)best) & (floats >= floats));
}

RF_INLINE rf_lane_mask splat_row(rf_type type, int64_t row) {
    return type == RF_F64 ? row + (rf_lane_mask){0}
                          : (rf_lane_mask)((int32_t)row + (rf_float_mask){0});
}

RF_INLINE void keep_leaders(rf_type type, leader best, rf_lane sign, int64_t from,
                            rf_state *states) {
    const rf_lane values = flipped(best.key, sign);
    RF_UNROLL
    for (int half = 0; half < rf_lanes_of(type) / RF_LANES; half++) {
        /* A 32-bit row, paired with itself, is shifted down to 64 bits with its sign. */
        const rf_lane rows = (rf_lane)best.row;
        const rf_lane_mask row =
            type == RF_F64 ? best.row : (rf_lane_mask)rf_zip(type, rows, rows, half) >> 32;
        states[half].best = type == RF_F64 ? values : rf_widen(rf_half_of((rf_floats)values, half));
        states[half].where = row + (from & (row >= 0));
    }
}

RF_INLINE void search_panel(rf_type type, bool skip, const rf_slice *slice, const rf_panel *panel) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t lanes = rf_lanes_of(type), first_row = panel->row - slice->from;
    const int64_t depth = panel->depth, stride = panel->stride[0], ahead = panel->ahead;
    const bool closes = panel->row + depth == rf_min(slice->to, fold->segments.length);
    const rf_lane sign = sign_for(type, fold);
    const leader start = {rf_splat_as(type, skip ? rf_nan() : -rf_infinity()),
                          splat_row(type, skip ? -1 : 0)};
    for (int64_t k = 0; k < panel->width; k += lanes) {
        leader *kept = (leader *)slice->worker->running + (panel->lane + k) / lanes;
        leader best = first_row == 0 ? start : *kept;
        const char *data = panel->data[0] + k * rf_type_size(type);
        rf_lane_mask row = splat_row(type, first_row);
        for (int64_t r = 0; r < depth; r++, row += splat_row(type, 1)) {
            const rf_lane key = flipped(rf_load_vector(data + r * stride), sign);
            const rf_lane_mask lead = takes_lead(type, skip, key, best.key);
            rf_prefetch(data, r * stride + ahead);
            best.key = rf_blend(lead, key, best.key);
            best.row = (row & lead) | (best.row & ~lead);
        }
        if (closes)
            keep_leaders(type, best, sign, slice->from,
                         slice->worker->states + (panel->lane + k) / RF_LANES);
        else
            *kept = best;
    }
}

RF_INLINE void search_panel_of(rf_type type, const rf_slice *slice, const rf_panel *panel) {
    if (slice->batch->fold->skip_nan)
        search_panel(type, true, slice, panel);
    else
        search_panel(type, false, slice, panel);
}

static void search_any_panel(const rf_slice *slice, const rf_panel *panel) {
    if (slice->batch->fold->type == RF_F64)
        search_panel_of(RF_F64, slice, panel);
    else
        search_panel_of(RF_F32, slice, panel);
}

void rf_gather_extremes(const rf_slice *slice) {
    if (rf_reads_panels(slice->batch))
        rf_walk_panels(slice, search_any_panel);
    else if (slice->batch->fold->type == RF_F64)
        search_along(RF_F64, slice);
    else
        search_along(RF_F32, slice);
}
