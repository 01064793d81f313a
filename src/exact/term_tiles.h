/* Own terms in tiles of many pairs, where the rows' summaries spare the work of own_terms.h.
 *
 * A plain sum takes each term rounded to f64. No term is negative, so the sum is its own size, and
 * a term's parts are elements, so it is a multiple of the finer of the rows' grains. Counts are
 * exact. So is a maximum: rounding is monotonic, and a sum of two f32 numbers that is rounded to
 * f64 and then to f32 is as if rounded once, since 53 >= 2 * 24 + 2.
 *
 * A lifted sum is a double-double that starts from L = 4 sqrt(n) (|a| + |b|). The sizes of all
 * parts add up to at most L / 2, so the high word stays within L / 2 .. 3 L / 2 and above any part.
 * Two more operations then recover what an addition lost (Dekker's FastTwoSum), which is at most
 * 1.5 u L. The low word is a plain sum of 2 n such errors. They are multiples of the grain, or else
 * of the last place of L / 2, and that is above 2^-53 of their sizes for n < 2^32. */
#ifndef RF_EXACT_TERM_TILES_H
#define RF_EXACT_TERM_TILES_H

#include "exact/box.h"
#include "exact/pair.h"

/* What the bounds need of a row, or of two rows together. */
typedef struct rf_term_scale {
    rf_lane lift; /* NaN if an element is not finite */
    rf_lane grain;
} rf_term_scale;

RF_INLINE rf_term_scale rf_term_scale_of(const rf_row_summary *row, int64_t cols) {
    const rf_term_scale scale = {row->norm * (4 * sqrt((double)cols) * RF_OUTWARD), row->grain};
    return scale;
}

RF_INLINE rf_term_scale rf_join_term_scales(rf_term_scale a, rf_term_scale b) {
    const rf_term_scale both = {a.lift + b.lift, rf_lesser(a.grain, b.grain)};
    return both;
}

/* Whether any pair may need a lifted sum. */
RF_INLINE bool rf_may_lift(rf_metric_traits metric, bool wide) {
    return wide && metric.combine == RF_COMBINE_SUM && !metric.counts;
}

/* If so, this one does unless a plain sum is sure to be exact. */
RF_INLINE rf_lane_mask rf_needs_lift(rf_term_scale pair) {
    return pair.lift >= pair.grain * 0x1p54;
}

RF_INLINE void rf_add_lifted(rf_metric_traits metric, rf_lane *hi, rf_lane *lo, rf_lane x,
                             rf_lane y) {
    const rf_own_term term = rf_own_term_of(metric.metric, x, y);
    const rf_lane middle = *hi + term.first, next = middle + term.second;
    *lo += (term.first - (middle - *hi)) + (term.second - (next - middle));
    *hi = next;
}

RF_INLINE rf_ball rf_lifted_ball(rf_term_scale scale, rf_lane hi, rf_lane lo, int64_t cols) {
    const double n = (double)cols;
    rf_ball x = rf_two_sum(hi - scale.lift, lo);
    x.radius = rf_dot_radius(scale.lift * (3 * n * RF_UNIT), scale.grain, 2 * n, false);
    return x;
}

RF_INLINE rf_rounded rf_unless_poisoned(rf_rounded result, rf_term_scale pair) {
    const rf_lane_mask poisoned = (pair.lift >= 0.0) == 0;
    result.value = rf_select(poisoned, rf_splat(rf_nan()), result.value);
    result.settled = result.settled | poisoned;
    return result;
}

/* Rounds a sum over `cols` columns. A plain one has only `hi`, from rf_box_add_points. */
RF_INLINE rf_rounded rf_round_terms(rf_metric_traits metric, rf_term_scale pair, rf_lane hi,
                                    rf_lane lo, int64_t cols, bool lifted, bool wide) {
    const rf_ball x =
        lifted ? rf_lifted_ball(pair, hi, lo, cols)
               : rf_ball_of(hi, rf_splat(0), rf_dot_radius(hi, pair.grain, (double)cols, false));
    rf_rounded result = {wide ? hi : rf_narrow(hi), hi >= 0.0};
    if (metric.combine == RF_COMBINE_SUM && !metric.counts)
        result = rf_ball_round(x, wide);
    return rf_unless_poisoned(result, pair);
}

/* ---- In half the operations. A term that grows apart, and whose parts are elements, is the
 * greater element less the lesser. So the sum is twice that of the greater ones, less both rows'
 * totals. All three are lifted sums with one part for each column, and have the bound above ---- */

/* Multiplying by `one` changes nothing. If the compiler cannot see that, an addition goes to the
 * multipliers, which on many processors would otherwise be idle. */
RF_INLINE void rf_add_lifted_element(rf_lane *hi, rf_lane *lo, rf_lane x, rf_lane one) {
    const rf_lane next = *hi + x;
    *lo += rf_multiply_add(*hi - next, one, x);
    *hi = next;
}

/* `totals` is the sum of both rows' rf_lifted_ball. */
RF_INLINE rf_rounded rf_round_greater_elements(rf_term_scale pair, rf_lane hi, rf_lane lo,
                                               rf_ball totals, int64_t cols) {
    const rf_ball twice = rf_ball_scale(rf_lifted_ball(pair, hi, lo, cols), 2);
    return rf_unless_poisoned(rf_ball_round(rf_ball_subtract(twice, totals, true), true), pair);
}

#endif
