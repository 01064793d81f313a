/* Sums along segments.
 *
 * A kernel takes RF_LANES runs, adds up each with whole vectors, and then reduces them together, so
 * that run k ends in lane k and the bounds are worked out for all at once. The runs are short
 * segments, or consecutive pieces of a long one. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/sweep.h"

/* The state of run r, spread over the lanes. `all` has its anchors in lane r. */
RF_INLINE rf_partial add_run(rf_recipe recipe, const rf_runs *runs, int r, const rf_partial *all) {
    const int64_t stride = RF_LANES * rf_type_size(recipe.type);
    const uint64_t count = (uint64_t)runs->count[r];
    const char *left = rf_run_data(runs, 0, r);
    const char *right = rf_run_data(runs, rf_operand_count(recipe) - 1, r);
    const uintptr_t lead = rf_lead_for(runs, !recipe.anchored && recipe.terms != RF_TERMS_SUM);
    const rf_strip in = {.data = {left, right},
                         .stride = {stride, stride},
                         .vectors = (int64_t)(count / RF_LANES),
                         .tail = (int64_t)(count % RF_LANES),
                         .pivot = rf_splat(runs->pivot[r]),
                         .ahead = {(uintptr_t)left + lead, (uintptr_t)right + lead}};
    rf_partial partial = rf_partial_start();
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            partial.field[RF_ANCHOR + sum] = partial.field[RF_HI + sum] =
                rf_splat(all->field[RF_ANCHOR + sum][r]);
    rf_sweep(recipe, &partial, in);
    rf_remove_anchors(recipe, &partial);
    return partial;
}

/* Lane k of the result combines the lanes of spread[k]. */
RF_INLINE rf_lane combine_lanes(int field, const rf_lane *runs) {
    rf_lane spread[RF_LANES];
    RF_UNROLL
    for (int k = 0; k < RF_LANES; k++)
        spread[k] = runs[k];
    RF_UNROLL
    for (int half = RF_LANES / 2; half > 0; half /= 2) {
        RF_UNROLL
        for (int k = 0; k < half; k++)
            spread[k] = rf_combine(field, rf_zip(RF_F64, spread[k], spread[k + half], 0),
                                   rf_zip(RF_F64, spread[k], spread[k + half], 1));
    }
    return spread[0];
}

RF_INLINE void add_runs(rf_recipe recipe, const rf_runs *runs, double *guess, rf_state *state) {
    const double longest = (double)runs->longest;
    rf_lane spread[RF_RUNNING_FIELDS][RF_LANES];
    rf_partial all = rf_partial_start();
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        all.field[RF_ANCHOR + sum] = rf_splat(guess[sum]);
    for (unsigned open = RF_ALL_LANES; open;
         open = recipe.anchored ? rf_correct_anchors(recipe, &all, longest, guess) : 0) {
        for (; open; open &= open - 1) {
            const int r = __builtin_ctz(open);
            const rf_partial run = add_run(recipe, runs, r, &all);
            RF_UNROLL
            for (int field = 0; field < RF_RUNNING_FIELDS; field++)
                if (rf_sweep_changes(recipe, field))
                    spread[field][r] = run.field[field];
        }
        RF_UNROLL
        for (int field = 0; field < RF_RUNNING_FIELDS; field++)
            if (rf_sweep_changes(recipe, field))
                all.field[field] = combine_lanes(field, spread[field]);
    }
    /* Half of the vectors and a partial one, the two halves, and at most three rounds of lanes. */
    const double depth = longest / (2 * RF_LANES) + 2 + 1 + 3;
    rf_conclude(recipe, &all, runs->pivot, longest, depth, state);
    state->skipped = runs->skipped;
}

typedef void (*runs_fn)(const rf_runs *runs, double *guess, rf_state *state);

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_runs *runs, double *guess, rf_state *state) {                        \
        add_runs((rf_recipe){__VA_ARGS__}, runs, guess, state);                                    \
    }
#define LIST(name, ...) name,

RF_RECIPES(DEFINE)
static const runs_fn kernels[] = {RF_RECIPES(LIST)};

/* ---- Long segments ---- */

/* The members of a state are all vectors of 64-bit lanes. */
enum { STATE_VECTORS = sizeof(rf_state) / sizeof(rf_lane) };

typedef union state_vectors {
    rf_state state;
    rf_lane vector[STATE_VECTORS];
} state_vectors;

/* Adds up a long span, with a piece in each lane, and puts the total into its own lane. */
static void add_long_span(const rf_slice *slice, runs_fn kernel, int64_t lane, rf_span span) {
    const rf_fold *fold = slice->batch->fold;
    const int sums = rf_tally_sums(fold->formula);
    const int64_t piece = rf_longest_run(fold), length = span.end - span.begin;
    state_vectors total = {0}, other = {0};
    for (int64_t done = 0; done < length; done += RF_LANES * piece) {
        rf_runs runs;
        rf_read_pieces(slice, lane, (rf_span){span.begin + done, span.end}, &runs);
        kernel(&runs, slice->worker->guess, done ? &other.state : &total.state);
        if (done)
            rf_merge_sums(sums, &total.state, &other.state);
    }
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2) {
        if (distance * piece >= length)
            break;
        for (int k = 0; k < STATE_VECTORS; k++)
            other.vector[k] = rf_exchange(RF_F64, total.vector[k], distance);
        rf_merge_sums(sums, &total.state, &other.state);
    }
    state_vectors *home = (state_vectors *)&slice->worker->states[lane / RF_LANES];
    for (int k = 0; k < STATE_VECTORS; k++)
        home->vector[k][lane % RF_LANES] = total.vector[k][0];
}

void rf_gather_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const runs_fn kernel = kernels[rf_recipe_index(batch)];
    for (int64_t first = batch->begin; first < batch->end; first += RF_LANES) {
        if (batch->retry && !batch->owner->pending[first / RF_LANES])
            continue;
        rf_runs runs;
        unsigned long_ones = rf_read_segments(slice, first, &runs);
        kernel(&runs, slice->worker->guess, &slice->worker->states[first / RF_LANES]);
        for (; long_ones; long_ones &= long_ones - 1) {
            const int64_t lane = first + __builtin_ctz(long_ones);
            add_long_span(slice, kernel, lane, rf_span_of(slice, lane));
        }
    }
}
