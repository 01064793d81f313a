/* Moving test data to a GPU and back, as a caller would: with the driver, not with rowfold. */
#include <dlfcn.h>
#include <pthread.h>

#include "suite.h"

static struct {
    int (*retain)(void **context, int device);
    int (*make_current)(void *context);
    int (*allocate)(void **device, size_t size);
    int (*release)(void *device);
    int (*set)(void *device, unsigned char byte, size_t size);
    int (*upload)(void *device, const void *host, size_t size);
    int (*download)(void *host, const void *device, size_t size);
    void *context;
} cuda;

static void must(int result) {
    char why[64];
    (void)snprintf(why, sizeof why, "CUDA error %d", result);
    if (result != 0)
        give_up(why);
}

static void find(void *library, const char *name, void *function) {
    void *address = library ? dlsym(library, name) : NULL;
    if (!address)
        give_up(name);
    memcpy(function, &address, sizeof address);
}

static void load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    find(library, "cuDevicePrimaryCtxRetain", &cuda.retain);
    find(library, "cuCtxSetCurrent", &cuda.make_current);
    find(library, "cuMemAlloc_v2", &cuda.allocate);
    find(library, "cuMemFree_v2", &cuda.release);
    find(library, "cuMemsetD8_v2", &cuda.set);
    find(library, "cuMemcpyHtoD_v2", &cuda.upload);
    find(library, "cuMemcpyDtoH_v2", &cuda.download);
    must(cuda.retain(&cuda.context, 0));
}

static void *device_bytes(size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    void *device;
    must(cuda.make_current(cuda.context));
    must(cuda.allocate(&device, size ? size : 1));
    return device;
}

void *device_zeros(size_t size) {
    void *device = device_bytes(size);
    must(cuda.set(device, 0, size));
    return device;
}

void device_write(void *device, const void *bytes, size_t size) {
    if (size)
        must(cuda.upload(device, bytes, size));
}

void *place_bytes(rf_space space, const void *bytes, size_t size) {
    if (space == RF_HOST)
        return memcpy(allocate((int64_t)size, 1), bytes, size);
    void *device = device_bytes(size);
    device_write(device, bytes, size);
    return device;
}

void fetch_bytes(rf_space space, void *bytes, const void *placed_bytes, size_t size) {
    if (space == RF_HOST)
        memcpy(bytes, placed_bytes, size);
    else if (size)
        must(cuda.download(bytes, placed_bytes, size));
}

void free_placed(rf_space space, void *placed_bytes) {
    if (space == RF_HOST)
        free(placed_bytes);
    else if (placed_bytes)
        must(cuda.release(placed_bytes));
}

placed place_sample(rf_space space, const sample *x) {
    placed copy = {.view = x->view};
    if (space == RF_HOST)
        return copy;
    copy.view.space = space;
    copy.blocks[0] = place_bytes(space, x->data.bytes, x->data.size);
    copy.view.data = (char *)copy.blocks[0] + ((const char *)x->view.data - x->data.bytes);
    if (rf_is_sparse(&x->view)) {
        copy.view.row_offsets = copy.blocks[1] =
            place_bytes(space, x->offsets.bytes, x->offsets.size);
        copy.view.col_indices = copy.blocks[2] =
            place_bytes(space, x->columns.bytes, x->columns.size);
    }
    return copy;
}

void unplace_sample(placed *x) {
    for (int k = 0; k < COUNT_OF(x->blocks); k++)
        free_placed(RF_DEVICE, x->blocks[k]);
}
