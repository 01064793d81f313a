#include "io/values.h"

#include <stdio.h>

#include "exact/result.h"

/* The shortest decimal that a 16-bit type rounds to `value`, as a double. At a power of two the
 * interval is lopsided, so the decimal that is nearest to its middle is tried too. */
static double shortest_of_half(double value, rf_type type) {
    enum { MOST_DIGITS = 5 };
    for (int digits = 1; digits <= MOST_DIGITS; digits++)
        for (int moved = 0; moved <= 1; moved++) {
            char text[RF_NUMBER_ROOM];
            double read;
            (void)snprintf(text, sizeof text, "%.*e", digits - 1,
                           value + moved * value * (type == RF_F16 ? 0x1p-13 : 0x1p-10));
            if (rf_parse_number(text, &read) && rf_round_lane_to(type, read) == value)
                return read;
        }
    return value;
}

char *rf_print_value(char *text, const void *values, rf_type type, int64_t index) {
    if (type == RF_I64)
        return rf_print_integer(text, ((const int64_t *)values)[index]);
    const double value = rf_load(values, type, index);
    if (type == rf_result_type_of(type))
        return rf_print_number(text, value, type);
    const bool in_full = !rf_is_finite(value) || (value == floor(value) && fabs(value) < 1e15);
    return rf_print_number(text, in_full ? value : shortest_of_half(value, type), RF_F64);
}

static bool is_number(const char *name, bool whole) {
    enum { SHOWN_IN_FULL = 11 };
    char text[RF_NUMBER_ROOM];
    uint64_t bits;
    double value;
    if (whole && rf_scan_integer(name, strchr(name, 0), true, &bits))
        *rf_print_integer(text, (int64_t)bits) = '\0';
    else if (!whole && strlen(name) <= SHOWN_IN_FULL && rf_parse_number(name, &value) &&
             rf_is_finite(value))
        (void)rf_format_number(value, RF_F64, text);
    else
        return false;
    return strcmp(text, name) == 0 && (whole || (!strchr(name, 'e') && strcmp(name, "-0") != 0));
}

bool rf_are_numbers(const rf_names *names, bool whole) {
    for (int64_t k = 0; k < names->count; k++)
        if (!is_number(names->name[k], whole))
            return false;
    return true;
}
