/* Exact sums with vectors, for the results that no bound settles and for accumulators.
 *
 * The terms of a piece are written out as doubles, an f64 product as two (TwoProduct). An
 * error-free extraction against an anchor (terms.h) then peels the leading 40 or so bits off all of
 * them, until the rest adds without rounding. Each layer is one addition to the superaccumulator.
 * Pieces that would need many layers are added to it element by element. */
#include "cpu/reduce/read.h"
#include "cpu/reduce/store.h"
#include "cpu/reduce/terms.h"

enum {
    PIECE = 512, /* elements: their terms stay in L1 */
    FEW = 6      /* elements that are not worth vectors */
};

/* Elements are peeled if they lie between this and its inverse, and span no more than it. Their
 * products and residuals then stay above RF_LEAST_MASS. All finite f32 elements qualify. */
#define PEEL_RANGE 0x1p300

typedef struct term_list {
    rf_lane term[PIECE / RF_LANES];
    int64_t vectors;
    double sum, mass; /* of the terms and of their sizes, as computed */
    double least;     /* just below the smallest term, as first listed, that is not zero */
} term_list;

typedef enum term_part { ELEMENT, PRODUCT, RESIDUAL } term_part;

/* One vector of a run, with zeros beyond its end. */
RF_INLINE rf_lane load_padded(const char *data, rf_type type, int64_t first, int64_t count) {
    return first + RF_LANES <= count ? rf_load_lane(data, type, first)
                                     : rf_load_lane_part(data, type, first, count - first);
}

RF_INLINE void list_terms(rf_type type, term_part part, const char *a, const char *b, int64_t count,
                          term_list *list) {
    rf_lane sum = {0}, mass = {0}, least = rf_splat(rf_infinity());
    for (int64_t v = 0; v * RF_LANES < count; v++) {
        rf_lane term = load_padded(a, type, v * RF_LANES, count);
        if (part == ELEMENT) {
            rf_prefetch(rf_ahead_of(a + v * RF_LANES * rf_type_size(type)));
        } else {
            const rf_ball product = rf_two_product(term, load_padded(b, type, v * RF_LANES, count));
            term = part == PRODUCT ? product.hi : product.lo;
        }
        list->term[v] = term;
        sum += term;
        mass += rf_abs(term);
        least = rf_least_nonzero(rf_abs(term), least);
    }
    list->vectors = rf_divide_up(count, RF_LANES);
    list->sum = rf_lane_total(sum)[0];
    list->mass = rf_lane_total(mass)[0];
    list->least = -rf_lane_greatest(-least)[0];
}

/* Takes the leading bits off every term, and gives their sum. Adding and subtracting the anchor
 * rounds a term to the anchor's grid, where sums up to the mass are exact. */
static double peel(term_list *list) {
    const rf_lane anchor = rf_anchor_for(rf_splat(list->mass)), one = rf_splat(1);
    rf_lane peeled = {0}, sum = {0}, mass = {0};
    for (int64_t v = 0; v < list->vectors; v++) {
        const rf_lane leading = rf_multiply_add(list->term[v], one, anchor) - anchor;
        const rf_lane rest = rf_multiply_add(leading, -one, list->term[v]);
        list->term[v] = rest;
        peeled += leading;
        sum += rest;
        mass = rf_multiply_add(rf_abs(rest), one, mass);
    }
    list->sum = rf_lane_total(sum)[0];
    list->mass = rf_lane_total(mass)[0];
    return rf_lane_total(peeled)[0];
}

/* Adds the terms, which have the digits of `type`, times a factor that rounds nothing. */
static void add_list(term_list *list, rf_type type, double factor, rf_fixed *into) {
    while (list->mass > list->least * rf_exact_span(type))
        rf_fixed_add(into, factor * peel(list));
    rf_fixed_add(into, factor * list->sum);
}

/* Lists the elements, and says whether they can be peeled. */
static bool list_elements(rf_type type, const char *data, int64_t count, term_list *list) {
    RF_AS(type, list_terms, ELEMENT, data, NULL, count, list);
    return list->mass < PEEL_RANGE && list->least > 1 / PEEL_RANGE &&
           list->mass < list->least * PEEL_RANGE;
}

static void add_products(rf_type type, const char *a, const char *b, int64_t count, double factor,
                         rf_fixed *into) {
    term_list list;
    if (type == RF_F64) {
        list_terms(RF_F64, RESIDUAL, a, b, count, &list);
        add_list(&list, RF_F64, factor, into);
        list_terms(RF_F64, PRODUCT, a, b, count, &list);
    } else {
        list_terms(RF_F32, PRODUCT, a, b, count, &list);
    }
    add_list(&list, RF_F64, factor, into);
}

/* False, with nothing added, if the run cannot be peeled. */
static bool add_by_layers(const rf_fold *fold, rf_run run, int64_t count, rf_superacc *superacc) {
    const rf_formula formula = fold->formula;
    const char *x = run.data[0], *y = run.data[1];
    term_list list; /* of the last operand */
    if (!list_elements(fold->type, x, count, &list) ||
        (fold->operands > 1 && !list_elements(fold->type, y, count, &list)))
        return false;
    if (fold->operands == 1) {
        if (formula != RF_FORMULA_NORM)
            add_list(&list, fold->type, 1, &superacc->sum[0]);
        if (formula >= RF_FORMULA_VAR)
            add_products(fold->type, x, x, count, 1, &superacc->sum[formula != RF_FORMULA_NORM]);
        return true;
    }
    const bool distance = rf_sums_differences(formula);
    add_products(fold->type, x, y, count, distance ? -2 : 1, &superacc->sum[0]);
    if (formula == RF_FORMULA_WEIGHTED_MEAN) {
        add_list(&list, fold->type, 1, &superacc->sum[1]);
    } else if (formula != RF_FORMULA_DOT) {
        add_products(fold->type, x, x, count, 1, &superacc->sum[distance ? 0 : 1]);
        add_products(fold->type, y, y, count, 1, &superacc->sum[distance ? 0 : 2]);
    }
    return true;
}

static void add_one_by_one(const rf_fold *fold, rf_run run, int64_t count, rf_superacc *superacc) {
    const rf_formula formula = fold->formula;
    const rf_type type = fold->type;
    if (fold->operands == 2) {
        for (int64_t k = 0; k < count; k++)
            rf_superacc_add_pair(superacc, formula, rf_load(run.data[0], type, k),
                                 rf_load(run.data[1], type, k));
    } else {
        for (int64_t k = 0; k < count; k++)
            rf_superacc_add(superacc, formula, rf_load(run.data[0], type, k));
    }
}

/* The bits that superacc.h has for the elements that are not finite. */
RF_INLINE uint32_t find_non_finite(rf_type type, const char *data, int64_t count) {
    unsigned nan = 0, plus = 0, minus = 0;
    for (int64_t k = 0; k < count; k += RF_LANES) {
        const rf_lane x = load_padded(data, type, k, count);
        nan |= rf_mask_bits(rf_nan_as(RF_F64, x));
        plus |= rf_mask_bits(x == rf_infinity());
        minus |= rf_mask_bits(x == -rf_infinity());
    }
    return (nan ? RF_SAW_NAN : 0U) | (plus ? RF_SAW_PLUS_INFINITY : 0U) |
           (minus ? RF_SAW_MINUS_INFINITY : 0U);
}

static void note_non_finite(const rf_fold *fold, rf_run run, int64_t count, rf_superacc *superacc) {
    for (int k = 0; k < fold->operands; k++) {
        const uint32_t seen = RF_AS(fold->type, find_non_finite, run.data[k], count);
        rf_superacc_note(superacc, seen && fold->operands == 2 ? RF_SAW_NAN : seen);
    }
}

/* Once an element is not finite, the others cannot change a result. An accumulator, which has no
 * `values`, still adds them, since its saved form includes them. */
static void add_run(const rf_fold *fold, rf_run run, int64_t count, rf_counted_superacc *into) {
    rf_superacc *superacc = &into->superacc;
    into->skipped += run.skipped;
    const bool moot = fold->values && superacc->seen;
    if (!moot && count > FEW && add_by_layers(fold, run, count, superacc))
        return;
    note_non_finite(fold, run, count, superacc);
    if (!fold->values || !superacc->seen)
        add_one_by_one(fold, run, count, superacc);
}

/* A weighted mean of long integers is read once for each pair of their parts. The weights go into
 * the denominator with the elements' first part alone. */
static void add_in_parts(const rf_fold *fold, rf_worker *worker, int64_t segment, int64_t position,
                         int64_t count, rf_counted_superacc *into) {
    rf_fold part = *fold;
    for (int x = 0; x < (fold->words[0] ? 2 : 1); x++)
        for (int w = 0; w < (fold->words[1] ? 2 : 1); w++) {
            part.parts[0] = x ? RF_LAST_BITS : RF_FIRST_BITS;
            part.parts[1] = w ? RF_LAST_BITS : RF_FIRST_BITS;
            part.formula = x ? RF_FORMULA_DOT : fold->formula;
            add_run(&part, rf_read_run(&part, worker, 0, segment, position, count, 0), count, into);
        }
}

void rf_add_exactly(const rf_fold *fold, rf_worker *worker, int64_t segment, int64_t position,
                    int64_t count, rf_counted_superacc *into) {
    for (const int64_t end = position + count; position < end; position += PIECE) {
        const int64_t part = rf_min(PIECE, end - position);
        if (fold->words[0] || fold->words[1])
            add_in_parts(fold, worker, segment, position, part, into);
        else
            add_run(fold, rf_read_run(fold, worker, 0, segment, position, part, 0), part, into);
        if (rf_interrupted_between(fold->context, position, position + part))
            return;
    }
}

/* ---- The pending segments of a batch, one for each superaccumulator at a time ---- */

/* Neighbouring columns share cache lines, so they are transposed together, a block at a time. */
static void add_side_by_side(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int64_t size = rf_type_size(fold->type), stride = RF_STAGED_BYTES / RF_MOST_SUPERACCS;
    const int64_t end = rf_min(slice->to, fold->segments.length), width = batch->end - batch->begin;
    for (int64_t row = slice->from; row < end; row += stride / size) {
        const int64_t depth = rf_min(stride / size, end - row);
        if (rf_interrupted_between(fold->context, row * width, (row + depth) * width))
            return;
        for (int k = 0; k < fold->operands; k++) {
            const int64_t pitch = fold->x[k].col_stride * size;
            const rf_block block = {
                rf_element_address(&fold->x[k], batch->first + batch->begin, row), pitch, depth,
                width, depth * pitch};
            rf_transpose_block(fold->type, &block, slice->worker->staged[k], stride);
        }
        for (int64_t k = 0; k < width; k++) {
            const rf_run run = {.data = {(char *)slice->worker->staged[0] + k * stride,
                                         (char *)slice->worker->staged[1] + k * stride}};
            if (rf_is_pending(batch, batch->begin + k))
                add_run(fold, run, depth, &slice->worker->superaccs[k]);
        }
    }
}

static void add_slice(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const bool together = fold->layout == RF_ACROSS && fold->direct && !fold->nest;
    if (together)
        add_side_by_side(slice);
    for (int64_t lane = batch->begin; lane < batch->end; lane++) {
        const rf_positions span = rf_positions_of(slice, lane);
        rf_counted_superacc *into = &slice->worker->superaccs[lane - batch->begin];
        if (!together)
            rf_add_exactly(fold, slice->worker, batch->first + lane, span.begin,
                           span.end - span.begin, into);
        if (batch->shared && rf_is_pending(batch, lane)) /* one slice never needs a carry */
            rf_superacc_carry(&into->superacc, fold->formula);
    }
}

static rf_status settle_neighbours(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    rf_worker *workers = batch->owner; /* the first worker, if the batch is shared */
    const int members = batch->shared ? fold->threads : 1;
    int64_t undecided = 0;
    for (int64_t k = 0; k < batch->end - batch->begin; k++) {
        if (!rf_is_pending(batch, batch->begin + k))
            continue;
        undecided++;
        for (int w = 0; w < members; w++) {
            rf_superacc_clear(&workers[w].superaccs[k].superacc, fold->formula);
            workers[w].superaccs[k].skipped = 0;
        }
    }
    if (!undecided)
        return RF_OK;
    RF_TRY(rf_run_slices(batch, add_slice, NULL));
    if (!batch->shared && rf_interrupted(fold->context))
        return RF_CANCELLED;
    for (int64_t k = 0; k < batch->end - batch->begin; k++) {
        if (!rf_is_pending(batch, batch->begin + k))
            continue;
        const int64_t segment = batch->first + batch->begin + k;
        rf_superacc *superacc = &workers->superaccs[k].superacc;
        int64_t count = rf_segment_length(fold, segment) - workers->superaccs[k].skipped;
        for (int w = 1; w < members; w++) {
            rf_superacc_merge(superacc, &workers[w].superaccs[k].superacc, fold->formula);
            count -= workers[w].superaccs[k].skipped;
        }
        if (!rf_superacc_store(superacc, fold->formula, fold->result, count, fold->ddof,
                               &workers->scratch, batch->values, batch->begin + k))
            rf_note_overflow(batch, batch->begin + k);
    }
    workers->fallbacks += undecided;
    return RF_OK;
}

/* The std of two elements is half their distance, which is often on a tie. The subtraction rounds
 * it correctly; halving then rounds only below the normal range, where the subtraction is exact.
 * For a narrower result, it is rounded to odd first. */
static void settle_couples(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    if (fold->formula != RF_FORMULA_STD || fold->ddof != 0 || fold->layout >= RF_ENTRIES)
        return;
    for (int64_t lane = batch->begin; lane < batch->end; lane++) {
        const int64_t segment = batch->first + lane;
        if (!rf_is_pending(batch, lane) || rf_segment_length(fold, segment) != 2)
            continue;
        const rf_run run =
            rf_read_run(fold, batch->owner, 0, segment, rf_first_position(fold, segment), 2, 0);
        const double a = rf_load(run.data[0], fold->type, 0),
                     b = rf_load(run.data[0], fold->type, 1);
        const double distance =
            fabs(fold->result == RF_F64 ? a - b : rf_round_to_odd(rf_splat(a), rf_splat(-b))[0]);
        if (run.skipped || !rf_is_finite(a - b))
            continue;
        rf_store_result(batch->values, fold->result, lane,
                        rf_round_lane_to(fold->result, rf_splat(distance / 2))[0]);
        batch->owner->pending[lane / RF_LANES] &= (uint8_t) ~(1U << lane % RF_LANES);
    }
}

rf_status rf_settle_exactly(const rf_batch *batch) {
    settle_couples(batch);
    rf_batch part = *batch;
    for (; part.begin < batch->end; part.begin = part.end) {
        part.end = rf_min(part.begin + batch->fold->superaccs, batch->end);
        RF_TRY(settle_neighbours(&part));
    }
    return RF_OK;
}
