/* Rows as int8, by the recipe in exact/filter.h. */
#include "cpu/search/quantise.h"

/* Adding this to a small number rounds it to a whole one. */
#define WHOLE 0x1.8p52

enum { ROWS_AHEAD = 4 };

/* Takes the mean from the row, and gives its weight. */
static double standardise(const rf_filter_frame *frame, rf_lane *x, int64_t cols) {
    const double first = x[0][0];
    rf_lane total = rf_splat(0), squares = rf_splat(0), peak = rf_splat(0);
    for (int64_t k = cols; k % RF_LANES; k++)
        ((double *)x)[k] = first;
    for (int64_t v = 0; v < rf_lanes_for(cols); v++) {
        const rf_lane d = x[v] - first;
        total += d;
        squares = rf_multiply_add(d, d, squares);
        peak = rf_larger(rf_abs(d), peak);
    }
    for (int64_t k = cols; k % RF_LANES; k++)
        ((double *)x)[k] = 0;
    const rf_filter_standard row =
        rf_filter_standardise(frame, cols, first, rf_lane_total(total)[0],
                              rf_lane_total(squares)[0], rf_lane_greatest(peak)[0]);
    rf_shift_span(x, cols, row.mean);
    return row.weight;
}

RF_INLINE double weigh(const rf_filter_frame *frame, rf_lane *x, int64_t cols) {
    const int64_t lanes = rf_lanes_for(cols);
    if (rf_subtracts_means(frame->metric))
        return standardise(frame, x, cols);
    if (!rf_normalises(frame->metric))
        return rf_filter_weight(frame, 0, 0);
    rf_lane squares = rf_splat(0), peak = rf_splat(0);
    for (int64_t v = 0; v < lanes; v++) {
        squares = rf_multiply_add(x[v], x[v], squares);
        peak = rf_larger(rf_abs(x[v]), peak);
    }
    return rf_filter_weight(frame, rf_lane_total(squares)[0], rf_lane_greatest(peak)[0]);
}

/* For a row that filter.h cannot bound. */
static rf_filter_row out_of_range(const rf_cpu_plan *plan, const rf_matrix *x, int64_t row,
                                  rf_row_space space) {
    rf_fetch(x, row, 0, x->cols, space.elements);
    for (int64_t k = 0; k < x->cols; k++)
        if (!rf_is_finite(((const double *)space.elements)[k]))
            return rf_filter_absent_row();
    return rf_filter_row_of(&plan->centring.frame, 0, (rf_filter_sums){.squares = rf_infinity()});
}

/* Leaves the row's levels in the space, with zeros to the end of a quad. */
static rf_filter_row quantise_row(const rf_cpu_plan *plan, const rf_matrix *x, int64_t row,
                                  int levels, rf_row_space space) {
    const rf_lane *centre = (const rf_lane *)plan->centring.centre;
    const int64_t lanes = rf_lanes_for(x->cols);
    rf_lane *z = space.elements;
    rf_fetch(x, row, 0, x->cols, z);

    const rf_lane weight = rf_splat(weigh(&plan->centring.frame, z, x->cols));
    rf_lane squares = rf_splat(0), along = rf_splat(0), peak = rf_splat(0), residue = rf_splat(0);
    for (int64_t v = 0; v < lanes; v++) {
        z[v] = rf_multiply_add(z[v], weight, -centre[v]);
        squares = rf_multiply_add(z[v], z[v], squares);
        along = rf_multiply_add(z[v], centre[v], along);
        peak = rf_larger(rf_abs(z[v]), peak);
    }
    rf_filter_sums sums = {rf_lane_total(squares)[0], rf_lane_total(along)[0], 0};
    if (!rf_is_finite(sums.squares)) {
        memset(space.levels, 0, (size_t)(lanes * RF_LANES));
        return out_of_range(plan, x, row, space);
    }

    const float scale = rf_filter_scale(rf_lane_greatest(peak)[0], levels);
    const double step = (double)scale, inverse = scale > 0 ? 1 / step : 0;
    for (int64_t v = 0; v < lanes; v++) {
        const rf_lane level = rf_multiply_add(z[v], rf_splat(inverse), rf_splat(WHOLE)) - WHOLE;
        const rf_lane rest = rf_multiply_add(level, rf_splat(-step), z[v]);
        residue = rf_multiply_add(rest, rest, residue);
        z[v] = level;
    }
    int8_t *restrict bytes = space.levels;
    for (int64_t k = 0; k < lanes * RF_LANES; k++)
        bytes[k] = (int8_t)((const double *)z)[k];
    sums.residue = rf_lane_total(residue)[0];
    return rf_filter_row_of(&plan->centring.frame, scale, sums);
}

static void store_query(const rf_cpu_plan *plan, rf_query *query, rf_filter_row bounds,
                        const int8_t *levels) {
    const int64_t length = 4 * rf_quad_count(plan);
    int64_t total = 0;
    for (int64_t k = 0; k < length; k++)
        total += levels[k];
    query->bounds = bounds;
    query->start = (int32_t)(uint32_t)(-total * RF_B_OFFSET);
    memcpy(query->quads, levels, (size_t)length);
}

static void store_in_panel(const rf_cpu_plan *plan, rf_int8_panel *panel, int64_t place,
                           rf_filter_row bounds, const int8_t *levels) {
    ((float *)panel->scale)[place] = bounds.scale;
    ((float *)panel->length)[place] = bounds.length;
    ((float *)panel->residual)[place] = bounds.residual;
    ((float *)panel->bias)[place] = bounds.bias;
    uint32_t *quads = (uint32_t *)panel->quads + place;
    for (int64_t q = 0, count = rf_quad_count(plan); q < count; q++) {
        uint32_t quad;
        memcpy(&quad, levels + 4 * q, sizeof quad);
        quads[q * RF_PANEL_ROWS] = quad ^ RF_B_OFFSET * 0x01010101U;
    }
}

void rf_quantise(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *piece, void *scratch) {
    const rf_matrix *x = rf_side_of(plan, side);
    const rf_row_space space = rf_lay_out_row_space(&(rf_arena){scratch, 0}, plan);
    const int levels =
        (int)rf_min(rf_filter_levels(x->cols), side == RF_SIDE_A ? RF_A_LEVELS : INT8_MAX);
    const int64_t count = rf_round_up(rf_length(rows), side == RF_SIDE_A ? 1 : RF_PANEL_ROWS);
    memset(space.levels, 0, (size_t)(4 * rf_quad_count(plan)));
    for (int64_t r = 0; r < count; r++) {
        if (rf_interrupted_between(plan->context, r * x->cols, (r + 1) * x->cols))
            return;
        if (r + ROWS_AHEAD < rf_length(rows))
            rf_fetch_ahead(x, rows.first + r + ROWS_AHEAD, 0, rf_min(x->cols, RF_SPAN));
        const rf_filter_row bounds = r < rf_length(rows)
                                         ? quantise_row(plan, x, rows.first + r, levels, space)
                                         : rf_filter_absent_row();
        if (side == RF_SIDE_A)
            store_query(plan, rf_query_at(plan, piece, r), bounds, space.levels);
        else
            store_in_panel(plan, rf_panel_at(plan, piece, r / RF_PANEL_ROWS), r % RF_PANEL_ROWS,
                           bounds, space.levels);
    }
}
