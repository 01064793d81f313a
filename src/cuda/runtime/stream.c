/* The caller's stream: whether it is captured, which one it is, and ordering it after others. */
#include "cuda/runtime/device.h"
#include "cuda/runtime/driver.h"

/* The default stream is BARRED while a stream that it would wait for is captured: any use of it
 * would end that capture in an error. */
typedef enum stream_state { RUNNING, CAPTURED, BARRED } stream_state;

static rf_status find_state(CUstream stream, stream_state *state) {
    CUstreamCaptureStatus status;
    const CUresult result = rf_cu.cuStreamIsCapturing(stream, &status);
    *state = BARRED;
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return RF_OK;
    RF_TRY(rf_driver_status(result, "cuStreamIsCapturing"));
    *state = status == CU_STREAM_CAPTURE_STATUS_NONE ? RUNNING : CAPTURED;
    return RF_OK;
}

rf_status rf_cuda_stream_id(const rf_context *context, uint64_t *id) {
    stream_state state;
    unsigned long long drivers;
    *id = 0;
    RF_TRY(find_state(context->stream, &state));
    if (state != RUNNING)
        return RF_OK;
    RF_TRY(RF_CU(cuStreamGetId, context->stream, &drivers));
    *id = drivers + 1;
    return RF_OK;
}

rf_status rf_cuda_may_wait(const rf_context *context, bool *may_wait) {
    stream_state state;
    const rf_status status = find_state(context->stream, &state);
    *may_wait = state == RUNNING;
    return status;
}

rf_status rf_cuda_require_no_capture(const rf_context *context) {
    bool may_wait;
    RF_TRY(rf_cuda_may_wait(context, &may_wait));
    if (!may_wait)
        return rf_fail(RF_ERROR_DEVICE,
                       "this call waits for the GPU, so it cannot be captured in a graph");
    return RF_OK;
}

rf_status rf_cuda_await(rf_context *context) {
    if (!context->cuda->busy)
        return RF_OK;
    RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(RF_CU(cuStreamSynchronize, context->stream));
    context->cuda->busy = false;
    return RF_OK;
}

/* No event may cross the edge of a capture: there, whoever launches the graph orders it. */
rf_status rf_cuda_hand_over(rf_context *context, void *stream) {
    stream_state old, new;
    RF_TRY(find_state(context->stream, &old));
    RF_TRY(find_state(stream, &new));
    if (old != new || old == BARRED)
        return RF_OK;
    RF_TRY(RF_CU(cuEventRecord, context->cuda->hand_over, context->stream));
    return RF_CU(cuStreamWaitEvent, stream, context->cuda->hand_over, 0);
}

rf_status rf_cuda_record_event(rf_context *context, void **event) {
    CUevent own = *event;
    RF_TRY(own ? RF_OK : RF_CU(cuEventCreate, &own, CU_EVENT_DISABLE_TIMING));
    *event = own;
    return RF_CU(cuEventRecord, own, context->stream);
}

/* A captured stream cannot wait for it, so the host does. */
rf_status rf_cuda_follow_event(rf_context *context, void *event) {
    bool running;
    RF_TRY(rf_cuda_may_wait(context, &running));
    return running ? RF_CU(cuStreamWaitEvent, context->stream, event, 0)
                   : RF_CU(cuEventSynchronize, event);
}

void rf_cuda_free_event(void *event) {
    if (event && !rf_cuda_is_lost())
        rf_cu.cuEventDestroy(event);
}
