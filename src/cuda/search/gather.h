/* Moving chosen rows of a matrix on the device. `chosen` is on the device too. */
#ifndef RF_CUDA_SEARCH_GATHER_H
#define RF_CUDA_SEARCH_GATHER_H

#include "core/context.h"

/* Makes a packed matrix of those rows, which rf_cuda_free_rows frees, even after a failure. Of a
 * CSR matrix it takes the first `count` rows, and `chosen` is not read. */
rf_status rf_gather_rows(rf_context *context, const rf_matrix *x, const uint32_t *chosen,
                         int64_t count, rf_matrix *packed);

/* The same for dense rows, into the caller's memory. If `chosen` is NULL they are the first ones.
 */
rf_status rf_copy_chosen_rows(rf_context *context, const rf_matrix *x, const uint32_t *chosen,
                              int64_t count, void *packed);

/* Writes element n of `packed` to place chosen[n] of `to`. */
rf_status rf_scatter_results(rf_context *context, const void *packed, rf_type type,
                             const uint32_t *chosen, int64_t count, void *to);

#endif
