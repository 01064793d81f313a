/* Sums along segments.
 *
 * A kernel takes RF_LANES runs, adds up each with whole vectors, and then reduces them together, so
 * that run k ends in lane k and the bounds are worked out for all at once. The runs are short
 * segments, or consecutive pieces of a long one. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/read.h"
#include "cpu/fold/terms.h"

/* Independent sums, to cover the latency of an addition. */
enum { CHAINS = 2, STEP = CHAINS * RF_LANES };

/* At most rf_longest_run positions each. */
typedef struct run_set {
    int64_t lane[RF_LANES];
    rf_span span[RF_LANES];
    int64_t longest;
} run_set;

typedef enum pass { SURVEY = 1, ADD = 2, BOTH = SURVEY | ADD } pass;

RF_INLINE void visit(rf_recipe recipe, pass what, rf_partial *chain, rf_lane x, rf_lane y) {
    if (what & SURVEY)
        rf_survey(recipe, chain, x, y);
    if (what & ADD)
        rf_add_terms(recipe, chain, x, y);
}

/* One pass over a run. Two passes each prefetch half of what follows, so memory never rests. */
RF_INLINE void sweep(rf_recipe recipe, pass what, rf_partial *chains, rf_run run, int64_t count,
                     rf_lane pivot) {
    const bool paired = rf_operand_count(recipe) == 2;
    const int64_t size = rf_type_size(recipe.type), pace = what == BOTH ? size : size / 2;
    const int64_t ahead =
        what == BOTH ? RF_AHEAD_BYTES : RF_RUN_BYTES + (what == ADD ? count * pace : 0);
    int64_t k = 0;
    for (; k + STEP <= count; k += STEP) {
        for (int operand = 0; operand < rf_operand_count(recipe); operand++)
            rf_prefetch(run.data[operand], ahead + k * pace);
        RF_UNROLL
        for (int c = 0; c < CHAINS; c++) {
            const int64_t first = k + (int64_t)c * RF_LANES;
            visit(recipe, what, &chains[c], rf_load_lane(run.data[0], recipe.type, first),
                  paired ? rf_load_lane(run.data[1], recipe.type, first) : pivot);
        }
    }
    RF_UNROLL
    for (int c = 0; c < CHAINS; c++, k += RF_LANES) {
        if (k >= count)
            break;
        const int64_t part = rf_min(count - k, RF_LANES);
        visit(recipe, what, &chains[c], rf_load_lane_part(run.data[0], recipe.type, k, part),
              paired ? rf_load_lane_part(run.data[1], recipe.type, k, part)
                     : rf_only_if(rf_leading_as(RF_F64, part), pivot));
    }
}

RF_INLINE rf_lane combine_chains(const rf_partial *chains, int field) {
    rf_lane combined = chains[0].field[field];
    RF_UNROLL
    for (int c = 1; c < CHAINS; c++)
        combined = rf_combine(field, combined, chains[c].field[field]);
    return combined;
}

/* Anchored runs know their masses and anchors in every lane before they add. */
RF_INLINE bool known_early(rf_recipe recipe, int field) {
    return recipe.anchored && field >= RF_MASS && field < RF_LEAST;
}

/* A run's state, spread over the lanes. */
RF_INLINE rf_partial add_run(rf_recipe recipe, rf_run run, int64_t count, rf_lane pivot,
                             double longest) {
    rf_partial chains[CHAINS], whole = rf_partial_start();
    RF_UNROLL
    for (int c = 0; c < CHAINS; c++)
        chains[c] = whole;
    if (recipe.anchored) {
        sweep(recipe, SURVEY, chains, run, count, pivot);
        RF_UNROLL
        for (int sum = rf_sum_count(recipe) - 1; sum >= 0; sum--) {
            if (rf_uses(recipe, RF_MASS + sum))
                whole.field[RF_MASS + sum] = rf_lane_total(combine_chains(chains, RF_MASS + sum));
            whole.field[RF_ANCHOR + sum] = rf_anchor_for(rf_mass_of(recipe, &whole, sum, longest));
            RF_UNROLL
            for (int c = 0; c < CHAINS; c++)
                chains[c].field[RF_HI + sum] = whole.field[RF_ANCHOR + sum];
        }
        sweep(recipe, ADD, chains, run, count, pivot);
        RF_UNROLL
        for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
            RF_UNROLL
            for (int c = 0; c < CHAINS; c++)
                chains[c].field[RF_HI + sum] -= whole.field[RF_ANCHOR + sum];
        }
    } else {
        sweep(recipe, BOTH, chains, run, count, pivot);
    }
    RF_UNROLL
    for (int field = 0; field < RF_RUNNING_FIELDS; field++)
        if (rf_uses(recipe, field) && !known_early(recipe, field))
            whole.field[field] = combine_chains(chains, field);
    return whole;
}

/* Lane k of the result combines the lanes of spread[k]. */
RF_INLINE rf_lane combine_lanes(int field, rf_lane *spread) {
    RF_UNROLL
    for (int half = RF_LANES / 2; half > 0; half /= 2) {
        RF_UNROLL
        for (int k = 0; k < half; k++)
            spread[k] = rf_combine(field, rf_zip(RF_F64, spread[k], spread[k + half], 0),
                                   rf_zip(RF_F64, spread[k], spread[k + half], 1));
    }
    return spread[0];
}

RF_INLINE void add_runs(rf_recipe recipe, const rf_slice *slice, const run_set *runs,
                        rf_state *state) {
    const rf_batch *batch = slice->batch;
    const double longest = (double)runs->longest;
    rf_lane spread[RF_RUNNING_FIELDS][RF_LANES];
    double early[RF_RUNNING_FIELDS][RF_LANES], pivots[RF_LANES] = {0}, skipped[RF_LANES] = {0};
    for (int k = 0; k < RF_LANES; k++) {
        const int64_t count = runs->span[k].end - runs->span[k].begin;
        rf_partial run_state = rf_partial_start();
        if (count > 0) {
            if (recipe.terms == RF_TERMS_SHIFTED)
                pivots[k] = rf_filler(batch, runs->lane[k]);
            const rf_run run =
                rf_read_run(batch->fold, recipe.type, slice->worker, batch->first + runs->lane[k],
                            runs->span[k].begin, count, pivots[k]);
            if (run.skipped)
                skipped[k] = (double)run.skipped;
            run_state = add_run(recipe, run, count, rf_splat(pivots[k]), longest);
        }
        RF_UNROLL
        for (int field = 0; field < RF_RUNNING_FIELDS; field++) {
            if (rf_uses(recipe, field) && known_early(recipe, field))
                early[field][k] = run_state.field[field][0];
            else if (rf_uses(recipe, field))
                spread[field][k] = run_state.field[field];
        }
    }
    rf_partial all = rf_partial_start();
    RF_UNROLL
    for (int field = 0; field < RF_RUNNING_FIELDS; field++)
        if (rf_uses(recipe, field))
            all.field[field] = known_early(recipe, field) ? rf_load_vector(early[field])
                                                          : combine_lanes(field, spread[field]);
    /* A chain's own additions, and then fewer than one for each other chain and lane. */
    const double depth = longest / STEP + CHAINS + RF_LANES;
    rf_conclude(recipe, &all, rf_load_vector(pivots), longest, depth, state);
    state->skipped = rf_load_vector(skipped);
}

typedef void (*runs_fn)(const rf_slice *slice, const run_set *runs, rf_state *state);

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_slice *slice, const run_set *runs, rf_state *state) {                \
        add_runs((rf_recipe){__VA_ARGS__}, slice, runs, state);                                    \
    }
#define LIST(name, ...) name,

RF_RECIPES(DEFINE)
static const runs_fn kernels[] = {RF_RECIPES(LIST)};

/* ---- Long segments ---- */

static void merge(int sums, rf_state *into, const rf_state *from) {
    rf_merge_sums(sums, into, from);
    into->skipped += from->skipped;
}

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
    const int64_t piece = rf_longest_run(fold->type), length = span.end - span.begin;
    run_set runs = {.longest = piece};
    state_vectors total = {0}, other = {0};
    for (int64_t first = span.begin; first < span.end; first += RF_LANES * piece) {
        for (int k = 0; k < RF_LANES; k++) {
            runs.lane[k] = lane;
            runs.span[k] = (rf_span){first + k * piece, rf_min(first + (k + 1) * piece, span.end)};
        }
        kernel(slice, &runs, first == span.begin ? &total.state : &other.state);
        if (first != span.begin)
            merge(sums, &total.state, &other.state);
    }
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2) {
        if (distance * piece >= length)
            break;
        for (int k = 0; k < STATE_VECTORS; k++)
            other.vector[k] = rf_exchange(RF_F64, total.vector[k], distance);
        merge(sums, &total.state, &other.state);
    }
    state_vectors *home = (state_vectors *)&slice->worker->states[lane / RF_LANES];
    for (int k = 0; k < STATE_VECTORS; k++)
        home->vector[k][lane % RF_LANES] = total.vector[k][0];
}

void rf_gather_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const runs_fn kernel = kernels[rf_recipe_index(batch)];
    const int64_t piece = rf_longest_run(batch->fold->type);
    for (int64_t first = batch->begin; first < batch->end; first += RF_LANES) {
        if (batch->retry && !batch->owner->pending[first / RF_LANES])
            continue;
        run_set runs;
        unsigned long_ones = 0;
        runs.longest = 1;
        for (int k = 0; k < RF_LANES; k++) {
            const rf_span span = rf_span_of(slice, first + k);
            const bool is_long = span.end - span.begin > piece;
            runs.lane[k] = first + k;
            runs.span[k] = (rf_span){span.begin, is_long ? span.begin : span.end};
            runs.longest = rf_max(runs.longest, runs.span[k].end - span.begin);
            long_ones |= (unsigned)is_long << k;
        }
        kernel(slice, &runs, &slice->worker->states[first / RF_LANES]);
        for (; long_ones; long_ones &= long_ones - 1) {
            const int64_t lane = first + __builtin_ctz(long_ones);
            add_long_span(slice, kernel, lane, rf_span_of(slice, lane));
        }
    }
}
