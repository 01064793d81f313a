/* Finding the rows of a host matrix that are equal bit for bit, by hashing. */
#ifndef RF_CPU_SEARCH_DISTINCT_H
#define RF_CPU_SEARCH_DISTINCT_H

#include "cpu/search/sink.h"

/* A class is a set of equal rows. Classes are numbered in the order of their first rows, and rows
 * from the first that was asked for. */
typedef struct rf_distinct {
    rf_matrix matrix; /* a copy of one row of each class */
    int64_t *class_of, *first;
    int64_t *next; /* for each row, the next of its class, or -1 */
    void *copy;
} rf_distinct;

/* Leaves `found` zeroed unless a sample shows many repeats, `others` rows to compare each with
 * would repay the hashing, and there is room. Release it whether or not this succeeds. */
rf_status rf_find_distinct(rf_context *context, const rf_matrix *x, rf_range rows, int64_t others,
                           rf_distinct *found);

void rf_release_distinct(rf_context *context, rf_distinct *found);

#endif
