/* Finding the first extreme of segments that lie side by side: each lane keeps its best so far. */
#include "cpu/reduce/read.h"

/* What each lane has seen of its slice, in elements and indices of the same width. */
typedef struct lane_best {
    rf_lane key;          /* the greatest that is not NaN */
    rf_lane_mask row;     /* its first row; 0 if it is -infinity */
    rf_lane_mask waiting; /* set until the first NaN, or with skip_nan the first number */
    rf_lane_mask waited;  /* the rows before that one */
} lane_best;

RF_INLINE rf_lane_mask splat_row(rf_type type, int64_t row) {
    return type == RF_F64 ? row + (rf_lane_mask){0}
                          : (rf_lane_mask)((int32_t)row + (rf_float_mask){0});
}

RF_INLINE rf_lane_mask choose_row(rf_lane_mask mask, rf_lane_mask a, rf_lane_mask b) {
    return (rf_lane_mask)rf_blend(mask, (rf_lane)a, (rf_lane)b);
}

RF_INLINE void store_best(rf_type type, const rf_slice *slice, lane_best best,
                          rf_fold_state *states) {
    const rf_fold *fold = slice->batch->fold;
    const rf_lane lowest = rf_splat_as(type, -rf_infinity());
    const rf_lane_mask nan = fold->skip_nan ? best.waiting : ~best.waiting;
    const rf_lane values =
        rf_blend(nan, rf_splat_as(type, rf_nan()), rf_flipped(best.key, rf_sign_for(type, fold)));
    const rf_lane rows =
        (rf_lane)(fold->skip_nan
                      ? choose_row(rf_equal_as(type, best.key, lowest), best.waited, best.row) | nan
                      : choose_row(nan, best.waited, best.row));
    RF_UNROLL
    for (int half = 0; half < rf_lanes_of(type) / RF_LANES; half++) {
        /* A 32-bit row, paired with itself, is shifted down to 64 bits with its sign. */
        const rf_lane_mask row = type == RF_F64
                                     ? (rf_lane_mask)rows
                                     : (rf_lane_mask)rf_zip(type, rows, rows, half) >> 32;
        states[half].best = type == RF_F64 ? values : rf_widen(rf_half_of((rf_floats)values, half));
        states[half].where = row + (slice->from & (row >= 0));
    }
}

/* Each step adds only a maximum or a blend to any dependency chain. */
RF_INLINE void search_panel(rf_type type, const rf_slice *slice, rf_panel at) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t lanes = rf_lanes_of(type), first_row = at.row - slice->from;
    const bool closes = at.row + at.depth == rf_min(slice->to, fold->segments.length);
    const rf_lane sign = rf_sign_for(type, fold);
    const rf_lane_mask one = splat_row(type, 1), skip = splat_row(type, fold->skip_nan ? -1 : 0);
    const lane_best start = {.key = rf_splat_as(type, -rf_infinity()),
                             .waiting = splat_row(type, -1)};
    for (int64_t k = 0; k < at.width; k += lanes) {
        const int64_t offset = k * rf_type_size(type);
        rf_prefetcher prefetcher = rf_prefetcher_for(&at, 0, offset, RF_VECTOR_BYTES);
        lane_best *kept = (lane_best *)slice->worker->running + (at.lane + k) / lanes;
        lane_best best = first_row == 0 ? start : *kept;
        rf_lane_mask row = splat_row(type, first_row);
        for (int64_t r = 0; r < at.depth; r++, row += one) {
            const rf_lane key =
                rf_flipped(rf_load_vector(at.data[0] + offset + r * at.stride[0]), sign);
            rf_prefetch_next(&prefetcher, RF_VECTOR_BYTES);
            best.row =
                (rf_lane_mask)rf_if_greater(type, key, best.key, (rf_lane)row, (rf_lane)best.row);
            best.key = rf_larger_as(type, key, best.key);
            best.waiting &= rf_equal_as(type, key, key) ^ skip;
            best.waited += best.waiting & one;
        }
        if (closes)
            store_best(type, slice, best, slice->worker->states + (at.lane + k) / RF_LANES);
        else
            *kept = best;
    }
}

static void search_any_panel(const rf_slice *slice, const rf_panel *panel) {
    RF_AS(slice->batch->fold->type, search_panel, slice, *panel);
}

void rf_search_across(const rf_slice *slice) {
    rf_walk_panels(slice, search_any_panel);
}
