/* Moving part of a host array into a packed buffer, or out of one, on the context's threads. */
#ifndef RF_CUDA_RUNTIME_PACK_H
#define RF_CUDA_RUNTIME_PACK_H

#include "core/context.h"

/* Host memory as a sequence of items: rows of `cols`, with strides in bytes. */
typedef struct rf_host_layout {
    char *data;
    int64_t size; /* of an item: 1, 2, 4 or 8 bytes */
    int64_t cols, row_stride, col_stride;
    int64_t origin; /* if not 0, the items are integers, and packing subtracts it */
} rf_host_layout;

rf_host_layout rf_layout_of_array(const void *data, int64_t count, int64_t size);
rf_host_layout rf_layout_of_matrix(const rf_matrix *x);

/* Both move items first .. first + count - 1. */
rf_status rf_gather(rf_context *context, const rf_host_layout *layout, int64_t first, int64_t count,
                    void *packed);
rf_status rf_scatter(rf_context *context, const rf_host_layout *layout, int64_t first,
                     int64_t count, void *packed);

#endif
