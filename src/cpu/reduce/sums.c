/* From sums to results: fast path, proof, and further tries at what is still undecided.
 *
 * 1. Plain sums for f32, anchored sums for f64 elements or results.
 * 2. var and std of data that is nearly constant cancel: the same again, less a pivot at the mean.
 * 3. For f32, anchored sums: more bits, and a proof of exactness for products.
 * 4. For f64 elements whose squares overflow or underflow, the same again on a scale.
 * 5. The exact layer. */
#include "cpu/reduce/read.h"
#include "cpu/reduce/terms.h"

/* ---- Gathering ---- */

static void merge(const rf_batch *batch, void *into, const void *from) {
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++)
        rf_merge_sums(rf_superacc_sums(batch->fold->formula), (rf_fold_state *)into + v,
                      (const rf_fold_state *)from + v);
}

static void gather(const rf_slice *slice) {
    if (slice->batch->fold->in_fields)
        rf_gather_fields(slice);
    else if (rf_reads_panels(slice->batch))
        rf_read_interleaved(slice, rf_gather_across, merge);
    else
        rf_gather_along(slice);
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

/* Gives each nearly constant segment its mean as a pivot, and the others 0. The kernels check that
 * subtracting it is exact. True if a pending segment has one. */
static bool choose_pivots(const rf_batch *batch) {
    bool any = false;
    batch->owner->pivots[rf_vectors_in(batch->end) - 1] =
        rf_splat(0); /* kernels read whole groups */
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        const rf_fold_state *state = &batch->owner->states[v];
        const rf_lane counts = rf_element_counts(batch, v);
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

/* A sum of squares beyond SQUARES_RANGE, or below its inverse, has a greatest element of 2^318 to
 * 2^1024, or of 2^-1074 to 2^-350. RESCALING brings that within 2^-382 to 2^350. */
#define SQUARES_RANGE 0x1p700
#define RESCALING 0x1p700

/* Tries the pending segments again on one scale, and says whether that settled them all. */
static rf_status try_scale(const rf_batch *batch, double scale, bool *done) {
    rf_fold fold = *batch->fold;
    fold.scale = scale;
    fold.direct = fold.in_place = false;
    fold.layout = fold.layout == RF_TINY_ROWS ? RF_ALONG : fold.layout;
    rf_batch scaled = *batch;
    scaled.fold = &fold;
    scaled.attempt.shifted = false;
    RF_TRY(rf_run_slices(&scaled, gather, merge));
    *done = rf_finish_sums(&scaled);
    return RF_OK;
}

static rf_status try_scales(const rf_batch *batch, bool *done) {
    const rf_fold *fold = batch->fold;
    if (fold->type != RF_F64 || fold->result != RF_F64 || fold->formula < RF_FORMULA_VAR ||
        fold->formula > RF_FORMULA_NORM)
        return RF_OK;
    unsigned huge = 0, tiny = 0;
    for (int64_t v = batch->begin / RF_LANES; v * RF_LANES < batch->end; v++) {
        const unsigned pending = batch->owner->pending[v];
        const rf_ball squares = batch->owner->states[v].sum[fold->formula != RF_FORMULA_NORM];
        huge |= pending & ~rf_mask_bits(squares.hi + squares.lo < SQUARES_RANGE);
        tiny |= pending & rf_mask_bits(squares.hi + squares.lo < 1 / SQUARES_RANGE);
    }
    if (huge)
        RF_TRY(try_scale(batch, 1 / RESCALING, done));
    return tiny && !*done ? try_scale(batch, RESCALING, done) : RF_OK;
}

rf_status rf_settle_sums(rf_batch *batch) {
    if (rf_has_few_rows(batch)) {
        if (rf_settle_few_rows(batch))
            return RF_OK;
        keep_pending(batch);
    }
    batch->attempt.anchored = batch->fold->type == RF_F64 || batch->fold->result == RF_F64;
    do {
        RF_TRY(rf_run_slices(batch, gather, merge));
        if (rf_finish_sums(batch))
            return RF_OK;
    } while (next_attempt(batch));
    bool done = false;
    RF_TRY(try_scales(batch, &done));
    return done ? RF_OK : rf_settle_exactly(batch);
}
