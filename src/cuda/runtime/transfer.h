/* Copies between ordinary host memory and the device, ordered on the context's stream.
 *
 * They pass through a ring of pinned buffers: the context's threads fill or empty one while the
 * GPU copies another. An upload returns when the host data has been read, which is before it has
 * arrived. So a plain loop of "upload a chunk, launch on it" keeps the threads, the bus and the GPU
 * busy together, and needs only one device buffer. A download returns when the data has arrived.
 *
 * Transfers poll for progress, and so may give RF_CANCELLED. Those of plain bytes, rf_cuda_upload
 * and rf_cuda_download, are declared in cuda_backend.h. */
#ifndef RF_CUDA_RUNTIME_TRANSFER_H
#define RF_CUDA_RUNTIME_TRANSFER_H

#include "cuda/runtime/device.h"

/* Packs elements first .. first + count - 1 of a dense host view, counted in row-major order. */
rf_status rf_cuda_upload_elements(rf_context *context, void *device, const rf_matrix *x,
                                  int64_t first, int64_t count);

/* Makes a device matrix of `rows` rows of host matrix `x`, with its type and storage: dense rows
 * are packed, and CSR offsets start from 0. After a failure, nothing is held. */
rf_status rf_cuda_upload_rows(rf_context *context, const rf_matrix *x, int64_t first_row,
                              int64_t rows, rf_matrix *copy);

/* The device memory that rf_cuda_upload_rows takes for those rows. */
int64_t rf_cuda_rows_bytes(const rf_matrix *x, int64_t first_row, int64_t rows);

/* Frees what rf_cuda_upload_rows made, and zeroes the view. A zeroed view is allowed. */
void rf_cuda_free_rows(rf_context *context, rf_matrix *copy);

/* Spreads packed device data over `out`, a dense host view whose data is writable. */
rf_status rf_cuda_download_matrix(rf_context *context, const rf_matrix *out, const void *device);

/* Frees the pinned buffers. */
void rf_cuda_free_staging(rf_context *context);

#endif
