/* The fewest digits that read back to the same bits, by Giulietti's Schubfach method.
 *
 * The numbers that round to a float form an interval. Scaled by the power of ten that makes it
 * between 1 and 10 wide, it holds at most one multiple of 10, and at least one of the two integers
 * beside the float. The first is the answer if it is there, else the nearer of the others. */
#include "exact/round.h"
#include "io/decimal.h"

enum { MOST_DIGITS = 20 };

/* Whole numbers below this are written in full. */
static const double full_limit = 1e15;

/* The shortest digits of this f32, 7.038531e-26, are the only ones that give another f32 when they
 * are read by way of f64, as most readers do. It gets one digit more. */
static const float twice_rounded = 7.0385307e-26F;
enum { TWICE_ROUNDED_DIGITS = 70385307, TWICE_ROUNDED_EXPONENT = -33 };

/* x * power / 2^128, with the last bit set if it is not whole. With the power rounded up, the
 * method's proof shows that the error of the table never changes this. */
RF_INLINE uint64_t scale(rf_power power, uint64_t x) {
    const uint64_t carried = rf_multiply_high(power.low, x), fraction = power.high * x + carried;
    return (rf_multiply_high(power.high, x) + (fraction < carried)) | (fraction > 1);
}

/* For a finite size > 0. The result, times 10^*exponent, may end in zeros. */
RF_INLINE uint64_t shortest_digits(double size, rf_type type, int *exponent) {
    const rf_format format = rf_format_of(type);
    const uint64_t bits = type == RF_F64 ? rf_bits(size) : rf_bits32((float)size);
    const uint64_t hidden = (uint64_t)1 << format.fraction_bits, fraction = bits & (hidden - 1);
    const int field = (int)(bits >> format.fraction_bits);
    const uint64_t mantissa = field ? fraction | hidden : fraction, odd = mantissa & 1;
    const int binary = format.least_exponent + (field ? field - 1 : 0);
    const bool narrow_below = fraction == 0 && field > 1;

    /* floor(log10(the interval's width)), which is 2^binary or 3/4 of it. */
    const int k = (binary * 1262611 - (narrow_below ? 524031 : 0)) >> 22;
    const int shift = binary + rf_log2_of_power(-k) + 1;
    rf_power power = rf_powers[-k - RF_LEAST_POWER];
    power.low++; /* no entry ends in 64 ones */

    /* In quarters. The ends belong to an even mantissa only. */
    const uint64_t low = scale(power, (4 * mantissa - 2 + narrow_below) << shift) + odd;
    const uint64_t middle = scale(power, 4 * mantissa << shift);
    const uint64_t high = scale(power, (4 * mantissa + 2) << shift) - odd;

    const uint64_t units = middle / 4, tens = units / 10;
    const bool ten_below = low <= 40 * tens, ten_above = 40 * tens + 40 <= high;
    const bool below = low <= 4 * units, above = 4 * units + 4 <= high;
    const bool nearer_above = (middle & 3) + (units & 1) > 2;
    *exponent = k;
    if (ten_below != ten_above)
        return 10 * (tens + ten_above);
    return units + (below != above ? above : nearer_above);
}

/* Eight digits, leading zeros included: x is split into fours, pairs and digits, side by side. */
RF_INLINE void put_eight(char *text, uint64_t x) {
    const uint64_t fours = x / 10000 | x % 10000 << 32;
    const uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
    const uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
    const uint64_t tens = (pairs * 103 >> 10) & 0x000f000f000f000f;
    const uint64_t word = (tens | (pairs - 10 * tens) << 8) + 0x3030303030303030;
    memcpy(text, &word, sizeof word);
}

/* Writes x so that it ends at `end`, with up to 24 bytes before that. Returns its first digit. */
RF_INLINE char *put_digits(char *end, uint64_t x) {
    for (; x >= 100000000; x /= 100000000) {
        end -= 8;
        put_eight(end, x % 100000000);
    }
    put_eight(end - 8, x);
    uint64_t word;
    memcpy(&word, end - 8, sizeof word);
    return end - 8 + rf_trailing_zeros((word & 0x0f0f0f0f0f0f0f0f) | (uint64_t)1 << 56) / 8;
}

char *rf_print_integer(char *text, int64_t value) {
    char room[24 + MOST_DIGITS], *end = room + 24;
    *text = '-';
    text += value < 0;
    const char *first = put_digits(end, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
    memcpy(text, first, MOST_DIGITS);
    return text + (end - first);
}

/* `point` digits stand before the decimal point. Copies have a fixed length, for speed. */
RF_INLINE char *lay_out(char *text, const char *digits, int count, int point) {
    if (point <= 0 && point > -4) {
        memset(text, '0', 8);
        text[1] = '.';
        memcpy(text + 2 - point, digits, MOST_DIGITS);
        return text + 2 - point + count;
    }
    const bool plain = point > 0 && point < count;
    const int before = plain ? point : 1;
    memcpy(text, digits, MOST_DIGITS);
    text[before] = '.';
    memcpy(text + before + 1, digits + before, MOST_DIGITS);
    text += count + (count > 1);
    if (plain)
        return text;
    const int power = point > 0 ? point - 1 : 1 - point;
    *text++ = 'e';
    *text++ = point > 0 ? '+' : '-';
    if (power >= 100)
        *text++ = (char)('0' + power / 100);
    *text++ = (char)('0' + power / 10 % 10);
    *text++ = (char)('0' + power % 10);
    return text;
}

char *rf_print_number(char *text, double value, rf_type type) {
    if (rf_is_nan(value))
        return mempcpy(text, "nan", 3);
    *text = '-';
    text += rf_bits(value) >> 63;
    const double size = fabs(value);
    if (size < full_limit && size == (double)(int64_t)size)
        return rf_print_integer(text, (int64_t)size);
    if (!rf_is_finite(size))
        return mempcpy(text, "inf", 3);

    int exponent = TWICE_ROUNDED_EXPONENT;
    uint64_t digits = TWICE_ROUNDED_DIGITS;
    if (type == RF_F64 || size != (double)twice_rounded)
        digits = shortest_digits(size, type, &exponent);
    char room[24 + MOST_DIGITS], *end = room + 24;
    const char *first = put_digits(end, digits);
    const int point = (int)(end - first) + exponent;
    while (end[-1] == '0')
        end--;
    return lay_out(text, first, (int)(end - first), point);
}

int rf_format_number(double value, rf_type type, char text[RF_NUMBER_ROOM]) {
    rf_decimal_start();
    char *end = rf_print_number(text, type == RF_F64 ? value : (double)(float)value, type);
    *end = '\0';
    return (int)(end - text);
}
