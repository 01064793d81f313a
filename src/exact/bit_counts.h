/* Metrics that count bits, for both devices. If two rows have a and b bits set, and c in common,
 * then a + b - 2 c differ and a + b - c are set in either. */
#ifndef RF_EXACT_BIT_COUNTS_H
#define RF_EXACT_BIT_COUNTS_H

#include "exact/ball.h"
#include "metrics/metrics.h"

/* The rounded value, from counts below 2^53. A quotient's remainder is exact. It tells which way to
 * round the quotient to odd, and rounding that to f32 is then the only rounding that shows. */
RF_INLINE rf_lane rf_round_bit_counts(rf_metric_traits metric, rf_lane differing, rf_lane either,
                                      bool wide) {
    if (metric.last_step != RF_STEP_SHARE)
        return wide ? differing : rf_narrow(differing);
    const rf_lane divisor = rf_select(either == 0.0, rf_splat(1), either),
                  share = differing / divisor;
    if (wide)
        return share;
    const rf_lane rest = rf_fma(-share, divisor, differing);
    return rf_narrow(rf_make_odd(share, rest < 0.0, (rest < 0.0) | (rest > 0.0)));
}

/* The same from a + b and c. A row that is not finite has a count of NaN, and so has its value. */
RF_INLINE rf_lane rf_round_common_bits(rf_metric_traits metric, rf_lane both, rf_lane common,
                                       bool wide) {
    return rf_round_bit_counts(metric, both - 2.0 * common, both - common, wide);
}

/* The bits of an element, which is a byte of either sign if the metric is packed. */
RF_INLINE uint32_t rf_element_bits(bool packed, double x) {
    return packed ? (uint32_t)(int32_t)x & UINT8_MAX : x != 0;
}

RF_INLINE int rf_bits_set(uint32_t bits) {
#ifdef __CUDACC__
    return __popc(bits);
#else
    return __builtin_popcount(bits);
#endif
}

/* Of one pair. It starts as zeros, and the first becomes NaN if an element is not finite. */
typedef struct rf_bit_counts {
    double differing, either;
} rf_bit_counts;

RF_INLINE void rf_count_elements(rf_bit_counts *counts, bool packed, double x, double y) {
    const uint32_t left = rf_element_bits(packed, x), right = rf_element_bits(packed, y);
    counts->differing += rf_bits_set(left ^ right) + (x * 0 + y * 0);
    counts->either += rf_bits_set(left | right);
}

/* ---- A test that rejects most pairs in one multiply-add ---- */

/* With no more bits in a row, f32 holds every count and the sum of any two. */
enum { RF_MOST_TESTED_BITS = 1 << 23 };

/* A pair that passes the threshold has c * slope - b >= least, in f32, fused or not: `least` is a
 * whole number, so rounding cannot take the left side below it. */
typedef struct rf_bit_test {
    float slope, least;
} rf_bit_test;

/* For a row with `a` bits, or NaN, which nothing passes.
 *
 * A count of differing bits is at most T if 2 c - b >= a - floor(T). A share that rounds to T < 1
 * or below is at most E = T (1 + 2^-23), and then c (2 - E) / (1 - E) >= a + b. It also needs
 * c >= 1 unless a + b is 0, so no slope need be above 2^24. */
RF_INLINE rf_bit_test rf_bit_test_of(rf_metric_traits metric, double threshold, double a) {
    const double steepest = 2.0 * RF_MOST_TESTED_BITS, edge = threshold * (1 + 0x1p-23);
    const bool share = metric.last_step == RF_STEP_SHARE;
    const double slope = !share ? 2 : edge < 1 ? (2 - edge) / (1 - edge) * (1 + 0x1p-22) : steepest;
    const double spared = !share ? floor(fmin(threshold, steepest)) : threshold < 1 ? 0 : steepest;
    const rf_bit_test test = {(float)fmin(slope, steepest),
                              threshold < 0 ? (float)rf_nan() : (float)(a - spared)};
    return test;
}

#endif
