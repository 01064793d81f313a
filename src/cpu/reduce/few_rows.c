/* Sums and means of a few elements each, in one panel. Keeping states between the adding and the
 * rounding would cost several times as much as both, so this does them together. It takes only the
 * sums that it finds exact, which nearly all are, and leaves the others pending. */
#include "cpu/reduce/fast_rounding.h"
#include "cpu/reduce/read.h"
#include "cpu/reduce/store.h"
#include "cpu/reduce/terms.h"

#include <float.h>

/* This and the next set the sums of a group of lanes, and give the bits of those that are exact.
 * Here that is rf_is_exact in f32, on whole vectors. If the product underflows, any sum is exact.
 */
RF_INLINE unsigned add_floats(const char *at, int64_t stride, int64_t depth, rf_prefetcher ahead,
                              rf_ball sums[2]) {
    rf_floats mass = {0}, least = rf_splat_floats(FLT_MAX);
    sums[0] = sums[1] = rf_exactly(rf_splat(0));
    for (int64_t r = 0; r < depth; r++, at += stride) {
        const rf_float_mask size = (rf_float_mask)rf_load_vector(at) & INT32_MAX;
        rf_prefetch_next(&ahead, RF_VECTOR_BYTES);
        mass += (rf_floats)size;
        least = rf_smaller_floats((rf_floats)(size - 1), least);
        sums[0].hi += rf_load_lane(at, RF_F32, 0);
        sums[1].hi += rf_load_lane(at, RF_F32, RF_LANES);
    }
    return rf_float_mask_bits(mass * (float)(RF_FLOAT_MASS_SLACK / rf_exact_span(RF_F32)) <= least);
}

RF_INLINE unsigned add_doubles(const char *at, int64_t stride, int64_t depth, rf_prefetcher ahead,
                               rf_ball sums[2]) {
    rf_lane lost[2] = {{0}, {0}};
    rf_prefetch_next(&ahead, 2 * (int64_t)RF_VECTOR_BYTES);
    for (int s = 0; s < 2; s++)
        sums[s] = rf_exactly(rf_load_lane(at, RF_F64, s * (int64_t)RF_LANES));
    for (int64_t r = 1; r < depth; r++) {
        rf_prefetch_next(&ahead, 2 * (int64_t)RF_VECTOR_BYTES);
        RF_UNROLL
        for (int s = 0; s < 2; s++) {
            const rf_ball high = rf_two_sum(
                sums[s].hi, rf_load_lane(at + r * stride, RF_F64, s * (int64_t)RF_LANES));
            const rf_ball low = r == 1 ? rf_exactly(high.lo) : rf_two_sum(sums[s].lo, high.lo);
            sums[s] = rf_ball_of(high.hi, low.hi, rf_splat(0));
            lost[s] = rf_or(lost[s], low.lo);
        }
    }
    return rf_mask_bits(lost[0] == 0.0) | rf_mask_bits(lost[1] == 0.0) << RF_LANES;
}

RF_INLINE void settle_panel(rf_type type, rf_formula formula, const rf_batch *batch, rf_panel at) {
    const int64_t size = rf_type_size(type), whole = batch->end / RF_LANES;
    const rf_counts counts = rf_counts_of(formula, rf_splat((double)at.depth), 0);
    uint8_t *pending = batch->owner->pending;
    void *values = batch->values;
    for (int64_t k = 0, v = at.lane / RF_LANES; k < at.width; k += RF_GROUP) {
        const rf_prefetcher ahead = rf_prefetcher_for(&at, 0, k * size, RF_GROUP * size);
        const char *first = at.data[0] + k * size;
        rf_ball sums[2];
        const unsigned exact = type == RF_F64
                                   ? add_doubles(first, at.stride[0], at.depth, ahead, sums)
                                   : add_floats(first, at.stride[0], at.depth, ahead, sums);
        RF_UNROLL
        for (int s = 0; s < 2; s++, v++) {
            const rf_rounded result =
                rf_fast_rounding(formula, type == RF_F64, sums[s], sums[s], counts);
            const unsigned settled = rf_mask_bits(result.settled) & exact >> s * RF_LANES;
            if (__builtin_expect(v < whole, true)) {
                rf_store_lane(values, type, v * RF_LANES, result.value);
                pending[v] = (uint8_t)(RF_ALL_LANES & ~settled);
            } else if (v * RF_LANES < batch->end) {
                rf_store_lanes(batch, v, rf_lanes_in(batch, v), result.value);
                pending[v] = (uint8_t)(rf_lanes_in(batch, v) & ~settled);
            }
        }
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
    return length >= 2 && length <= RF_ONE_PANEL && fold->formula <= RF_FORMULA_MEAN &&
           fold->result == fold->type && !fold->skip_nan && !fold->in_fields && !batch->shared &&
           rf_reads_panels(batch) && (!fold->direct || rf_run_from(fold, 0) == length);
}

bool rf_settle_few_rows(const rf_batch *batch) {
    rf_walk_panels(&(rf_slice){batch, batch->owner, 0, INT64_MAX}, settle_any_panel);
    uint8_t any = 0;
    for (int64_t v = 0; v * RF_LANES < batch->end; v++)
        any |= batch->owner->pending[v];
    return !any;
}
