/* The CUDA driver, opened at run time so that one binary starts with or without a GPU. */
#ifndef RF_CUDA_RUNTIME_DRIVER_H
#define RF_CUDA_RUNTIME_DRIVER_H

#include <cuda.h>

#include "core/status.h"

/* Every one of these is in the drivers for CUDA 12.0 and later. */
#define RF_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuInit)                                                                                      \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceTotalMem)                                                                            \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuLibraryLoadData)                                                                           \
    X(cuLibraryGetModule)                                                                          \
    X(cuLibraryGetKernel)                                                                          \
    X(cuKernelGetFunction)                                                                         \
    X(cuKernelGetAttribute)                                                                        \
    X(cuKernelSetAttribute)                                                                        \
    X(cuLaunchKernel)                                                                              \
    X(cuMemGetInfo)                                                                                \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetId)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamIsCapturing)                                                                         \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuEventDestroy)

typedef struct rf_driver {
#define RF_DRIVER_MEMBER(name) __typeof__(name) *(name);
    RF_DRIVER_FUNCTIONS(RF_DRIVER_MEMBER)
#undef RF_DRIVER_MEMBER
} rf_driver;

/* Filled once rf_driver_open has succeeded. */
extern rf_driver rf_cu;

/* From any thread, any number of times. RF_ERROR_UNAVAILABLE says why there is no driver. */
rf_status rf_driver_open(void);

/* Sets a message that names the call and the driver's cause. */
void rf_driver_explain(CUresult result, const char *call);

static inline rf_status rf_driver_status(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS)
        return RF_OK;
    rf_driver_explain(result, call);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return RF_ERROR_UNAVAILABLE;
    return result == CUDA_ERROR_OUT_OF_MEMORY ? RF_ERROR_MEMORY : RF_ERROR_DEVICE;
}

/* Calls a driver function and gives an rf_status. */
#define RF_CU(name, ...) rf_driver_status(rf_cu.name(__VA_ARGS__), #name)

static inline CUdeviceptr rf_address(const void *device) {
    return (CUdeviceptr)(uintptr_t)device;
}

/* cuMemAlloc. `pointer` is the address of any object pointer, which a failure leaves as it was. */
rf_status rf_driver_allocate(void *pointer, size_t bytes);

#endif
