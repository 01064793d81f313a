/* The text of values whose types number.cpp does not print, and of keys that are numbers. */
#ifndef RF_IO_VALUES_H
#define RF_IO_VALUES_H

#include "io/io.h"

/* Whether every name is a number, spelt as rowfold spells it: with `whole` a 64-bit integer, and
 * else one that a spreadsheet shows in full. */
bool rf_are_numbers(const rf_names *names, bool whole);

/* Prints values[index], of any type of result, as rf_print_number does. */
char *rf_print_value(char *text, const void *values, rf_type type, int64_t index);

#endif
