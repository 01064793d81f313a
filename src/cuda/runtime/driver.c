#include "cuda/runtime/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "cuda/cuda_backend.h"

rf_driver rf_cu;

static bool lost;

/* Why there is no driver; empty if there is one. */
static char failure[256];

/* cuda.h renames functions by macro (cuMemAlloc is cuMemAlloc_v2), so the name is expanded first.
 */
#define QUOTED(name) #name
#define SYMBOL(name) {QUOTED(name), &rf_cu.name},
static const struct {
    const char *name;
    void *slot;
} symbols[] = {RF_DRIVER_FUNCTIONS(SYMBOL)};

static void describe_result(CUresult result, char *text, size_t size) {
    const char *name = NULL, *meaning = NULL;
    if (rf_cu.cuGetErrorName(result, &name) || rf_cu.cuGetErrorString(result, &meaning))
        snprintf(text, size, "CUDA error %d", (int)result);
    else
        snprintf(text, size, "%s (%s)", meaning, name);
}

/* A driver runs the machine code of any toolkit up to its own major version. */
static bool is_too_old(void *library) {
    __typeof__(cuDriverGetVersion) *get_version;
    void *function = dlsym(library, "cuDriverGetVersion");
    memcpy(&get_version, &function, sizeof function);
    int version;
    if (!function || get_version(&version) != CUDA_SUCCESS || version / 1000 >= CUDA_VERSION / 1000)
        return false;
    snprintf(failure, sizeof failure,
             "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs %d.0",
             version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    return true;
}

static void lose(void) {
    lost = true;
    snprintf(failure, sizeof failure,
             "CUDA was started before this process forked; start workers by spawning them");
}

bool rf_cuda_is_lost(void) {
    return lost;
}

static void open_once(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(failure, sizeof failure, "no NVIDIA driver was found: %s", dlerror());
        return;
    }
    if (is_too_old(library))
        return;
    for (size_t s = 0; s < sizeof symbols / sizeof *symbols; s++) {
        void *function = dlsym(library, symbols[s].name);
        if (!function) {
            snprintf(failure, sizeof failure, "the NVIDIA driver lacks %s", symbols[s].name);
            return;
        }
        memcpy(symbols[s].slot, &function, sizeof function);
    }
    const CUresult result = rf_cu.cuInit(0);
    if (result != CUDA_SUCCESS) {
        char cause[200];
        describe_result(result, cause, sizeof cause);
        snprintf(failure, sizeof failure, "the NVIDIA driver did not start: %s", cause);
        return;
    }
    pthread_atfork(NULL, NULL, lose);
}

rf_status rf_driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return *failure ? rf_fail(RF_ERROR_UNAVAILABLE, "no CUDA GPU: %s", failure) : RF_OK;
}

void rf_driver_explain(CUresult result, const char *call) {
    char cause[200];
    describe_result(result, cause, sizeof cause);
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        rf_set_message("the NVIDIA driver is too old to compile this build's PTX for this GPU: "
                       "that takes one for CUDA %d.%d",
                       CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
    else
        rf_set_message("%s failed: %s", call, cause);
}

rf_status rf_driver_allocate(void *pointer, size_t bytes) {
    _Static_assert(sizeof(void *) == sizeof(CUdeviceptr), "device addresses are held as pointers");
    CUdeviceptr address;
    RF_TRY(RF_CU(cuMemAlloc, &address, bytes));
    memcpy(pointer, &address, sizeof address);
    return RF_OK;
}
