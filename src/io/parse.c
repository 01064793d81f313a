/* Any spelling of a number, to the nearest double: by its first 19 digits where they settle it, and
 * otherwise by strtod. */
#include <float.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "io/scan.h"

enum {
    /* Digits past the 19th are less than 10^-18 of the value: under 19 units of its 64th bit. */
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
    int count = significant_digits(&x, RF_WORD_DIGITS, text, &exponent, &dropped);
    scan_digits(text, text + count, &digits);
    if (!count ||
        rf_round_decimal(digits, exponent, RF_PRODUCT_MARGIN + MARGIN_OF_DROPPED_DIGITS, &value))
        return value;
    count = significant_digits(&x, DECIDING_DIGITS, text, &exponent, &dropped);
    text[count++] = dropped ? '1' : '0';
    text[count++] = 'e';
    *rf_print_integer(text + count, exponent - 1) = '\0';
    return strtod(text, NULL);
}

RF_COLD bool equals_its_digits(decimal x, double value) {
    if (x.count <= RF_WORD_DIGITS)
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
        x.last = scan_digits(whole_end + 1, end, &x.digits);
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
        if (x.count > RF_WORD_DIGITS ||
            (x.digits && !rf_round_decimal(x.digits, x.exponent, RF_PRODUCT_MARGIN, &size)))
            size = round_slowly(x);
        number->rounded = !rf_is_finite(size) || (number->whole && !equals_its_digits(x, size));
    }
    number->value = rf_is_nan(size) ? rf_nan() : rf_from_bits(rf_bits(size) | sign);
    return stop;
}

const char *rf_scan_count(const char *text, const char *end, int64_t *count) {
    const char *at = text;
    for (*count = 0; at < end && rf_is_digit(*at); at++)
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *at - '0', count))
            return NULL;
    return at > text ? at : NULL;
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
