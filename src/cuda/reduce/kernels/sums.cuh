/* Running sums in interval arithmetic. Rounding down can only lower a sum and rounding up only
 * raise it, in any order and through underflow, so no error bound needs deriving; and where nothing
 * was rounded the two ends meet, which settles ties. Both kinds start as zero bytes. */
#ifndef RF_CUDA_REDUCE_KERNELS_SUMS_CUH
#define RF_CUDA_REDUCE_KERNELS_SUMS_CUH

#include <float.h>

#include "cuda/runtime/kernels/common.cuh"
#include "exact/result.h"

#define RF_METHOD __device__ __forceinline__

/* The sum lies in high + [down, up]: TwoSum keeps `high`, and its errors are added outward. After
 * an overflow some part is infinite or NaN. */
struct DoubleWord {
    double high, down, up;

    RF_METHOD void add(double x) {
        const rf_ball sum = rf_two_sum(high, x);
        high = sum.hi;
        down = __dadd_rd(down, sum.lo);
        up = __dadd_ru(up, sum.lo);
    }

    /* TwoSum splits the new high word into two doubles, one for each addend. */
    RF_METHOD void add_product(double x, double y) {
        take_product(high + x * y, x, y);
    }

    /* For a sum of squares. As it never falls, the split needs no rounded product (Fast2Sum). */
    RF_METHOD void add_square(double x) {
        take_product(fma(x, x, high), x, x);
    }

    /* `sum` is exactly `share` + (sum - share), and that second part differs from the old high word
     * by a double. What x y has beyond its share is rounded outward. */
    RF_METHOD void take_product(double sum, double x, double y) {
        const double share = sum - high, lost = high - (sum - share);
        high = sum;
        down = __dadd_rd(down, __dadd_rd(lost, __fma_rd(x, y, -share)));
        up = __dadd_ru(up, __dadd_ru(lost, __fma_ru(x, y, -share)));
    }

    /* Adds (x - y)^2 = hi^2 + (2 hi + lo) lo, where hi + lo is the exact difference. The lower end
     * may leave out lo^2. */
    RF_METHOD void add_gap(double x, double y) {
        const rf_ball gap = rf_two_sum(x, -y);
        const double twice = gap.hi + gap.hi;
        add_square(gap.hi);
        down = __fma_rd(twice, gap.lo, down);
        up = __fma_ru(gap.lo, gap.lo, __fma_ru(twice, gap.lo, up));
    }

    RF_METHOD void merge(const DoubleWord &other) {
        add(other.high);
        down = __dadd_rd(down, other.down);
        up = __dadd_ru(up, other.up);
    }

    /* Of a sum of n squares: n times it, less the square of `total`. That is high + down, plus at
     * most `width`, which moves its square by at most `slack`. */
    RF_METHOD DoubleWord spread(const DoubleWord &total, double n) const {
        const double width = __dadd_ru(total.up, -total.down), twice = total.high + total.high;
        const double size = __dadd_ru(fabs(total.high), fabs(total.down));
        const double slack = __dmul_ru(__fma_ru(2, size, width), width);
        const rf_ball scaled = rf_two_product(n, high); /* exact: n is a whole number */
        DoubleWord result = {scaled.hi, __fma_rd(n, down, __dadd_rd(scaled.lo, -slack)),
                             __fma_ru(n, up, __dadd_ru(scaled.lo, slack))};
        result.add_product(-total.high, total.high);
        const double low = total.down;
        return {result.high, __fma_rd(-low, low, __fma_rd(-twice, low, result.down)),
                __fma_ru(-low, low, __fma_ru(-twice, low, result.up))};
    }

    RF_METHOD DoubleWord negated() const {
        return {-high, -up, -down};
    }

    RF_METHOD DoubleWord widened() const {
        return *this;
    }

    /* Not finite if an element was not, and then what IEEE addition makes of them. */
    RF_METHOD double rough() const {
        return high;
    }

    RF_METHOD rf_ball ball(bool wide) const {
        const rf_ball ball = rf_ball_between(high, down, up, true);
        return wide ? ball : rf_ball_flatten(rf_ball_normalise(ball));
    }
};

/* The last steps of a formula: a division by a whole number, and perhaps a root. */
struct Scale {
    double divisor, inverse;
    bool root;
};

/* The sum lies in [down, up]. For f32 data, whose sums and products cannot overflow a double. */
struct Bracket {
    double down, up;

    RF_METHOD void add(double x) {
        merge({x, x});
    }

    RF_METHOD void add_product(double x, double y) {
        down = __fma_rd(x, y, down);
        up = __fma_ru(x, y, up);
    }

    RF_METHOD void add_square(double x) {
        add_product(x, x);
    }

    RF_METHOD static Bracket difference(double x, double y) {
        return {__dadd_rd(x, -y), __dadd_ru(x, -y)};
    }

    /* Adds (x - y)^2. The ends of a difference never have opposite signs. */
    RF_METHOD void add_gap(double x, double y) {
        const Bracket gap = difference(x, y);
        const bool negative = (int64_t)rf_bits(gap.down) < 0;
        const double least = negative ? gap.up : gap.down, most = negative ? gap.down : gap.up;
        down = __fma_rd(least, least, down);
        up = __fma_ru(most, most, up);
    }

    RF_METHOD void merge(const Bracket &other) {
        down = __dadd_rd(down, other.down);
        up = __dadd_ru(up, other.up);
    }

    /* As for a DoubleWord. */
    RF_METHOD Bracket spread(const Bracket &total, double n) const {
        const double low = total.down, width = __dadd_ru(total.up, -low);
        const double slack = __dmul_ru(__fma_ru(2, fabs(low), width), width);
        return {__fma_rd(-low, low, __fma_rd(n, down, -slack)),
                __fma_ru(-low, low, __fma_ru(n, up, slack))};
    }

    /* A short cut to an f32 result, which leaves the close calls to balls. The estimate is within
     * 2^13 + 3 units in its last place, and the 29 bits that rounding to f32 drops show how far it
     * is from a tie. Where no step rounded, that does not matter. */
    RF_METHOD rf_rounded estimate(const Scale &scale) const {
        constexpr uint32_t TIE = 1U << 28, MARGIN = 1U << 14;
        const double quotient = down * scale.inverse, value = scale.root && down != 0
                                                                  ? sqrt(quotient)
                                                                  : quotient; /* sqrt(0) is slow */
        const uint32_t dropped = (uint32_t)rf_bits(value) & (2 * TIE - 1);
        if (dropped - (TIE - MARGIN) > 2 * MARGIN && fabs(value) >= FLT_MIN &&
            up - down <= fabs(down) * 0x1p-40)
            return {value, true};
        return {value + 0.0, gave_exactly(scale, quotient, value)};
    }

    /* The same for a result of 16 bits. The margin is at least 2^14 units. */
    RF_METHOD rf_rounded estimate_as(rf_type type, const Scale &scale) const {
        const double quotient = down * scale.inverse;
        const double value = (scale.root && down != 0 ? sqrt(quotient) : quotient) + 0.0;
        if (gave_exactly(scale, quotient, value))
            return {rf_round_lane_to(type, value), true};
        const double margin = value * 0x1p-38, rounded = rf_round_lane_to(type, value + margin);
        return {rounded, rounded == rf_round_lane_to(type, value - margin) &&
                             up - down <= fabs(down) * 0x1p-40};
    }

    RF_METHOD bool gave_exactly(const Scale &scale, double quotient, double value) const {
        return up == down && fma(quotient, scale.divisor, -down) == 0 &&
               (!scale.root || fma(value, value, -quotient) == 0);
    }

    RF_METHOD Bracket negated() const {
        return {-up, -down};
    }

    RF_METHOD DoubleWord widened() const {
        return {down, 0, __dadd_ru(up, -down)};
    }

    RF_METHOD double rough() const {
        return down;
    }

    RF_METHOD rf_ball ball(bool) const {
        return rf_ball_between(0, down, up, false);
    }
};

#endif
