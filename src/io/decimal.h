/* Between decimal text and binary numbers, correctly rounded and whatever the locale. */
#ifndef RF_IO_DECIMAL_H
#define RF_IO_DECIMAL_H

#include "exact/portable.h"
#include "io/io.h"

/* ---- Powers of ten --------------------------------------------------------------------------- */

enum { RF_LEAST_POWER = -343, RF_GREATEST_POWER = 324 };

/* The leading 128 bits of a power of ten, rounded down. */
typedef struct rf_power {
    uint64_t high, low;
} rf_power;

extern rf_power rf_powers[RF_GREATEST_POWER - RF_LEAST_POWER + 1];

/* Fills rf_powers. Call it before any function below. */
void rf_decimal_start(void);

/* floor(log2(10^k)), for |k| <= 1233. */
RF_INLINE int rf_log2_of_power(int k) {
    return (k * 1741647) >> 19;
}

/* ---- Parsing --------------------------------------------------------------------------------- */

typedef struct rf_number {
    double value;
    bool whole;   /* written as an integer */
    bool rounded; /* an integer that `value` does not equal, or a finite number that overflowed */
} rf_number;

RF_INLINE bool rf_is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Reads the number that starts at `text`, with `mark` before its fraction: decimal, hexadecimal as
 * printf's %a writes it, inf or nan. Returns where it ends, or NULL if there is none. */
const char *rf_scan_number(const char *text, const char *end, char mark, rf_number *number);

/* Reads digits alone. NULL if there are none, or they exceed INT64_MAX. */
RF_INLINE const char *rf_scan_count(const char *text, const char *end, int64_t *count) {
    const char *at = text;
    int64_t value = 0;
    for (; at < end && rf_is_digit(*at); at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *at - '0', &value))
            return NULL;
    *count = value;
    return at > text ? at : NULL;
}

/* ---- Printing -------------------------------------------------------------------------------- */

/* The longest text of a number or an integer, with one character after it. */
enum { RF_PRINTED_SIZE = sizeof "-1.2345678901234567e-308" };

/* Each needs RF_NUMBER_ROOM bytes, writes no NUL, and returns the end of its text. */
char *rf_print_number(char *text, double value, rf_type type);
char *rf_print_integer(char *text, int64_t value);

#endif
