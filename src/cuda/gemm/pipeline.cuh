/* The software pipeline of the kernels that use mma.sync, on int8 or f64.
 *
 * Operands are packed so that a step's worth is contiguous. Steps pass through a ring of stages in
 * shared memory, filled by asynchronous copies. A step is some groups of MMAs, and each group's
 * operands are read into registers while the group before it runs: across steps too, so the tensor
 * cores have work in hand at the step's one barrier.
 *
 * Operands gives STAGE_BYTES, GROUPS (even), load(stage, group) and multiply(sums).
 * fetch(stage) queues the copies of the next step, if there is one. */
#ifndef RF_CUDA_GEMM_PIPELINE_CUH
#define RF_CUDA_GEMM_PIPELINE_CUH

#include "cuda/gemm/shape.h"
#include "cuda/runtime/kernels/common.cuh"

constexpr int RF_COPY_BYTES = 16;

/* The whole block queues a copy. */
template <int BYTES> RF_INLINE void rf_copy_block(char *shared, const char *global) {
    constexpr int SWEEP = RF_GEMM_THREADS * RF_COPY_BYTES;
    const int mine = (int)threadIdx.x * RF_COPY_BYTES;
#pragma unroll
    for (int done = 0; done < BYTES; done += SWEEP)
        if (done + SWEEP <= BYTES || done + mine < BYTES)
            rf_copy_async<RF_COPY_BYTES>(shared + done + mine, global + done + mine);
}

template <typename Operands, typename Fetch> class rf_pipeline {
    char *ring;
    int stages, slot = 0;
    Fetch fetch;
    Operands held[2];

    __device__ char *stage() const {
        return ring + slot * Operands::STAGE_BYTES;
    }

    /* Until the stage after the current one has arrived. */
    __device__ void wait() const {
        if (stages > 2)
            rf_copy_wait<1>();
        else
            rf_copy_wait<0>();
        __syncthreads();
    }

  public:
    /* With 2 or 3 stages. */
    __device__ rf_pipeline(char *memory, int stage_count, Fetch fetcher)
        : ring(memory), stages(stage_count), fetch(fetcher) {
#pragma unroll 1
        for (int s = 0; s < stages; s++) {
            fetch(ring + s * Operands::STAGE_BYTES);
            rf_copy_commit();
        }
    }

    /* Before the first step. Returns false, and drains the copies, if `give_up`: the whole block
     * agrees on that. */
    __device__ bool start(bool give_up = false) {
        if (give_up) {
            rf_copy_wait<0>();
            return false;
        }
        wait();
        held[0].load(stage(), 0);
        return true;
    }

    /* The last step ends by loading stale operands, which nothing uses. */
    template <typename Sums> __device__ __forceinline__ void step(Sums &sums) {
#pragma unroll
        for (int group = 1; group < Operands::GROUPS; group++) {
            held[group % 2].load(stage(), group);
            held[1 - group % 2].multiply(sums);
        }
        wait();
        char *spent = stage();
        slot = slot + 1 < stages ? slot + 1 : 0;
        held[0].load(stage(), 0);
        held[1].multiply(sums);
        fetch(spent);
        rf_copy_commit();
    }
};

#endif
