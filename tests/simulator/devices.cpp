// The driver's devices, contexts, kernels and error texts.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>

#include "call.h"
#include "fibers.h"

using namespace simulator;

struct CUctx_st {};

// A fatbin is not read. It stands for the .cu file of the first kernel that is asked of it.
struct CUlib_st {
    std::string file;
};

struct CUkern_st {
    const Kernel *kernel;
    int shared_allowed = 48 << 10;
};

namespace {

const int gpus = int(setting("ROWFOLD_SIMULATOR_GPUS", 1));
const int capability = int(setting("ROWFOLD_SIMULATOR_CAPABILITY", 90));
const int multiprocessors = int(setting("ROWFOLD_SIMULATOR_MULTIPROCESSORS", 2));
const int shared_per_block = (capability >= 90 ? 227 : capability >= 80 ? 99 : 64) << 10;
const int threads_per_multiprocessor = capability >= 90 ? 2048 : capability >= 80 ? 1536 : 1024;
constexpr size_t most_argument_bytes = 4096;

CUctx_st primary;

std::map<std::string, CUkern_st> &kernels() {
    static auto &table = *new std::map<std::string, CUkern_st>;
    return table;
}

const struct {
    CUresult result;
    const char *name, *text;
} errors[] = {
#define ERROR(result, text)                                                                        \
    { result, #result, text }
    ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(CUDA_ERROR_INVALID_CONTEXT, "no context is current"),
    ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is captured"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "dependency crosses a capture's edge"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream would join a capture"),
    ERROR(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error broke the capture"),
    ERROR(CUDA_ERROR_UNKNOWN, "planned failure"),
};

template <typename T> CUresult give(T *place, T value) {
    *place = value;
    return CUDA_SUCCESS;
}

} // namespace

bool simulator::add_kernel(const Kernel *kernel) {
    if (kernel->argument_bytes > most_argument_bytes ||
        !kernels().emplace(kernel->name, CUkern_st{kernel}).second)
        fail("kernel %s has too many arguments, or shares its name", kernel->name);
    return true;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
    for (const auto &error : errors)
        if (error.result == result)
            return give(name, error.name);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    for (const auto &error : errors)
        if (error.result == result)
            return give(text, error.text);
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int *version) {
    return give(version, int(setting("ROWFOLD_SIMULATOR_VERSION", CUDA_VERSION)));
}

CUresult cuInit(unsigned) {
    ENTER(luck);
    return gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(luck);
    return give(count, gpus);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(luck);
    return ordinal >= 0 && ordinal < gpus ? give(device, ordinal) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(luck);
    snprintf(name, size_t(size), "Simulated GPU %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    ENTER(luck);
    const std::map<CUdevice_attribute, int> values = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, threads_per_multiprocessor},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_per_block},
        {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, capability >= 90 ? 2 : 32},
    };
    return values.count(attribute) ? give(value, values.at(attribute)) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(luck);
    if (setting("ROWFOLD_SIMULATOR_ANNOUNCE", 0))
        fprintf(stderr, "GPU simulator: GPU %d is in use\n", device);
    return give(context, &primary);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(luck);
    this_thread().contexts.push_back(context);
    this_thread().pushes++;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(nothing);
    const auto &stack = this_thread().contexts;
    return give(context, stack.empty() ? nullptr : stack.back());
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(nothing);
    auto &stack = this_thread().contexts;
    if (this_thread().pushes-- == 0)
        fail("a context was popped that was never pushed");
    if (context)
        *context = stack.back();
    stack.pop_back();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(nothing);
    auto &stack = this_thread().contexts;
    if (!stack.empty())
        stack.pop_back();
    if (context)
        stack.push_back(context);
    return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *, CUjit_option *, void **, unsigned,
                           CUlibraryOption *, void **, unsigned) {
    ENTER(no_capture);
    return give(library, new CUlib_st);
}

CUresult cuLibraryGetModule(CUmodule *module, CUlibrary library) {
    ENTER(no_capture);
    return give(module, reinterpret_cast<CUmodule>(library));
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    ENTER(luck);
    const auto found = kernels().find(name);
    if (found == kernels().end())
        return CUDA_ERROR_NOT_FOUND;
    if (library->file.empty())
        library->file = found->second.kernel->file;
    return library->file == found->second.kernel->file ? give(kernel, &found->second)
                                                       : CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    ENTER(context);
    return give(function, reinterpret_cast<CUfunction>(kernel));
}

// A kernel's static shared memory is not known here.
CUresult cuKernelGetAttribute(int *value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice) {
    ENTER(luck);
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        return give(value, kernel->kernel->most_threads);
    return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? give(value, 0)
                                                            : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice) {
    ENTER(luck);
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > shared_per_block)
        return CUDA_ERROR_INVALID_VALUE;
    return give(&kernel->shared_allowed, value);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **parameters, void **) {
    ENTER(context);
    const auto [kernel, shared_allowed] = *reinterpret_cast<CUkernel>(function);
    const auto within = [](uint64_t n, int most) { return n >= 1 && n <= uint64_t(most); };
    if (!within(grid_x, INT32_MAX) || !within(grid_y, UINT16_MAX) || !within(grid_z, UINT16_MAX) ||
        !within(uint64_t{block_x} * block_y * block_z, std::min(kernel->most_threads, 1024)) ||
        shared > unsigned(shared_allowed))
        return CUDA_ERROR_INVALID_VALUE;
    const char *bytes = static_cast<const char *>(parameters[0]);
    const std::vector<char> arguments(bytes, bytes + kernel->argument_bytes);
    const Launch shape = {
        kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, {}};
    return enqueue(stream, [launch = shape, arguments]() mutable {
        const DeviceAccess access;
        launch.arguments = arguments.data();
        run(launch);
    });
}
