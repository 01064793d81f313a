// The driver's allocations and copies.
#include <cstring>

#include "call.h"

using namespace simulator;

namespace {

const size_t device_bytes = size_t(setting("ROWFOLD_SIMULATOR_MEMORY", 1L << 30));

void *pointer(CUdeviceptr address) {
    return reinterpret_cast<void *>(address);
}

bool on_device(CUdeviceptr address, size_t bytes) {
    return holds(Space::device, pointer(address), bytes);
}

CUresult enqueue_copy(CUstream stream, void *to, const void *from, size_t bytes) {
    return enqueue(stream, [=] {
        const DeviceAccess source(from), target(to);
        memcpy(to, from, bytes);
    });
}

// The driver takes a copy of pageable memory before it returns, and reads pinned memory later.
CUresult copy_in(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    if (bytes && !on_device(to, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    if (holds(Space::pinned, from, bytes))
        return enqueue_copy(stream, pointer(to), from, bytes);
    const char *first = static_cast<const char *>(from);
    return enqueue(stream, [to, copy = std::string(first, first + bytes)] {
        const DeviceAccess target(pointer(to));
        copy.copy(static_cast<char *>(pointer(to)), copy.size());
    });
}

CUresult copy_out(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    if (bytes && !on_device(from, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = enqueue_copy(stream, to, pointer(from), bytes);
    return result || holds(Space::pinned, to, bytes) ? result : finish(stream);
}

CUresult set_bytes(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
    if (bytes && !on_device(to, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] {
        const DeviceAccess target(pointer(to));
        memset(pointer(to), byte, bytes);
    });
}

CUresult then_wait(CUresult result) {
    return result ? result : finish(nullptr);
}

CUresult free_block(Space space, void *block) {
    finish_all();
    if (this_thread().capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && break_captures())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return release(space, block) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice) {
    ENTER(luck);
    *bytes = device_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *unused, size_t *total) {
    ENTER(context);
    *unused = device_bytes - bytes_held(Space::device);
    *total = device_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    ENTER(no_capture);
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (bytes > device_bytes - bytes_held(Space::device))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(allocate(Space::device, bytes));
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **block, size_t bytes, unsigned) {
    ENTER(no_capture);
    *block = allocate(Space::pinned, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(nothing);
    return free_block(Space::device, pointer(address));
}

CUresult cuMemFreeHost(void *block) {
    ENTER(nothing);
    return free_block(Space::pinned, block);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
    ENTER(context);
    return set_bytes(to, byte, bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER(context);
    return copy_in(to, from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(context);
    return copy_out(to, from, bytes, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char byte, size_t bytes) {
    ENTER(context);
    return set_bytes(to, byte, bytes, nullptr);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER(no_capture);
    return then_wait(copy_in(to, from, bytes, nullptr));
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    ENTER(no_capture);
    return then_wait(copy_out(to, from, bytes, nullptr));
}
