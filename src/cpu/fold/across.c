/* Sums across segments: each lane adds up its own, a panel at a time.
 *
 * The running state waits in memory between panels, and becomes a ball every RF_BLOCK_DEPTH rows.
 * Anchors are chosen from the first panel with room to grow. A panel that outgrows them is noticed
 * before it is added: what came before is concluded, and it starts afresh on larger ones. So the
 * data is read from memory once. terms.h has the arithmetic and its bounds. */
#include "cpu/fold/read.h"
#include "cpu/fold/terms.h"

/* A block has up to 32 panels, and the later ones may be 8 times as heavy as the first. */
#define ROOM_TO_GROW 256.0

/* RF_LANES segments of a panel. */
typedef struct strip {
    const char *data[2];
    int64_t stride[2], depth, ahead;
    rf_lane pivot;
} strip;

RF_INLINE void sweep(rf_recipe recipe, bool survey, bool add, rf_partial *partial, strip in) {
    const bool paired = rf_operand_count(recipe) == 2;
#pragma GCC unroll 2
    for (int64_t row = 0; row < in.depth; row++) {
        const char *left = in.data[0] + row * in.stride[0];
        const char *right = paired ? in.data[1] + row * in.stride[1] : left;
        const rf_lane x = rf_load_lane(left, recipe.type, 0);
        const rf_lane y = paired ? rf_load_lane(right, recipe.type, 0) : in.pivot;
        if (survey)
            rf_survey(recipe, partial, x, y);
        if (!add)
            continue;
        rf_add_terms(recipe, partial, x, y);
        rf_prefetch(left, in.ahead);
        if (paired)
            rf_prefetch(right, in.ahead);
    }
}

RF_INLINE void copy_fields(rf_recipe recipe, rf_partial *to, const rf_partial *from) {
    RF_UNROLL
    for (int field = 0; field < RF_RUNNING_FIELDS; field++)
        if (rf_uses(recipe, field))
            to->field[field] = from->field[field];
}

/* Turns a block of at most `rows` rows into balls: the state's first, or more to add to it. */
RF_INLINE void conclude(rf_recipe recipe, rf_partial partial, rf_lane pivot, double rows, bool only,
                        rf_state *state) {
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            partial.field[RF_HI + sum] -= partial.field[RF_ANCHOR + sum];
    rf_state block;
    rf_conclude(recipe, &partial, pivot, rows, rows, only ? state : &block);
    if (!only)
        rf_merge_sums(rf_sum_count(recipe), state, &block);
}

RF_INLINE bool outgrown(rf_recipe recipe, const rf_partial *partial, double rows) {
    rf_lane_mask beyond = {0};
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        beyond |= rf_mass_of(recipe, partial, sum, rows) * RF_ANCHOR_RATIO >
                  partial->field[RF_ANCHOR + sum];
    return rf_any(beyond);
}

/* Empties the sums and raises the anchors. The surveyed fields stay: they are still bounds. */
RF_INLINE void start_afresh(rf_recipe recipe, rf_partial *partial, double rows, double room) {
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        const rf_lane anchor = rf_anchor_for(rf_mass_of(recipe, partial, sum, rows) * room);
        partial->field[RF_ANCHOR + sum] = partial->field[RF_HI + sum] = anchor;
        partial->field[RF_LO + sum] = rf_splat(0);
    }
}

RF_INLINE void add_panel(rf_recipe recipe, const rf_slice *slice, const rf_panel *panel) {
    const int64_t end = rf_min(slice->to, slice->batch->fold->segments.length);
    const int64_t block = panel->row - panel->row % RF_BLOCK_DEPTH;
    const int64_t rows = rf_min(end - block, RF_BLOCK_DEPTH);
    const bool opens = panel->row == block, closes = panel->row + panel->depth == block + rows;
    const bool only = panel->depth == end - slice->from;
    const int64_t first = panel->lane / RF_LANES, count = rf_divide_up(panel->width, RF_LANES);
    rf_partial *running = (rf_partial *)slice->worker->running + first;
    rf_state *states = slice->worker->states + first;
    strip in = {.stride = {panel->stride[0], panel->stride[1]},
                .depth = panel->depth,
                .ahead = panel->ahead};
    for (int64_t v = 0; v < count; v++) {
        for (int k = 0; k < rf_operand_count(recipe); k++)
            in.data[k] = panel->data[k] + v * RF_LANES * rf_type_size(recipe.type);
        if (recipe.terms == RF_TERMS_SHIFTED)
            in.pivot = slice->batch->owner->pivots[first + v];
        rf_partial partial = rf_partial_start();
        if (!opens)
            copy_fields(recipe, &partial, &running[v]);
        if (recipe.anchored) {
            sweep(recipe, true, false, &partial, in);
            const bool restart = !opens && outgrown(recipe, &partial, (double)rows);
            if (restart)
                conclude(recipe, partial, in.pivot, (double)rows, false, &states[v]);
            if (opens || restart)
                start_afresh(recipe, &partial, (double)rows, closes ? 1 : ROOM_TO_GROW);
        }
        sweep(recipe, !recipe.anchored, true, &partial, in);
        if (closes)
            conclude(recipe, partial, in.pivot, (double)rows, only, &states[v]);
        else
            copy_fields(recipe, &running[v], &partial);
    }
}

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_slice *slice, const rf_panel *panel) {                               \
        add_panel((rf_recipe){__VA_ARGS__}, slice, panel);                                         \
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
