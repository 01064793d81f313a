/* Reductions of 64-bit integers: one scalar loop gathers exact states, unless they are read in
 * fields, and vectors round them. */
#include "cpu/reduce/read.h"
#include "cpu/reduce/store.h"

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
    if (rule.keep == RF_KEEP_EXTREME) { /* in order, the best needs no branch */
        uint64_t best = 0;
        int64_t where = 0;
        for (int64_t k = 0; k < items.count; k++) {
            const uint64_t rank = words[items.first + k * items.step] ^ rule.to_rank;
            where ^= (where ^ k) & -(int64_t)(rank > best);
            best = rank > best ? rank : best;
        }
        rf_offer_rank(state, best, ~(uint64_t)(items.index + where));
        return;
    }
    for (int64_t k = 0; k < items.count; k++)
        rf_integer_add(&own, rule, words[items.first + k * items.step], items.index + k);
    *state = own;
}

/* Adds some positions of the segment that begins at position `start`. */
RF_INLINE void add_span(const rf_fold *fold, rf_integer_rule rule, int64_t start, rf_positions span,
                        rf_integer_state *state) {
    for (int64_t at = span.begin; at < span.end;) {
        const rf_stretch items = rf_stretch_at(fold, 0, at, span.end - at);
        add_run(fold->x, rule, (run){items.offset, items.step, items.count, at - start}, state);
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
            add_span(fold, rule, start, span, &states[lane]);
            start = end;
        }
        return;
    }
    const int64_t end = rf_min(slice->to, x.cols);
    for (int64_t from = 0, width; from < lanes; from += width) {
        const int64_t origin = rf_segment_offset(fold, 0, first + from);
        width = rf_min(lanes - from, rf_neighbours_from(fold, first + from));
        for (int64_t at = slice->from, chunk; at < end; at += chunk) {
            const int64_t offset = origin + rf_element_offset(fold, 0, at);
            chunk = rf_min(rf_max(ROUND_ELEMENTS / width, LEAST_CHUNK),
                           rf_min(end - at, rf_run_from(fold, at)));
            for (int64_t k = 0; k < width; k++)
                add_run(&x, rule, (run){offset + k * x.row_stride, x.col_stride, chunk, at},
                        &states[from + k]);
        }
    }
}

static void gather(const rf_slice *slice) {
    const rf_keep keep = rule_of(slice->batch->fold).keep;
    if (slice->batch->fold->in_fields)
        rf_gather_fields(slice);
    else if (keep == RF_KEEP_SUM)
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
    add_span(fold, rule_of(fold), position, span, &state);
    rf_superacc_add_integers(into, fold->formula, &state);
}

/* ---- Results ---- */

/* Sums that fit 64 bits need no balls, as RF_I64 or RF_F64. False if any is left to do. */
static bool write_whole_sums(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_integer_state *states = rf_states_of(fold, batch->owner);
    if (fold->formula != RF_FORMULA_SUM || rf_type_size(fold->result) != 8)
        return false;
    for (int64_t lane = 0, sum; lane < batch->end; lane++) {
        const bool fits = rf_whole_sum(&states[lane], &sum);
        if (fold->result == RF_F64 && !fits)
            return false;
        if (fold->result == RF_F64)
            ((double *)batch->values)[lane] = (double)sum;
        else if (fits)
            ((int64_t *)batch->values)[lane] = sum;
        else
            rf_note_overflow(batch, lane);
    }
    return true;
}

/* All balls are written before any is read, to avoid store-forwarding stalls. */
static void write_sums(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    const rf_formula formula = fold->formula;
    const rf_integer_state *states = rf_states_of(fold, batch->owner);
    rf_fold_state *balls = batch->owner->states;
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
    for (int64_t v = 0; v * RF_LANES < batch->end; v++) {
        rf_rounded result = rf_finish_integers(formula, fold->result, balls[v].sum[0],
                                               rf_element_counts(batch, v), (double)fold->ddof);
        for (unsigned left = rf_lanes_in(batch, v) & ~rf_mask_bits(result.settled); left;
             left &= left - 1) {
            const int64_t lane = v * RF_LANES + __builtin_ctz(left);
            result.value[__builtin_ctz(left)] =
                rf_round_integers(&states[lane], formula, fold->result,
                                  rf_segment_length(fold, batch->first + lane), fold->ddof);
            batch->owner->fallbacks++;
        }
        rf_store_lanes(batch, v, rf_lanes_in(batch, v), result.value);
    }
}

rf_status rf_settle_integers(const rf_batch *batch) {
    RF_TRY(rf_run_slices(batch, gather, merge));
    if (!batch->fold->extreme) {
        if (!write_whole_sums(batch))
            write_sums(batch);
        return RF_OK;
    }
    const rf_integer_rule rule = rule_of(batch->fold);
    const rf_integer_state *states = rf_states_of(batch->fold, batch->owner);
    for (int64_t lane = 0; lane < batch->end; lane++) {
        rf_set_choice(batch->owner->states, lane, rf_integer_extreme(&states[lane], rule));
        batch->owner->states[lane / RF_LANES].rest[lane % RF_LANES] =
            rf_extreme_remainder(&states[lane], rule);
    }
    rf_write_extremes(batch);
    return RF_OK;
}
