/* Sums and means of a few elements each, in one panel. Keeping states between the adding and the
 * rounding would cost several times as much as both, so this does them together. It takes only the
 * sums that it finds exact, which nearly all are, and leaves the others pending. */
#include "cpu/reduce/fast_rounding.h"
#include "cpu/reduce/read.h"
#include "cpu/reduce/store.h"
#include "cpu/reduce/terms.h"

enum { MOST_F64_ROWS = 8 }; /* beyond, anchored sums take fewer operations */

/* This and the next give a ball whose radius is 0, or else means nothing. */
RF_INLINE rf_ball add_floats(const char *at, int64_t stride, int64_t depth) {
    const rf_recipe recipe = {RF_TERMS_SUM, RF_F32, false};
    rf_partial partial = rf_partial_start();
    rf_lane sum = {0};
    for (int64_t r = 0; r < depth; r++, at += stride) {
        rf_measure_floats(&partial, rf_load_lane_floats(at, RF_F32, 0));
        sum += rf_load_lane(at, RF_F32, 0);
    }
    const rf_lane mass = rf_mass_of(recipe, &partial, 0, (double)depth);
    const rf_lane_mask exact = rf_is_exact(recipe, &partial, 0, mass) & (mass < rf_infinity());
    return rf_ball_of(sum, rf_splat(0), (rf_lane)~exact);
}

RF_INLINE rf_ball add_doubles(const char *at, int64_t stride, int64_t depth) {
    rf_ball sum = rf_two_sum(rf_load_vector(at), rf_load_vector(at + stride));
    for (int64_t r = 2; r < depth; r++) {
        const rf_ball high = rf_two_sum(sum.hi, rf_load_vector(at + r * stride));
        const rf_ball low = rf_two_sum(sum.lo, high.lo);
        sum = rf_ball_of(high.hi, low.hi, sum.radius + rf_abs(low.lo));
    }
    return sum;
}

RF_INLINE void settle_panel(rf_type type, rf_formula formula, const rf_batch *batch, rf_panel at) {
    const int64_t size = rf_type_size(type), whole = batch->end / RF_LANES;
    const rf_counts counts = rf_counts_of(formula, rf_splat((double)at.depth), 0);
    uint8_t *pending = batch->owner->pending;
    void *values = batch->values;
    for (int64_t k = 0, v = at.lane / RF_LANES; k < at.width; k += RF_LANES, v++) {
        rf_prefetcher prefetcher = rf_prefetcher_for(&at, 0, k * size, RF_LINE_BYTES);
        for (int64_t r = 0; k * size % RF_LINE_BYTES == 0 && r < at.depth; r++)
            rf_prefetch_next(&prefetcher, RF_LINE_BYTES);
        const rf_ball sum = type == RF_F64
                                ? add_doubles(at.data[0] + k * size, at.stride[0], at.depth)
                                : add_floats(at.data[0] + k * size, at.stride[0], at.depth);
        const rf_ball centre = rf_ball_of(sum.hi, sum.lo, rf_splat(0));
        const rf_rounded result = rf_fast_rounding(formula, type == RF_F64, centre, centre, counts);
        const unsigned settled = rf_mask_bits(result.settled & (sum.radius == 0.0));
        if (v < whole)
            rf_store_lane(values, type, v * RF_LANES, result.value);
        else
            rf_store_lanes(batch, v, rf_lanes_in(batch, v), result.value);
        pending[v] = (uint8_t)((v < whole ? RF_ALL_LANES : rf_lanes_in(batch, v)) & ~settled);
    }
}

static void settle_any_panel(const rf_slice *slice, const rf_panel *panel) {
    const rf_batch *batch = slice->batch;
    if (batch->fold->formula == RF_FORMULA_SUM)
        RF_AS(batch->fold->type, settle_panel, RF_FORMULA_SUM, batch, *panel);
    else
        RF_AS(batch->fold->type, settle_panel, RF_FORMULA_MEAN, batch, *panel);
}

bool rf_has_few_rows(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const int64_t length = fold->segments.length;
    return length >= 2 && length <= (fold->type == RF_F64 ? MOST_F64_ROWS : RF_ONE_PANEL) &&
           fold->formula <= RF_FORMULA_MEAN && fold->result == fold->type && !fold->skip_nan &&
           !fold->in_fields && !batch->shared && rf_reads_panels(batch) &&
           (!fold->direct || rf_run_from(fold, 0) == length);
}

bool rf_settle_few_rows(const rf_batch *batch) {
    rf_walk_panels(&(rf_slice){batch, batch->owner, 0, INT64_MAX}, settle_any_panel);
    uint8_t any = 0;
    for (int64_t v = 0; v * RF_LANES < batch->end; v++)
        any |= batch->owner->pending[v];
    return !any;
}
