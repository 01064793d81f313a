/* From a batch's sums to the results that they prove. */
#include "cpu/reduce/fast_rounding.h"
#include "cpu/reduce/store.h"
#include "exact/weighted.h"

#include <float.h>

/* The lengths of RF_LANES segments from `first` on. Beyond the last, they repeat its length. */
static rf_lane lengths_from(const rf_fold *fold, int64_t first) {
    const int64_t *offsets = fold->segments.offsets, last = fold->segments.count - 1;
    if (offsets && first + RF_LANES - 1 <= last)
        return __builtin_convertvector((rf_lane_mask)rf_load_vector(offsets + first + 1) -
                                           (rf_lane_mask)rf_load_vector(offsets + first),
                                       rf_lane);
    rf_lane lengths = rf_splat((double)fold->segments.length);
    for (int k = 0; first + RF_LANES > last && k < RF_LANES; k++)
        lengths[k] = (double)rf_segment_length(fold, rf_min(first + k, last));
    return lengths;
}

rf_lane rf_element_counts(const rf_batch *batch, int64_t v) {
    const rf_lane lengths = lengths_from(batch->fold, batch->first + v * RF_LANES);
    if (!batch->fold->skip_nan)
        return lengths;
    /* A length that was rounded stays too large for any result to be settled with it. */
    return lengths - rf_only_if(lengths < 0x1p53, batch->owner->states[v].skipped);
}

RF_INLINE rf_ball sum_of(const rf_fold_state *state, int sum, bool wide) {
    return wide ? state->sum[sum] : rf_ball_flatten(state->sum[sum]);
}

RF_INLINE rf_rounded finish_vector(rf_formula formula, bool wide, const rf_batch *batch,
                                   int64_t v) {
    const rf_fold_state *state = &batch->owner->states[v];
    const int last = rf_superacc_sums(formula) - 1;
    const bool counted = formula >= RF_FORMULA_MEAN && formula <= RF_FORMULA_STD;
    const rf_ball first = sum_of(state, 0, wide), second = sum_of(state, last > 0, wide);
    const rf_lane counts = counted ? rf_element_counts(batch, v) : rf_splat(0);
    const double ddof = (double)batch->fold->ddof;
    if (rf_has_fast_rounding(formula, wide)) {
        const rf_rounded quick =
            rf_fast_rounding(formula, wide, first, second, rf_counts_of(formula, counts, ddof));
        if (__builtin_expect(rf_mask_bits(quick.settled) == RF_ALL_LANES, true))
            return quick;
    }
    rf_rounded result =
        rf_finish(formula, wide, first, second, sum_of(state, last, wide), counts, ddof);
    if (formula == RF_FORMULA_COSINE) {
        /* A dot product of exactly 0 gives 0, whatever the norms. */
        const rf_lane_mask zero = rf_ball_is_zero(rf_ball_normalise(first));
        result.value = rf_only_if(~zero, result.value);
        result.settled |= zero;
    }
    result.value = rf_select(state->saw_nan, rf_splat(rf_nan()), result.value);
    result.settled |= state->saw_nan;
    return result;
}

/* The same for f64 elements that were multiplied by the fold's scale. Scaling down loses at most
 * 2^-1075 of each. Scaling back is exact, or overflows as the result does, unless that is
 * subnormal; far enough below, it is 0. */
static rf_rounded finish_scaled(const rf_batch *batch, int64_t v) {
    const rf_fold *fold = batch->fold;
    const rf_fold_state *state = &batch->owner->states[v];
    rf_ball first = state->sum[0], second = state->sum[rf_superacc_sums(fold->formula) - 1];
    first.radius = (first.radius + RF_UNDERFLOW) * RF_OUTWARD;
    second.radius = (second.radius + RF_UNDERFLOW) * RF_OUTWARD;
    const rf_rounded scaled = rf_finish(fold->formula, true, first, second, second,
                                        rf_element_counts(batch, v), (double)fold->ddof);
    const double inverse = 1 / fold->scale;
    const rf_lane halfway = fold->formula == RF_FORMULA_VAR ? scaled.value * inverse : scaled.value;
    const rf_lane value = halfway * inverse;
    const rf_lane_mask subnormal = (value <= DBL_MIN) & (halfway >= fold->scale / 4 * DBL_TRUE_MIN);
    return (rf_rounded){value, scaled.settled & ~subnormal};
}

/* The fast path: whole vectors of equally long segments that are all pending and all pass the fast
 * rounding test. Returns the first vector, from v on, that does not qualify. */
RF_INLINE int64_t finish_usual(rf_formula formula, rf_type type, const rf_batch *batch, int64_t v) {
    const rf_fold *fold = batch->fold;
    if (fold->segments.offsets || fold->skip_nan || fold->scale != 0 ||
        formula == RF_FORMULA_COSINE)
        return v;
    const bool wide = type == RF_F64, retry = batch->retry;
    const int64_t end = rf_min(batch->end, fold->segments.count - 1 - batch->first) / RF_LANES;
    const rf_fold_state *states = batch->owner->states;
    const rf_counts counts =
        rf_counts_of(formula, rf_splat((double)fold->segments.length), (double)fold->ddof);
    void *values = batch->values;
    uint8_t *pending = batch->owner->pending;
    for (; v < end && (!retry || pending[v] == RF_ALL_LANES); v++) {
        const rf_ball first = sum_of(&states[v], 0, wide),
                      second = sum_of(&states[v], rf_superacc_sums(formula) - 1, wide);
        const rf_rounded result = rf_fast_rounding(formula, wide, first, second, counts);
        if (rf_mask_bits(result.settled) != RF_ALL_LANES)
            break;
        rf_store_lane(values, type, v * RF_LANES, result.value);
        pending[v] = 0;
    }
    return v;
}

RF_INLINE bool finish_as(rf_formula formula, rf_type type, const rf_batch *batch) {
    void *values = batch->values;
    uint8_t *pending = batch->owner->pending;
    unsigned any = 0;
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        v = finish_usual(formula, type, batch, v);
        if (v * RF_LANES >= batch->end)
            break;
        const unsigned wanted = batch->retry ? pending[v] : rf_lanes_in(batch, v);
        if (!wanted)
            continue;
        const rf_rounded result = batch->fold->scale != 0
                                      ? finish_scaled(batch, v)
                                      : finish_vector(formula, type == RF_F64, batch, v);
        if (wanted == RF_ALL_LANES) {
            rf_store_lane(values, type, v * RF_LANES, result.value);
        } else {
            for (unsigned rest = wanted; rest; rest &= rest - 1)
                rf_store(values, type, v * RF_LANES + __builtin_ctz(rest),
                         result.value[__builtin_ctz(rest)]);
        }
        pending[v] = (uint8_t)(wanted & ~rf_mask_bits(result.settled));
        any |= pending[v];
    }
    return !any;
}

RF_INLINE bool finish_type(rf_type type, const rf_batch *batch) {
    switch (batch->fold->formula) {
    case RF_FORMULA_SUM:
        return finish_as(RF_FORMULA_SUM, type, batch);
    case RF_FORMULA_MEAN:
        return finish_as(RF_FORMULA_MEAN, type, batch);
    case RF_FORMULA_VAR:
        return finish_as(RF_FORMULA_VAR, type, batch);
    case RF_FORMULA_STD:
        return finish_as(RF_FORMULA_STD, type, batch);
    case RF_FORMULA_NORM:
    case RF_FORMULA_EUCLIDEAN:
        return finish_as(RF_FORMULA_NORM, type, batch);
    case RF_FORMULA_COSINE:
        return finish_as(RF_FORMULA_COSINE, type, batch);
    default:
        return finish_as(RF_FORMULA_DOT, type, batch);
    }
}

/* ---- Weighted means, and results of another type than the elements were read as ---- */

/* Stores the lanes that are `wanted`, and gives those that are settled. */
static unsigned finish_otherwise(const rf_batch *batch, int64_t v, unsigned wanted) {
    const rf_fold *fold = batch->fold;
    const rf_fold_state *state = &batch->owner->states[v];
    const rf_ball first = state->sum[0], second = state->sum[rf_superacc_sums(fold->formula) - 1];
    if (fold->result == RF_I64) { /* the sum and the ball's centre are both whole numbers */
        const rf_ball sum = rf_ball_normalise(first);
        const unsigned settled = rf_mask_bits(sum.radius < 1.0);
        rf_store_wholes(batch, v, wanted & settled, sum.hi, sum.lo);
        return settled;
    }
    const rf_rounded result = fold->formula == RF_FORMULA_WEIGHTED_MEAN
                                  ? rf_finish_weighted(fold->result, first, second)
                              : fold->formula == RF_FORMULA_SUM
                                  ? rf_ball_round_to(first, fold->result)
                                  : rf_finish_as(fold->formula, fold->result, first, second,
                                                 rf_element_counts(batch, v), (double)fold->ddof);
    rf_store_lanes(batch, v, wanted, rf_select(state->saw_nan, rf_splat(rf_nan()), result.value));
    const bool stand_in = fold->words[0] || fold->words[1]; /* a NaN may be a long integer's */
    return rf_mask_bits(stand_in ? result.settled & ~state->saw_nan
                                 : result.settled | state->saw_nan);
}

static bool finish_all_otherwise(const rf_batch *batch) {
    uint8_t *pending = batch->owner->pending;
    unsigned any = 0;
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        const unsigned wanted = batch->retry ? pending[v] : rf_lanes_in(batch, v);
        pending[v] = (uint8_t)(wanted ? wanted & ~finish_otherwise(batch, v, wanted) : 0);
        any |= pending[v];
    }
    return !any;
}

bool rf_finish_sums(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    if (fold->result != fold->type || fold->formula == RF_FORMULA_WEIGHTED_MEAN)
        return finish_all_otherwise(batch);
    return RF_AS(batch->fold->type, finish_type, batch);
}
