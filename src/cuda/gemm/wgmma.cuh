/* The int8 main loop on Hopper's wgmma. It takes unsigned bytes, in slabs laid out as
 * [8 rows][core matrix][row] of 16 bytes. B is the M side.
 *
 * A producer warp keeps a ring of stages filled by bulk copies. Two warpgroups each take half of
 * the tile straight from there. They never wait for each other, so one can multiply while the other
 * runs its epilogue. A warp holds 32 fragments, of 16 rows of B by 8 of A. */
#ifndef RF_CUDA_GEMM_WGMMA_CUH
#define RF_CUDA_GEMM_WGMMA_CUH

#include "cuda/gemm/shape.h"
#include "cuda/runtime/kernels/common.cuh"

/* What a Source gives at each call, well ahead of their use. Both are NULL after the last. */
struct rf_slabs {
    const char *a, *b;
};

#ifdef RF_HOPPER

constexpr int RF_WGMMA_THREADS = RF_GEMM_THREADS + RF_WARP;

using rf_wgmma_sums = int32_t[1][32][4];

template <typename Source> class rf_wgmma_loop {
    static constexpr int WARPS = RF_GEMM_THREADS / RF_WARP, GROUP_ROWS = RF_TILE / 2;

    struct ring {
        uint64_t filled[RF_MOST_RING_STAGES], spent[RF_MOST_RING_STAGES];
        alignas(RF_CORE_BYTES) char stages[RF_MOST_RING_STAGES][RF_INT8_STAGE_BYTES];
    };
    static_assert(offsetof(ring, stages) == RF_RING_BARRIER_BYTES);

    ring &shared = *rf_dynamic_shared<ring>();
    const int stages;
    int slot = 0, lap = 0; /* `lap` is the barriers' phase bit */
    Source source;

    __device__ void advance() {
        slot = slot + 1 < stages ? slot + 1 : 0;
        lap ^= slot == 0;
    }

    __device__ void feed() {
        for (rf_slabs next; (next = source()).a; advance()) {
            char *stage = shared.stages[slot];
            uint64_t *filled = &shared.filled[slot];
            rf_barrier_wait(&shared.spent[slot], lap ^ 1);
            rf_barrier_expect(filled, RF_INT8_STAGE_BYTES);
            rf_copy_bulk(stage, next.a, RF_STRIP_SLAB_BYTES, filled);
            rf_copy_bulk(stage + RF_STRIP_SLAB_BYTES, next.b, RF_TILE_SLAB_BYTES, filled);
        }
    }

    static __device__ uint64_t operand(const char *rows, int col) {
        return rf_group_operand(rows + col * RF_CORE_ROWS, RF_CORE_BYTES,
                                RF_CORE_ROWS * RF_SLAB_COLS);
    }

    __device__ void begin_slab(rf_wgmma_sums &sums, bool add) const {
        const char *a = shared.stages[slot];
        const char *b = a + RF_STRIP_SLAB_BYTES +
                        rf_warp() * 16 % RF_TILE / GROUP_ROWS * GROUP_ROWS * RF_SLAB_COLS;
        rf_barrier_wait(&shared.filled[slot], lap);
        rf_group_begin();
#pragma unroll
        for (int col = 0; col < RF_SLAB_COLS; col += RF_MMA_DEPTH)
            rf_group_mma_u8(sums[0], operand(b, col), operand(a, col), add || col);
        rf_group_commit();
    }

    __device__ void release_previous() const {
        if (rf_lane_index() == 0)
            rf_barrier_arrive(&shared.spent[(slot ? slot : stages) - 1]);
    }

  public:
    __device__ rf_wgmma_loop(int stage_count, Source slabs) : stages(stage_count), source(slabs) {
        if ((int)threadIdx.x < stages) {
            rf_barrier_init(&shared.filled[threadIdx.x], 1);
            rf_barrier_init(&shared.spent[threadIdx.x], WARPS);
        }
        __syncthreads();
    }

    /* False in the producer warp, which has then done all of its work. */
    __device__ bool start() {
        if (threadIdx.x == RF_GEMM_THREADS)
            feed();
        return threadIdx.x < RF_GEMM_THREADS;
    }

    /* Calls epilogue(sums) on the product of the next `slabs` slabs. */
    template <typename Epilogue>
    __device__ __forceinline__ void multiply(int slabs, Epilogue epilogue) {
        rf_wgmma_sums sums;
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++, advance()) {
            begin_slab(sums, slab > 0);
            rf_group_wait<1>(sums[0]);
            if (slab > 0)
                release_previous();
        }
        rf_group_wait<0>(sums[0]);
        release_previous();
        epilogue(sums);
    }
};

#endif

#endif
