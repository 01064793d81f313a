/* Sums across segments: each lane adds up its own, a panel at a time.
 *
 * The running state waits in memory between panels, and becomes a ball every RF_BLOCK_DEPTH rows.
 * Anchors are chosen from the first panel with room to grow. When a panel outgrows them, what came
 * before is concluded, and it is added again, from the cache, on larger ones. A slice of one panel
 * guesses its anchors instead. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/sweep.h"

/* A block has up to 32 panels, and the later ones may be 8 times as heavy as the first. */
#define ROOM_TO_GROW 256.0

/* Where a panel stands in its block and its slice. */
typedef struct stage {
    double rows;        /* in the block */
    bool opens, closes; /* the block */
    bool first, only;   /* in the slice */
} stage;

/* Turns the running states of a group into balls: the states' first, or more to add to them. */
RF_INLINE void conclude(rf_recipe recipe, const rf_partial *running, const rf_lane *pivots,
                        stage now, rf_state *states) {
#pragma GCC unroll 1
    for (int s = 0; s < 2; s++) {
        rf_partial partial = rf_partial_start();
        rf_state block;
        rf_copy_partial(recipe, &partial, &running[s]);
        rf_remove_anchors(recipe, &partial);
        rf_conclude(recipe, &partial, pivots[s], now.rows, now.rows,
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
RF_INLINE void add_group(rf_recipe recipe, rf_strips in, stage now, double *guess,
                         rf_partial *running, rf_state *states) {
    static const double NO_ANCHORS[3];
    rf_partial pair[2];
    RF_UNROLL
    for (int s = 0; s < 2; s++) {
        pair[s] = rf_partial_start();
        if (!now.opens)
            rf_copy_partial(recipe, &pair[s], &running[s]);
        else if (now.first)
            pair[s] = rf_start_on_guess(recipe, now.only ? guess : NO_ANCHORS);
        else
            pair[s] = rf_start_on(recipe, &running[s].field[RF_ANCHOR]);
    }
    for (bool adds_on = !now.opens;; adds_on = false) {
        rf_sweep(recipe, pair, in);
        if (!recipe.anchored || !move_anchors(recipe, pair, now, guess))
            break;
        if (adds_on)
            conclude(recipe, running, in.pivot, now, states);
        pair[0] = rf_start_on(recipe, &pair[0].field[RF_ANCHOR]);
        pair[1] = rf_start_on(recipe, &pair[1].field[RF_ANCHOR]);
    }
    rf_copy_partial(recipe, &running[0], &pair[0]);
    rf_copy_partial(recipe, &running[1], &pair[1]);
    if (now.closes)
        conclude(recipe, running, in.pivot, now, states);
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
    rf_partial *running = (rf_partial *)worker->running + (now.only ? 0 : first);
    rf_state *states = worker->states + first;
    rf_strips in = {
        .stride = {at.stride[0], at.stride[1]}, .beside = {bytes, bytes}, .vectors = at.depth};
    for (int64_t v = 0; v * RF_LANES < at.width; v += 2) {
        RF_UNROLL
        for (int k = 0; k < rf_operand_count(recipe); k++) {
            in.data[k] = at.data[k] + v * bytes;
            in.lookout[k] = rf_lookout_for(&at, k, v * bytes, 2 * bytes);
        }
        if (recipe.terms == RF_TERMS_SHIFTED)
            memcpy(in.pivot, &pivots[v], sizeof in.pivot);
        add_group(recipe, in, now, worker->guess, &running[now.only ? 0 : v], &states[v]);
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
    const rf_fold *fold = batch->fold;
    /* One panel that leaves nothing out sets all that is read of the states. */
    if (batch->shared || fold->skip_nan || fold->segments.length > RF_ONE_PANEL)
        memset(slice->worker->states + batch->begin / RF_LANES, 0,
               (size_t)rf_vectors_in(batch->end - batch->begin) * sizeof(rf_state));
    rf_walk_panels(slice, kernels[rf_recipe_index(batch)]);
}
