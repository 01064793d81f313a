/* Starting and stopping a GPU, and entering and leaving it for a call. */
#include "cuda/runtime/device.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/runtime/driver.h"
#include "cuda/runtime/launch.h"
#include "cuda/runtime/transfer.h"

enum { OLDEST_CAPABILITY = 75 };

static rf_status read_properties(int ordinal, rf_cuda *cuda) {
    rf_gpu_info *info = &cuda->info;
    const struct {
        int *value;
        CUdevice_attribute attribute;
    } properties[] = {
        {&info->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&info->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&cuda->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&cuda->threads_per_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
        {&cuda->shared_per_block, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {&cuda->f32_per_f64, CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO},
    };
    size_t memory;
    int count;
    RF_TRY(rf_driver_open());
    RF_TRY(RF_CU(cuDeviceGetCount, &count));
    if (ordinal < 0 || ordinal >= count)
        return rf_fail(RF_ERROR_UNAVAILABLE, "there is no CUDA GPU %d: the driver sees %d", ordinal,
                       count);
    RF_TRY(RF_CU(cuDeviceGet, &cuda->device, ordinal));
    for (size_t p = 0; p < sizeof properties / sizeof *properties; p++)
        RF_TRY(RF_CU(cuDeviceGetAttribute, properties[p].value, properties[p].attribute,
                     cuda->device));
    RF_TRY(RF_CU(cuDeviceGetName, info->name, (int)sizeof info->name - 1, cuda->device));
    RF_TRY(RF_CU(cuDeviceTotalMem, &memory, cuda->device));
    info->memory = memory;
    if (10 * info->major + info->minor < OLDEST_CAPABILITY)
        return rf_fail(RF_ERROR_UNAVAILABLE,
                       "GPU %d, %s, has compute capability %d.%d; rowfold needs 7.5 or later",
                       ordinal, info->name, info->major, info->minor);
    return RF_OK;
}

rf_status rf_cuda_describe(int ordinal, rf_gpu_info *info) {
    rf_cuda cuda = {0};
    if (read_properties(ordinal, &cuda))
        return RF_ERROR_UNAVAILABLE;
    *info = cuda.info;
    return RF_OK;
}

/* Making a primary context takes a good part of a second. As the CUDA runtime does, keep one
 * reference until the process ends, so that only the first rf_context on a GPU pays for it. */
static void release_primary(int ordinal, CUdevice device) {
    static _Atomic uint64_t kept;
    const uint64_t bit = rf_gpu_bit(ordinal);
    if (!bit || (atomic_fetch_or(&kept, bit) & bit))
        rf_cu.cuDevicePrimaryCtxRelease(device);
}

/* The smallest module shows whether this build has kernels for the GPU. Finding out at the start
 * lets RF_AUTO stay on the CPU. */
static rf_status try_kernels(const rf_gpu_info *info) {
    const rf_status status = rf_cuda_load_modules("runtime/check");
    if (status != RF_ERROR_DEVICE)
        return status;
    return rf_fail(status, "%s; does this build's ROWFOLD_CUDA_ARCHS cover %s (sm_%d%d)?",
                   rf_message(), info->name, info->major, info->minor);
}

static pthread_mutex_t spares_lock = PTHREAD_MUTEX_INITIALIZER;
static rf_fixtures *spares;

static rf_fixtures *take_spare(int ordinal) {
    pthread_mutex_lock(&spares_lock);
    rf_fixtures **link = &spares;
    while (*link && (*link)->ordinal != ordinal)
        link = &(*link)->next;
    rf_fixtures *found = *link;
    if (found)
        *link = found->next;
    pthread_mutex_unlock(&spares_lock);
    return found;
}

static void give_spare(rf_fixtures *fixtures) {
    pthread_mutex_lock(&spares_lock);
    fixtures->next = spares;
    spares = fixtures;
    pthread_mutex_unlock(&spares_lock);
}

/* The caller's stream may be captured, or have much work queued. */
static rf_status clear_status(rf_device_status *on_device) {
    CUstream stream;
    RF_TRY(RF_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    rf_status status = RF_CU(cuMemsetD8Async, rf_address(on_device), 0, sizeof *on_device, stream);
    if (status == RF_OK)
        status = RF_CU(cuStreamSynchronize, stream);
    rf_cu.cuStreamDestroy(stream);
    return status;
}

static rf_status set_up(rf_context *context) {
    rf_cuda *cuda = context->cuda;
    RF_TRY(try_kernels(&cuda->info));
    RF_TRY(RF_CU(cuEventCreate, &cuda->hand_over, CU_EVENT_DISABLE_TIMING));
    rf_fixtures *own = take_spare(context->ordinal);
    cuda->fixtures = own = own ? own : calloc(1, sizeof *own);
    if (!own)
        return rf_fail(RF_ERROR_MEMORY, "no memory to start the GPU");
    own->ordinal = context->ordinal;
    if (!own->mailbox)
        RF_TRY(RF_CU(cuMemHostAlloc, &own->mailbox, RF_MAILBOX_BYTES, 0));
    if (!own->status)
        RF_TRY(rf_driver_allocate(&own->status, sizeof *own->status));
    cuda->status = own->status;
    return clear_status(own->status);
}

rf_status rf_cuda_start(rf_context *context) {
    rf_cuda found = {0};
    RF_TRY(read_properties(context->ordinal, &found));
    RF_TRY(RF_CU(cuDevicePrimaryCtxRetain, &found.primary, found.device));
    context->cuda = malloc(sizeof found);
    if (!context->cuda) {
        release_primary(context->ordinal, found.device);
        return rf_fail(RF_ERROR_MEMORY, "no memory to start the GPU");
    }
    *context->cuda = found;

    rf_status status = rf_cuda_enter(context);
    if (status == RF_OK) {
        status = set_up(context);
        rf_cuda_leave(context);
    }
    if (status)
        rf_cuda_stop(context);
    return status;
}

static CUresult enter(rf_cuda *cuda) {
    const CUresult result = rf_cu.cuCtxPushCurrent(cuda->primary);
    if (result == CUDA_SUCCESS && cuda->depth++ == 0) {
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        rf_cu.cuThreadExchangeStreamCaptureMode(&mode); /* fails only for an unknown mode */
        cuda->capture_mode = (int)mode;
    }
    return result;
}

rf_status rf_cuda_enter(rf_context *context) {
    if (rf_cuda_is_lost())
        return rf_driver_open();
    return rf_driver_status(enter(context->cuda), "cuCtxPushCurrent");
}

/* Popping fails only if nothing was pushed. */
void rf_cuda_leave(rf_context *context) {
    CUstreamCaptureMode mode = (CUstreamCaptureMode)context->cuda->capture_mode;
    CUcontext popped;
    if (--context->cuda->depth == 0)
        rf_cu.cuThreadExchangeStreamCaptureMode(&mode);
    rf_cu.cuCtxPopCurrent(&popped);
}

/* Failures here cannot be reported, and must not replace an earlier message. The caller may have
 * destroyed its stream by now, so this waits for the whole GPU before it frees the context's
 * blocks. */
static void tear_down(rf_context *context) {
    rf_cuda *cuda = context->cuda;
    const bool entered = enter(cuda) == CUDA_SUCCESS;
    if (cuda->busy && !rf_has_allocator(context))
        rf_cu.cuCtxSynchronize();
    rf_cuda_free_staging(context);
    rf_cuda_free_all(context);
    if (cuda->fixtures)
        give_spare(cuda->fixtures);
    if (cuda->hand_over)
        rf_cu.cuEventDestroy(cuda->hand_over);
    if (entered)
        rf_cuda_leave(context);
    release_primary(context->ordinal, cuda->device);
}

void rf_cuda_stop(rf_context *context) {
    if (!rf_cuda_is_lost())
        tear_down(context);
    free(context->cuda);
    context->cuda = NULL;
}

const char *rf_cuda_name(const rf_context *context) {
    return context->cuda->info.name;
}

rf_status rf_cuda_trim(rf_context *context, uint64_t keep) {
    if (keep == 0)
        rf_cuda_free_staging(context);
    return rf_cuda_trim_blocks(context, keep);
}

/* With an allocator the next call may come on any stream, so nothing is left for it to wait for. */
static rf_status close_borrowing_call(rf_context *context) {
    bool wait = context->cuda->unreported;
    if (!wait)
        RF_TRY(rf_cuda_blocks_need_wait(context, &wait));
    return wait ? rf_cuda_synchronize(context) : RF_OK;
}

/* A call that failed has its own message, and may leave a fault that is not the next call's. */
static void close_failed_call(rf_context *context) {
    char message[RF_MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "%s", rf_message());
    (void)rf_cuda_synchronize(context);
    rf_set_message("%s", message);
}

rf_status rf_cuda_finish_call(rf_context *context, rf_space space, rf_status status) {
    rf_cuda *cuda = context->cuda;
    const bool borrows = rf_has_allocator(context);
    cuda->refused = cuda->ceiling = 0;
    if (status != RF_OK) {
        if (space == RF_HOST || borrows)
            close_failed_call(context);
        return status;
    }
    if (space == RF_HOST)
        RF_TRY(rf_cuda_await(context));
    return borrows ? close_borrowing_call(context) : RF_OK;
}
