/* Sums along segments.
 *
 * A kernel takes RF_LANES runs, adds up each with whole vectors, and then reduces them together, so
 * that run k ends in lane k and the bounds are worked out for all at once. The runs are segments of
 * any lengths, or consecutive pieces of a long one. Short rows, which are all alike, are added two
 * at a time, with little else to do for each. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/sweep.h"

/* ---- From a vector for each run to a lane for each ---- */

RF_INLINE bool is_gathered(rf_recipe recipe, int field) {
    return rf_uses(recipe, field) && (field < RF_ANCHOR || field >= RF_LEAST);
}

RF_INLINE rf_lane combine(rf_type type, int field, rf_lane a, rf_lane b) {
    return field == RF_LEAST   ? rf_smaller_as(type, a, b)
           : field == RF_LOOSE ? rf_or(a, b)
                               : rf_add_as(type, a, b);
}

/* Halves the lanes of a and of b by combining neighbours, and puts those of a first. */
RF_INLINE rf_lane halve(rf_type type, int field, rf_lane a, rf_lane b) {
    return combine(type, field, rf_unzip(type, a, b, 0), rf_unzip(type, a, b, 1));
}

/* Each vector holds one field of two runs, a half each. A survey of f32 stays in floats. */
typedef struct couples {
    rf_lane field[RF_FIELDS][RF_LANES / 2];
} couples;

RF_INLINE void couple(rf_recipe recipe, const rf_partial *pair, couples *into, int k) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (is_gathered(recipe, field))
            into->field[field][k] =
                halve(RF_F64, field, pair[0].field[field], pair[1].field[field]);
    if (rf_surveys_floats(recipe)) {
        into->field[RF_MASS][k] = rf_join(pair[0].mass, pair[1].mass);
        into->field[RF_LEAST][k] = rf_join(pair[0].least, pair[1].least);
    }
}

RF_INLINE rf_lane gather_field(rf_type type, int field, const couples *runs) {
    rf_lane left[RF_LANES / 2];
    RF_UNROLL
    for (int k = 0; k < RF_LANES / 2; k++)
        left[k] = runs->field[field][k];
    RF_UNROLL
    for (int count = RF_LANES / 4; count > 0; count /= 2) {
        RF_UNROLL
        for (int k = 0; k < count; k++)
            left[k] = halve(type, field, left[2 * k], left[2 * k + 1]);
    }
    return type == RF_F64 ? left[0] : halve(type, field, left[0], left[0]);
}

/* With couple(), a term passes through this many additions at most: the binary logarithm of 8. */
enum { GATHER_DEPTH = 3 };

RF_INLINE void gather(rf_recipe recipe, const couples *runs, rf_partial *all) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (is_gathered(recipe, field))
            all->field[field] = gather_field(RF_F64, field, runs);
    if (rf_surveys_floats(recipe)) {
        all->mass = rf_half_of((rf_floats)gather_field(RF_F32, RF_MASS, runs), 0);
        all->least = rf_half_of((rf_floats)gather_field(RF_F32, RF_LEAST, runs), 0);
    }
}

/* An empty state for run r, whose anchors are in lane r of `all`. */
RF_INLINE rf_partial start_run(rf_recipe recipe, const rf_partial *all, int r) {
    rf_lane anchors[3];
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        anchors[sum] = rf_spread(RF_F64, all->field[RF_ANCHOR + sum], r);
    return rf_start_on(recipe, anchors);
}

RF_INLINE void sweep_off_anchors(rf_recipe recipe, rf_partial *pair, rf_strips in) {
    rf_sweep(recipe, pair, in);
    rf_remove_anchors(recipe, &pair[0]);
    rf_remove_anchors(recipe, &pair[1]);
}

/* ---- Runs of any lengths ---- */

/* Copies only what the recipe uses. */
RF_INLINE void copy_partial(rf_recipe recipe, rf_partial *to, const rf_partial *from) {
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_uses(recipe, field))
            to->field[field] = from->field[field];
    if (rf_surveys_floats(recipe)) {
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
        .lookout = {{rf_ahead_of(left), 2 * bytes}, {rf_ahead_of(right), 2 * bytes}}};
    rf_partial pair[2] = {start_run(recipe, all, r), start_run(recipe, all, r)};
    sweep_off_anchors(recipe, pair, in);
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (is_gathered(recipe, field))
            pair[0].field[field] =
                combine(RF_F64, field, pair[0].field[field], pair[1].field[field]);
    pair[0].mass += pair[1].mass;
    pair[0].least = rf_smaller_lane_floats(pair[0].least, pair[1].least);
    return pair[0];
}

RF_INLINE void add_runs(rf_recipe recipe, const rf_runs *runs, double *guess, rf_state *state) {
    const double longest = (double)runs->longest;
    rf_partial all = rf_start_on_guess(recipe, guess), each[RF_LANES];
    for (unsigned open = RF_ALL_LANES; open;
         open = rf_correct_anchors(recipe, &all, longest, guess)) {
        for (; open; open &= open - 1) {
            const rf_partial run = add_run(recipe, runs, __builtin_ctz(open), &all);
            copy_partial(recipe, &each[__builtin_ctz(open)], &run);
        }
        couples coupled;
        RF_UNROLL
        for (int k = 0; k < RF_LANES / 2; k++)
            couple(recipe, &each[2 * k], &coupled, k);
        gather(recipe, &coupled, &all);
    }
    /* The vectors of a strip and a partial one, the two strips, and the lanes. */
    const double depth = longest / RF_GROUP + 1 + 1 + GATHER_DEPTH;
    rf_conclude(recipe, &all, runs->pivot, longest, depth, state);
    state->skipped = runs->skipped;
}

/* ---- Short rows ---- */

/* Adds up to RF_LANES f64 elements of each of RF_LANES rows to their lanes. */
RF_INLINE void add_square(rf_recipe recipe, const char *first, int64_t pitch, int64_t count,
                          rf_lane pivot, rf_lookout *lookout, rf_partial *all) {
    rf_lane square[RF_LANES];
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++, first += pitch) {
        square[r] = rf_load_lane_part(first, RF_F64, 0, count);
        rf_look_on(lookout, RF_VECTOR_BYTES);
    }
    rf_turn_square(RF_F64, square);
    RF_UNROLL
    for (int k = 0; k < RF_LANES; k++) {
        if (k >= count)
            break;
        rf_visit(recipe, all, &square[k], &square[k], pivot);
    }
}

/* This and the next add RF_LANES rows, from `first` on, to the lanes of an empty state, and take
 * its anchors off. They return how many additions can round a term: one to zero cannot. */
RF_INLINE int64_t add_by_columns(rf_recipe recipe, const rf_rows *rows, int64_t first,
                                 rf_lane pivot, rf_partial *all) {
    const char *data = rows->data[0] + first * rows->pitch[0];
    rf_lookout lookout = {(uintptr_t)data + (uintptr_t)rows->lead, RF_VECTOR_BYTES};
    for (int64_t k = 0; k < rows->length; k += RF_LANES)
        add_square(recipe, data + k * rf_type_size(RF_F64), rows->pitch[0],
                   rf_min(rows->length - k, RF_LANES), pivot, &lookout, all);
    rf_remove_anchors(recipe, all);
    return rows->length - 1;
}

/* Rows r and r + 1 of those. `vectors` is how many whole ones a row has. */
RF_INLINE void add_couple(rf_recipe recipe, const rf_rows *rows, int64_t vectors, int64_t first,
                          int r, rf_lane pivot, const rf_partial *all, couples *into) {
    const int64_t bytes = RF_LANES * rf_type_size(recipe.type),
                  tail = rows->length - vectors * RF_LANES;
    rf_strips in = {.stride = {bytes, bytes},
                    .beside = {rows->pitch[0], rows->pitch[1]},
                    .vectors = vectors,
                    .tail = {tail, tail},
                    .pivot = {rf_spread(RF_F64, pivot, r), rf_spread(RF_F64, pivot, r + 1)}};
    RF_UNROLL
    for (int k = 0; k < 2; k++) {
        in.data[k] = rows->data[k] + (first + r) * rows->pitch[k];
        in.lookout[k] = (rf_lookout){(uintptr_t)in.data[k] + (uintptr_t)rows->lead, 2 * bytes};
    }
    rf_partial pair[2] = {start_run(recipe, all, r), start_run(recipe, all, r + 1)};
    sweep_off_anchors(recipe, pair, in);
    couple(recipe, pair, into, r / 2);
}

/* How a kernel for short rows is compiled. From 2 up, it is for rows of that many whole vectors,
 * and has no loop within RF_LANES of them. */
enum { BY_COLUMNS, BY_COUPLES };

RF_INLINE int64_t add_by_couples(rf_recipe recipe, int way, const rf_rows *rows, int64_t first,
                                 rf_lane pivot, rf_partial *all) {
    const int64_t vectors = way == BY_COUPLES ? rows->length / RF_LANES : way;
    couples coupled;
    if (way == BY_COUPLES) {
#pragma GCC unroll 1
        for (int r = 0; r < RF_LANES; r += 2)
            add_couple(recipe, rows, vectors, first, r, pivot, all, &coupled);
    } else {
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r += 2)
            add_couple(recipe, rows, vectors, first, r, pivot, all, &coupled);
    }
    gather(recipe, &coupled, all);
    return vectors + GATHER_DEPTH;
}

RF_INLINE void add_rows_by(rf_recipe recipe, int way, const rf_slice *slice, rf_rows rows) {
    rf_state *states = slice->worker->states + rows.lane / RF_LANES;
    const rf_lane *pivots = slice->batch->owner->pivots + rows.lane / RF_LANES;
    double *guess = slice->worker->guess;
    for (int64_t v = 0; v * RF_LANES < rows.count; v++) {
        const rf_lane pivot = recipe.terms == RF_TERMS_SHIFTED ? pivots[v] : rf_splat(0);
        rf_partial all = rf_start_on_guess(recipe, guess);
        int64_t depth;
        do {
            all = rf_start_on(recipe, &all.field[RF_ANCHOR]);
            depth = way == BY_COLUMNS
                        ? add_by_columns(recipe, &rows, v * RF_LANES, pivot, &all)
                        : add_by_couples(recipe, way, &rows, v * RF_LANES, pivot, &all);
        } while (rf_correct_anchors(recipe, &all, (double)rows.length, guess));
        rf_conclude(recipe, &all, pivot, (double)rows.length, (double)depth, &states[v]);
    }
}

/* The shortest rows of a reduction have kernels of their own. A state of f64 has so many fields
 * that transposing the elements costs less than gathering them. */
RF_INLINE void add_rows(rf_recipe recipe, const rf_slice *slice, rf_rows rows) {
    const bool reduces = rf_operand_count(recipe) == 1, plain = reduces && !recipe.anchored;
    const int64_t vectors = rows.length / RF_LANES;
    if (reduces && recipe.type == RF_F64 && vectors < 3)
        add_rows_by(recipe, BY_COLUMNS, slice, rows);
    else if (plain && vectors == 2)
        add_rows_by(recipe, 2, slice, rows);
    else if (plain && vectors == 3)
        add_rows_by(recipe, 3, slice, rows);
    else
        add_rows_by(recipe, BY_COUPLES, slice, rows);
}

/* ---- The kernels ---- */

typedef void (*runs_fn)(const rf_runs *runs, double *guess, rf_state *state);

#define DEFINE(name, ...)                                                                          \
    static void name##_runs(const rf_runs *runs, double *guess, rf_state *state) {                 \
        add_runs((rf_recipe){__VA_ARGS__}, runs, guess, state);                                    \
    }                                                                                              \
    static void name##_rows(const rf_slice *slice, const rf_rows *rows) {                          \
        add_rows((rf_recipe){__VA_ARGS__}, slice, *rows);                                          \
    }
#define LIST(name, ...) {name##_runs, name##_rows},

RF_RECIPES(DEFINE)
static const struct {
    runs_fn runs;
    rf_rows_fn rows;
} kernels[] = {RF_RECIPES(LIST)};

/* ---- Long segments ---- */

/* Adds up a long span, with a piece in each lane, and puts the total into its own lane. */
static void add_long_span(const rf_slice *slice, runs_fn kernel, int64_t lane, rf_span span) {
    const rf_fold *fold = slice->batch->fold;
    const int sums = rf_tally_sums(fold->formula);
    const int64_t piece = rf_piece_length(fold), length = span.end - span.begin;
    rf_state total = {0}, other = {0};
    for (int64_t done = 0; done < length; done += RF_LANES * piece) {
        rf_runs runs;
        rf_read_pieces(slice, lane, (rf_span){span.begin + done, span.end}, &runs);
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
    rf_state *home = &slice->worker->states[lane / RF_LANES];
    for (int k = 0; k < RF_STATE_VECTORS; k++)
        home->vector[k][lane % RF_LANES] = total.vector[k][0];
}

void rf_gather_along(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const runs_fn kernel = kernels[rf_recipe_index(batch)].runs;
    const int64_t rest = rf_walk_rows(slice, kernels[rf_recipe_index(batch)].rows);
    for (int64_t first = rest; first < batch->end; first += RF_LANES) {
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
