/* From sums to results: fast path, proof, and further tries at what is still undecided.
 *
 * 1. Plain sums for f32, anchored sums for f64.
 * 2. var and std of data that is nearly constant cancel: the same again, less a pivot at the mean.
 * 3. For f32, anchored sums: more bits, and a proof of exactness for products.
 * 4. The exact layer. */
#include "cpu/fold/glance.h"
#include "cpu/fold/read.h"
#include "cpu/fold/terms.h"

/* ---- Gathering ---- */

static void gather(const rf_slice *slice) {
    if (rf_reads_panels(slice->batch))
        rf_gather_across(slice);
    else
        rf_gather_along(slice);
}

void rf_merge_sums(int sums, rf_state *into, const rf_state *from) {
    for (int sum = 0; sum < sums; sum++)
        into->sum[sum] = rf_ball_add(into->sum[sum], from->sum[sum], true);
    into->saw_nan |= from->saw_nan;
    into->skipped += from->skipped;
}

static void merge(const rf_batch *batch, rf_state *into, const rf_state *from) {
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++)
        rf_merge_sums(rf_tally_sums(batch->fold->formula), &into[v], &from[v]);
}

static void gather_and_keep(const rf_slice *slice) {
    gather(slice);
    merge(slice->batch, slice->worker->kept, slice->worker->states);
}

/* Leaves the sums of whole segments in the owner's states. */
static rf_status gather_batch(const rf_batch *batch) {
    if (!batch->shared)
        return rf_run_slices(batch, gather);
    const rf_fold *fold = batch->fold;
    const size_t bytes = (size_t)rf_divide_up(batch->end, RF_LANES) * sizeof(rf_state);
    for (int w = 0; w < fold->threads; w++)
        memset(fold->workers[w].kept, 0, bytes);
    RF_TRY(rf_run_slices(batch, gather_and_keep));
    memset(batch->owner->states, 0, bytes);
    for (int w = 0; w < fold->threads; w++)
        merge(batch, batch->owner->states, fold->workers[w].kept);
    return RF_OK;
}

/* ---- Finishing ---- */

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

/* How many elements count in each segment of vector v. */
RF_INLINE rf_lane counts_of(const rf_batch *batch, int64_t v) {
    const rf_lane lengths = lengths_from(batch->fold, batch->first + v * RF_LANES);
    if (!batch->fold->skip_nan)
        return lengths;
    /* A length that was rounded stays too large for any result to be settled with it. */
    return lengths - rf_only_if(lengths < 0x1p53, batch->owner->states[v].skipped);
}

RF_INLINE rf_ball sum_of(const rf_state *state, int sum, bool wide) {
    return wide ? state->sum[sum] : rf_ball_flatten(state->sum[sum]);
}

RF_INLINE rf_rounded finish_vector(rf_formula formula, bool wide, const rf_batch *batch,
                                   int64_t v) {
    const rf_state *state = &batch->owner->states[v];
    const int last = rf_tally_sums(formula) - 1;
    const bool counted = formula >= RF_FORMULA_MEAN && formula <= RF_FORMULA_STD;
    const rf_ball first = sum_of(state, 0, wide), second = sum_of(state, last > 0, wide);
    const rf_lane counts = counted ? counts_of(batch, v) : rf_splat(0);
    const double ddof = (double)batch->fold->ddof;
    if (rf_has_glance(formula, wide)) {
        const rf_rounded quick =
            rf_glance(formula, wide, first, second, rf_counts_of(formula, counts, ddof));
        if (__builtin_expect(rf_mask_bits(quick.settled) == RF_ALL_LANES, true))
            return quick;
    }
    rf_rounded result =
        rf_finish(formula, wide, first, second, sum_of(state, last, wide), counts, ddof);
    if (formula == RF_FORMULA_COSINE) {
        /* Nothing in common, whatever is known of the norms. */
        const rf_lane_mask zero = rf_ball_is_zero(rf_ball_normalise(first));
        result.value = rf_only_if(~zero, result.value);
        result.settled |= zero;
    }
    result.value = rf_select(state->saw_nan, rf_splat(rf_nan()), result.value);
    result.settled |= state->saw_nan;
    return result;
}

/* The usual case, in a loop that does nothing else: whole vectors of segments with one count, which
 * all need a result and all get it at a glance. Returns the first vector, from v on, that is not.
 */
RF_INLINE int64_t finish_usual(rf_formula formula, rf_type type, const rf_batch *batch, int64_t v) {
    const rf_fold *fold = batch->fold;
    if (fold->segments.offsets || fold->skip_nan || formula == RF_FORMULA_COSINE)
        return v;
    const bool wide = type == RF_F64, retry = batch->retry;
    const int64_t end = rf_min(batch->end, fold->segments.count - 1 - batch->first) / RF_LANES;
    const rf_state *states = batch->owner->states;
    const rf_counts counts =
        rf_counts_of(formula, rf_splat((double)fold->segments.length), (double)fold->ddof);
    char *values = (char *)fold->values + batch->first * rf_type_size(type);
    uint8_t *pending = batch->owner->pending;
    for (; v < end && (!retry || pending[v] == RF_ALL_LANES); v++) {
        const rf_ball first = sum_of(&states[v], 0, wide),
                      second = sum_of(&states[v], rf_tally_sums(formula) - 1, wide);
        const rf_rounded result = rf_glance(formula, wide, first, second, counts);
        if (rf_mask_bits(result.settled) != RF_ALL_LANES)
            break;
        rf_store_lane(values, type, v * RF_LANES, result.value);
        pending[v] = 0;
    }
    return v;
}

/* Writes the results that are proved, and sets the pending bits of the others. True if none is. */
RF_INLINE bool finish_as(rf_formula formula, rf_type type, const rf_batch *batch) {
    char *values = (char *)batch->fold->values + batch->first * rf_type_size(type);
    uint8_t *pending = batch->owner->pending;
    unsigned any = 0;
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        v = finish_usual(formula, type, batch, v);
        if (v * RF_LANES >= batch->end)
            break;
        const int64_t left = rf_min(batch->end - v * RF_LANES, RF_LANES);
        const unsigned wanted = batch->retry ? pending[v] : (1U << left) - 1;
        if (!wanted)
            continue;
        const rf_rounded result = finish_vector(formula, type == RF_F64, batch, v);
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

static bool finish(const rf_batch *batch) {
    return batch->fold->type == RF_F64 ? finish_type(RF_F64, batch) : finish_type(RF_F32, batch);
}

/* ---- Trying again ---- */

/* Narrows the batch to the lanes from the first pending one to the last. */
static void keep_pending(rf_batch *batch) {
    const uint8_t *pending = batch->owner->pending;
    int64_t first = batch->begin / RF_LANES, last = (batch->end - 1) / RF_LANES;
    while (!pending[first])
        first++;
    while (!pending[last])
        last--;
    batch->begin = first * RF_LANES / RF_GROUP * RF_GROUP;
    batch->end = rf_min(batch->end, (last + 1) * RF_LANES);
    batch->retry = true;
}

/* Gives a pivot to each segment whose elements all lie close to their mean, and 0 to the others.
 * This is a guess, which the kernels check. True if a pending segment has one. */
static bool choose_pivots(const rf_batch *batch) {
    bool any = false;
    batch->owner->pivots[rf_vectors_in(batch->end) - 1] =
        rf_splat(0); /* kernels read whole groups */
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        const rf_state *state = &batch->owner->states[v];
        const rf_lane counts = counts_of(batch, v);
        const rf_lane mean = rf_ball_divide(rf_ball_normalise(state->sum[0]), counts, true).hi;
        const rf_lane spread = state->sum[1].hi + state->sum[1].lo - mean * mean * counts;
        const rf_lane_mask close = (16.0 * spread < mean * mean) & (rf_abs(mean) > RF_SAFE_FACTOR);
        const rf_lane pivot = batch->fold->type == RF_F64 ? mean : rf_narrow(mean);
        batch->owner->pivots[v] = rf_only_if(close, pivot);
        any |= (rf_mask_bits(close) & batch->owner->pending[v]) != 0;
    }
    return any;
}

/* Sets up the next try, if another could help. Implied zeros cannot be shifted. */
static bool next_attempt(rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const bool moments = fold->formula == RF_FORMULA_VAR || fold->formula == RF_FORMULA_STD;
    const bool first = !batch->retry;
    keep_pending(batch);
    if (first && moments && fold->layout != RF_ENTRIES && choose_pivots(batch)) {
        batch->attempt.shifted = true;
        return true;
    }
    if (batch->attempt.anchored)
        return false;
    batch->attempt.anchored = true;
    return true;
}

rf_status rf_settle_sums(rf_batch *batch) {
    batch->attempt.anchored = batch->fold->type == RF_F64;
    do {
        RF_TRY(gather_batch(batch));
        if (finish(batch))
            return RF_OK;
    } while (next_attempt(batch));
    return rf_settle_exactly(batch);
}
