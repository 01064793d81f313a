/* Reductions of 64-bit integers: one scalar loop gathers exact states, and vectors round them. */
#include "cpu/reduce/read.h"

#include "exact/integer.h"

/* Columns are read in chunks, about this many elements of all of them together, so that their
 * shared cache lines stay in L1. */
enum { ROUND_ELEMENTS = 2048, LEAST_CHUNK = 8 };

_Static_assert(sizeof(rf_integer_state) <= RF_STATE_VECTORS * sizeof(double),
               "it takes the place of a lane of an rf_fold_state");

static rf_integer_rule rule_of(const rf_fold *fold) {
    return rf_integer_rule_for(fold->x->type, fold->formula, fold->extreme, fold->maximum);
}

/* ---- Gathering ---- */

/* Items first, first + step, ... of the data, of which the first has `index` in its segment. */
typedef struct run {
    int64_t first, step, count, index;
} run;

RF_INLINE void add_run(const rf_matrix *x, rf_integer_rule rule, run items,
                       rf_integer_state *state) {
    const uint64_t *words = x->data;
    rf_integer_state own = *state;
    for (int64_t k = 0; k < items.count; k++)
        rf_integer_add(&own, rule, words[items.first + k * items.step], items.index + k);
    *state = own;
}

/* Adds some positions of the segment that begins at position `start`. */
RF_INLINE void add_span(const rf_matrix *x, rf_integer_rule rule, int64_t start, rf_positions span,
                        rf_integer_state *state) {
    for (int64_t at = span.begin; at < span.end;) {
        run items = {at, 1, span.end - at, at - start};
        if (!rf_is_sparse(x) && !rf_is_flat(x)) {
            const int64_t row = at / x->cols, col = at % x->cols;
            items.first = row * x->row_stride + col * x->col_stride;
            items.step = x->col_stride;
            items.count = rf_min(items.count, x->cols - col);
        }
        add_run(x, rule, items, state);
        at += items.count;
    }
}

RF_INLINE void gather_as(rf_keep keep, const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const rf_matrix x = *fold->x;
    const int64_t lanes = batch->end, first = batch->first;
    rf_integer_state *states = rf_states_of(fold, slice->worker);
    rf_integer_rule rule = rule_of(fold);
    rule.keep = keep;
    memset(states, 0, (size_t)lanes * sizeof *states);
    if (fold->layout != RF_ACROSS) {
        for (int64_t lane = 0, start = rf_first_position(fold, first); lane < lanes; lane++) {
            const int64_t end = rf_first_position(fold, first + lane + 1);
            const rf_positions span = {start + slice->from, start + rf_min(slice->to, end - start)};
            add_span(&x, rule, start, span, &states[lane]);
            start = end;
        }
        return;
    }
    const int64_t chunk = rf_max(ROUND_ELEMENTS / lanes, LEAST_CHUNK);
    for (int64_t at = slice->from, end = rf_min(slice->to, x.cols); at < end; at += chunk)
        for (int64_t lane = 0; lane < lanes; lane++)
            add_run(&x, rule,
                    (run){(first + lane) * x.row_stride + at * x.col_stride, x.col_stride,
                          rf_min(chunk, end - at), at},
                    &states[lane]);
}

static void gather(const rf_slice *slice) {
    const rf_keep keep = rule_of(slice->batch->fold).keep;
    if (keep == RF_KEEP_SUM)
        gather_as(RF_KEEP_SUM, slice);
    else if (keep == RF_KEEP_SQUARES)
        gather_as(RF_KEEP_SQUARES, slice);
    else
        gather_as(RF_KEEP_EXTREME, slice);
}

static void merge(const rf_batch *batch, void *into, const void *from) {
    const rf_keep keep = rule_of(batch->fold).keep;
    for (int64_t lane = 0; lane < batch->end; lane++)
        rf_integer_merge((rf_integer_state *)into + lane, (const rf_integer_state *)from + lane,
                         keep);
}

void rf_accumulate_integers(const rf_fold *fold, int64_t position, int64_t count,
                            rf_superacc *into) {
    const rf_positions span = {position, position + count};
    rf_integer_state state = {0};
    add_span(fold->x, rule_of(fold), position, span, &state);
    rf_superacc_add_integers(into, fold->formula, &state);
}

/* ---- Results ---- */

/* All balls are written before any is read, to avoid store-forwarding stalls. */
static void write_sums(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_formula formula = fold->formula;
    const rf_integer_state *states = rf_states_of(fold, batch->owner);
    rf_fold_state *balls = batch->owner->states;
    double *values = (double *)fold->values + batch->first;
    balls[(batch->end - 1) / RF_LANES].sum[0] = rf_exactly(rf_splat(0));
    for (int64_t lane = 0; lane < batch->end; lane++) {
        const int64_t count =
            rf_is_spread(formula) ? rf_segment_length(fold, batch->first + lane) : 0;
        const rf_leading_bits bits =
            rf_leading_bits_of(rf_numerator_of(&states[lane], formula, count));
        rf_ball *ball = &balls[lane / RF_LANES].sum[0];
        ball->hi[lane % RF_LANES] = bits.hi;
        ball->lo[lane % RF_LANES] = bits.lo;
        ball->radius[lane % RF_LANES] = bits.radius;
    }
    for (int64_t v = 0, lane = 0; lane < batch->end; v++) {
        const rf_rounded result = rf_finish_integers(
            formula, RF_F64, balls[v].sum[0], rf_element_counts(batch, v), (double)fold->ddof);
        const unsigned settled = rf_mask_bits(result.settled);
        for (int k = 0; k < RF_LANES && lane < batch->end; k++, lane++) {
            values[lane] = result.value[k];
            if (settled >> k & 1)
                continue;
            values[lane] =
                rf_round_integers(&states[lane], formula, RF_F64,
                                  rf_segment_length(fold, batch->first + lane), fold->ddof);
            batch->owner->fallbacks++;
        }
    }
}

rf_status rf_settle_integers(const rf_batch *batch) {
    RF_TRY(rf_run_slices(batch, gather, merge));
    if (!batch->fold->extreme) {
        write_sums(batch);
        return RF_OK;
    }
    const rf_integer_rule rule = rule_of(batch->fold);
    const rf_integer_state *states = rf_states_of(batch->fold, batch->owner);
    for (int64_t lane = 0; lane < batch->end; lane++)
        rf_set_choice(batch->owner->states, lane, rf_integer_extreme(&states[lane], rule));
    rf_write_extremes(batch);
    return RF_OK;
}
