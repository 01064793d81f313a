/* Bringing rows into a base's type and storage. */
#ifndef RF_API_CONFORM_H
#define RF_API_CONFORM_H

#include "api/row_store.h"

/* Fills `copy`, an empty store on the host, with the listed rows of `x`, which may be in any space.
 * Its integers must all be doubles. A value that the store's type does not hold is RF_ERROR_DATA.
 */
rf_status rf_conform(rf_context *context, const rf_matrix *x, rf_row_list list, rf_row_store *copy);

/* Refuses more entries than the indices of `x` can count. */
rf_status rf_require_index_room(const rf_matrix *x, int64_t more_entries);

#endif
