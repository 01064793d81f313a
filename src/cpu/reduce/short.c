/* Sums of short rows, which are all alike, so that little but the adding is done for each.
 *
 * RF_LANES rows are added two at a time and then gathered, or transposed a square at a time.
 * terms.h has the arithmetic and its bounds. */
#include "cpu/reduce/gather.h"

/* Adds up to RF_LANES f64 elements of each of RF_LANES rows to their lanes. */
RF_INLINE void add_square(rf_recipe recipe, const char *first, int64_t pitch, int64_t count,
                          rf_lane pivot, rf_prefetcher *prefetcher, rf_partial *all) {
    rf_lane square[RF_LANES];
    RF_UNROLL
    for (int r = 0; r < RF_LANES; r++, first += pitch) {
        square[r] = rf_load_lane_part(first, RF_F64, 0, count);
        rf_prefetch_next(prefetcher, RF_VECTOR_BYTES);
    }
    rf_transpose_square(RF_F64, square);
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
    rf_prefetcher prefetcher = {(uintptr_t)data + (uintptr_t)rows->lead, RF_VECTOR_BYTES};
    for (int64_t k = 0; k < rows->length; k += RF_LANES)
        add_square(recipe, data + k * rf_type_size(RF_F64), rows->pitch[0],
                   rf_min(rows->length - k, RF_LANES), pivot, &prefetcher, all);
    rf_remove_anchors(recipe, all);
    return rows->length - 1;
}

/* Rows r and r + 1 of those. `vectors` is how many whole ones a row has. */
RF_INLINE void add_couple(rf_recipe recipe, const rf_rows *rows, int64_t vectors, int64_t first,
                          int r, rf_lane pivot, const rf_partial *all, rf_couples *into) {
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
        in.prefetcher[k] =
            (rf_prefetcher){(uintptr_t)in.data[k] + (uintptr_t)rows->lead, 2 * bytes};
    }
    rf_partial pair[2] = {rf_start_run(recipe, all, r), rf_start_run(recipe, all, r + 1)};
    rf_sum_strips(recipe, pair, in);
    rf_couple(recipe, pair, into, r / 2);
}

/* How a kernel for short rows is compiled. From 2 up, it is for rows of that many whole vectors,
 * and has no loop within RF_LANES of them. */
enum { BY_COLUMNS, BY_COUPLES };

RF_INLINE int64_t add_by_couples(rf_recipe recipe, int way, const rf_rows *rows, int64_t first,
                                 rf_lane pivot, rf_partial *all) {
    const int64_t vectors = way == BY_COUPLES ? rows->length / RF_LANES : way;
    rf_couples coupled;
    if (way == BY_COUPLES) {
#pragma GCC unroll 1
        for (int r = 0; r < RF_LANES; r += 2)
            add_couple(recipe, rows, vectors, first, r, pivot, all, &coupled);
    } else {
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r += 2)
            add_couple(recipe, rows, vectors, first, r, pivot, all, &coupled);
    }
    rf_gather(recipe, &coupled, all);
    return vectors + RF_GATHER_DEPTH;
}

RF_INLINE void add_rows_by(rf_recipe recipe, int way, const rf_slice *slice, rf_rows rows) {
    rf_fold_state *states = slice->worker->states + rows.lane / RF_LANES;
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
        rf_make_balls(recipe, &all, pivot, (double)rows.length, (double)depth, &states[v]);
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

#define DEFINE(name, ...)                                                                          \
    static void name(const rf_slice *slice, const rf_rows *rows) {                                 \
        add_rows((rf_recipe){__VA_ARGS__}, slice, *rows);                                          \
    }

RF_RECIPES(DEFINE)
static const rf_rows_fn kernels[] = {RF_RECIPES(RF_RECIPE_NAME)};

int64_t rf_gather_short(const rf_slice *slice) {
    return rf_walk_rows(slice, kernels[rf_recipe_index(slice->batch)]);
}
