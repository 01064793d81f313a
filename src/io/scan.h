/* Reading numbers from text. On x86-64, with its SSE2, the usual spellings are read here, 16
 * characters at a time and with few branches, since their lengths cannot be predicted. parse.c
 * reads all others. */
#ifndef RF_IO_SCAN_H
#define RF_IO_SCAN_H

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "io/decimal.h"
#include "io/remark.h"

typedef struct rf_number {
    double value;
    bool whole;   /* written as an integer */
    bool rounded; /* an integer that `value` does not equal, or a finite number that overflowed */
} rf_number;

/* Reads the number that starts at `text`, with `mark` before its fraction: decimal, hexadecimal as
 * printf's %a writes it, inf or nan. Returns where it ends, or NULL if there is none. */
const char *rf_scan_number(const char *text, const char *end, char mark, rf_number *number);

/* Reads digits alone. NULL if there are none, or they exceed INT64_MAX. */
const char *rf_scan_count(const char *text, const char *end, int64_t *count);

enum {
    RF_WORD_DIGITS = 19, /* always fit in 64 bits */
    /* In units of the last of 64 bits. Cutting the power of ten and cutting the product each lose
     * less than 1, which normalising may double. */
    RF_PRODUCT_MARGIN = 4
};

/* Rounds digits * 10^exponent, for digits > 0, after Eisel and Lemire. The digits times the leading
 * 64 bits of the power give the leading 64 bits of the value, too low by less than `margin`. That
 * settles the rounding unless a midpoint between two doubles lies within the margin. False then,
 * and if the result is not a normal number. */
RF_INLINE bool rf_round_decimal(uint64_t digits, int64_t exponent, uint64_t margin, double *value) {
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

/* The readers below look this far on each side of a number's start. */
enum { RF_SCAN_REACH = 40 };

#ifdef __x86_64__
RF_INLINE __m128i rf_load_text(const void *text) {
    return _mm_loadu_si128((const __m128i *)text);
}

/* A bit for each of 16 characters that is a digit. Adding moves '0' to the lowest signed byte. */
RF_INLINE uint64_t rf_digit_bits(const char *text) {
    const __m128i moved = _mm_add_epi8(rf_load_text(text), _mm_set1_epi8(0x80 - '0'));
    return (uint64_t)(unsigned)_mm_movemask_epi8(_mm_cmplt_epi8(moved, _mm_set1_epi8(-128 + 10)));
}

/* Selects the last `count` of 16 bytes, for -16 <= count <= 32. */
RF_INLINE __m128i rf_last_bytes(int64_t count) {
    static const int64_t steps[8] = {0, 0, 0, 0, -1, -1, -1, -1};
    return rf_load_text((const char *)steps + 16 + count);
}

/* The value of the last `count` digits in a vector: neighbours are joined into pairs, fours and
 * eights. */
RF_INLINE uint64_t rf_join_digits(__m128i text, int64_t count) {
    __m128i x = _mm_and_si128(_mm_sub_epi8(text, _mm_set1_epi8('0')), rf_last_bytes(count));
    x = _mm_srli_epi16(_mm_mullo_epi16(x, _mm_set1_epi16(10 << 8 | 1)), 8);
    x = _mm_madd_epi16(x, _mm_set1_epi32(1 << 16 | 100));
    x = _mm_madd_epi16(_mm_packs_epi32(x, x), _mm_set1_epi32(1 << 16 | 10000));
    const uint64_t eights = (uint64_t)_mm_cvtsi128_si64(x);
    return (eights & 0xffffffff) * 100000000 + (eights >> 32);
}

/* The 16 characters before `end`, without the decimal mark that `fraction` digits follow. */
RF_INLINE __m128i rf_without_mark(const char *end, int64_t fraction) {
    const __m128i after = rf_last_bytes(fraction);
    return _mm_or_si128(_mm_and_si128(after, rf_load_text(end - 16)),
                        _mm_andnot_si128(after, rf_load_text(end - 17)));
}

RF_INLINE const char *rf_scan_usual_count(const char *at, int64_t *count) {
    const int length = __builtin_ctzll(~rf_digit_bits(at));
    *count = (int64_t)rf_join_digits(rf_load_text(at + length - 16), length);
    return length % 16 ? at + length : NULL;
}

/* Adds the exponent of one or two digits whose letter is at `at`. */
RF_INLINE const char *rf_scan_usual_exponent(const char *at, int64_t *exponent) {
    const char *digit = at + 1 + ((at[1] == '-') | (at[1] == '+'));
    if ((*at | 0x20) != 'e' || !rf_is_digit(*digit))
        return NULL;
    int64_t size = *digit++ - '0';
    if (rf_is_digit(*digit))
        size = 10 * size + (*digit++ - '0');
    *exponent += at[1] == '-' ? -size : size;
    return rf_is_digit(*digit) ? NULL : digit;
}

RF_INLINE const char *rf_scan_usual_number(const char *at, char mark, rf_number *number) {
    /* Whether a number has 16 digits or 17 is hard to predict, so both count as many. */
    enum { FEW_DIGITS = 12, MOST_DIGITS = 30 };
    const uint64_t negative = *at == '-';
    const uint64_t others = ~(rf_digit_bits(at) | rf_digit_bits(at + 16) << 16) >> negative;
    const int64_t whole = __builtin_ctzll(others);
    at += (int64_t)negative + whole;
    if (whole == 0 || whole > 15)
        return NULL;
    uint64_t digits;
    int64_t exponent = 0;
    number->whole = *at != mark;
    if (number->whole) {
        digits = rf_join_digits(rf_load_text(at - 16), whole);
    } else {
        const int64_t fraction = __builtin_ctzll(others >> whole >> 1), count = whole + fraction;
        if (fraction == 0 || count >= MOST_DIGITS)
            return NULL;
        at += 1 + fraction;
        exponent = -fraction;
        digits = rf_join_digits(rf_without_mark(at, fraction), count);
        if (count > FEW_DIGITS) {
            const uint64_t upper =
                rf_join_digits(rf_without_mark(at - 16, fraction - 16), count - 16);
            if (upper >= 1000)
                return NULL;
            digits += upper * 10000000000000000;
        }
    }
    if (*at >= 'A') {
        at = rf_scan_usual_exponent(at, &exponent);
        number->whole = false;
    }
    double size = 0;
    if (number->whole)
        size = (double)(int64_t)digits;
    else if (digits && !rf_round_decimal(digits, exponent, RF_PRODUCT_MARGIN, &size))
        return NULL;
    number->value = rf_from_bits(rf_bits(size) | negative << 63);
    number->rounded = false;
    return at;
}
#else
#define rf_scan_usual_count(at, count) NULL
#define rf_scan_usual_number(at, mark, number) NULL
#endif

RF_INLINE bool rf_is_deep_in(rf_span text, const char *at) {
    return at - text.start >= RF_SCAN_REACH && text.end - at >= RF_SCAN_REACH;
}

/* The same as rf_scan_number and rf_scan_count, for inner loops. All of `text` may be looked at. */
RF_INLINE const char *rf_scan_number_in(rf_span text, const char *at, char mark,
                                        rf_number *number) {
    const char *stop = rf_is_deep_in(text, at) ? rf_scan_usual_number(at, mark, number) : NULL;
    if (stop)
        return stop;
    rf_number unusual = {0}; /* so that `number` can stay in registers */
    stop = rf_scan_number(at, text.end, mark, &unusual);
    *number = unusual;
    return stop;
}

RF_INLINE const char *rf_scan_count_in(rf_span text, const char *at, int64_t *count) {
    const char *stop = rf_is_deep_in(text, at) ? rf_scan_usual_count(at, count) : NULL;
    if (stop)
        return stop;
    int64_t unusual;
    stop = rf_scan_count(at, text.end, &unusual);
    *count = unusual;
    return stop;
}

#endif
