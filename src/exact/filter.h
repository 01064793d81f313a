/* The int8 filter: bounds on a pair's metric from one integer dot product. docs/internals/filter.md
 * has the proof. Both C and CUDA compile this.
 *
 * A row x becomes z = weight * x - centre, and z becomes scale * q plus a residual, with q in int8.
 * Every metric is then a rising function of one score, z_a . z_b + bias_a + bias_b, and putting
 * scale * q for z moves that by at most residual_a * length_b + length_a * residual_b.
 *
 *   once         frame  = rf_filter_frame_of(...)
 *   each row     weight = rf_filter_weight(&frame, sum of x^2, max |x|)
 *                z[k]   = rf_filter_centred(x[k], weight, centre[k])
 *                scale  = rf_filter_scale(max |z|, levels)
 *                q[k]   = any integer within +-levels, best the nearest to z[k] / scale
 *                row    = rf_filter_row_of(&frame, scale, sums)
 *   each pair    keep it if rf_filter_upper(a, b, q_a . q_b) >= rf_filter_min_score(&frame, value)
 *
 * For a correlation, x is first taken less its mean, and rf_filter_standardise gives the weight.
 *
 * Sums over a row are taken in f64, in any order, fused or not. */
#ifndef RF_EXACT_FILTER_H
#define RF_EXACT_FILTER_H

#include <float.h>

#include "core/element.h"
#include "exact/ball.h"
#include "metrics/metrics.h"

/* Up to this many columns, an f64 sum over a row is off by less than 2^-28 of its magnitudes. */
enum { RF_FILTER_MAX_COLS = 1 << 24 };

/* Lengths are kept within these limits and biases below the third, so that no f32 step of the test
 * overflows, not even from a minimum score of FLT_MAX, and no product in it underflows. */
#define RF_FILTER_SHORTEST 0x1p-50
#define RF_FILTER_LONGEST 0x1p50
#define RF_FILTER_LARGEST_BIAS 0x1p100

/* A term of the test meets at most 8 f32 roundings, 2^-21 in all, and its own conversion to f32
 * and f64 sum add less than 2^-23. */
#define RF_FILTER_SLACK 0x1p-20

/* Three terms of the test are as large as length_a * length_b. Adding this share of its length to
 * each residual pays for their slack. */
#define RF_FILTER_LENGTH_SHARE (4 * RF_FILTER_SLACK)

/* Covers whatever underflows in a bias or a minimum score. */
#define RF_FILTER_DUST 0x1p-100

/* ---- From a rounded value to the exact values that reach it ---- */

/* The next value of `type` above or below one that is not NaN. Infinity stays at the end. */
RF_INLINE double rf_next_value(rf_type type, double value, bool up) {
    if (value == 0)
        return (up ? 1 : -1) * (type == RF_F64 ? 0x1p-1074 : 0x1p-149);
    const bool outward = (value > 0) == up;
    if (outward && !rf_is_finite(value))
        return value;
    if (type == RF_F64)
        return rf_from_bits(outward ? rf_bits(value) + 1 : rf_bits(value) - 1);
    const uint32_t bits = rf_bits32((float)value);
    return (double)rf_from_bits32(outward ? bits + 1 : bits - 1);
}

/* What a pair must reach to displace a neighbour of this value that has a lower index. */
RF_INLINE double rf_next_nearer(rf_metric metric, rf_type type, double value) {
    return rf_next_value(type, value, !rf_lower_is_nearer(metric));
}

/* Whatever rounds to `value`, or nearer, is at least this near before rounding: the midpoint to
 * the next farther value or, where a double cannot hold that, that value itself. */
RF_INLINE double rf_rounding_edge(rf_metric metric, rf_type type, double value) {
    const double farther = rf_next_value(type, value, rf_lower_is_nearer(metric));
    return type == RF_F64 || !rf_is_finite(value) ? farther : (value + farther) / 2;
}

/* That edge on a scale where higher is nearer, for rows multiplied by the power of two `unit`: a
 * dot product, a cosine, or minus half a squared distance. It is off by at most one rounding. */
RF_INLINE double rf_score_level(rf_metric metric, rf_type type, double value, double unit) {
    if ((rf_lower_is_nearer(metric) ? -value : value) > rf_highest_score(metric))
        return rf_infinity(); /* nothing is nearer than a duplicate */
    const double edge = rf_rounding_edge(metric, type, value) * unit;
    if (rf_is_complement(metric))
        return 1 - edge;
    const double level = rf_takes_root(metric) ? edge * fabs(edge) : edge * unit;
    return rf_squares_differences(metric) ? -level / 2 : level;
}

/* ---- The frame: what all rows of both matrices share ---- */

typedef struct rf_filter_frame {
    rf_metric metric;
    double unit;          /* the power of two that multiplies every row */
    double sum_error;     /* twice the relative error of a sum over a row and four more steps */
    double offset;        /* centre . centre, which dot and cosine leave out of the score */
    double centre_length; /* its root */
} rf_filter_frame;

/* The unit for rows whose centred elements are about `typical` in size. Any argument is safe; one
 * that is off by more than about 2^40 makes the filter keep everything. */
RF_INLINE double rf_filter_unit(rf_metric metric, double typical) {
    if (rf_normalises(metric) || !(typical > 0) || !rf_is_finite(typical))
        return 1;
    const int64_t exponent = 1023 - (int64_t)(rf_bits(typical) >> 52);
    return rf_power_of_two((int)rf_max(-500, rf_min(exponent, 500))); /* its square is normal */
}

/* The centre is any point at all, given after weighting. One amid the rows makes the filter sharp,
 * and a median resists outliers where a mean does not. */
RF_INLINE rf_filter_frame rf_filter_frame_of(rf_metric metric, int64_t cols, double unit,
                                             double centre_squares) {
    const double offset = rf_squares_differences(metric) ? 0 : centre_squares;
    const rf_filter_frame frame = {metric, unit, (double)(cols + 4) * 0x1p-52, offset,
                                   sqrt(offset)};
    return frame;
}

/* The largest |q| for which q_a . q_b fits in an int32 unsplit: 127 up to 133,144 columns. */
RF_INLINE int rf_filter_levels(int64_t cols) {
    int levels = 127;
    while (cols * levels * levels > INT32_MAX)
        levels--;
    return levels;
}

/* ---- One row ---- */

/* Only cosine reads `squares` and `peak`. A norm that f64 cannot measure gives NaN, which puts the
 * row out of range. */
RF_INLINE double rf_filter_weight(const rf_filter_frame *frame, double squares, double peak) {
    if (!rf_normalises(frame->metric))
        return frame->unit;
    if (squares >= 0x1p-900 && squares <= 0x1p900)
        return 1 / sqrt(squares);
    return peak == 0 ? 0 : rf_nan();
}

/* What a correlation takes from each element, and then multiplies it by. */
typedef struct rf_filter_standard {
    double mean, weight;
} rf_filter_standard;

/* What each row of a correlation adds to its bias for that. */
#define RF_FILTER_MEAN_DOUBT 0x1p-22

/* From sums over d = x - first, where `first` is an element: of d, of d^2, and a `peak` that is 0
 * only if every d is.
 *
 * The squares about the mean, V, are off by 1.5 sum_error of those of d, so the first test keeps
 * the weight within 2^-24. The mean is off by u of itself, and by sum_error / 2 of the typical d.
 * That adds to the normalised row some e times the unit vector of equal elements, and both tests
 * keep e^2 below 2^-24. That vector is orthogonal to every row less its mean, so it moves a
 * correlation by only e_a e_b. All three errors together are below 2^-22. */
RF_INLINE rf_filter_standard rf_filter_standardise(const rf_filter_frame *frame, int64_t cols,
                                                   double first, double total, double squares,
                                                   double peak) {
    const double count = (double)cols, rest = peak == 0 ? 0 : total / count, mean = first + rest;
    const double spread = squares - total * rest, error = mean * RF_UNIT;
    const bool known =
        frame->sum_error * squares <= 0x1p-24 * spread && count * error * error <= 0x1p-26 * spread;
    const rf_filter_standard row = {mean, rf_filter_weight(frame, known ? spread : 0, peak)};
    return row;
}

/* Fusing the two steps is allowed. */
RF_INLINE double rf_filter_centred(double x, double weight, double centre) {
    return x * weight - centre;
}

/* The step between levels. If it is 0, so is every q. */
RF_INLINE float rf_filter_scale(double peak, int levels) {
    return peak >= RF_FILTER_SHORTEST && peak <= RF_FILTER_LONGEST ? (float)(peak / levels) : 0;
}

typedef struct rf_filter_sums {
    double squares; /* z . z */
    double along;   /* z . centre; distances do not read it */
    double residue; /* |z - scale * q|^2 */
} rf_filter_sums;

typedef struct rf_filter_row {
    float scale;
    float length;   /* at least |z| and |scale * q| */
    float residual; /* at least |z - scale * q| */
    float bias;     /* at least the bias */
} rf_filter_row;

/* For padding, and for a row that holds NaN or infinity: its bound is NaN, which passes nothing. */
RF_INLINE rf_filter_row rf_filter_absent_row(void) {
    const rf_filter_row absent = {0, 1, 1, (float)rf_nan()};
    return absent;
}

/* A row that is out of range gets an infinite bound, which passes every minimum score. So does one
 * that is not finite. That is safe, but slower than calling it absent. */
RF_INLINE rf_filter_row rf_filter_row_of(const rf_filter_frame *frame, float scale,
                                         rf_filter_sums sums) {
    const double residual = sqrt(sums.residue);
    const double length = sqrt(sums.squares) + residual + RF_FILTER_SHORTEST;
    const double bias = rf_squares_differences(frame->metric) ? -sums.squares / 2 : sums.along;
    /* z . centre may cancel, so its error goes by the lengths. Normalising is off by less than
     * sum_error / 2 in each row, and the cosine with it. */
    const double scope = frame->centre_length * length + (rf_normalises(frame->metric) ? 1 : 0);
    const double doubt =
        RF_FILTER_SLACK * fabs(bias) + frame->sum_error * scope +
        (rf_subtracts_means(frame->metric) ? RF_FILTER_MEAN_DOUBT : RF_FILTER_DUST);
    if (!(length <= RF_FILTER_LONGEST && fabs(bias) + doubt <= RF_FILTER_LARGEST_BIAS)) {
        const rf_filter_row unbounded = {0, 1, 1, (float)rf_infinity()};
        return unbounded;
    }
    const rf_filter_row row = {
        scale, (float)(length * (1 + RF_FILTER_SLACK)),
        (float)(residual * (1 + RF_FILTER_SLACK) + length * RF_FILTER_LENGTH_SHARE),
        (float)(bias + doubt)};
    return row;
}

/* ---- The f16 filter: q is any f16 number within +-levels that is not subnormal ---- */

/* Beyond this, the error of the sums outweighs what f16 gains over int8. */
enum { RF_HALF_FILTER_MAX_COLS = 1 << 13 };

/* Products of f16 numbers are exact in f32, and tensor cores add them with at least f32's
 * precision, in an order and with a rounding that are not specified. Allow each addition two units
 * in the last place. The computed q_a . q_b is then off by at most cols * 2^-22 |q_a| |q_b|, and
 * each row pays for half of that in its residual. */
RF_INLINE rf_filter_sums rf_half_filter_sums(rf_filter_sums sums, int64_t cols) {
    const double residual = sqrt(sums.residue);
    const double wider = residual + (double)cols * 0x1p-23 * (sqrt(sums.squares) + residual);
    sums.residue = wider * wider;
    return sums;
}

/* ---- One pair ---- */

/* The score is at most this. A kernel may multiply the three factors in any order, add the five
 * terms and minus the minimum score in any order, fuse steps, and put larger lengths, residuals and
 * biases for the rows' own. */
RF_INLINE float rf_filter_upper_of(rf_filter_row a, rf_filter_row b, float product) {
    const float margin = a.residual * b.length + a.length * b.residual;
    return product * a.scale * b.scale + margin + b.bias + a.bias;
}

RF_INLINE float rf_filter_upper(rf_filter_row a, rf_filter_row b, int32_t product) {
    return rf_filter_upper_of(a, b, (float)product);
}

/* ---- The same in two FMAs a pair, for one row b against many rows a ---- */

/* A row's scale or, where that is 0 and so all of its products are, another positive number. */
RF_INLINE float rf_filter_step(rf_filter_row row) {
    return row.scale > 0 ? row.scale : row.length;
}

/* The largest residual and length among some rows, each in its own row's steps. They are much the
 * same for long rows as for short ones, so an outlier widens no other row's margin. */
typedef struct rf_filter_shares {
    float residual, length;
} rf_filter_shares;

/* A bias that is not finite decides the test alone. */
RF_INLINE rf_filter_shares rf_filter_shares_with(rf_filter_shares most, rf_filter_row row) {
    const float step = rf_filter_step(row);
    const rf_filter_shares more = {fmaxf(most.residual, row.residual / step),
                                   fmaxf(most.length, row.length / step)};
    return fabsf(row.bias) <= FLT_MAX ? more : most;
}

/* Times the step of any of those rows, this is at least its margin with b. */
RF_INLINE float rf_filter_margin_in_steps(rf_filter_shares shares, rf_filter_row b) {
    return shares.residual * b.length + shares.length * b.residual;
}

/* rf_filter_upper or more, less b's bias. With the division, a term is rounded 7 times at most. */
RF_INLINE float rf_filter_quick_upper(float product, float b_scale, float margin, float a_step,
                                      float a_bias) {
    return fmaf(fmaf(product, b_scale, margin), a_step, a_bias);
}

/* ---- From values to scores, and back ---- */

/* A pair whose value rounds to `value` in `type`, or nearer, has at least this score. It is never
 * NaN or +infinity, and is -infinity for the farthest value there is. */
RF_INLINE float rf_filter_min_score(const rf_filter_frame *frame, rf_type type, double value) {
    const double level = rf_score_level(frame->metric, type, value, frame->unit);
    const double score = (level < 0x1p1000 ? level : 0x1p1000) - frame->offset;
    const double least =
        score - (RF_FILTER_SLACK * fabs(score) + frame->sum_error * frame->offset + RF_FILTER_DUST);
    if (!(least >= -(double)FLT_MAX))
        return (float)-rf_infinity();
    return least < (double)FLT_MAX ? (float)least : FLT_MAX;
}

/* The other way: no pair whose score is at most `upper` has a nearer rounded value. Never NaN. */
RF_INLINE double rf_filter_nearest_value(const rf_filter_frame *frame, rf_type type, float upper) {
    const double score = (double)upper, squared_unit = frame->unit * frame->unit;
    const double level =
        score + frame->offset + frame->sum_error * (fabs(score) + frame->offset) + RF_FILTER_DUST;
    if (rf_is_complement(frame->metric))
        return level < 1 ? rf_round_to(type, 1 - level) : 0;
    if (!rf_squares_differences(frame->metric))
        return rf_is_nan(level) ? rf_infinity() : rf_round_to(type, level / squared_unit);
    const double squares = level < 0 ? -2 * level : 0;
    return rf_round_to(type, rf_takes_root(frame->metric) ? sqrt(squares) / frame->unit
                                                          : squares / squared_unit);
}

/* For a squared distance: its rounded value is at most this, which may be infinite or NaN. `quick`
 * is within 2^-20 of rf_filter_quick_upper for the pair, made with `shares`.
 *
 * The margin bounds the product's error on both sides, so the score is at least the upper bound
 * less two margins, and less what was added to the biases. That, the change to `quick` and its
 * roundings are together below 2^-18 of the sizes. Those of the product are in the margin. */
RF_INLINE double rf_filter_farthest_squares(const rf_filter_frame *frame, rf_type type,
                                            rf_filter_shares shares, rf_filter_row b,
                                            rf_filter_row a, float quick) {
    const double margin = (double)rf_filter_margin_in_steps(shares, b) * (double)rf_filter_step(a);
    const double sizes = margin + fabs((double)quick) + fabs((double)a.bias) + fabs((double)b.bias);
    const double least = (double)quick + (double)b.bias - 2 * margin -
                         (4 * RF_FILTER_SLACK * sizes + 4 * RF_FILTER_DUST);
    return rf_round_to(type, -2 * least / (frame->unit * frame->unit));
}

#endif
