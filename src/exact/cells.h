/* Ruling out a row b for a query a by the triangle inequality, through a third row p: the pivot of
 * b's cell. docs/internals/cells.md has the proof. Both C and CUDA compile this.
 *
 * The rows are those of exact/filter.h. A pair may reach a's minimum score only if
 *
 *     rf_cell_radius(b, p, q_b . q_p) >= rf_cell_gap(a, p, rf_filter_upper(a, p, ...), min_score)
 */
#ifndef RF_EXACT_CELLS_H
#define RF_EXACT_CELLS_H

#include "exact/filter.h"

/* A sum of a few terms, and of their sizes. */
typedef struct rf_cell_sum {
    double value, sizes;
} rf_cell_sum;

RF_INLINE rf_cell_sum rf_cell_sum_of(double x, double y, double z) {
    const rf_cell_sum sum = {x + y + z, fabs(x) + fabs(y) + fabs(z)};
    return sum;
}

/* The root of twice a sum, which is first raised if `side` is 1 and lowered if it is -1. That pays
 * for the sum's roundings, and moves the root by more than rounding it to f32 will. */
RF_INLINE double rf_cell_root(rf_cell_sum sum, double side) {
    return sqrt(2 * fmax(sum.value + side * RF_FILTER_SLACK * sum.sizes, 0.0));
}

/* |z|^2 / 2 lies between these two. */
RF_INLINE double rf_most_half_squares(rf_filter_row row) {
    return (double)row.length * (double)row.length / 2;
}

RF_INLINE double rf_least_half_squares(rf_filter_row row) {
    const double least = fmax((double)row.length - (double)row.residual - RF_FILTER_SHORTEST, 0.0);
    return least * least / 2;
}

/* A pair's score is at most the sum of its rows' excesses, less |z_a - z_b|^2 / 2. */
RF_INLINE double rf_cell_excess(rf_filter_row row) {
    return (double)row.bias + rf_most_half_squares(row);
}

RF_INLINE bool rf_are_in_range(rf_filter_row a, rf_filter_row b) {
    return fabsf(a.bias) <= FLT_MAX && fabsf(b.bias) <= FLT_MAX;
}

/* At least b's distance from the pivot, widened for any excess that it has over the pivot's. It is
 * NaN for an absent row, which reaches no gap. */
RF_INLINE float rf_cell_radius(rf_filter_row b, rf_filter_row pivot, float product) {
    if (!rf_are_in_range(b, pivot))
        return (float)(rf_is_nan(b.bias) ? rf_nan() : rf_infinity());
    const double margin =
        (double)b.residual * (double)pivot.length + (double)b.length * (double)pivot.residual;
    const double least_dot = (double)product * (double)b.scale * (double)pivot.scale - margin;
    const rf_cell_sum apart =
        rf_cell_sum_of(rf_most_half_squares(b), rf_most_half_squares(pivot), -least_dot);
    const rf_cell_sum excess = rf_cell_sum_of(rf_cell_excess(b), -rf_cell_excess(pivot), 0);
    return (float)(rf_cell_root(apart, 1) + rf_cell_root(excess, 1));
}

/* At most a's distance from the pivot, less that of the farthest row with the pivot's excess that
 * may reach `min_score`. It is infinite for a query that wants nothing. */
RF_INLINE float rf_cell_gap(rf_filter_row a, rf_filter_row pivot, float upper, float min_score) {
    if (rf_is_nan(a.bias) || rf_is_nan(min_score))
        return (float)rf_infinity();
    if (!rf_are_in_range(a, pivot))
        return (float)-rf_infinity();
    const rf_cell_sum most_dot = rf_cell_sum_of(upper, -(double)a.bias, -(double)pivot.bias);
    const double halves = rf_least_half_squares(a) + rf_least_half_squares(pivot);
    const rf_cell_sum apart = {halves - most_dot.value, halves + most_dot.sizes};
    const rf_cell_sum reach =
        rf_cell_sum_of(rf_cell_excess(a), rf_cell_excess(pivot), -(double)min_score);
    return (float)(rf_cell_root(apart, -1) - rf_cell_root(reach, 1));
}

#endif
