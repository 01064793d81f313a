/* The columns of a host matrix, as the rows of another. */
#ifndef RF_MATMUL_COLUMNS_H
#define RF_MATMUL_COLUMNS_H

#include "core/context.h"

typedef struct rf_columns {
    rf_matrix rows;
    void *blocks[3]; /* of a copy */
} rf_columns;

/* Takes the columns from `first` on. For a dense matrix that is a view of them all. For CSR it is a
 * copy of as many as half of the memory left holds. Release them even after a failure. */
rf_status rf_take_columns(rf_context *context, const rf_matrix *x, int64_t first,
                          rf_columns *columns);
void rf_release_columns(rf_columns *columns);

#endif
