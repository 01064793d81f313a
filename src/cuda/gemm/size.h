/* What the host must know to launch a kernel that has a main loop. */
#ifndef RF_CUDA_GEMM_SIZE_H
#define RF_CUDA_GEMM_SIZE_H

#include "cuda/gemm/shape.h"
#include "cuda/runtime/launch.h"

enum { RF_NARROW_STRIP = 64 }; /* rows: see loop.cuh */

typedef struct rf_loop_size {
    int threads, stages;
    int bytes; /* of shared memory, for the loop alone */
    int parts; /* how many warps share a row of B, each with its own rows of the strip */
} rf_loop_size;

/* The kernel needs `other` bytes of shared memory besides. One side of its products comes again
 * after every `period` slabs. Which loop it has depends on the code that the driver loaded. */
static inline rf_status rf_size_loop(rf_context *context, rf_kernel *kernel, int other,
                                     int64_t period, rf_loop_size *size) {
    RF_TRY(rf_cuda_most_threads(context, kernel, &size->threads));
    const bool wgmma = size->threads > RF_GEMM_THREADS;
    const int header = wgmma ? RF_RING_HEADER_BYTES : 0;
    size->stages = (int)rf_min((context->cuda->shared_per_block - other - header) / RF_STAGE_BYTES,
                               wgmma ? RF_MOST_RING_STAGES : RF_MOST_PIPELINE_STAGES);
    if (wgmma && period <= size->stages)
        size->stages -= (int)(size->stages % period);
    size->bytes = header + size->stages * RF_STAGE_BYTES;
    size->parts = wgmma ? 1 : 4;
    return RF_OK;
}

#endif
