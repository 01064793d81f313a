/* Upper bounds on a pair's score from a plain sum in f32 or f64, of the rows as they are stored.
 *
 * Let u be the type's unit roundoff, D < 2^-9 / u the most additions that a term meets, fused or
 * not, and g = 1.01 (D + 1) u. The slack is more than 2 g + 13 u.
 *
 * A distance is summed from differences, so its error is relative however far the rows are from the
 * origin. As in box.h, the computed gap is at most S (1 + u)^(D + 3), and underflow adds less than
 * 2^-149 a column. The score is minus the gap.
 *
 * A computed dot product d is within g |a| |b| of the exact one, and a computed sum of squares s
 * within g of its own. A row's key is sqrt(s), or its inverse for the cosine: with its rounding to
 * the type, that is off by less than 0.51 g + 3 u. The bounds are
 *
 *     dot       d + slack key_a key_b     where slack key_a key_b > (g + 8 u) |a| |b|
 *     cosine    d key_a key_b + slack     where the product is within 2.04 g + 9 u of the cosine
 *
 * so what is left of the slack covers the last roundings. A squared distance may be bounded by
 *
 *     2 d + key_a + key_b     with the key -(1 - slack) s
 *
 * too. Since 2 |a| |b| <= |a|^2 + |b|^2, both 2 d and the two s are off by at most g of that sum,
 * and the five roundings by 7 u of it. So this is at least -S, which the minimum score is not
 * above.
 *
 * For a correlation, each row is first taken less an element, and then less the mean of what is
 * left, in the type. The first step leaves at most sqrt(n + 1) times the norm about the mean, and
 * rounds u of that. The mean's error is orthogonal to both exact rows, so only its square counts,
 * which is below (n + 2) u / 14 for n <= 1024. A second slack covers all that.
 *
 * Keys are kept to a range in which nothing overflows, and underflow is below 2^-20 u of |a| |b|.
 *
 * Bounds and minimum scores are both rounded to f32 at the end, which keeps their order. */
#ifndef RF_EXACT_PLAIN_SUMS_H
#define RF_EXACT_PLAIN_SUMS_H

#include "exact/box.h"
#include "exact/filter.h"

enum { RF_PLAIN_MAX_COLS = 1 << 24, RF_PLAIN_MAX_CENTRED_COLS = 1024 };

/* Covers the underflow in that many squares. */
#define RF_PLAIN_DUST 0x1p-124

RF_INLINE double rf_plain_slack(rf_type type, int64_t depth) {
    return (double)(depth + 8) * 2.125 * (type == RF_F64 ? 0x1p-53 : 0x1p-24);
}

/* NaN if the row is out of range, and all its pairs must be kept. A row that is known to be all
 * zeros may take the key 0 instead. */
RF_INLINE rf_lane rf_plain_key(rf_metric_traits metric, rf_lane squares, double slack) {
    const rf_lane key = metric.term == RF_TERM_SQUARED_DIFFERENCE ? squares * (slack - 1)
                        : metric.last_step == RF_STEP_NORMALISE   ? 1.0 / rf_sqrt(squares)
                                                                  : rf_sqrt(squares);
    return rf_select((squares >= 0x1p-80) & (squares <= 0x1p80), key, rf_splat(rf_nan()));
}

/* A pair whose value rounds to `threshold` in `type`, or nearer, has a bound of at least this. */
RF_INLINE float rf_plain_min_score(rf_metric_traits metric, rf_type type, double threshold,
                                   double slack) {
    if (!metric.grows_apart)
        return (float)rf_score_level(metric.metric, type, threshold, 1);
    const double most = rf_box_limit(metric, threshold, 0, type == RF_F64); /* at least S */
    return -(float)(most * (1 + slack) + RF_PLAIN_DUST);
}

#endif
