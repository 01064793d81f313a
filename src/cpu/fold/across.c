/* Sums across segments: each lane adds up its own, a panel at a time.
 *
 * The running state waits in memory between panels, and becomes a ball every RF_BLOCK_DEPTH rows.
 * Anchors are chosen from the first panel with room to grow. When a panel outgrows them, what came
 * before is concluded, and it is added again, from the cache, on larger ones. A block of one panel
 * guesses its anchors instead. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/sweep.h"

/* A block has up to 32 panels, and the later ones may be 8 times as heavy as the first. */
#define ROOM_TO_GROW 256.0

RF_INLINE void copy_fields(rf_recipe recipe, rf_partial *to, const rf_partial *from) {
    RF_UNROLL
    for (int field = 0; field < RF_RUNNING_FIELDS; field++)
        if (rf_uses(recipe, field))
            to->field[field] = from->field[field];
}

/* Turns a block of at most `rows` rows into balls: the state's first, or more to add to it. */
RF_INLINE void conclude(rf_recipe recipe, rf_partial partial, rf_lane pivot, double rows, bool only,
                        rf_state *state) {
    rf_remove_anchors(recipe, &partial);
    rf_state block;
    rf_conclude(recipe, &partial, pivot, rows, rows + 1, only ? state : &block);
    if (only)
        return;
    block.skipped = rf_splat(0); /* staging has counted them */
    rf_merge_sums(rf_sum_count(recipe), state, &block);
}

/* Where a panel stands in its block and its slice. */
typedef struct stage {
    double rows; /* in the block */
    bool opens, closes, only;
} stage;

/* An empty state with the anchors of another. */
RF_INLINE rf_partial on_anchors_of(rf_recipe recipe, const rf_partial *other) {
    rf_partial fresh = rf_partial_start();
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            fresh.field[RF_HI + sum] = fresh.field[RF_ANCHOR + sum] = other->field[RF_ANCHOR + sum];
    return fresh;
}

/* If any mass has outgrown its anchor, raises them all, with room to grow, and returns true. */
RF_INLINE bool raise_anchors(rf_recipe recipe, rf_partial *partial, double rows) {
    rf_lane_mask beyond = {0};
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        beyond |=
            rf_anchor_for(rf_mass_of(recipe, partial, sum, rows)) > partial->field[RF_ANCHOR + sum];
    if (__builtin_expect(!rf_any(beyond), true))
        return false;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        partial->field[RF_ANCHOR + sum] =
            rf_anchor_for(rf_mass_of(recipe, partial, sum, rows) * ROOM_TO_GROW);
    return true;
}

/* Adds one vector of lanes of a panel. */
RF_INLINE void add_strip(rf_recipe recipe, rf_strip in, stage now, double *guess,
                         rf_partial *running, rf_state *state) {
    const bool guessed = now.opens && now.closes;
    bool adds_on = !now.opens;
    rf_partial partial = rf_partial_start();
    if (adds_on) {
        copy_fields(recipe, &partial, running);
    } else {
        RF_UNROLL
        for (int sum = 0; sum < rf_sum_count(recipe); sum++)
            partial.field[RF_ANCHOR + sum] = rf_splat(guessed ? guess[sum] : 0);
        partial = on_anchors_of(recipe, &partial);
    }
    for (;;) {
        rf_sweep(recipe, &partial, in);
        if (!recipe.anchored || !(guessed ? rf_correct_anchors(recipe, &partial, now.rows, guess)
                                          : raise_anchors(recipe, &partial, now.rows)))
            break;
        if (adds_on)
            conclude(recipe, *running, in.pivot, now.rows, false, state);
        adds_on = false;
        partial = on_anchors_of(recipe, &partial);
    }
    if (now.closes)
        conclude(recipe, partial, in.pivot, now.rows, now.only, state);
    else
        copy_fields(recipe, running, &partial);
}

RF_INLINE void add_panel(rf_recipe recipe, const rf_slice *slice, rf_panel at) {
    rf_worker *worker = slice->worker;
    const int64_t end = rf_min(slice->to, slice->batch->fold->segments.length);
    const int64_t block = at.row - at.row % RF_BLOCK_DEPTH,
                  rows = rf_min(end - block, RF_BLOCK_DEPTH);
    const stage now = {.rows = (double)rows,
                       .opens = at.row == block,
                       .closes = at.row + at.depth == block + rows,
                       .only = at.depth == end - slice->from};
    const int64_t bytes = RF_LANES * rf_type_size(recipe.type), first = at.lane / RF_LANES;
    rf_partial *running = (rf_partial *)worker->running + first;
    rf_state *states = worker->states + first;
    rf_strip in = {.stride = {at.stride[0], at.stride[1]}, .vectors = at.depth};
    for (int64_t v = 0; v * RF_LANES < at.width; v++) {
        RF_UNROLL
        for (int k = 0; k < rf_operand_count(recipe); k++) {
            in.data[k] = at.data[k] + v * bytes;
            in.ahead[k] = rf_look_on(&at.lookout[k], at.depth * bytes);
        }
        if (recipe.terms == RF_TERMS_SHIFTED)
            in.pivot = slice->batch->owner->pivots[first + v];
        add_strip(recipe, in, now, worker->guess, &running[v], &states[v]);
    }
}

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_slice *slice, const rf_panel *panel) {                               \
        add_panel((rf_recipe){__VA_ARGS__}, slice, *panel);                                        \
    }
#define LIST(name, ...) name,

RF_RECIPES(DEFINE)
static const rf_panel_fn kernels[] = {RF_RECIPES(LIST)};

void rf_gather_across(const rf_slice *slice) {
    const rf_batch *batch = slice->batch;
    /* Short rows are one panel deep and leave nothing out, so their kernel sets all that is read.
     */
    if (batch->fold->layout == RF_ACROSS)
        memset(slice->worker->states + batch->begin / RF_LANES, 0,
               (size_t)rf_divide_up(batch->end - batch->begin, RF_LANES) * sizeof(rf_state));
    rf_walk_panels(slice, kernels[rf_recipe_index(batch)]);
}
