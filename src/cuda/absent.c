/* Stands for the CUDA back end in a build without nvcc. No GPU starts, so nothing else is reached.
 */
#include "cuda/cuda_backend.h"

static rf_status absent(void) {
    return rf_fail(RF_ERROR_UNAVAILABLE,
                   "this build of rowfold has no CUDA: it was made without nvcc");
}

rf_status rf_cuda_describe(int ordinal, rf_gpu_info *info) {
    (void)ordinal, (void)info;
    return absent();
}

rf_status rf_cuda_start(rf_context *context) {
    (void)context;
    return absent();
}

bool rf_cuda_is_lost(void) {
    return false;
}

void rf_cuda_stop(rf_context *context) {
    (void)context;
}

const char *rf_cuda_name(const rf_context *context) {
    (void)context;
    return "";
}

rf_status rf_cuda_enter(rf_context *context) {
    (void)context;
    return absent();
}

void rf_cuda_leave(rf_context *context) {
    (void)context;
}

rf_status rf_cuda_hand_over(rf_context *context, void *stream) {
    (void)context, (void)stream;
    return absent();
}

rf_status rf_cuda_reserve(rf_context *context) {
    (void)context;
    return absent();
}

rf_status rf_cuda_trim(rf_context *context, uint64_t keep) {
    (void)context, (void)keep;
    return absent();
}

bool rf_cuda_plan_for_less(rf_context *context) {
    (void)context;
    return false;
}

rf_status rf_cuda_finish_call(rf_context *context, rf_space space, rf_status status) {
    (void)context, (void)space;
    return status;
}

rf_status rf_cuda_synchronize(rf_context *context) {
    (void)context;
    return absent();
}

rf_status rf_cuda_upload(rf_context *context, void *device, const void *host, size_t bytes) {
    (void)context, (void)device, (void)host, (void)bytes;
    return absent();
}

rf_status rf_cuda_download(rf_context *context, void *host, const void *device, size_t bytes) {
    (void)context, (void)host, (void)device, (void)bytes;
    return absent();
}

rf_status rf_cuda_find_inexact(rf_context *context, const rf_matrix *x, int64_t *place) {
    (void)context, (void)x, (void)place;
    return absent();
}

const rf_backend rf_cuda_backend = {0};
