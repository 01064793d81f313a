/* The sums that each formula keeps in a cell, and the result that they give. This is compiled for
 * single doubles on both devices, and for vectors of neighbouring columns on the CPU. */
#ifndef RF_KEYED_SUMS_H
#define RF_KEYED_SUMS_H

#include "core/loaded.h"
#include "keyed/table.h"

/* Whether the product of any two of the job's numbers is a double. */
RF_INLINE bool rf_has_exact_products(const rf_keyed_job *job) {
    return rf_result_type_of(job->x.matrix.type) == RF_F32 &&
           (!rf_is_weighted(job) || rf_result_type_of(job->weights.matrix.type) == RF_F32);
}

/* Adds what the formula sums of an element. */
RF_INLINE void rf_add_element(rf_cell cell, rf_formula formula, bool exact_products, rf_lane x,
                              rf_lane weight) {
    if (formula == RF_FORMULA_WEIGHTED_MEAN)
        rf_cascade_add_product(cell, x, weight, exact_products);
    else if (formula == RF_FORMULA_NORM)
        rf_cascade_add_product(cell, x, x, exact_products);
    else
        rf_cascade_add_element(cell, x);
    if (formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD)
        rf_cascade_add_product(rf_cell_from(cell, RF_SECOND_SUM), x, x, exact_products);
    if (formula == RF_FORMULA_WEIGHTED_MEAN || formula == RF_FORMULA_NORM)
        rf_note_non_finite(cell, formula == RF_FORMULA_NORM ? rf_abs(x) : x);
}

/* Adds to what the formula divides by: a weight, or else a count of 1, 0 or -1. */
RF_INLINE void rf_add_to_divisor(rf_cell cell, rf_formula formula, rf_lane amount) {
    if (formula == RF_FORMULA_WEIGHTED_MEAN) {
        rf_cascade_add(rf_cell_from(cell, RF_SECOND_SUM), amount);
        rf_note_non_finite(cell, amount);
    } else if (rf_sum_words(formula) > RF_COUNT) {
        rf_fetch_add(cell, RF_COUNT, amount);
    }
}

RF_INLINE void rf_merge_divisors(rf_cell into, rf_cell from, rf_formula formula) {
    if (rf_sum_words(formula) > RF_COUNT)
        rf_add_unless_zero(into, RF_COUNT, rf_cell_word(from, RF_COUNT));
    if (rf_sum_words(formula) > RF_SECOND_SUM)
        rf_cascade_merge(rf_cell_from(into, RF_SECOND_SUM), rf_cell_from(from, RF_SECOND_SUM));
}

RF_INLINE void rf_merge_cells(rf_cell into, rf_cell from, rf_formula formula) {
    rf_cascade_merge(into, from);
    rf_merge_divisors(into, from, formula);
    rf_add_unless_zero(into, RF_NON_FINITE, rf_cell_word(from, RF_NON_FINITE));
}

/* The formula and the rounding test, for a floating type. */
RF_INLINE rf_rounded rf_finish_cell(rf_cell cell, rf_formula formula, rf_type type, int64_t ddof) {
    if (formula == RF_FORMULA_SUM)
        return rf_cascade_round(cell, type);
    const int words = rf_sum_words(formula);
    const rf_lane count = words > RF_COUNT ? rf_cell_word(cell, RF_COUNT) : rf_splat(0);
    const rf_ball first = rf_cascade_ball(cell);
    const rf_ball second =
        words > RF_SECOND_SUM ? rf_cascade_ball(rf_cell_from(cell, RF_SECOND_SUM)) : first;
    rf_rounded result = rf_finish_as(formula, type, first, second, count, (double)ddof);

    /* These are common, and no ball shows them: one element has no spread, and a mean without any
     * weight is NaN. */
    if (formula == RF_FORMULA_WEIGHTED_MEAN || (words > RF_SECOND_SUM && ddof == 0)) {
        const bool weighted = formula == RF_FORMULA_WEIGHTED_MEAN;
        const rf_lane_mask known =
            weighted ? rf_ball_is_zero(second) : (rf_lane_mask)(count == 1.0);
        result.value = rf_select(known, rf_splat(weighted ? rf_nan() : 0), result.value);
        result.settled |= known;
    }
    const rf_lane non_finite = rf_cell_word(cell, RF_NON_FINITE);
    result.value = rf_select(non_finite != 0.0,
                             words > RF_SECOND_SUM ? rf_splat(rf_nan()) : non_finite, result.value);
    result.settled |= non_finite != 0.0;
    return result;
}

#ifndef RF_LANES
/* What 64-bit integers have beyond the doubles that rf_add_element was given. */
RF_INLINE void rf_add_rests(rf_cell cell, rf_formula formula, rf_term x, rf_term weight) {
    const bool weighted = formula == RF_FORMULA_WEIGHTED_MEAN;
    if (!weighted && formula != RF_FORMULA_NORM)
        rf_cascade_add_low(cell, x.rest);
    if (formula < RF_FORMULA_VAR)
        return;
    const rf_cell products =
        weighted || formula == RF_FORMULA_NORM ? cell : rf_cell_from(cell, RF_SECOND_SUM);
    const rf_term other = weighted ? weight : x;
    for (int part = 1; part < 4; part++)
        rf_cascade_add_product(products, part & 1 ? x.rest : x.value,
                               part & 2 ? other.rest : other.value, false);
}

/* Adds an element as the visit requires. The weight is 1 unless the mean is weighted. An entry has
 * been counted by the census, which is undone if it is left out. */
RF_INLINE void rf_add_visited(rf_cell cell, const rf_keyed_job *job, rf_formula formula,
                              rf_visit visit, rf_term x, rf_term weight) {
    const bool skipped = job->skip_nan && rf_is_nan(x.value);
    if (!skipped && visit != RF_CENSUS) {
        rf_add_element(cell, formula, rf_has_exact_products(job), x.value, weight.value);
        if (x.rest != 0 || weight.rest != 0)
            rf_add_rests(cell, formula, x, weight);
    }
    if (skipped != (visit == RF_ENTRIES))
        return;
    const double sign = skipped ? -1 : 1;
    if (skipped && formula == RF_FORMULA_WEIGHTED_MEAN)
        rf_cascade_add(rf_cell_from(cell, RF_SECOND_SUM), -weight.value);
    else
        rf_add_to_divisor(cell, formula, sign * weight.value);
    if (weight.rest != 0)
        rf_cascade_add_low(rf_cell_from(cell, RF_SECOND_SUM), sign * weight.rest);
}

/* Completes a cell of entries. A weight that is not finite spoils the result unless its element is
 * left out, and then it leaves the sum of the weights NaN, which settles nothing. */
RF_INLINE void rf_add_census(rf_cell cell, rf_cell census, const rf_keyed_job *job) {
    rf_merge_divisors(cell, census, job->formula);
    if (!job->skip_nan)
        rf_add_unless_zero(cell, RF_NON_FINITE, rf_cell_word(census, RF_NON_FINITE));
}

/* False if the result is unsettled. */
RF_INLINE bool rf_store_cell(rf_cell cell, const rf_keyed_job *job, rf_formula formula,
                             int64_t place) {
    if (job->type == RF_I64)
        return rf_cascade_whole(cell, (int64_t *)job->values + place);
    const rf_rounded result = rf_finish_cell(cell, formula, job->type, job->ddof);
    rf_store_result(job->values, job->type, place, result.value);
    return result.settled;
}
#endif

#endif
