/* A metric from one computed dot product and a summary of each row. Every all-pairs engine, on
 * either device, ends here. `depth` is as refine.h defines it. */
#ifndef RF_EXACT_PAIR_H
#define RF_EXACT_PAIR_H

#include "exact/moments.h"

/* Both work on a doubled dot product, whose radius will come from rf_dot_radius. */
RF_INLINE void rf_dot_add(rf_ball *dot, rf_lane x, rf_lane y) {
    rf_ball sum = *dot;
    rf_add_product(&sum, x, y, true);
    *dot = rf_ball_of(sum.hi, sum.lo, dot->radius);
}

RF_INLINE void rf_dot_merge(rf_ball *dot, rf_ball other) {
    const rf_ball sum = rf_merge_doubled(*dot, other);
    *dot = rf_ball_of(sum.hi, sum.lo, dot->radius);
}

/* rf_sum_error for products whose sizes add up to at most `magnitude`, and which are all multiples
 * of the power of two `grain` (0 if that is below 2^-1074). The low word of a doubled sum gathers
 * the error of a plain one. Nothing is rounded if all partial sums stay below 2^53 grains. */
RF_INLINE rf_lane rf_dot_radius(rf_lane magnitude, rf_lane grain, double depth, bool doubled) {
    const rf_lane sizes = doubled ? rf_sum_error(magnitude, depth, false) : magnitude;
    const rf_lane_mask exact = sizes < grain * 0x1p53;
    return rf_only_if(exact == 0, rf_sum_error(sizes, depth, doubled) + RF_UNDERFLOW);
}

/* One pass over a row, or over a part of it. */
typedef struct rf_row_scan {
    rf_ball squares;
    rf_lane grain, least, poison;
} rf_row_scan;

RF_INLINE rf_row_scan rf_scan_start(void) {
    const rf_row_scan scan = {rf_exactly(rf_splat(0)), rf_splat(rf_infinity()), rf_splat(0),
                              rf_splat(0)};
    return scan;
}

RF_INLINE void rf_scan_add(rf_row_scan *scan, rf_lane x) {
    rf_dot_add(&scan->squares, x, x);
    scan->grain = rf_lesser(rf_grain(x), scan->grain);
    scan->least = rf_lesser(x, scan->least);
    scan->poison = rf_fma(x, rf_splat(0), scan->poison); /* NaN once x is not finite */
}

RF_INLINE void rf_scan_merge(rf_row_scan *scan, rf_row_scan other) {
    rf_dot_merge(&scan->squares, other.squares);
    scan->grain = rf_lesser(other.grain, scan->grain);
    scan->least = rf_lesser(other.least, scan->least);
    scan->poison += other.poison;
}

/* All members are lanes, so a table of summaries can be kept as one array for each. */
typedef struct rf_row_summary {
    /* The balls are wide and normalised. */
    union {
        rf_ball squares;
        rf_ball offset; /* from rf_take_out_mean */
    };
    rf_ball inverse_norm;
    rf_lane norm;  /* at least the row's norm; NaN exactly if an element is not finite */
    rf_lane grain; /* a power of two that divides every element; infinity for a row of zeros */
    rf_lane least; /* below 0 exactly if an element is */
    rf_lane shift; /* all the above are of the row less this, and so must its dot products be */
} rf_row_summary;

RF_INLINE rf_row_summary rf_summarise(rf_row_scan scan, double depth) {
    rf_row_summary row;
    scan.squares.radius = rf_dot_radius(scan.squares.hi, scan.grain * scan.grain, depth, true);
    row.squares = rf_ball_normalise(scan.squares);
    row.inverse_norm = rf_ball_inverse_sqrt(row.squares, true);
    const rf_lane norm = rf_sqrt(row.squares.hi + row.squares.radius) * RF_OUTWARD;
    row.norm = rf_select(norm >= 0.0, norm, rf_splat(rf_infinity())) + scan.poison;
    row.grain = scan.grain;
    row.least = scan.least;
    row.shift = rf_splat(0);
    return row;
}

/* ---- A correlation is a . b / (s_a s_b) - o_a o_b, where s is a row's norm about its mean, and
 * the offset o is its total over s sqrt(n) ---- */

/* That cancels if the offsets are large. But a correlation is the same for a row less any number.
 * So a row whose elements all lie near its first is shifted by that, which is exact (Sterbenz), and
 * makes a constant row zeros. In any other row, o is below 6 sqrt(n). */
RF_INLINE rf_lane_mask rf_lies_near(rf_lane x, rf_lane first) {
    return rf_abs(x - first) < rf_abs(first) * 0.5;
}

/* Puts 1 / s in place of the inverse norm, and o in place of the squares. Both are 0 for a constant
 * row. `total` is from rf_add_element, doubled, and as deep as the squares. */
RF_INLINE void rf_take_out_mean(rf_row_summary *row, rf_ball total, double depth, int64_t cols) {
    const double count = (double)cols;
    total = rf_ball_normalise(rf_close_sum(total, depth, true, true));
    const rf_ball inverse =
        rf_ball_inverse_sqrt(rf_spread_about_mean(row->squares, total, count, true), true);
    row->inverse_norm =
        rf_ball_multiply(inverse, rf_ball_sqrt(rf_exactly(rf_splat(count)), true), true);
    row->offset = rf_ball_multiply(inverse, total, true);
}

/* ---- A pair ---- */

/* The ball around a computed dot product. The terms' sizes add up to at most |a| |b|, and to the
 * dot product itself if no element is negative: rows with no term in common then get an exact 0. */
RF_INLINE rf_ball rf_pair_dot(rf_ball dot, const rf_row_summary *a, const rf_row_summary *b,
                              double depth, bool doubled) {
    const rf_lane magnitude =
        rf_select(a->least + b->least == 0.0, dot.hi, a->norm * b->norm * RF_OUTWARD);
    dot.radius = rf_dot_radius(magnitude, a->grain * b->grain, depth, doubled);
    return doubled ? rf_ball_normalise(dot) : dot;
}

/* The ball around the metric, from a normalised one around the dot product. `wide` is for an f64
 * result; for an f32 one, flatten a doubled dot product first. */
RF_INLINE rf_ball rf_pair_ball(rf_metric_traits metric, bool wide, rf_ball dot,
                               const rf_row_summary *a, const rf_row_summary *b) {
    rf_ball x = dot;
    if (metric.last_step == RF_STEP_NORMALISE && wide) {
        x = rf_ball_multiply(rf_ball_multiply(dot, a->inverse_norm, true), b->inverse_norm, true);
    } else if (metric.last_step == RF_STEP_NORMALISE) {
        /* With fewer than 2^32 terms of f32 data, a summary's squares are good to 2^-40 and usually
         * far better; each inverse norm's own error is counted. Dropping the two low words and
         * rounding two products add 4 u. */
        const rf_lane scale = a->inverse_norm.hi * b->inverse_norm.hi;
        const rf_lane slack = a->inverse_norm.radius * b->inverse_norm.hi +
                              b->inverse_norm.radius * a->inverse_norm.hi + scale * (4 * RF_UNIT);
        x.hi = dot.hi * scale;
        x.radius = (dot.radius * scale + rf_abs(dot.hi) * slack) * RF_HIGHER_ORDER;
    } else if (metric.term == RF_TERM_SQUARED_DIFFERENCE) {
        const rf_ball left = wide ? a->squares : rf_ball_flatten(a->squares);
        const rf_ball right = wide ? b->squares : rf_ball_flatten(b->squares);
        x = rf_ball_add(rf_ball_add(left, right, wide), rf_ball_scale(dot, -2), wide);
        if (metric.last_step == RF_STEP_ROOT)
            x = rf_ball_sqrt(x, wide);
    }
    if (metric.complement)
        return rf_ball_subtract(rf_exactly(rf_splat(1)), x, wide);
    if (metric.less_means) {
        const rf_ball left = wide ? a->offset : rf_ball_flatten(a->offset);
        const rf_ball right = wide ? b->offset : rf_ball_flatten(b->offset);
        x = rf_ball_subtract(x, rf_ball_multiply(left, right, wide), wide);
    }
    return x;
}

/* The same, rounded. A row that is not finite settles as NaN. */
RF_INLINE rf_rounded rf_pair_finish(rf_metric_traits metric, bool wide, rf_ball dot,
                                    const rf_row_summary *a, const rf_row_summary *b) {
    rf_rounded result = rf_ball_round(rf_pair_ball(metric, wide, dot, a, b), wide);
    const rf_lane_mask poisoned = (a->norm + b->norm >= 0.0) == 0;
    result.value = rf_select(poisoned, rf_splat(rf_nan()), result.value);
    result.settled = result.settled | poisoned;
    return result;
}

#endif
