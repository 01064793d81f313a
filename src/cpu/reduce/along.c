/* Sums along segments.
 *
 * A kernel adds up each of RF_LANES runs with whole vectors, and then reduces all their lanes
 * together (gather.h). The runs are segments of any lengths, or consecutive pieces of a long one.
 * terms.h has the arithmetic and its bounds. */
#include "cpu/reduce/gather.h"

/* Copies only what the recipe uses. */
RF_INLINE void copy_partial(rf_recipe recipe, rf_partial *to, const rf_partial *from) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_uses(recipe, field))
            to->field[field] = from->field[field];
    if (rf_measures_floats(recipe)) {
        to->mass = from->mass;
        to->least = from->least;
    }
}

/* The state of run r, spread over the lanes. */
RF_INLINE rf_partial add_run(rf_recipe recipe, const rf_runs *runs, int r, const rf_partial *all) {
    const int64_t bytes = RF_LANES * rf_type_size(recipe.type);
    const uint64_t count = (uint64_t)runs->count[r];
    const int64_t rest = (int64_t)(count % RF_GROUP);
    const char *left = rf_run_data(runs, 0, r);
    const char *right = rf_run_data(runs, rf_operand_count(recipe) - 1, r);
    const rf_strips in = {
        .data = {left, right},
        .stride = {2 * bytes, 2 * bytes},
        .beside = {bytes, bytes},
        .vectors = (int64_t)(count / RF_GROUP),
        .tail = {rf_min(rest, RF_LANES), rf_max(rest - RF_LANES, 0)},
        .pivot = {rf_splat(runs->pivot[r]), rf_splat(runs->pivot[r])},
        .prefetcher = {{rf_ahead_of(left), 2 * bytes}, {rf_ahead_of(right), 2 * bytes}}};
    rf_partial pair[2] = {rf_start_run(recipe, all, r), rf_start_run(recipe, all, r)};
    rf_sum_strips(recipe, pair, in);
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_is_gathered(recipe, field))
            pair[0].field[field] =
                rf_combine(RF_F64, field, pair[0].field[field], pair[1].field[field]);
    pair[0].mass += pair[1].mass;
    pair[0].least = rf_smaller_lane_floats(pair[0].least, pair[1].least);
    return pair[0];
}

RF_INLINE void add_runs(rf_recipe recipe, const rf_runs *runs, double *guess,
                        rf_fold_state *state) {
    const double longest = (double)runs->longest;
    rf_partial all = rf_start_on_guess(recipe, guess), each[RF_LANES];
    for (unsigned open = RF_ALL_LANES; open;
         open = rf_correct_anchors(recipe, &all, longest, guess)) {
        for (; open; open &= open - 1) {
            const rf_partial run = add_run(recipe, runs, __builtin_ctz(open), &all);
            copy_partial(recipe, &each[__builtin_ctz(open)], &run);
        }
        rf_couples coupled;
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r += 2)
            rf_couple(recipe, &each[r], &coupled, r / 2);
        rf_gather(recipe, &coupled, &all);
    }
    /* Additions for a term: a strip's vectors and its tail, joining the strips, and the lanes. */
    const double depth = longest / RF_GROUP + 1 + 1 + RF_GATHER_DEPTH;
    rf_make_balls(recipe, &all, runs->pivot, longest, depth, state);
    state->skipped = runs->skipped;
}

typedef void (*runs_fn)(const rf_runs *runs, double *guess, rf_fold_state *state);

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_runs *runs, double *guess, rf_fold_state *state) {                   \
        add_runs((rf_recipe){__VA_ARGS__}, runs, guess, state);                                    \
    }

RF_RECIPES(DEFINE)
static const runs_fn kernels[] = {RF_RECIPES(RF_RECIPE_NAME)};

/* ---- Long segments ---- */

/* Adds up a long span, with a piece in each lane, and puts the total into its own lane. */
static void add_long_span(const rf_slice *slice, runs_fn kernel, int64_t lane, rf_positions span) {
    const rf_fold *fold = slice->batch->fold;
    const int sums = rf_superacc_sums(fold->formula);
    const int64_t piece = rf_piece_length(fold), length = span.end - span.begin;
    rf_fold_state total = {0}, other = {0};
    for (int64_t done = 0; done < length; done += RF_LANES * piece) {
        rf_runs runs;
        rf_read_pieces(slice, lane, (rf_positions){span.begin + done, span.end}, &runs);
        kernel(&runs, slice->worker->guess, done ? &other : &total);
        if (done)
            rf_merge_sums(sums, &total, &other);
    }
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2) {
        if (distance * piece >= length)
            break;
        for (int k = 0; k < RF_STATE_VECTORS; k++)
            other.vector[k] = rf_exchange(RF_F64, total.vector[k], distance);
        rf_merge_sums(sums, &total, &other);
    }
    rf_fold_state *home = &slice->worker->states[lane / RF_LANES];
    for (int k = 0; k < RF_STATE_VECTORS; k++)
        home->vector[k][lane % RF_LANES] = total.vector[k][0];
}

void rf_gather_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const runs_fn kernel = kernels[rf_recipe_index(batch)];
    for (int64_t first = rf_gather_short(slice); first < batch->end; first += RF_LANES) {
        if (batch->retry && !batch->owner->pending[first / RF_LANES])
            continue;
        rf_runs runs;
        unsigned long_ones = rf_read_segments(slice, first, &runs);
        kernel(&runs, slice->worker->guess, &slice->worker->states[first / RF_LANES]);
        for (; long_ones; long_ones &= long_ones - 1) {
            const int64_t lane = first + __builtin_ctz(long_ones);
            add_long_span(slice, kernel, lane, rf_positions_of(slice, lane));
        }
    }
}
