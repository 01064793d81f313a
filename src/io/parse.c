/* Text to the nearest double: a fast path with a proof, and strtod for what that leaves open.
 *
 * The first 19 digits, times the leading 64 bits of the power of ten, give the leading 64 bits of
 * the value, too low by less than a known margin. Unless a midpoint between two doubles lies within
 * the margin, they settle the rounding. (The idea is Eisel and Lemire's.) */
#include <float.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "io/decimal.h"

enum {
    WORD_DIGITS = 19, /* always fit in 64 bits */
    /* In units of the last of 64 bits. Cutting the power and cutting the product lose less than 1
     * each, which normalising may double. Dropped digits are under 10^-18 of 2^64, or 19 more. */
    MARGIN = 4,
    MARGIN_OF_DROPPED_DIGITS = 19,
    /* No midpoint between doubles has more digits; later ones matter only by being nonzero. */
    DECIDING_DIGITS = 770,
    EXPONENT_CAP = 1 << 30
};

/* digits * 10^exponent, with the text of the digits (and their mark) in [first, last). */
typedef struct decimal {
    uint64_t digits;
    int64_t exponent;
    const char *first, *last;
    int64_t count; /* of the digits in the text */
} decimal;

/* Appends digits to *value, wrapping around if there are too many. */
RF_INLINE const char *scan_digits(const char *at, const char *end, uint64_t *value) {
    uint64_t sum = *value;
    for (; at < end && rf_is_digit(*at); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    *value = sum;
    return at;
}

/* The same, eight at a time: neighbours are joined into pairs, then fours, then one number. */
RF_INLINE const char *scan_many_digits(const char *at, const char *end, uint64_t *value) {
    const uint64_t ones = 0x0101010101010101;
    for (uint64_t word; end - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        if (((word + 0x46 * ones) | (word - '0' * ones)) & 0x80 * ones)
            break;
        word -= '0' * ones;
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *value = *value * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    return scan_digits(at, end, value);
}

/* Fortran's D counts only before a sign, so that a name such as 1D5 stays text. */
RF_INLINE const char *scan_exponent(const char *at, const char *end, int64_t *exponent) {
    if (end - at < 2 || ((*at | 0x20) != 'e' && (*at | 0x20) != 'd'))
        return at;
    const bool has_sign = at[1] == '-' || at[1] == '+';
    const char *digit = at + 1 + has_sign;
    if (digit == end || !rf_is_digit(*digit) || ((*at | 0x20) == 'd' && !has_sign))
        return at;
    int64_t size = 0;
    for (; digit < end && rf_is_digit(*digit); digit++)
        size = rf_min(size * 10 + (*digit - '0'), EXPONENT_CAP);
    *exponent += at[1] == '-' ? -size : size;
    return digit;
}

/* False if the rounding is in doubt, or the result is not a normal number. digits > 0. */
RF_INLINE bool round_quickly(uint64_t digits, int64_t exponent, uint64_t margin, double *value) {
    if (exponent < RF_LEAST_POWER || exponent > RF_GREATEST_POWER)
        return false;
    const int zeros = rf_leading_zeros(digits);
    uint64_t top = rf_multiply_high(digits << zeros, rf_powers[exponent - RF_LEAST_POWER].high);
    const int short_by = top >> 63 ? 0 : 1;
    top <<= short_by;
    const int field = rf_log2_of_power((int)exponent) + 64 - zeros - short_by + 1023;
    const uint64_t below_midpoint = 0x400 - (top & 0x7ff);
    if (below_midpoint <= margin || field < 1 || field > 2045)
        return false;
    *value = rf_from_bits(((uint64_t)(field - 1) << 52) + (top >> 11) + (top >> 10 & 1));
    return true;
}

/* Copies up to `room` digits without leading zeros, and adjusts the exponent for those left out. */
static int significant_digits(const decimal *x, int room, char *out, int64_t *exponent,
                              bool *dropped) {
    int count = 0;
    *exponent = x->exponent;
    *dropped = false;
    for (const char *at = x->first; at < x->last; at++) {
        if (!rf_is_digit(*at) || (count == 0 && *at == '0'))
            continue;
        if (count < room) {
            out[count++] = *at;
        } else {
            ++*exponent;
            *dropped |= *at != '0';
        }
    }
    return count;
}

/* strtod is given no decimal mark, so the locale plays no part. */
RF_COLD double round_slowly(decimal x) {
    char text[DECIDING_DIGITS + RF_NUMBER_ROOM];
    int64_t exponent;
    bool dropped;
    uint64_t digits = 0;
    double value = 0;
    int count = significant_digits(&x, WORD_DIGITS, text, &exponent, &dropped);
    scan_digits(text, text + count, &digits);
    if (!count || round_quickly(digits, exponent, MARGIN + MARGIN_OF_DROPPED_DIGITS, &value))
        return value;
    count = significant_digits(&x, DECIDING_DIGITS, text, &exponent, &dropped);
    text[count++] = dropped ? '1' : '0';
    text[count++] = 'e';
    *rf_print_integer(text + count, exponent - 1) = '\0';
    return strtod(text, NULL);
}

RF_COLD bool equals_its_digits(decimal x, double value) {
    if (x.count <= WORD_DIGITS)
        return (uint64_t)value == x.digits;
    while (x.first < x.last - 1 && *x.first == '0')
        x.first++;
    char text[DBL_MAX_10_EXP + 2];
    const int length = snprintf(text, sizeof text, "%.0f", value);
    return length == x.last - x.first && memcmp(text, x.first, (size_t)length) == 0;
}

RF_COLD const char *scan_word(const char *at, const char *end, double *value) {
    static const char *const words[] = {"infinity", "inf", "nan(ind)", "nan"};
    for (size_t w = 0; w < sizeof words / sizeof *words; w++) {
        const size_t length = strlen(words[w]);
        if ((size_t)(end - at) >= length && strncasecmp(at, words[w], length) == 0) {
            *value = words[w][0] == 'i' ? rf_infinity() : rf_nan();
            return at + length;
        }
    }
    return NULL;
}

/* The exponent is required, so that an address or a colour such as 0x1f stays text. */
RF_COLD const char *scan_hexadecimal(const char *at, const char *end, double *value) {
    char text[RF_NUMBER_ROOM] = {0}, *stop;
    memcpy(text, at, (size_t)rf_min(end - at, RF_NUMBER_ROOM - 1));
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NULL;
    *value = strtod_l(text, &stop, plain);
    freelocale(plain);
    *stop = '\0';
    return strpbrk(text, "pP") ? at + (stop - text) : NULL;
}

const char *rf_scan_number(const char *text, const char *end, char mark, rf_number *number) {
    if (text == end)
        return NULL;
    const uint64_t sign = (uint64_t)(*text == '-') << 63;
    decimal x = {.first = text + ((*text == '-') | (*text == '+'))};
    const char *whole_end = x.last = scan_digits(x.first, end, &x.digits);
    x.count = whole_end - x.first;
    if (whole_end < end && *whole_end == mark) {
        x.last = scan_many_digits(whole_end + 1, end, &x.digits);
        x.exponent = whole_end + 1 - x.last;
        x.count -= x.exponent;
        if (mark == ',' && x.exponent == 0)
            x.last = whole_end; /* "1," is a number and a comma */
    }
    const char *stop = scan_exponent(x.last, end, &x.exponent);
    double size = 0;
    *number = (rf_number){.whole = stop == whole_end && x.count > 0};
    if (x.count == 0) {
        stop = scan_word(x.first, end, &size);
    } else if (number->whole && x.count <= DBL_DIG) {
        size = (double)(int64_t)x.digits;
        if (x.digits == 0 && stop < end && (*stop | 0x20) == 'x') {
            stop = scan_hexadecimal(x.first, end, &size);
            *number = (rf_number){.rounded = !rf_is_finite(size)};
        }
    } else {
        if (x.count > WORD_DIGITS ||
            (x.digits && !round_quickly(x.digits, x.exponent, MARGIN, &size)))
            size = round_slowly(x);
        number->rounded = !rf_is_finite(size) || (number->whole && !equals_its_digits(x, size));
    }
    number->value = rf_is_nan(size) ? rf_nan() : rf_from_bits(rf_bits(size) | sign);
    return stop;
}

bool rf_parse_number(const char *text, double *value) {
    rf_decimal_start();
    rf_number number;
    const char *end = text + strlen(text);
    if (rf_scan_number(text, end, '.', &number) != end)
        return false;
    *value = number.value;
    return true;
}
