/* Finding the first extreme of each segment. Nothing is rounded, so there is nothing to prove.
 *
 * Elements keep their own width, and a minimum is the maximum of elements with the sign flipped.
 * Each lane keeps its best so far and, where that is needed, its place. Across a panel a lane is a
 * segment; along runs, the lanes of each are reduced at the end. */
#include "cpu/fold/read.h"

RF_INLINE rf_lane flipped(rf_lane x, rf_lane sign) {
    return (rf_lane)((rf_lane_mask)x ^ (rf_lane_mask)sign);
}

RF_INLINE rf_lane sign_for(rf_type type, const rf_fold *fold) {
    return rf_splat_as(type, fold->maximum ? 0.0 : -0.0);
}

/* ---- Along ---- */

/* The greatest key in each lane of a run, and minus its index, as a number of the same type. */
typedef struct front {
    rf_lane key, place;
} front;

RF_INLINE void advance(rf_type type, bool placed, front *best, rf_lane key, rf_lane place) {
    if (placed)
        best->place = rf_if_greater(type, key, best->key, place, best->place);
    best->key = rf_larger_as(type, key, best->key);
}

/* 0, -1, -2 and so on. */
RF_INLINE rf_lane countdown(rf_type type) {
    return type == RF_F64 ? __builtin_convertvector(-rf_lane_numbers(), rf_lane)
                          : (rf_lane) __builtin_convertvector(-rf_float_lane_numbers(), rf_floats);
}

/* Passes over NaN, but sets `suspect` if there may be one: a sum notices that cheaply. */
RF_INLINE front scan_run(rf_type type, bool placed, const rf_runs *runs, int r, rf_lane sign,
                         bool *suspect) {
    const char *data = rf_run_data(runs, 0, r);
    const uintptr_t ahead = (uintptr_t)data + rf_lead_for(runs, true);
    const int64_t count = runs->count[r];
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    const rf_lane lowest = rf_splat_as(type, -rf_infinity()),
                  step = rf_splat_as(type, (double)-lanes);
    front best = {lowest, lowest};
    rf_lane place = countdown(type), probe = {0};
    int64_t k = 0;
    for (; k + 2 * lanes <= count; k += 2 * lanes) {
        const rf_lane x = rf_load_vector(data + k * size),
                      y = rf_load_vector(data + (k + lanes) * size);
        const rf_lane next = rf_add_as(type, place, step);
        for (int b = 0; b < 2 * RF_VECTOR_BYTES; b += RF_LINE_BYTES)
            rf_prefetch(ahead + (uintptr_t)(k * size + b));
        advance(type, placed, &best, flipped(x, sign), place);
        advance(type, placed, &best, flipped(y, sign), next);
        place = rf_add_as(type, place, rf_add_as(type, step, step));
        probe = rf_add_as(type, probe, rf_add_as(type, x, y));
    }
    for (; k < count; k += lanes, place = rf_add_as(type, place, step)) {
        const int64_t part = rf_min(count - k, lanes);
        const rf_lane x = rf_load_bytes(data + k * size, part * size);
        rf_prefetch(ahead + (uintptr_t)(k * size));
        advance(type, placed, &best, rf_blend(rf_leading_as(type, part), flipped(x, sign), lowest),
                place);
        probe = rf_add_as(type, probe, x);
    }
    *suspect = rf_mask_bits_as(type, rf_nan_as(type, probe)) != 0;
    return best;
}

/* Lane r of the result is the greatest in spread[r], which is used up. */
RF_INLINE rf_lane greatest_of_each(rf_type type, rf_lane *spread) {
    RF_UNROLL
    for (int half = RF_LANES / 2; half > 0; half /= 2) {
        RF_UNROLL
        for (int r = 0; r < half; r++)
            spread[r] = rf_larger_as(type, rf_zip(type, spread[r], spread[r + half], 0),
                                     rf_zip(type, spread[r], spread[r + half], 1));
    }
    if (type == RF_F64)
        return spread[0];
    const rf_lane all = rf_larger_as(type, spread[0], rf_exchange(type, spread[0], RF_LANES));
    return rf_widen(rf_half_of((rf_floats)all, 0));
}

/* Sets the extreme among the numbers of each run, up to the sign of a zero, and if `placed` its
 * index. Returns the bits of the runs where that may not be the choice: those that may hold a NaN
 * that counts, and those with no key above -infinity. */
RF_INLINE unsigned scan_runs(rf_type type, bool placed, const rf_fold *fold, const rf_runs *runs,
                             rf_state *state) {
    const rf_lane sign = sign_for(type, fold);
    front fronts[RF_LANES];
    rf_lane spread[RF_LANES];
    unsigned suspects = 0;
    for (int r = 0; r < RF_LANES; r++) {
        bool suspect;
        fronts[r] = scan_run(type, placed, runs, r, sign, &suspect);
        suspects |= (unsigned)suspect << r;
    }
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++)
        spread[r] = fronts[r].key;
    const rf_lane keys = greatest_of_each(type, spread);
    const rf_lane_mask none = keys == -rf_infinity();
    state->best = flipped(keys, sign_for(RF_F64, fold));
    state->where = (rf_lane_mask){0};
    if (placed) {
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            spread[r] = rf_if_greater(type, rf_splat_as(type, keys[r]), fronts[r].key,
                                      rf_splat_as(type, -rf_infinity()), fronts[r].place);
        state->where = __builtin_convertvector(rf_only_if(~none, -greatest_of_each(type, spread)),
                                               rf_lane_mask);
    }
    return (fold->skip_nan ? 0 : suspects) | rf_mask_bits(none);
}

/* The choice in a run that scan_runs has doubts about, given what it found. */
RF_INLINE rf_extreme look_again(rf_type type, const rf_fold *fold, const char *data, int64_t count,
                                rf_extreme found) {
    for (int64_t k = 0; !fold->skip_nan && k < count; k++)
        if (rf_is_nan(rf_load(data, type, k)))
            return (rf_extreme){rf_nan(), k};
    for (int64_t k = found.index; k < count; k++)
        if (rf_load(data, type, k) == found.value)
            return (rf_extreme){rf_load(data, type, k), k};
    return rf_no_extreme();
}

/* Sets the choice in each run, with its index counted from `from`. */
RF_INLINE void choose_in_runs(rf_type type, const rf_fold *fold, const rf_runs *runs,
                              rf_lane_mask from, rf_state *state) {
    const unsigned doubts = scan_runs(type, true, fold, runs, state);
    for (unsigned rest = rf_mask_bits(state->best == 0.0); rest; rest &= rest - 1) {
        const int r = __builtin_ctz(rest);
        state->best[r] = rf_load(rf_run_data(runs, 0, r), type, state->where[r]);
    }
    for (unsigned rest = doubts; rest; rest &= rest - 1) {
        const int r = __builtin_ctz(rest);
        rf_set_choice(state, r,
                      look_again(type, fold, rf_run_data(runs, 0, r), runs->count[r],
                                 rf_choice_of(state, r)));
    }
    state->where += from & (state->where >= 0);
}

static void choose(const rf_fold *fold, const rf_runs *runs, rf_lane_mask from, rf_state *state) {
    if (fold->type == RF_F64)
        choose_in_runs(RF_F64, fold, runs, from, state);
    else
        choose_in_runs(RF_F32, fold, runs, from, state);
}

/* Sets only the values, which is quicker. False if there are doubts about any. */
static bool skim(const rf_fold *fold, const rf_runs *runs, rf_state *state) {
    const unsigned doubts = fold->type == RF_F64 ? scan_runs(RF_F64, false, fold, runs, state)
                                                 : scan_runs(RF_F32, false, fold, runs, state);
    return !(doubts & rf_mask_bits(runs->count > 0));
}

/* Pieces are skimmed, and searched only if one beats the best so far. */
static rf_extreme search_long_span(const rf_slice *slice, int64_t lane) {
    const rf_fold *fold = slice->batch->fold;
    const rf_span span = rf_span_of(slice, lane);
    const int64_t piece = rf_longest_run(fold);
    rf_extreme best = rf_no_extreme();
    for (int64_t first = span.begin; first < span.end; first += RF_LANES * piece) {
        rf_runs runs;
        rf_state pieces;
        rf_read_pieces(slice, lane, (rf_span){first, span.end}, &runs);
        if (best.index >= 0 && skim(fold, &runs, &pieces) &&
            !rf_any(fold->maximum ? pieces.best > best.value : pieces.best < best.value))
            continue;
        choose(fold, &runs, slice->from + first - span.begin + rf_lane_numbers() * piece, &pieces);
        for (int r = 0; r < RF_LANES && runs.count[r] > 0; r++)
            best = rf_choose_extreme(best, rf_choice_of(&pieces, r), fold->maximum);
        if (best.index >= 0 && rf_is_nan(best.value))
            break;
    }
    return best;
}

static void search_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    /* A value alone needs no index, unless it is a zero with a sign to find. */
    bool placed = fold->indices || fold->one_result || fold->layout == RF_ENTRIES || batch->shared;
    for (int64_t lane = 0; lane < batch->end; lane += RF_LANES) {
        rf_state *state = &slice->worker->states[lane / RF_LANES];
        rf_runs runs;
        const unsigned long_ones = rf_read_segments(slice, lane, &runs);
        placed =
            placed || !skim(fold, &runs, state) || rf_any((state->best == 0.0) | (runs.count == 0));
        if (placed)
            choose(fold, &runs, slice->from + (rf_lane_mask){0}, state);
        for (unsigned rest = long_ones; rest; rest &= rest - 1)
            rf_set_choice(state, __builtin_ctz(rest),
                          search_long_span(slice, lane + __builtin_ctz(rest)));
    }
}

/* ---- Across ---- */

/* What each lane has seen of its slice, in elements and indices of the same width. */
typedef struct leader {
    rf_lane key;          /* the greatest number's */
    rf_lane_mask row;     /* where that is first; 0 if it is -infinity */
    rf_lane_mask waiting; /* for the first NaN, or with skip_nan for the first number */
    rf_lane_mask waited;  /* rows, until it came */
} leader;

RF_INLINE rf_lane_mask splat_row(rf_type type, int64_t row) {
    return type == RF_F64 ? row + (rf_lane_mask){0}
                          : (rf_lane_mask)((int32_t)row + (rf_float_mask){0});
}

RF_INLINE rf_lane_mask choose_row(rf_lane_mask mask, rf_lane_mask a, rf_lane_mask b) {
    return (rf_lane_mask)rf_blend(mask, (rf_lane)a, (rf_lane)b);
}

RF_INLINE void keep_leaders(rf_type type, const rf_slice *slice, leader best, rf_state *states) {
    const rf_fold *fold = slice->batch->fold;
    const rf_lane lowest = rf_splat_as(type, -rf_infinity());
    const rf_lane_mask nan = fold->skip_nan ? best.waiting : ~best.waiting;
    const rf_lane values =
        rf_blend(nan, rf_splat_as(type, rf_nan()), flipped(best.key, sign_for(type, fold)));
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

/* No comparison waits for another: each step adds only a maximum or a blend to any chain. */
RF_INLINE void search_panel(rf_type type, const rf_slice *slice, rf_panel at) {
    const rf_fold *fold = slice->batch->fold;
    const int64_t lanes = rf_lanes_of(type), first_row = at.row - slice->from;
    const bool closes = at.row + at.depth == rf_min(slice->to, fold->segments.length);
    const rf_lane sign = sign_for(type, fold);
    const rf_lane_mask one = splat_row(type, 1), skip = splat_row(type, fold->skip_nan ? -1 : 0);
    const leader start = {.key = rf_splat_as(type, -rf_infinity()), .waiting = splat_row(type, -1)};
    for (int64_t k = 0; k < at.width; k += lanes) {
        const int64_t offset = k * rf_type_size(type);
        const uintptr_t ahead = rf_look_on(at.lookout, at.depth * RF_VECTOR_BYTES);
        leader *kept = (leader *)slice->worker->running + (at.lane + k) / lanes;
        leader best = first_row == 0 ? start : *kept;
        rf_lane_mask row = splat_row(type, first_row);
        for (int64_t r = 0; r < at.depth; r++, row += one) {
            const rf_lane key =
                flipped(rf_load_vector(at.data[0] + offset + r * at.stride[0]), sign);
            rf_prefetch(ahead + (uintptr_t)r * RF_VECTOR_BYTES);
            best.row =
                (rf_lane_mask)rf_if_greater(type, key, best.key, (rf_lane)row, (rf_lane)best.row);
            best.key = rf_larger_as(type, key, best.key);
            best.waiting &= rf_equal_as(type, key, key) ^ skip;
            best.waited += best.waiting & one;
        }
        if (closes)
            keep_leaders(type, slice, best, slice->worker->states + (at.lane + k) / RF_LANES);
        else
            *kept = best;
    }
}

static void search_any_panel(const rf_slice *slice, const rf_panel *panel) {
    if (slice->batch->fold->type == RF_F64)
        search_panel(RF_F64, slice, *panel);
    else
        search_panel(RF_F32, slice, *panel);
}

void rf_gather_extremes(const rf_slice *slice) {
    if (rf_reads_panels(slice->batch))
        rf_walk_panels(slice, search_any_panel);
    else
        search_along(slice);
}
