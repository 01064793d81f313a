/* Uploading part of an unfolded array that is on the host. */
#ifndef RF_CUDA_RUNTIME_WINDOW_H
#define RF_CUDA_RUNTIME_WINDOW_H

#include "core/unfolding.h"
#include "cuda/runtime/transfer.h"

typedef struct rf_window {
    int64_t first_row, rows, first_col, cols;
} rf_window;

/* Packs the window's elements in row-major order, with the zeros that CSR implies. */
rf_status rf_cuda_upload_window(rf_context *context, void *device, const rf_unfolding *x,
                                rf_window window);

/* A copy of all of an array on the device, which is freed when its scope is left. CSR stays CSR,
 * and a column that is repeated is copied once. */
typedef struct rf_uploaded {
    rf_context *context;
    rf_matrix matrix;
} rf_uploaded;

static inline void rf_cuda_free_uploaded(rf_uploaded *copy) {
    rf_cuda_free_rows(copy->context, &copy->matrix);
}

#define RF_UPLOADED(name, context)                                                                 \
    RF_SCOPED(rf_cuda_free_uploaded) rf_uploaded name = {context, {0}}

int64_t rf_cuda_unfolding_bytes(const rf_unfolding *x);
rf_status rf_cuda_upload_unfolding(const rf_unfolding *x, rf_uploaded *copy);

#endif
