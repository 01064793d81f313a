/* A fixed-point number wide enough for any sum of products of doubles: a Kulisch accumulator.
 *
 * Limb k counts units of 2^(32 k + RF_FIXED_EXPONENT). A term is cut into 32-bit digits that are
 * added to 64-bit limbs, so carries can wait, and additions commute: any order, atomics included,
 * and any merging of partial sums gives the same number. */
#ifndef RF_EXACT_FIXED_H
#define RF_EXACT_FIXED_H

#include "exact/portable.h"

enum {
    /* The smallest product is 2^-2148; this is the next multiple of 32. */
    RF_FIXED_EXPONENT = -2176,
    /* Products stay below 2^2048 (limb 132). Four more limbs hold 2^63 of them, and the sign. */
    RF_LIMBS = 136,
    /* A carried limb is below 2^32, and each term adds less than 2^32 to it. An element brings at
     * most four terms, so this many elements may be added between carries with 2^62 not reached. */
    RF_CARRY_INTERVAL = 1 << 27
};

typedef struct rf_fixed {
    int64_t limb[RF_LIMBS];
} rf_fixed;

/* A finite double is (negative ? -1 : 1) * mantissa * 2^exponent. */
typedef struct rf_unpacked {
    uint64_t mantissa;
    int exponent;
    bool negative;
} rf_unpacked;

RF_INLINE rf_unpacked rf_unpack(double x) {
    const uint64_t bits = rf_bits(x), hidden = (uint64_t)1 << 52;
    const int field = (int)(bits >> 52 & 0x7ff);
    const rf_unpacked parts = {(bits & (hidden - 1)) | (field ? hidden : 0),
                               (field ? field : 1) - 1075, bits >> 63 != 0};
    return parts;
}

/* On a GPU the addition is atomic, so threads may share a number in shared or global memory. */
RF_INLINE void rf_limb_add(int64_t *limb, int64_t amount) {
#ifdef __CUDACC__
    if (amount)
        atomicAdd((unsigned long long *)limb, (unsigned long long)amount);
#else
    *limb += amount;
#endif
}

RF_INLINE void rf_digit_add(int64_t *limb, uint64_t digit, bool negative) {
    const int64_t amount = (int64_t)(digit & 0xffffffff), flip = -(int64_t)negative;
    rf_limb_add(limb, (amount ^ flip) - flip);
}

/* Adds x * 2^scale for a finite x. The scale must keep the term within the range of products. */
RF_INLINE void rf_fixed_add_scaled(rf_fixed *sum, double x, int scale) {
    const rf_unpacked term = rf_unpack(x);
    const int position = term.exponent + scale - RF_FIXED_EXPONENT, shift = position & 31;
    int64_t *limb = sum->limb + (position >> 5);
    const uint64_t upper = term.mantissa >> (32 - shift);
    rf_digit_add(limb, term.mantissa << shift, term.negative);
    rf_digit_add(limb + 1, upper, term.negative);
    rf_digit_add(limb + 2, upper >> 32, term.negative);
}

RF_INLINE void rf_fixed_add(rf_fixed *sum, double x) {
    rf_fixed_add_scaled(sum, x, 0);
}

/* Adds x * y * 2^scale for finite x and y, and a scale of 0 or 1. */
RF_INLINE void rf_fixed_add_product(rf_fixed *sum, double x, double y, int scale) {
    if (x == 0 || y == 0)
        return;
    const rf_unpacked a = rf_unpack(x), b = rf_unpack(y);
    const uint64_t low = a.mantissa * b.mantissa, high = rf_multiply_high(a.mantissa, b.mantissa);
    const int position = a.exponent + b.exponent + scale - RF_FIXED_EXPONENT, shift = position & 31;
    const bool negative = a.negative != b.negative;
    int64_t *limb = sum->limb + (position >> 5);
    const uint64_t middle = low >> (32 - shift) | high << 32 << shift, upper = high >> (32 - shift);
    rf_digit_add(limb, low << shift, negative);
    rf_digit_add(limb + 1, middle, negative);
    rf_digit_add(limb + 2, middle >> 32, negative);
    rf_digit_add(limb + 3, upper, negative);
    rf_digit_add(limb + 4, upper >> 32, negative);
}

/* Leaves every limb but the last, which keeps the sign, within 0..2^32 - 1. One thread only. */
RF_COLD void rf_fixed_carry(rf_fixed *sum) {
    int64_t carry = 0;
    for (int k = 0; k < RF_LIMBS - 1; k++) {
        carry += sum->limb[k];
        sum->limb[k] = carry & 0xffffffff;
        carry >>= 32;
    }
    sum->limb[RF_LIMBS - 1] += carry;
}

#endif
