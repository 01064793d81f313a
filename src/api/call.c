#include "api/call.h"

#include "cuda/cuda_backend.h"
#include "search/cost.h"

#ifdef __x86_64__
/* The library's arithmetic is all SSE, which one register governs. Saving and loading the x87's
 * state as well would take a third of a small call's time. */
enum { DEFAULT_MXCSR = 0x1f80 };

void rf_environment_enter(fenv_t *callers) {
    const unsigned mxcsr = __builtin_ia32_stmxcsr();
    memcpy(callers, &mxcsr, sizeof mxcsr);
    __builtin_ia32_ldmxcsr(DEFAULT_MXCSR);
}

void rf_environment_leave(const fenv_t *callers) {
    unsigned mxcsr;
    memcpy(&mxcsr, callers, sizeof mxcsr);
    __builtin_ia32_ldmxcsr(mxcsr);
}
#else
void rf_environment_enter(fenv_t *callers) {
    (void)fegetenv(callers);
    (void)fesetenv(FE_DFL_ENV);
}

void rf_environment_leave(const fenv_t *callers) {
    (void)fesetenv(callers);
}
#endif

/* Starting the GPU is slow, so one small call never pays for it. The savings that calls miss are
 * added up, over the windows of a large result say, and the GPU starts once they exceed that. */
static bool gpu_pays(rf_context *context, double saving) {
    if (context->host_data_stays || saving <= 0)
        return false;
    context->seconds_lost += saving;
    if (!context->cuda && context->seconds_lost > RF_GPU_START_SECONDS) {
        /* A GPU that is full now may have room later. */
        const rf_status status = rf_cuda_start(context);
        context->host_data_stays = status != RF_OK && status != RF_ERROR_MEMORY;
        context->seconds_lost = 0;
    }
    return rf_has_gpu(context);
}

static rf_status choose_backend(rf_call *call, rf_space space, double gpu_saving) {
    rf_context *context = call->context;
    if (space == RF_DEVICE && context->device == RF_CPU)
        return rf_fail(RF_ERROR_ARGUMENT, "the data is on a GPU, but the context is for the CPU");
    context->ran_on_gpu =
        space == RF_DEVICE || context->device == RF_CUDA || gpu_pays(context, gpu_saving);
    call->backend = context->ran_on_gpu ? &rf_cuda_backend : context->host_backend;
    if (!context->ran_on_gpu)
        return RF_OK;
    if (!context->cuda)
        RF_TRY(rf_cuda_start(context));
    return rf_cuda_enter(context);
}

rf_status rf_call_begin(rf_call *call, rf_context *context, rf_space space, double gpu_saving) {
    call->context = context;
    call->space = space;
    rf_environment_enter(&call->callers);
    rf_progress_begin(context, 0);
    context->engine = NULL;
    const rf_status status = choose_backend(call, space, gpu_saving);
    if (status != RF_OK)
        rf_environment_leave(&call->callers);
    return status;
}

rf_status rf_call_end(rf_call *call, rf_status status) {
    if (call->backend == &rf_cuda_backend) {
        status = rf_cuda_finish_call(call->context, call->space, status);
        rf_cuda_leave(call->context);
    }
    rf_environment_leave(&call->callers);
    return status;
}

static rf_status try_one_device(rf_context *context, rf_space space, double gpu_saving,
                                rf_attempt_fn attempt, void *argument) {
    rf_call call;
    RF_TRY(rf_call_begin(&call, context, space, gpu_saving));
    rf_status status = attempt(&call, argument);
    while (status == RF_ERROR_MEMORY && context->ran_on_gpu && rf_cuda_plan_for_less(context))
        status = attempt(&call, argument);
    return rf_call_end(&call, status);
}

rf_status rf_call_with_retries(rf_context *context, rf_space space, double gpu_saving,
                               rf_attempt_fn attempt, void *argument) {
    const rf_status status = try_one_device(context, space, gpu_saving, attempt, argument);
    const bool was_free_to_choose = space == RF_HOST && context->device == RF_AUTO;
    if ((status == RF_ERROR_MEMORY || status == RF_ERROR_DEVICE) && context->ran_on_gpu &&
        was_free_to_choose)
        return try_one_device(context, space, 0, attempt, argument);
    return status;
}
