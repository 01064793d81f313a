/* The CUDA back end, as the API sees it. A build without nvcc has absent.c in its place. */
#ifndef RF_CUDA_CUDA_BACKEND_H
#define RF_CUDA_CUDA_BACKEND_H

#include "plan/context.h"

rf_status rf_cuda_describe(int ordinal, rf_gpu_info *info);

/* Starts GPU context->ordinal and sets context->cuda. */
rf_status rf_cuda_start(rf_context *context);

/* The rest need a started GPU. */
void rf_cuda_stop(rf_context *context);
const char *rf_cuda_name(const rf_context *context);

/* Make the GPU's primary context current on this thread, and put back what was there. */
rf_status rf_cuda_enter(rf_context *context);
void rf_cuda_leave(rf_context *context);

/* The rest, and the table, are called between enter and leave. */

/* Makes `stream` wait for the work on context->stream. The caller then replaces that. */
rf_status rf_cuda_hand_over(rf_context *context, void *stream);
rf_status rf_cuda_reserve(rf_context *context);

/* Waits, adds the device's count to context->fallbacks, and returns any fault in device data. */
rf_status rf_cuda_synchronize(rf_context *context);

/* Copies to the device, ordered on the stream. It returns when it has read the host's bytes. */
rf_status rf_cuda_upload(rf_context *context, void *device, const void *host, size_t bytes);

/* Copies to the host, ordered on the stream, and waits. */
rf_status rf_cuda_download(rf_context *context, void *host, const void *device, size_t bytes);

/* Its jobs may hold host or device data. */
extern const rf_backend rf_cuda_backend;

#endif
