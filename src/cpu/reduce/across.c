/* Column sums: each SIMD lane adds up its own segment, a panel at a time.
 *
 * The accumulators are kept in memory between panels, and become a ball every RF_BLOCK_DEPTH rows.
 * Anchors are chosen from the first panel, with headroom. If a later panel outgrows them, the sums
 * so far become a ball, and that panel is added again on larger anchors. A slice of a single panel
 * guesses its anchors instead. terms.h has the arithmetic and its bounds. */
#include "cpu/reduce/strips.h"

/* A block has up to 32 panels, and the later ones may be 8 times as heavy as the first. */
#define ROOM_TO_GROW 256.0

/* Where a panel stands in its block and its slice. */
typedef struct stage {
    double rows;        /* in the block */
    bool opens, closes; /* the block */
    bool first, only;   /* in the slice */
} stage;

/* ---- Running states are stored without their unused fields, to spare the cache ---- */

/* A field's index in the packed state. The f32 mass and least share a vector at the end. */
RF_INLINE int place_of(rf_recipe recipe, int field) {
    int place = 0;
    RF_UNROLL
    for (int before = 0; before < RF_FIELDS; before++)
        place += before < field && rf_uses(recipe, before);
    return place;
}

RF_INLINE int64_t packed_vectors(rf_recipe recipe) {
    return place_of(recipe, RF_FIELDS) + rf_measures_floats(recipe);
}

/* This and the next are for the state of strip s of a group. */
RF_INLINE void pack(rf_recipe recipe, const rf_partial *partial, rf_lane *running, int s) {
    running += s * packed_vectors(recipe);
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_uses(recipe, field))
            running[place_of(recipe, field)] = partial->field[field];
    if (rf_measures_floats(recipe))
        running[place_of(recipe, RF_FIELDS)] = rf_join(partial->mass, partial->least);
}

RF_INLINE rf_partial unpack(rf_recipe recipe, const rf_lane *running, int s) {
    rf_partial partial = rf_partial_start();
    running += s * packed_vectors(recipe);
    RF_UNROLL
    for (int field = 0; field < RF_FIELDS; field++)
        if (rf_uses(recipe, field))
            partial.field[field] = running[place_of(recipe, field)];
    if (rf_measures_floats(recipe)) {
        partial.mass = rf_load_lane_floats(&running[place_of(recipe, RF_FIELDS)], RF_F32, 0);
        partial.least =
            rf_load_lane_floats(&running[place_of(recipe, RF_FIELDS)], RF_F32, RF_LANES);
    }
    return partial;
}

/* ---- Panels ---- */

/* Turns the running states of a group into balls, and adds those to `states`. A slice of one panel
 * overwrites `states` instead. */
RF_INLINE void make_balls(rf_recipe recipe, const rf_lane *running, const rf_lane *pivots,
                          stage now, rf_fold_state *states) {
#pragma GCC unroll 1
    for (int s = 0; s < 2; s++) {
        rf_partial partial = unpack(recipe, running, s);
        rf_fold_state block;
        rf_remove_anchors(recipe, &partial);
        rf_make_balls(recipe, &partial, pivots[s], now.rows, now.rows,
                      now.only ? &states[s] : &block);
        if (now.only)
            continue;
        block.skipped = rf_splat(0); /* staging has counted them */
        rf_merge_sums(rf_sum_count(recipe), &states[s], &block);
    }
}

/* If any mass has outgrown its anchor, gives them all room to grow, and returns true. No anchor is
 * lowered: one that suited earlier elements costs the segment's sum no more than it did then. */
RF_INLINE bool raise_anchors(rf_recipe recipe, rf_partial *partial, double rows) {
    rf_lane *anchors = &partial->field[RF_ANCHOR];
    rf_lane_mask beyond = {0};
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        beyond |= rf_anchor_for(rf_mass_of(recipe, partial, sum, rows)) > anchors[sum];
    if (__builtin_expect(!rf_any(beyond), true))
        return false;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        anchors[sum] = rf_larger(
            rf_anchor_for(rf_mass_of(recipe, partial, sum, rows) * ROOM_TO_GROW), anchors[sum]);
    return true;
}

/* True if the anchors did not suit the panel, and have been changed. */
RF_INLINE bool move_anchors(rf_recipe recipe, rf_partial *pair, stage now, double *guess) {
    bool moved = false;
    RF_UNROLL
    for (int s = 0; s < 2; s++)
        moved |= now.only ? rf_correct_anchors(recipe, &pair[s], now.rows, guess) != 0
                          : raise_anchors(recipe, &pair[s], now.rows);
    return moved;
}

/* Adds one group of lanes of a panel. */
RF_INLINE void add_group(rf_recipe recipe, rf_strips in, stage now, double *guess, rf_lane *running,
                         rf_fold_state *states) {
    static const double NO_ANCHORS[3];
    rf_partial pair[2];
    RF_UNROLL
    for (int s = 0; s < 2; s++) {
        pair[s] = now.first ? rf_start_on_guess(recipe, now.only ? guess : NO_ANCHORS)
                            : unpack(recipe, running, s);
        if (now.opens)
            pair[s] = rf_start_on(recipe, &pair[s].field[RF_ANCHOR]);
    }
    for (bool adds_on = !now.opens;; adds_on = false) {
        rf_add_strips(recipe, pair, in);
        if (!recipe.anchored || !move_anchors(recipe, pair, now, guess))
            break;
        if (adds_on)
            make_balls(recipe, running, in.pivot, now, states);
        pair[0] = rf_start_on(recipe, &pair[0].field[RF_ANCHOR]);
        pair[1] = rf_start_on(recipe, &pair[1].field[RF_ANCHOR]);
    }
    pack(recipe, &pair[0], running, 0);
    pack(recipe, &pair[1], running, 1);
    if (now.closes)
        make_balls(recipe, running, in.pivot, now, states);
}

RF_INLINE void add_panel(rf_recipe recipe, const rf_slice *slice, rf_panel at) {
    rf_worker *worker = slice->worker;
    const int64_t end = rf_min(slice->to, slice->batch->fold->segments.length);
    const int64_t block = at.row - at.row % RF_BLOCK_DEPTH,
                  rows = rf_min(end - block, RF_BLOCK_DEPTH);
    const stage now = {.rows = (double)rows,
                       .opens = at.row == block,
                       .closes = at.row + at.depth == block + rows,
                       .first = at.row == slice->from,
                       .only = at.depth == end - slice->from};
    const int64_t bytes = RF_LANES * rf_type_size(recipe.type), first = at.lane / RF_LANES;
    const rf_lane *pivots = slice->batch->owner->pivots + first;
    const int64_t spacing = now.only ? 0 : packed_vectors(recipe);
    rf_fold_state *states = worker->states + first;
    rf_strips in = {
        .stride = {at.stride[0], at.stride[1]}, .beside = {bytes, bytes}, .vectors = at.depth};
    for (int64_t v = 0; v * RF_LANES < at.width; v += 2) {
        RF_UNROLL
        for (int k = 0; k < rf_operand_count(recipe); k++) {
            const int64_t offset = rf_weighs(recipe) && k == 1 && at.spread ? 0 : v * bytes;
            in.data[k] = at.data[k] + offset;
            in.prefetcher[k] = rf_prefetcher_for(&at, k, offset, 2 * bytes);
        }
        if (recipe.terms == RF_TERMS_SHIFTED)
            memcpy(in.pivot, &pivots[v], sizeof in.pivot);
        add_group(recipe, in, now, worker->guess, worker->running + (first + v) * spacing,
                  &states[v]);
    }
}

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_slice *slice, const rf_panel *panel) {                               \
        add_panel((rf_recipe){__VA_ARGS__}, slice, *panel);                                        \
    }

RF_RECIPES(DEFINE)
static const rf_panel_fn kernels[] = {RF_RECIPES(RF_RECIPE_NAME)};

void rf_gather_across(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    /* A single panel without skip_nan overwrites the states, so they need no clearing. */
    if (batch->shared || fold->skip_nan || fold->nest || fold->segments.length > RF_ONE_PANEL)
        memset(slice->worker->states + batch->begin / RF_LANES, 0,
               (size_t)rf_vectors_in(batch->end - batch->begin) * sizeof(rf_fold_state));
    rf_walk_panels(slice, kernels[rf_recipe_index(batch)]);
}
