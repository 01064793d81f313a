/* The table of powers of ten, worked out in long integers at first use. */
#include "io/decimal.h"

#include <pthread.h>

rf_power rf_powers[RF_GREATEST_POWER - RF_LEAST_POWER + 1];

/* 2^(32 * 41) / 10^343 still has more than 128 bits, and 2^128 * 10^325 fits. */
enum { DIGITS = 42, GUARD_DIGITS = 4 };

static rf_power leading_bits(const uint32_t digit[DIGITS]) {
    int top = DIGITS - 1;
    while (digit[top] == 0)
        top--;
    const int shift = rf_leading_zeros(digit[top]) - 32;
    uint64_t word[4];
    for (int k = 0; k < 4; k++)
        word[k] = ((uint64_t)digit[top - k] << 32 | digit[top - k - 1]) << shift >> 32;
    return (rf_power){word[0] << 32 | word[1], word[2] << 32 | word[3]};
}

static void fill_powers(void) {
    uint32_t rising[DIGITS] = {[GUARD_DIGITS] = 1}, falling[DIGITS] = {[DIGITS - 1] = 1};
    for (int k = 0; k <= RF_GREATEST_POWER; k++) {
        rf_powers[k - RF_LEAST_POWER] = leading_bits(rising);
        uint64_t carry = 0;
        for (int d = 0; d < DIGITS; d++, carry >>= 32) {
            carry += (uint64_t)rising[d] * 10;
            rising[d] = (uint32_t)carry;
        }
    }
    /* Rounding down at each division is the same as rounding down once. */
    for (int k = -1; k >= RF_LEAST_POWER; k--) {
        uint64_t rest = 0;
        for (int d = DIGITS - 1; d >= 0; d--, rest %= 10) {
            rest = rest << 32 | falling[d];
            falling[d] = (uint32_t)(rest / 10);
        }
        rf_powers[k - RF_LEAST_POWER] = leading_bits(falling);
    }
}

void rf_decimal_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, fill_powers);
}
