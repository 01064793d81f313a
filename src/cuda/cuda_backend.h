/* The CUDA back end, as the API sees it. A build without nvcc has absent.c in its place. */
#ifndef RF_CUDA_CUDA_BACKEND_H
#define RF_CUDA_CUDA_BACKEND_H

#include "core/context.h"

rf_status rf_cuda_describe(int ordinal, rf_gpu_info *info);

/* Starts GPU context->ordinal and sets context->cuda. */
rf_status rf_cuda_start(rf_context *context);

/* True in the child of a process that had opened the driver. CUDA does not survive a fork. */
bool rf_cuda_is_lost(void);

static inline bool rf_has_gpu(const rf_context *context) {
    return context->cuda && !rf_cuda_is_lost();
}

/* The rest need a started GPU. */
void rf_cuda_stop(rf_context *context);
const char *rf_cuda_name(const rf_context *context);

/* Make the GPU's primary context current on this thread, and put back what was there. In between,
 * allocating, freeing and waiting do not disturb a capture of some other stream. */
rf_status rf_cuda_enter(rf_context *context);
void rf_cuda_leave(rf_context *context);

/* The rest, and the table, are called between enter and leave. */

/* Makes `stream` wait for the work on context->stream. The caller then replaces that. */
rf_status rf_cuda_hand_over(rf_context *context, void *stream);
rf_status rf_cuda_reserve(rf_context *context);
rf_status rf_cuda_trim(rf_context *context, uint64_t keep);

/* After RF_ERROR_MEMORY: whether it was the GPU that had no room, and a smaller plan is worth
 * trying. If so, the rest of the call plans for half of what was refused. */
bool rf_cuda_plan_for_less(rf_context *context);

/* Ends a call on data in `space`, waiting if it must. Returns `status`, or else that of the wait.
 */
rf_status rf_cuda_finish_call(rf_context *context, rf_space space, rf_status status);

/* Fails if the stream is being captured, and leaves the capture intact. It precedes every wait. */
rf_status rf_cuda_require_no_capture(const rf_context *context);

/* Marks the work on the stream so far by an event, which is made if it is NULL. */
rf_status rf_cuda_record_event(rf_context *context, void **event);
/* Orders the stream's later work after that, in any context. */
rf_status rf_cuda_follow_event(rf_context *context, void *event);
void rf_cuda_free_event(void *event);

/* Waits, adds the device's count to context->fallbacks, and returns any fault in device data. */
rf_status rf_cuda_synchronize(rf_context *context);

/* Copies to the device, ordered on the stream. It returns when it has read the host's bytes. */
rf_status rf_cuda_upload(rf_context *context, void *device, const void *host, size_t bytes);

/* Copies to the host, ordered on the stream, and waits. */
rf_status rf_cuda_download(rf_context *context, void *host, const void *device, size_t bytes);

/* Copies `count` dense rows, of which there is at least one element, to packed ones in `space`. One
 * side at least is the device. If both are, `rows` may list them, on the host. */
rf_status rf_cuda_copy_rows(rf_context *context, void *to, rf_space space, const rf_matrix *from,
                            const int64_t *rows, int64_t count);

/* Replaces positions on the device by the items of `ids`, a column there. */
rf_status rf_cuda_name_rows(rf_context *context, const rf_matrix *ids, int64_t *rows,
                            int64_t count);

/* Memory for a base's own rows or a check's arrays, which the limit does not count. Freeing needs
 * no rf_cuda_enter. */
rf_status rf_cuda_allocate_stored(rf_context *context, void **memory, int64_t bytes);
void rf_cuda_free_stored(rf_context *context, const void *memory);

/* Checks the caller's CSR on the device, without waiting. A fault is recorded in the status block:
 * later kernels that follow these indices must first test rf_faulted(), or the host must call
 * rf_cuda_synchronize. A dense matrix costs nothing. */
rf_status rf_cuda_check_csr(rf_context *context, const rf_matrix *x);

/* Waits, and sets *place to the first row-major position at which a dense matrix on the device
 * holds an integer that no double equals, or to -1. */
rf_status rf_cuda_find_inexact(rf_context *context, const rf_matrix *x, int64_t *place);

struct rf_subject;
struct rf_check_tally;
struct rf_operands;

/* Adds the verdicts on a subject's entries, which have at most `depth` terms, to the tally. */
rf_status rf_cuda_judge(rf_context *context, const struct rf_subject *subject, int64_t depth,
                        struct rf_check_tally *tally);

/* Copies the elements of an entry's first `count` > 0 terms to the host. */
rf_status rf_cuda_copy_terms(rf_context *context, const struct rf_operands *operands, int64_t entry,
                             int64_t count, double *x, double *y);

/* Its jobs may hold host or device data. */
extern const rf_backend rf_cuda_backend;

#endif
