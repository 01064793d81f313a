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

/* Fills rf_powers. Call it before any number is parsed or printed. */
void rf_decimal_start(void);

/* floor(log2(10^k)), for |k| <= 1233. */
RF_INLINE int rf_log2_of_power(int k) {
    return (k * 1741647) >> 19;
}

RF_INLINE bool rf_is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* ---- Printing -------------------------------------------------------------------------------- */

/* The longest text of a number or an integer, with one character after it. */
enum { RF_PRINTED_SIZE = sizeof "-1.2345678901234567e-308" };

/* Each needs RF_NUMBER_ROOM bytes, writes no NUL, and returns the end of its text. */
char *rf_print_number(char *text, double value, rf_type type);
char *rf_print_integer(char *text, int64_t value);

#endif
