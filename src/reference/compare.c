/* Two rows side by side, for a metric or for the accumulator. */
#include "exact/bit_counts.h"
#include "exact/exact_pair.h"
#include "exact/own_terms.h"
#include "reference/reference.h"

/* The element in column `col`, which the cursor has not passed; then the cursor is past it. */
RF_INLINE double take(rf_row_cursor *at, int64_t col) {
    return rf_next_column(at) == col ? rf_take_next(at) : 0;
}

RF_INLINE int64_t next_in_either(const rf_row_cursor *a, const rf_row_cursor *b) {
    return rf_min(rf_next_column(a), rf_next_column(b));
}

double rf_reference_compare(rf_context *context, rf_metric metric, rf_type type, const rf_matrix *a,
                            int64_t i, const rf_matrix *b, int64_t j) {
    const rf_metric_traits traits = rf_traits(metric);
    const bool maximum = traits.combine == RF_COMBINE_MAX, wide = type == RF_F64;
    if (rf_interrupted(context))
        return rf_nan();
    rf_combined greatest = {0};
    rf_bit_counts bits = {0};
    rf_superacc superacc;
    rf_fixed totals[2];
    rf_scratch scratch;
    const rf_exact_pair sums = {metric, &superacc, totals};
    rf_exact_pair_clear(sums);
    rf_row_cursor left = rf_walk_row(a, i, 0, a->cols), right = rf_walk_row(b, j, 0, a->cols);
    for (int64_t col, count = 1; (col = next_in_either(&left, &right)) < a->cols; count++) {
        const double x = take(&left, col), y = take(&right, col);
        if (maximum)
            rf_combine(traits, &greatest, x, y, wide);
        else if (rf_counts_bits(metric))
            rf_count_elements(&bits, traits.packed, x, y);
        else
            rf_exact_pair_add(sums, x, y);
        if (count % RF_CARRY_INTERVAL == 0)
            rf_exact_pair_carry(sums);
        if (rf_interrupted_at(context, count))
            return rf_nan();
    }
    if (rf_counts_bits(metric))
        return rf_round_bit_counts(traits, bits.differing, bits.either, wide);
    return maximum ? rf_round_combined(traits, greatest, 0, wide, wide).value
                   : rf_exact_pair_round(sums, type, a->cols, &scratch);
}

/* What `take` will leave out of an integer beyond 2^53. */
static double remainder_in(const rf_row_cursor *at, int64_t col) {
    return rf_next_column(at) == col ? rf_element_remainder(at->x, at->row, col) : 0;
}

static rf_status add_row(rf_context *context, rf_superacc *superacc, const rf_matrix *a,
                         const rf_matrix *b, int64_t row) {
    rf_row_cursor left = rf_walk_row(a, row, 0, a->cols);
    rf_row_cursor right = rf_walk_row(b ? b : a, row, 0, a->cols);
    for (int64_t col, count = 1; (col = next_in_either(&left, &right)) < a->cols; count++) {
        const double x_rest = remainder_in(&left, col), x = take(&left, col);
        const double y_rest = remainder_in(&right, col), y = take(&right, col);
        if (b)
            rf_superacc_add_pair(superacc, RF_FORMULA_DOT, x, y);
        else
            rf_superacc_add(superacc, RF_FORMULA_SUM, x);
        if (rf_is_finite(x) && rf_is_finite(y)) {
            rf_fixed_add_product(superacc->sum, x_rest, b ? y : 1, 0);
            rf_fixed_add_product(superacc->sum, x, b ? y_rest : 0, 0);
            rf_fixed_add_product(superacc->sum, x_rest, b ? y_rest : 0, 0);
        }
        if (count % RF_CARRY_INTERVAL == 0)
            rf_superacc_carry(superacc, RF_FORMULA_SUM);
        RF_TRY(rf_progress_poll_at(context, count));
    }
    rf_superacc_carry(superacc, RF_FORMULA_SUM); /* a dot product has the same one sum */
    return RF_OK;
}

rf_status rf_reference_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                                  rf_superacc *superacc) {
    rf_progress_begin(context, a->rows);
    for (int64_t row = 0; row < a->rows; row++) {
        RF_TRY(add_row(context, superacc, a, b, row));
        rf_progress_add(context, 1);
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}
