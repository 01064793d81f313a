/* The few multiprecision operations that the final rounding needs. The caller supplies the digits'
 * memory, so that a GPU can keep them in shared memory and needs no large stack. */
#ifndef RF_EXACT_NATURAL_H
#define RF_EXACT_NATURAL_H

#include "exact/fixed.h"

/* The sum of digit[k] * 2^(32 (k + shift)). The top digit is not zero; zero has no digits. */
typedef struct rf_natural {
    const uint32_t *digit;
    int length, shift;
} rf_natural;

RF_INLINE rf_natural rf_natural_trim(const uint32_t *digit, int length, int shift) {
    while (length > 0 && digit[length - 1] == 0)
        length--;
    for (; length > 0 && digit[0] == 0; length--, shift++)
        digit++;
    const rf_natural trimmed = {digit, length, shift};
    return trimmed;
}

/* The digit that counts units of 2^(32 place). */
RF_INLINE uint32_t rf_natural_digit(rf_natural x, int place) {
    return place >= x.shift && place < x.shift + x.length ? x.digit[place - x.shift] : 0;
}

/* value * 2^exponent, in 3 digits of room. */
RF_INLINE rf_natural rf_natural_of(uint64_t value, int exponent, uint32_t *room) {
    const int shift = exponent & 31;
    const uint64_t upper = value >> 1 >> (31 - shift);
    room[0] = (uint32_t)(value << shift);
    room[1] = (uint32_t)upper;
    room[2] = (uint32_t)(upper >> 32);
    return rf_natural_trim(room, 3, (exponent - shift) / 32);
}

/* The magnitude of a fixed-point number, carried or not, in RF_LIMBS + 1 digits of room. */
RF_COLD rf_natural rf_natural_of_fixed(const rf_fixed *sum, uint32_t *room, bool *negative) {
    int first = 0, end = RF_LIMBS, length = 0;
    while (first < end && sum->limb[first] == 0)
        first++;
    while (first < end && sum->limb[end - 1] == 0)
        end--;
    int64_t carry = 0;
    for (int k = first; k < end; k++, carry >>= 32) {
        carry += sum->limb[k];
        room[length++] = (uint32_t)carry;
    }
    room[length++] = (uint32_t)carry;
    *negative = carry < 0;
    if (*negative) {
        uint64_t next = 1;
        for (int k = 0; k < length; k++, next >>= 32) {
            next += (uint32_t)~room[k];
            room[k] = (uint32_t)next;
        }
    }
    return rf_natural_trim(room, length, first + RF_FIXED_EXPONENT / 32);
}

/* a * b, in a.length + b.length digits of room. */
RF_COLD rf_natural rf_natural_multiply(rf_natural a, rf_natural b, uint32_t *room) {
    for (int j = 0; j < b.length; j++)
        room[j] = 0;
    for (int i = 0; i < a.length; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < b.length; j++, carry >>= 32) {
            carry += (uint64_t)a.digit[i] * b.digit[j] + room[i + j];
            room[i + j] = (uint32_t)carry;
        }
        room[i + b.length] = (uint32_t)carry;
    }
    return rf_natural_trim(room, a.length + b.length, a.shift + b.shift);
}

/* a - b for a >= b > 0, in room for the digits from the lowest of either to the highest of a. */
RF_COLD rf_natural rf_natural_subtract(rf_natural a, rf_natural b, uint32_t *room) {
    const int first = a.shift < b.shift ? a.shift : b.shift, length = a.shift + a.length - first;
    int64_t borrow = 0;
    for (int k = 0; k < length; k++, borrow >>= 32) {
        borrow += (int64_t)rf_natural_digit(a, first + k) - rf_natural_digit(b, first + k);
        room[k] = (uint32_t)borrow;
    }
    return rf_natural_trim(room, length, first);
}

/* The sign of a - b, for a and b that are not zero. */
RF_COLD int rf_natural_compare(rf_natural a, rf_natural b) {
    if (a.shift + a.length != b.shift + b.length)
        return a.shift + a.length > b.shift + b.length ? 1 : -1;
    for (int i = a.length - 1, j = b.length - 1; i >= 0 && j >= 0; i--, j--)
        if (a.digit[i] != b.digit[j])
            return a.digit[i] > b.digit[j] ? 1 : -1;
    return (a.length > b.length) - (a.length < b.length); /* the lowest digit is not zero */
}

/* x > 0 is the result times 2^*exponent, plus less than one unit. The result's top bit is set. */
RF_INLINE uint64_t rf_natural_top(rf_natural x, int *exponent, bool *inexact) {
    const int top = x.shift + x.length - 1;
    const uint64_t upper = (uint64_t)rf_natural_digit(x, top) << 32 | rf_natural_digit(x, top - 1);
    const int spare = rf_leading_zeros(upper);
    const uint64_t third = (uint64_t)rf_natural_digit(x, top - 2) << spare;
    *exponent = 32 * (top - 1) - spare;
    *inexact = (uint32_t)third != 0 || x.length > 3;
    return upper << spare | third >> 32;
}

#endif
