/* Sorting a list of sparse entries by row and column. */
#ifndef RF_CONVERT_SORT_H
#define RF_CONVERT_SORT_H

#include "convert/host_call.h"

/* Columns and values, side by side. */
typedef struct rf_cells {
    void *col;
    char *value;
} rf_cells;

/* Writes the entries of `x`, which is on the host and has values of 4 or 8 bytes, as CSR whose rows
 * may repeat a column; *repeats says whether one does. An index outside the matrix is an error. */
rf_status rf_sort_entries(rf_host_call *host_call, const rf_coo *x, rf_cells out, void *offsets,
                          bool *repeats);

#endif
