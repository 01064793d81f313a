/* The number type that the fast paths' proofs are written for: one double, or a vector of them.
 *
 * A SIMD header that is included first defines RF_LANES and its own forms of the names in the first
 * part. Operators work on both kinds. Masks are combined with & and |, and negated with == 0. */
#ifndef RF_EXACT_LANE_H
#define RF_EXACT_LANE_H

#include "exact/portable.h"

#ifndef RF_LANES

typedef double rf_lane;
typedef int rf_lane_mask;

RF_INLINE rf_lane rf_splat(double x) {
    return x;
}

RF_INLINE rf_lane rf_fma(rf_lane a, rf_lane b, rf_lane c) {
    return fma(a, b, c);
}

/* Fused where that is one instruction. */
RF_INLINE rf_lane rf_multiply_add(rf_lane a, rf_lane b, rf_lane c) {
#ifdef __CUDACC__
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

RF_INLINE rf_lane rf_sqrt(rf_lane x) {
    return sqrt(x);
}

RF_INLINE rf_lane rf_abs(rf_lane x) {
    return fabs(x);
}

RF_INLINE rf_lane rf_select(rf_lane_mask mask, rf_lane yes, rf_lane no) {
    return mask ? yes : no;
}

/* Rounded to f32 and widened again. */
RF_INLINE rf_lane rf_narrow(rf_lane x) {
    return (double)(float)x;
}

RF_INLINE rf_lane rf_clear_lowest_bit(rf_lane x) {
    return rf_from_bits(rf_bits(x) & (rf_bits(x) - 1));
}

/* Moves x one place toward zero where the first mask holds, then sets its last bit where the second
 * does. */
RF_INLINE rf_lane rf_make_odd(rf_lane x, rf_lane_mask inward, rf_lane_mask odd) {
    return rf_from_bits((rf_bits(x) - (inward != 0)) | (odd != 0));
}

#else

RF_INLINE rf_lane rf_make_odd(rf_lane x, rf_lane_mask inward, rf_lane_mask odd) {
    return (rf_lane)(((rf_lane_mask)x + inward) | (odd & 1));
}

/* For x >= 0. */
RF_INLINE rf_lane rf_clear_lowest_bit(rf_lane x) {
    return (rf_lane)((rf_lane_mask)x & ((rf_lane_mask)x - 1));
}

#endif

/* `amount` where the mask holds, else 0. */
RF_INLINE rf_lane rf_only_if(rf_lane_mask mask, rf_lane amount) {
    return rf_select(mask, amount, rf_splat(0));
}

RF_INLINE rf_lane rf_lesser(rf_lane a, rf_lane b) {
    return rf_select(a < b, a, b);
}

/* The largest power of two that divides a finite x; infinity for 0. */
RF_INLINE rf_lane rf_grain(rf_lane x) {
    /* If the fraction is zero, the cleared bit is the exponent's, which at least halves x. */
    const rf_lane size = rf_abs(x), rest = rf_clear_lowest_bit(size);
    const rf_lane grain = rf_select(rest + rest > size, size - rest, size);
    return rf_select(size == 0.0, rf_splat(rf_infinity()), grain);
}

#endif
