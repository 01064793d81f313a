/* Bounds on a pair's metric in a few operations, from a computed dot product and a number or two
 * for each row. They reject nearly every pair of a search before the full test of pair.h.
 *
 * Let the dot product d be off by at most e. Each metric that follows from it is, up to a root,
 *
 *     d f_a f_b - o_a o_b     with a factor f of 1, or of the row's inverse norm, or
 *     s_a + s_b - 2 d         with the rows' sums of squares s.
 *
 * The offsets o are 0 but for a correlation, as pair.h says. With offsets of 1, the first is minus
 * the complement of a cosine.
 *
 * So it is off by at most e f_a f_b, or by 2 e. The errors of f and s and the roundings here are
 * each a few u of |a| |b| f_a f_b, or of s_a + s_b, and a slack of that size covers them. There are
 * two ways to evaluate this, by what the engine knows of e. */
#ifndef RF_EXACT_PREFILTER_H
#define RF_EXACT_PREFILTER_H

#include "exact/pair.h"

/* ---- With an error for each pair: an interval that is tight enough to round ---- */

/* The slack, as a share of f_a f_b + s_a + s_b for rows scaled to a norm below 1, which no step
 * exceeds twofold. Cosine: 2 u in each inverse norm, 2 u in the products, u in a dropped low word
 * and u in an end. Offsets are at most f, and add 2 u and u in their product. Distance: u in the
 * sums of squares and u in adding them, 2 u in the difference, 2 u in an end and 4 u for a root. */
#define RF_INTERVAL_SLACK (12 * RF_UNIT)

typedef struct rf_range_of_values {
    rf_lane low, high;
} rf_range_of_values;

/* `dot` is of the scaled rows, and `factors` includes their scales. `error` includes the slack,
 * unless `dot` is an exact 0 and the offsets are exact. A bias is a row's s, or else its o. */
RF_INLINE rf_range_of_values rf_prefilter_range(rf_term_kind term, rf_lane dot, rf_lane error,
                                                rf_lane factors, rf_lane a_bias, rf_lane b_bias) {
    error *= factors;
    if (term == RF_TERM_SQUARED_DIFFERENCE) {
        const rf_lane squares = a_bias + b_bias;
        dot = rf_fma(rf_splat(-2), dot * factors, squares);
        error = rf_fma(squares, rf_splat(RF_INTERVAL_SLACK), 2.0 * error);
    } else {
        dot = rf_fma(dot, factors, -(a_bias * b_bias));
    }
    return (rf_range_of_values){dot - error, dot + error};
}

/* ---- With e a fixed share of |a| |b|: one key for each row, and two operations for a pair ---- */

/* An engine's high word must be within 6 (cols + 1) u |a| |b| of the dot product. 8 u for each
 * column and 16 more also covers the slack, and the rounding of the level that a score is compared
 * with. */
RF_INLINE double rf_prefilter_slack(int64_t cols) {
    return (fmin((double)cols, 0x1p32) + 16) * 8 * RF_UNIT;
}

/* Under a correlation, |a| f is the root of 1 + o^2, and the slack grows by that for each row. The
 * caller takes the offsets' product from a bound. */
RF_INLINE double rf_slack_with_offset(double slack, double offset) {
    return slack * (1 + fabs(offset));
}

/* Up to this offset, doubled sums give f and o to well within their last places. */
#define RF_LARGEST_OFFSET 64.0

/* The row's norm; its inverse; or, since 2 |a| |b| <= s_a + s_b, a little less than s / 2. It is
 * NaN, which rejects nothing, unless the norm is within a range where nothing overflows and the
 * slack outweighs any underflow. */
RF_INLINE rf_lane rf_prefilter_key(rf_metric_traits metric, const rf_row_summary *row,
                                   double slack) {
    const rf_lane_mask known =
        metric.less_means ? rf_abs(row->offset.hi) + row->offset.radius <= RF_LARGEST_OFFSET
                          : row->squares.radius < rf_infinity();
    const rf_lane_mask in_range =
        ((row->norm >= 0x1p-400) | (row->norm == 0.0)) & (row->norm <= 0x1p400) & known;
    const rf_lane key = metric.term == RF_TERM_SQUARED_DIFFERENCE
                            ? row->squares.hi * ((1 - slack) / 2)
                        : metric.last_step == RF_STEP_NORMALISE ? row->inverse_norm.hi
                                                                : row->norm;
    return rf_select(in_range, key, rf_splat(rf_nan()));
}

/* At least the pair's score on the scale of rf_score_level, or NaN. */
RF_INLINE rf_lane rf_prefilter_upper(rf_metric_traits metric, rf_lane dot, double key, rf_lane keys,
                                     double slack) {
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE)
        return dot - keys - key;
    if (metric.last_step == RF_STEP_NORMALISE)
        return rf_multiply_add(dot * keys, rf_splat(key), rf_splat(slack));
    return rf_multiply_add(keys, rf_splat(key * slack), dot);
}

/* At most the pair's score, or NaN. For distances, (1 + 3 slack) (1 - slack) > 1 + slack. */
RF_INLINE double rf_prefilter_lower(rf_metric_traits metric, double dot, double key, double other,
                                    double slack) {
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE)
        return dot - (other + key) * (1 + 3 * slack);
    if (metric.last_step == RF_STEP_NORMALISE)
        return dot * other * key - slack;
    return dot - other * (key * slack);
}

#endif
