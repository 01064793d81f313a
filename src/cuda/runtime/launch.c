#include "cuda/runtime/launch.h"

#include <pthread.h>

#include "cuda/runtime/driver.h"

enum { MOST_BLOCKS_X = INT32_MAX, MOST_BLOCKS_Y = UINT16_MAX };

static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;

/* Hands the module to the driver if no thread has, and puts it on the current GPU. */
static rf_status load_module(rf_module *module) {
    rf_status status = RF_OK;
    pthread_mutex_lock(&modules_lock);
    if (!module->library)
        status =
            RF_CU(cuLibraryLoadData, &module->library, module->image, NULL, NULL, 0, NULL, NULL, 0);
    pthread_mutex_unlock(&modules_lock);
    CUmodule loaded;
    if (status == RF_OK)
        status = RF_CU(cuLibraryGetModule, &loaded, module->library);
    return status ? rf_fail(status, "cannot load the %s kernels: %s", module->path, rf_message())
                  : RF_OK;
}

rf_status rf_cuda_load_modules(const char *prefix) {
    for (rf_module *module = rf_modules; module->path; module++)
        if (strncmp(module->path, prefix, strlen(prefix)) == 0)
            RF_TRY(load_module(module));
    return RF_OK;
}

/* Loading touches no stream, so it is safe while one is captured. */
static rf_status make_ready(const rf_context *context, rf_kernel *kernel) {
    const rf_cuda *cuda = context->cuda;
    if (kernel->ready & rf_gpu_bit(context->ordinal))
        return RF_OK;
    rf_module *module = rf_modules;
    while (module->path && strcmp(module->path, kernel->module) != 0)
        module++;
    if (!module->path)
        return rf_fail(RF_ERROR_DEVICE, "this build has no %s kernels", kernel->module);
    RF_TRY(load_module(module));

    CUkernel handle;
    CUfunction function;
    int static_shared;
    RF_TRY(RF_CU(cuLibraryGetKernel, &handle, module->library, kernel->name));
    RF_TRY(RF_CU(cuKernelGetFunction, &function, handle));
    RF_TRY(RF_CU(cuKernelGetAttribute, &static_shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle,
                 cuda->device));
    RF_TRY(RF_CU(cuKernelSetAttribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 cuda->shared_per_block - static_shared, handle, cuda->device));
    kernel->handle = handle;
    kernel->ready |= rf_gpu_bit(context->ordinal);
    return RF_OK;
}

static rf_status launch(rf_context *context, rf_kernel *kernel, rf_grid grid,
                        const void *arguments) {
    if (grid.blocks > MOST_BLOCKS_X || grid.blocks_y > MOST_BLOCKS_Y)
        return rf_fail(RF_ERROR_DEVICE, "a grid of %" PRId64 " x %" PRId64 " blocks is too large",
                       grid.blocks, rf_max(grid.blocks_y, 1));
    RF_TRY(make_ready(context, kernel));
    context->cuda->busy = true;
    void *parameters[] = {(void *)arguments};
    /* The compiler may widen a load from aligned shared memory to 16 bytes. */
    const int64_t shared = rf_divide_up(grid.shared, 16) * 16;
    return RF_CU(cuLaunchKernel, (CUfunction)kernel->handle, (unsigned)grid.blocks,
                 (unsigned)rf_max(grid.blocks_y, 1), 1, (unsigned)grid.threads, 1, 1,
                 (unsigned)shared, context->stream, parameters, NULL);
}

rf_status rf_cuda_launch(rf_context *context, rf_kernel *kernel, rf_grid grid,
                         const void *arguments) {
    const rf_status status = grid.blocks ? launch(context, kernel, grid, arguments) : RF_OK;
    return status ? rf_fail(status, "kernel %s: %s", kernel->name, rf_message()) : RF_OK;
}

rf_status rf_cuda_most_threads(rf_context *context, rf_kernel *kernel, int *threads) {
    RF_TRY(make_ready(context, kernel));
    return RF_CU(cuKernelGetAttribute, threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                 kernel->handle, context->cuda->device);
}
