/* Integers in comparisons. The engines read every element as a double, so each integer must be one.
 * Those up to 2^53 in size all are. */
#ifndef RF_API_INTEGERS_H
#define RF_API_INTEGERS_H

#include "api/call.h"

/* Sets *place to where `x` holds an integer that no double equals, or to -1: the row-major position
 * in a dense matrix, or the number of a CSR entry. It waits for a GPU that holds long integers. */
rf_status rf_find_inexact(const rf_call *call, const rf_matrix *x, int64_t *place);

/* Refuses such an integer in `count` rows of `x` from `first` on. Other rows may be read too. */
rf_status rf_require_doubles(const rf_call *call, const rf_matrix *x, const char *name,
                             int64_t first, int64_t count);

#endif
