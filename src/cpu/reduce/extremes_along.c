/* Finding the first extreme along segments. Each lane of a run keeps its best so far and, where
 * that is needed, its place. The lanes of RF_LANES runs are then reduced together. */
#include "cpu/reduce/read.h"

/* The greatest key in each lane of a run, and minus its index, as a number of the same type. */
typedef struct lane_maxima {
    rf_lane key, place;
} lane_maxima;

RF_INLINE void advance(rf_type type, bool placed, lane_maxima *best, rf_lane key, rf_lane place) {
    if (placed)
        best->place = rf_if_greater(type, key, best->key, place, best->place);
    best->key = rf_larger_as(type, key, best->key);
}

/* -first, -first - 1 and so on. */
RF_INLINE rf_lane countdown(rf_type type, int64_t first) {
    if (type == RF_F64)
        return __builtin_convertvector(-rf_lane_numbers(), rf_lane) - (double)first;
    return (rf_lane) __builtin_convertvector(-rf_float_lane_numbers() - (int32_t)first, rf_floats);
}

/* Ignores NaN, but sets `suspect` if there may be one. A running sum detects that cheaply. */
RF_INLINE lane_maxima scan_run(rf_type type, bool placed, const rf_runs *runs, int r, rf_lane sign,
                               bool *suspect) {
    const char *data = rf_run_data(runs, 0, r);
    const uintptr_t ahead = rf_ahead_of(data);
    const int64_t count = runs->count[r];
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    const rf_lane lowest = rf_splat_as(type, -rf_infinity()),
                  step = rf_splat_as(type, (double)-lanes);
    lane_maxima best = {lowest, lowest};
    rf_lane place = countdown(type, 0), probe = {0};
    int64_t k = 0;
    for (; k + 2 * lanes <= count; k += 2 * lanes) {
        const rf_lane x = rf_load_vector(data + k * size),
                      y = rf_load_vector(data + (k + lanes) * size);
        const rf_lane next = rf_add_as(type, place, step);
        for (int b = 0; b < 2 * RF_VECTOR_BYTES; b += RF_LINE_BYTES)
            rf_prefetch(ahead + (uintptr_t)(k * size + b));
        advance(type, placed, &best, rf_flipped(x, sign), place);
        advance(type, placed, &best, rf_flipped(y, sign), next);
        place = rf_add_as(type, place, rf_add_as(type, step, step));
        probe = rf_add_as(type, probe, rf_add_as(type, x, y));
    }
    for (; k < count; k += lanes, place = rf_add_as(type, place, step)) {
        const int64_t part = rf_min(count - k, lanes);
        const rf_lane x = rf_load_bytes(data + k * size, part * size);
        rf_prefetch(ahead + (uintptr_t)(k * size));
        advance(type, placed, &best,
                rf_blend(rf_leading_as(type, part), rf_flipped(x, sign), lowest), place);
        probe = rf_add_as(type, probe, x);
    }
    *suspect = rf_mask_bits_as(type, rf_nan_as(type, probe)) != 0;
    return best;
}

/* What a loop over short rows is compiled for: how many vectors each takes. */
typedef enum row_size { ONE_VECTOR, TWO_VECTORS, MORE_VECTORS } row_size;

/* scan_run for a short row. Its last vector ends at the row's end, and may overlap the one before.
 * The caller tests `probe` for NaN. */
RF_INLINE lane_maxima scan_row(rf_type type, bool placed, row_size takes, const char *data,
                               int64_t length, int64_t lead, rf_lane sign, rf_lane *probe) {
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type), last = length - lanes;
    const int64_t part = takes == ONE_VECTOR ? length : lanes;
    const rf_lane lowest = rf_splat_as(type, -rf_infinity());
    const rf_lane x = takes == ONE_VECTOR ? rf_load_bytes(data, part * size) : rf_load_vector(data);
    const rf_lane key = rf_blend(rf_leading_as(type, part), rf_flipped(x, sign), lowest);
    lane_maxima best = {rf_larger_as(type, key, lowest), countdown(type, 0)};
    rf_lane place = best.place, sum = x;
    rf_prefetch((uintptr_t)data + (uintptr_t)lead);
    for (int64_t k = lanes; takes == MORE_VECTORS && k < last; k += lanes) {
        const rf_lane y = rf_load_vector(data + k * size);
        rf_prefetch((uintptr_t)data + (uintptr_t)(lead + k * size));
        place = rf_add_as(type, place, rf_splat_as(type, (double)-lanes));
        advance(type, placed, &best, rf_flipped(y, sign), place);
        sum = rf_add_as(type, sum, y);
    }
    if (takes != ONE_VECTOR) {
        const rf_lane y = rf_load_vector(data + last * size);
        rf_prefetch((uintptr_t)data + (uintptr_t)(lead + last * size));
        advance(type, placed, &best, rf_flipped(y, sign), countdown(type, last));
        sum = rf_add_as(type, sum, y);
    }
    *probe = rf_add_as(type, *probe, sum);
    return best;
}

/* Lane r of the result, in the same type, is the greatest in spread[r], which is used up. */
RF_INLINE rf_lane greatest_of_each(rf_type type, rf_lane *spread) {
    RF_UNROLL
    for (int half = RF_LANES / 2; half > 0; half /= 2) {
        RF_UNROLL
        for (int r = 0; r < half; r++)
            spread[r] = rf_larger_as(type, rf_zip(type, spread[r], spread[r + half], 0),
                                     rf_zip(type, spread[r], spread[r + half], 1));
    }
    return type == RF_F64 ? spread[0]
                          : rf_larger_as(type, spread[0], rf_exchange(type, spread[0], RF_LANES));
}

RF_INLINE rf_lane as_doubles(rf_type type, rf_lane x) {
    return type == RF_F64 ? x : rf_widen(rf_half_of((rf_floats)x, 0));
}

/* Sets each run's extreme, ignoring NaN and the sign of a zero, and if `placed` its index. Returns
 * a bit for each run that is in doubt: it may hold a NaN that counts, or has no key above
 * -infinity. */
RF_INLINE unsigned reduce_maxima(rf_type type, bool placed, const rf_fold *fold,
                                 const lane_maxima *maxima, unsigned suspects,
                                 rf_fold_state *state) {
    rf_lane spread[RF_LANES];
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++)
        spread[r] = maxima[r].key;
    const rf_lane greatest = greatest_of_each(type, spread), keys = as_doubles(type, greatest);
    const rf_lane_mask none = keys == -rf_infinity();
    state->best = rf_flipped(keys, rf_sign_for(RF_F64, fold));
    state->where = (rf_lane_mask){0};
    if (placed) {
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            spread[r] = rf_if_greater(type, rf_spread(type, greatest, r), maxima[r].key,
                                      rf_splat_as(type, -rf_infinity()), maxima[r].place);
        state->where = __builtin_convertvector(
            rf_only_if(~none, -as_doubles(type, greatest_of_each(type, spread))), rf_lane_mask);
    }
    return (fold->skip_nan ? 0 : suspects) | rf_mask_bits(none);
}

RF_INLINE unsigned scan_runs(rf_type type, bool placed, const rf_fold *fold, const rf_runs *runs,
                             rf_fold_state *state) {
    lane_maxima maxima[RF_LANES];
    unsigned suspects = 0;
    for (int r = 0; r < RF_LANES; r++) {
        bool suspect;
        maxima[r] = scan_run(type, placed, runs, r, rf_sign_for(type, fold), &suspect);
        suspects |= (unsigned)suspect << r;
    }
    return reduce_maxima(type, placed, fold, maxima, suspects, state);
}

/* ---- What a scan leaves open ---- */

/* The index of the first element that is NaN, or else of the first that is not; -1 if none is. */
RF_INLINE int64_t find_first(rf_type type, bool nan, const char *data, int64_t count) {
    const int64_t lanes = rf_lanes_of(type), size = rf_type_size(type);
    for (int64_t k = 0; k < count; k += lanes) {
        const int64_t part = rf_min(count - k, lanes);
        const unsigned nans =
            rf_mask_bits_as(type, rf_nan_as(type, rf_load_bytes(data + k * size, part * size)));
        const unsigned found = nan ? nans : ~nans & ((1U << part) - 1);
        if (found)
            return k + __builtin_ctz(found);
    }
    return -1;
}

/* Rescans a run that is in doubt, given what the first scan found. */
RF_INLINE rf_extreme look_again(rf_type type, const rf_fold *fold, const char *data, int64_t count,
                                rf_extreme found) {
    const int64_t nan = fold->skip_nan ? -1 : find_first(type, true, data, count);
    if (nan >= 0)
        return (rf_extreme){rf_nan(), nan};
    if (found.value == (fold->maximum ? -rf_infinity() : rf_infinity()))
        found.index = find_first(type, false, data, count);
    return found.index < 0 ? rf_no_extreme() : found;
}

/* Completes the choice in each run: gives zeros their sign, and settles the doubts. */
RF_INLINE void complete(rf_type type, const rf_fold *fold, const rf_runs *runs, unsigned doubts,
                        rf_fold_state *state) {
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
}

/* A value alone needs no index, unless it is a zero with a sign to find. */
static bool needs_places(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    return fold->indices || fold->one_result || fold->layout == RF_ENTRIES || batch->shared;
}

/* ---- Short rows ---- */

/* Searches vectors of rows, and moves past them. Unless `placed`, stops where places are needed. */
RF_INLINE void search_rows_as(rf_type type, bool placed, row_size takes, const rf_slice *slice,
                              rf_rows *rows) {
    const rf_fold *fold = slice->batch->fold;
    const rf_lane sign = rf_sign_for(type, fold);
    rf_fold_state *state = slice->worker->states + rows->lane / RF_LANES;
    for (; rows->count > 0; state++) {
        lane_maxima maxima[RF_LANES];
        rf_lane probe = {0};
        const char *row = rows->data[0];
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++, row += rows->pitch[0])
            maxima[r] = scan_row(type, placed, takes, row, rows->length, rows->lead, sign, &probe);
        const unsigned suspects = rf_mask_bits_as(type, rf_nan_as(type, probe)) ? RF_ALL_LANES : 0;
        const unsigned doubts = reduce_maxima(type, placed, fold, maxima, suspects, state);
        if (doubts || rf_any(state->best == 0.0)) {
            if (!placed)
                return;
            rf_runs runs;
            runs.address[0] = (intptr_t)rows->data[0] + rf_lane_numbers() * rows->pitch[0];
            runs.count = rows->length + (rf_lane_mask){0};
            complete(type, fold, &runs, doubts, state);
        }
        rows->lane += RF_LANES;
        rows->count -= RF_LANES;
        rows->data[0] = row;
    }
}

RF_INLINE void search_rows_sized(rf_type type, row_size takes, const rf_slice *slice,
                                 rf_rows rows) {
    if (!needs_places(slice->batch))
        search_rows_as(type, false, takes, slice, &rows);
    search_rows_as(type, true, takes, slice, &rows);
}

RF_INLINE void search_rows_of(rf_type type, const rf_slice *slice, rf_rows rows) {
    if (rows.length <= rf_lanes_of(type))
        search_rows_sized(type, ONE_VECTOR, slice, rows);
    else if (rows.length - rf_lanes_of(type) <= rf_lanes_of(type))
        search_rows_sized(type, TWO_VECTORS, slice, rows);
    else
        search_rows_sized(type, MORE_VECTORS, slice, rows);
}

static void search_rows(const rf_slice *slice, const rf_rows *rows) {
    RF_AS(slice->batch->fold->type, search_rows_of, slice, *rows);
}

/* ---- Runs of any lengths ---- */

/* Sets the choice in each run, with its index counted from `from`. */
static void choose(const rf_fold *fold, const rf_runs *runs, rf_lane_mask from,
                   rf_fold_state *state) {
    if (fold->type == RF_F64)
        complete(RF_F64, fold, runs, scan_runs(RF_F64, true, fold, runs, state), state);
    else
        complete(RF_F32, fold, runs, scan_runs(RF_F32, true, fold, runs, state), state);
    state->where += from & (state->where >= 0);
}

/* Sets only the values, which is quicker. False if there are doubts about any. */
static bool skim(const rf_fold *fold, const rf_runs *runs, rf_fold_state *state) {
    const unsigned doubts = RF_AS(fold->type, scan_runs, false, fold, runs, state);
    return !(doubts & rf_mask_bits(runs->count > 0));
}

/* Finds only the values of the pieces, and their indices only if one beats the best so far. */
static rf_extreme search_long_span(const rf_slice *slice, int64_t lane) {
    const rf_fold *fold = slice->batch->fold;
    const rf_positions span = rf_positions_of(slice, lane);
    const int64_t piece = rf_piece_length(fold);
    rf_extreme best = rf_no_extreme();
    for (int64_t first = span.begin; first < span.end; first += RF_LANES * piece) {
        rf_runs runs;
        rf_fold_state pieces;
        rf_read_pieces(slice, lane, (rf_positions){first, span.end}, &runs);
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

void rf_search_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    bool placed = needs_places(batch);
    for (int64_t lane = rf_walk_rows(slice, search_rows); lane < batch->end; lane += RF_LANES) {
        rf_fold_state *state = &slice->worker->states[lane / RF_LANES];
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
