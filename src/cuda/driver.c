#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

rf_driver rf_cu;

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

static void open_once(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        snprintf(failure, sizeof failure, "no NVIDIA driver was found: %s", dlerror());
        return;
    }
    for (size_t s = 0; s < sizeof symbols / sizeof *symbols; s++) {
        void *function = dlsym(library, symbols[s].name);
        if (!function) {
            snprintf(failure, sizeof failure,
                     "the NVIDIA driver is too old: it lacks %s, which came by CUDA 12.0",
                     symbols[s].name);
            return;
        }
        memcpy(symbols[s].slot, &function, sizeof function);
    }
    const CUresult result = rf_cu.cuInit(0);
    if (result != CUDA_SUCCESS) {
        char cause[200];
        describe_result(result, cause, sizeof cause);
        snprintf(failure, sizeof failure, "the NVIDIA driver did not start: %s", cause);
    }
}

rf_status rf_driver_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    return *failure ? rf_fail(RF_ERROR_UNAVAILABLE, "no CUDA GPU: %s", failure) : RF_OK;
}

void rf_driver_explain(CUresult result, const char *call) {
    char cause[200];
    describe_result(result, cause, sizeof cause);
    rf_set_message("%s failed: %s", call, cause);
}
