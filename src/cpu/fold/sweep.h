/* The inner loop of the fast sums: one pass over vectors that lie a fixed stride apart. Along a run
 * they follow each other, and across a panel they are one above the other. */
#ifndef RF_CPU_FOLD_SWEEP_H
#define RF_CPU_FOLD_SWEEP_H

#include "cpu/fold/read.h"
#include "cpu/fold/terms.h"

typedef struct rf_strip {
    const char *data[2];
    int64_t stride[2];
    int64_t vectors, tail; /* whole vectors, and elements in a partial one after them */
    rf_lane pivot;
    uintptr_t ahead[2]; /* where to prefetch as many bytes as are read, in order */
} rf_strip;

/* A sum of f32 is surveyed before its elements are widened, at half the cost. */
typedef struct rf_float_survey {
    rf_lane_floats mass, least;
} rf_float_survey;

/* Covers the f32 roundings of such a mass: fewer than 2^11 additions, of 2^-24 each. */
#define RF_FLOAT_MASS_SLACK (1 + 0x1p-12)

RF_INLINE bool rf_surveys_floats(rf_recipe recipe) {
    return recipe.terms == RF_TERMS_SUM && recipe.type == RF_F32;
}

RF_INLINE void rf_survey_floats(rf_float_survey *survey, const void *elements) {
    typedef int32_t bits __attribute__((vector_size(sizeof(rf_lane_floats))));
    const bits size = (bits)rf_load_lane_floats(elements, RF_F32, 0) & INT32_MAX;
    survey->mass += (rf_lane_floats)size;
    survey->least = rf_smaller_lane_floats((rf_lane_floats)(size - 1), survey->least);
}

RF_INLINE void rf_visit(rf_recipe recipe, rf_partial *partial, rf_float_survey *floats,
                        const void *left, const void *right, rf_lane pivot) {
    const rf_lane x = rf_load_lane(left, recipe.type, 0);
    const rf_lane y = rf_operand_count(recipe) == 2 ? rf_load_lane(right, recipe.type, 0) : pivot;
    if (rf_surveys_floats(recipe))
        rf_survey_floats(floats, left);
    else
        rf_survey(recipe, partial, x, y);
    rf_add_terms(recipe, partial, x, y);
}

RF_INLINE bool rf_sweep_changes(rf_recipe recipe, int field) {
    return rf_uses(recipe, field) && (field < RF_ANCHOR || field >= RF_LEAST);
}

/* Prefetches as much as vectors v and v + 1 hold. */
RF_INLINE void rf_prefetch_pair(rf_recipe recipe, const rf_strip *in, int64_t v) {
    const int64_t bytes = RF_LANES * rf_type_size(recipe.type);
    RF_UNROLL
    for (int k = 0; k < rf_operand_count(recipe); k++) {
        rf_prefetch(in->ahead[k] + (uintptr_t)(v * bytes));
        if (bytes == RF_LINE_BYTES)
            rf_prefetch(in->ahead[k] + (uintptr_t)((v + 1) * bytes));
    }
}

/* Odd vectors go to a second state, so that an addition need not wait for the one before. A term
 * still passes through no more additions than there are vectors, and one more. */
RF_INLINE void rf_sweep(rf_recipe recipe, rf_partial *partial, rf_strip in) {
    const bool paired = rf_operand_count(recipe) == 2;
    const rf_float_survey none = {.least = rf_to_floats(rf_splat(rf_infinity()))};
    rf_float_survey floats[2] = {none, none};
    rf_partial odd = rf_partial_start();
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        odd.field[RF_HI + sum] = recipe.anchored ? partial->field[RF_ANCHOR + sum] : rf_splat(0);

    const char *left = in.data[0], *right = in.data[paired];
    int64_t v = 0;
    for (; v + 2 <= in.vectors; v += 2) {
        const int64_t at[2] = {v * in.stride[0], v * in.stride[paired]};
        rf_prefetch_pair(recipe, &in, v);
        rf_visit(recipe, partial, &floats[0], left + at[0], right + at[1], in.pivot);
        rf_visit(recipe, &odd, &floats[1], left + at[0] + in.stride[0],
                 right + at[1] + in.stride[paired], in.pivot);
    }
    if (v < in.vectors || in.tail)
        rf_prefetch_pair(recipe, &in, v);
    if (v < in.vectors)
        rf_visit(recipe, partial, &floats[0], left + v * in.stride[0],
                 right + v * in.stride[paired], in.pivot);
    if (in.tail) {
        const int64_t bytes = in.tail * rf_type_size(recipe.type);
        const rf_lane last[2] = {rf_load_bytes(left + in.vectors * in.stride[0], bytes),
                                 rf_load_bytes(right + in.vectors * in.stride[paired], bytes)};
        rf_visit(recipe, &odd, &floats[1], &last[0], &last[1],
                 rf_only_if(rf_leading_as(RF_F64, in.tail), in.pivot));
    }

    if (rf_surveys_floats(recipe)) {
        odd.field[RF_MASS] = rf_widen(floats[0].mass + floats[1].mass) * RF_FLOAT_MASS_SLACK;
        odd.field[RF_LEAST] = rf_widen(rf_smaller_lane_floats(floats[0].least, floats[1].least));
    }
    RF_UNROLL
    for (int field = 0; field < RF_RUNNING_FIELDS; field++) {
        if (!rf_sweep_changes(recipe, field))
            continue;
        if (recipe.anchored && field < RF_LO)
            odd.field[field] -= partial->field[RF_ANCHOR + field];
        partial->field[field] = rf_combine(field, partial->field[field], odd.field[field]);
    }
}

/* Takes the anchors out of the sums. */
RF_INLINE void rf_remove_anchors(rf_recipe recipe, rf_partial *partial) {
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++)
        if (recipe.anchored)
            partial->field[RF_HI + sum] -= partial->field[RF_ANCHOR + sum];
}

/* ---- Anchors are guessed, so that one pass serves, and checked afterwards ---- */

#define RF_ROOM_IN_A_GUESS 8.0
#define RF_HEAVIEST_GUESS 0x1p1000

/* An anchor may be this much larger than it needs to be, which costs as many bits. */
#define RF_WASTE_ALLOWED 0x1p16

/* Corrects the anchors that did not suit the masses, and the next guess. Returns the bits of those
 * lanes, which have to be added again. No anchor is too large for a mass of 0. */
RF_INLINE unsigned rf_correct_anchors(rf_recipe recipe, rf_partial *partial, double count,
                                      double *guess) {
    unsigned wrong = 0;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        rf_lane *anchor = &partial->field[RF_ANCHOR + sum];
        const rf_lane right = rf_anchor_for(rf_mass_of(recipe, partial, sum, count));
        const rf_lane mass = partial->field[RF_MASS + (rf_has_moments(recipe) ? 1 : sum)];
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
