/* The CUDA back end of a build without nvcc. No GPU starts, so nothing else is reached. */
#include "cuda/cuda_backend.h"

/* NOLINTBEGIN(misc-unused-parameters): stubs */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The body of every call that can fail. */
#define UNAVAILABLE(name, ...)                                                                     \
    rf_status name(__VA_ARGS__) {                                                                  \
        return rf_fail(RF_ERROR_UNAVAILABLE,                                                       \
                       "this build of rowfold has no CUDA: it was made without nvcc");             \
    }

UNAVAILABLE(rf_cuda_describe, int ordinal, rf_gpu_info *info)
UNAVAILABLE(rf_cuda_start, rf_context *context)
UNAVAILABLE(rf_cuda_enter, rf_context *context)
UNAVAILABLE(rf_cuda_hand_over, rf_context *context, void *stream)
UNAVAILABLE(rf_cuda_require_no_capture, const rf_context *context)
UNAVAILABLE(rf_cuda_record_event, rf_context *context, void **event)
UNAVAILABLE(rf_cuda_follow_event, rf_context *context, void *event)
UNAVAILABLE(rf_cuda_reserve, rf_context *context)
UNAVAILABLE(rf_cuda_trim, rf_context *context, uint64_t keep)
UNAVAILABLE(rf_cuda_finish_call, rf_context *context, rf_space space, rf_status status)
UNAVAILABLE(rf_cuda_synchronize, rf_context *context)
UNAVAILABLE(rf_cuda_upload, rf_context *context, void *device, const void *host, size_t bytes)
UNAVAILABLE(rf_cuda_download, rf_context *context, void *host, const void *device, size_t bytes)
UNAVAILABLE(rf_cuda_copy_rows, rf_context *context, void *to, rf_space space, const rf_matrix *from,
            const int64_t *rows, int64_t count)
UNAVAILABLE(rf_cuda_name_rows, rf_context *context, const rf_matrix *ids, int64_t *rows,
            int64_t count)
UNAVAILABLE(rf_cuda_allocate_stored, rf_context *context, void **memory, int64_t bytes)
UNAVAILABLE(rf_cuda_check_csr, rf_context *context, const rf_matrix *x)
UNAVAILABLE(rf_cuda_judge, rf_context *context, const struct rf_subject *subject, int64_t depth,
            struct rf_check_tally *tally)
UNAVAILABLE(rf_cuda_copy_terms, rf_context *context, const struct rf_operands *operands,
            int64_t entry, int64_t count, double *x, double *y)
UNAVAILABLE(rf_cuda_find_inexact, rf_context *context, const rf_matrix *x, int64_t *place)

void rf_cuda_stop(rf_context *context) {}
void rf_cuda_leave(rf_context *context) {}
void rf_cuda_free_event(void *event) {}
void rf_cuda_free_stored(rf_context *context, const void *memory) {}

bool rf_cuda_is_lost(void) {
    return false;
}

bool rf_cuda_plan_for_less(rf_context *context) {
    return false;
}

const char *rf_cuda_name(const rf_context *context) {
    return "";
}
/* NOLINTEND(misc-unused-parameters) */

const rf_backend rf_cuda_backend = {0};
