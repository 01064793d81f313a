/* Launching kernels. Each .cu file is a module, embedded as a fatbin and loaded on first use. */
#ifndef RF_CUDA_RUNTIME_LAUNCH_H
#define RF_CUDA_RUNTIME_LAUNCH_H

#include "cuda/runtime/device.h"

/* Names a kernel, and remembers it for the whole process. Keep it in static storage:
 *
 *     static rf_kernel kernel = {.module = "reduce/fill", .name = "rf_place_chosen"};
 */
typedef struct rf_kernel {
    const char *module; /* as CMakeLists.txt lists its .cu file */
    const char *name;
    void *_Atomic handle;
    _Atomic uint64_t ready; /* bit n: loaded on GPU n, and allowed all of its shared memory */
} rf_kernel;

typedef struct rf_grid {
    int64_t blocks;   /* gridDim.x, below 2^31; with 0, nothing is launched */
    int64_t blocks_y; /* gridDim.y, below 2^16; 0 means 1 */
    int threads;
    int64_t shared; /* bytes of dynamic shared memory */
} rf_grid;

/* Queues the kernel on the context's stream. `arguments` points to its one struct. */
rf_status rf_cuda_launch(rf_context *context, rf_kernel *kernel, rf_grid grid,
                         const void *arguments);

/* The `threads` of its RF_KERNEL, for a kernel that has more on some cards than on others. */
rf_status rf_cuda_most_threads(rf_context *context, rf_kernel *kernel, int *threads);

/* Loads every module whose path starts with `prefix`. */
rf_status rf_cuda_load_modules(const char *prefix);

#endif
