/* The inner loop of the fast sums: one pass over two strips of vectors, each added to a state of
 * its own, so that an addition need not wait for the one before. The strips are the even and odd
 * vectors of a run, two short rows, or two neighbouring vectors of columns. */
#ifndef RF_CPU_REDUCE_STRIPS_H
#define RF_CPU_REDUCE_STRIPS_H

#include "cpu/reduce/read.h"
#include "cpu/reduce/terms.h"

/* Arrays of addresses and distances have one for each operand. */
typedef struct rf_strips {
    const char *data[2];
    int64_t stride[2], beside[2]; /* bytes to a strip's next vector, and to the second strip */
    int64_t vectors;              /* whole ones, in each strip */
    int64_t tail[2];              /* elements after them; the first strip has no fewer */
    rf_lane pivot[2];
    rf_prefetcher prefetcher[2];
} rf_strips;

RF_INLINE void rf_visit(rf_recipe recipe, rf_partial *partial, const void *left, const void *right,
                        rf_lane pivot) {
    const rf_lane x = rf_load_lane(left, recipe.type, 0);
    const rf_lane y = rf_operand_count(recipe) == 2 ? rf_load_lane(right, recipe.type, 0) : pivot;
    if (rf_measures_floats(recipe))
        rf_measure_floats(partial, rf_load_lane_floats(left, RF_F32, 0));
    rf_measure_terms(recipe, partial, x, y);
    rf_add_terms(recipe, partial, x, y);
}

/* The first `count` elements of a vector. The others count as zeros. */
RF_INLINE void rf_visit_part(rf_recipe recipe, rf_partial *partial, const void *left,
                             const void *right, rf_lane pivot, int64_t count) {
    const int64_t bytes = count * rf_type_size(recipe.type);
    const rf_lane part[2] = {rf_load_bytes(left, bytes), rf_load_bytes(right, bytes)};
    rf_visit(recipe, partial, &part[0], &part[1], rf_only_if(rf_leading_as(RF_F64, count), pivot));
}

/* Prefetches as much as one step of rf_add_strips reads. */
RF_INLINE void rf_prefetch_step(rf_recipe recipe, rf_strips *in) {
    RF_UNROLL
    for (int k = 0; k < rf_operand_count(recipe); k++)
        rf_prefetch_next(&in->prefetcher[k], RF_GROUP * rf_type_size(recipe.type));
}

RF_INLINE void rf_add_strips(rf_recipe recipe, rf_partial *pair, rf_strips in) {
    const int last = rf_operand_count(recipe) - 1;
    int64_t left = 0, right = 0;
    for (int64_t v = 0; v < in.vectors; v++, left += in.stride[0], right += in.stride[last]) {
        rf_prefetch_step(recipe, &in);
        RF_UNROLL
        for (int s = 0; s < 2; s++)
            rf_visit(recipe, &pair[s], in.data[0] + left + s * in.beside[0],
                     in.data[last] + right + s * in.beside[last], in.pivot[s]);
    }
    if (in.tail[0] == 0)
        return;
    rf_prefetch_step(recipe, &in);
    RF_UNROLL
    for (int s = 0; s < 2; s++)
        rf_visit_part(recipe, &pair[s], in.data[0] + left + s * in.beside[0],
                      in.data[last] + right + s * in.beside[last], in.pivot[s], in.tail[s]);
}

/* An empty state, on one anchor for each sum. */
RF_INLINE rf_partial rf_start_on(rf_recipe recipe, const rf_lane *anchors) {
    rf_partial fresh = rf_partial_start();
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            fresh.field[RF_HI + sum] = fresh.field[RF_ANCHOR + sum] = anchors[sum];
    return fresh;
}

/* Takes the anchors out of the sums. */
RF_INLINE void rf_remove_anchors(rf_recipe recipe, rf_partial *partial) {
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            partial->field[RF_HI + sum] -= partial->field[RF_ANCHOR + sum];
}

/* ---- Anchors are guessed, so that one pass serves, and checked afterwards ---- */

RF_INLINE rf_partial rf_start_on_guess(rf_recipe recipe, const double *guess) {
    const rf_lane anchors[] = {rf_splat(guess[0]), rf_splat(guess[1]), rf_splat(guess[2])};
    return rf_start_on(recipe, anchors);
}

#define RF_ROOM_IN_A_GUESS 8.0
#define RF_HEAVIEST_GUESS 0x1p1000

/* An anchor may be this much larger than it needs to be, which costs as many bits. */
#define RF_WASTE_ALLOWED 0x1p16

/* Corrects the anchors that did not suit the masses, and the next guess. Returns the bits of those
 * lanes, which have to be added again. No anchor is too large for a mass of 0. */
RF_INLINE unsigned rf_correct_anchors(rf_recipe recipe, rf_partial *partial, double count,
                                      double *guess) {
    if (!recipe.anchored)
        return 0;
    unsigned wrong = 0;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        rf_lane *anchor = &partial->field[RF_ANCHOR + sum];
        const rf_lane right = rf_anchor_for(rf_mass_of(recipe, partial, sum, count));
        const rf_lane mass = rf_mass_of(recipe, partial, rf_has_moments(recipe) ? 1 : sum, count);
        const rf_lane_mask misfit =
            (*anchor < right) | ((mass != 0.0) & (*anchor > right * RF_WASTE_ALLOWED));
        if (__builtin_expect(!rf_any(misfit), true))
            continue;
        wrong |= rf_mask_bits(misfit);
        *anchor = rf_select(misfit, right, *anchor);
        guess[sum] =
            rf_lane_greatest(rf_only_if(right < RF_HEAVIEST_GUESS, right))[0] * RF_ROOM_IN_A_GUESS;
    }
    return wrong;
}

#endif
