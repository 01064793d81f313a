/* Between decimal text and binary numbers, correctly rounded and whatever the locale. */
#ifndef RF_IO_NUMBER_H
#define RF_IO_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

#include "rowfold.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Reading --------------------------------------------------------------------------------- */

/* How far ahead text is prefetched, since a processor stops doing so at the end of each page. */
enum { RF_READ_AHEAD = 2048 };

typedef struct rf_number {
    double value;
    bool whole;   /* written as an integer */
    bool rounded; /* an integer that `value` does not equal, or a finite number that overflowed */
} rf_number;

static inline bool rf_is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline const char *rf_skip_digits(const char *at, const char *end) {
    while (at < end && rf_is_digit(*at))
        at++;
    return at;
}

/* Reads the number that starts at `text`, with `mark` before its fraction: decimal, hexadecimal as
 * printf's %a writes it, inf or nan. Returns where it ends, or NULL if there is none. */
const char *rf_scan_number(const char *text, const char *end, char mark, rf_number *number);

/* The same for up to `most` numbers, `width` to a line, that are each followed by `delimiter` or
 * the line's end. It stops before any that is spelled in a rare way, or may be `rounded`. Moves
 * *text on, and returns how many it read. */
int64_t rf_scan_numbers(const char **text, const char *end, char mark, char delimiter,
                        int64_t width, int64_t most, double *values);

typedef struct rf_coordinate {
    int64_t row, col; /* from 1 */
    double value;
} rf_coordinate;

enum { RF_COORDINATE_RUN = 64 };

/* Likewise for lines of a row, a column and perhaps a value, with one space between them. It also
 * stops before an entry that is outside the matrix. */
int rf_scan_coordinates(const char **text, const char *end, int64_t rows, int64_t cols,
                        bool has_values, rf_coordinate entries[RF_COORDINATE_RUN]);

/* Reads digits alone. NULL if there are none, or they exceed INT64_MAX. */
const char *rf_scan_count(const char *text, const char *end, int64_t *count);

/* Reads a sign, if there is one, and digits, as the bits of an int64_t or else a uint64_t. NULL if
 * that type cannot hold them. */
const char *rf_scan_integer(const char *text, const char *end, bool is_signed, uint64_t *bits);

/* Reads a whole string as the double nearest to it. */
bool rf_parse_number(const char *text, double *value);

/* ---- Printing -------------------------------------------------------------------------------- */

enum {
    /* The longest and shortest text of a number or an integer, with one character after it. */
    RF_PRINTED_SIZE = sizeof "-1.2345678901234567e-308",
    RF_LEAST_PRINTED_SIZE = sizeof "0",
    RF_NUMBER_ROOM = 48
};

/* Each needs RF_NUMBER_ROOM bytes, writes no NUL, and returns the end of its text. A number gets
 * the fewest digits that read back as `value` in `type`. */
char *rf_print_number(char *text, double value, rf_type type);
char *rf_print_integer(char *text, int64_t value);

/* Prints an array of RF_F32 or RF_F64, with `delimiter` after each number. */
char *rf_print_numbers(char *text, const void *values, rf_type type, int64_t count, char delimiter);

/* rf_print_number with a NUL after it. Returns the length. */
int rf_format_number(double value, rf_type type, char text[RF_NUMBER_ROOM]);

#ifdef __cplusplus
}
#endif

#endif
