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

/* Enough blocks of `block` threads to hold `threads`. */
static inline rf_grid rf_grid_holding(int64_t threads, int block) {
    return (rf_grid){.blocks = rf_divide_up(threads, block), .threads = block};
}

static inline int64_t rf_resident_threads(const rf_context *context) {
    return (int64_t)context->cuda->multiprocessors * context->cuda->threads_per_multiprocessor;
}

/* Queues the kernel on the context's stream. `arguments` points to its one struct. */
rf_status rf_cuda_launch(rf_context *context, rf_kernel *kernel, rf_grid grid,
                         const void *arguments);

/* The `threads` of its RF_KERNEL, for a kernel that has more on some cards than on others. */
rf_status rf_cuda_most_threads(rf_context *context, rf_kernel *kernel, int *threads);

/* Loads every module whose path starts with `prefix`. */
rf_status rf_cuda_load_modules(const char *prefix);

/* The compiled kernels that the library holds. */
typedef struct rf_module {
    const char *path; /* NULL ends the table */
    const unsigned char *image;
    struct CUlib_st *library; /* once loaded, it serves every GPU until the process ends */
} rf_module;

extern rf_module rf_modules[];

#endif
