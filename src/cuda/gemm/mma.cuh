/* The main loop on mma.sync. Each of 8 warps holds 64 x 64 sums. loop.cuh says how to use it. */
#ifndef RF_CUDA_GEMM_MMA_CUH
#define RF_CUDA_GEMM_MMA_CUH

#include "cuda/gemm/operands.cuh"
#include "cuda/gemm/pipeline.cuh"

constexpr int RF_LOOP_THREADS = RF_GEMM_THREADS;

template <rf_operand_type TYPE> struct rf_mma_operands {
    static constexpr int STAGE_BYTES = RF_STAGE_BYTES, GROUPS = RF_SLAB_COLS / RF_MMA_DEPTH;
    uint32_t b[RF_B_FRAGMENTS][4], a[RF_A_FRAGMENTS / 2][4];

    __device__ void load(const char *stage, int group) {
        const int lane = rf_lane_index();
        const char *columns = stage + rf_slab_offset(0, group * RF_MMA_DEPTH);
        const char *b_rows = columns + RF_STRIP_SLAB_BYTES +
                             rf_slab_offset(rf_warp_b_row() + lane % 16, lane / 16 * RF_CORE_COLS);
        const char *a_rows = columns + rf_slab_offset(rf_warp_a_row() + lane / 16 * 8 + lane % 8,
                                                      lane / 8 % 2 * RF_CORE_COLS);
#pragma unroll
        for (int m = 0; m < RF_B_FRAGMENTS; m++) {
            rf_load_matrices(b[m], b_rows + rf_slab_offset(m * RF_MMA_ROWS, 0));
            rf_load_matrices(a[m], a_rows + rf_slab_offset(m * RF_MMA_ROWS, 0));
        }
    }

    __device__ void multiply(rf_warp_sums<rf_sum_of<TYPE>> &sums) const {
#pragma unroll
        for (int m = 0; m < RF_B_FRAGMENTS; m++)
#pragma unroll
            for (int n = 0; n < RF_A_FRAGMENTS; n++) {
                const uint32_t other[2] = {a[n / 2][n % 2 * 2], a[n / 2][n % 2 * 2 + 1]};
                if constexpr (TYPE == RF_HALVES)
                    rf_mma_f16(sums[m][n], b[m], other);
                else if constexpr (TYPE == RF_SIGNED_BYTES)
                    rf_mma_s8(sums[m][n], b[m], other);
                else
                    rf_mma_u8(sums[m][n], b[m], other);
            }
    }
};

template <typename Source> struct rf_slab_fetcher {
    Source source;

    __device__ void operator()(char *stage) {
        if (const rf_slabs next = source(); next.a) {
            rf_copy_block<RF_STRIP_SLAB_BYTES>(stage, next.a);
            rf_copy_block<RF_TILE_SLAB_BYTES>(stage + RF_STRIP_SLAB_BYTES, next.b);
        }
    }
};

template <rf_operand_type TYPE, typename Source, bool NARROW = false> class rf_main_loop {
    rf_pipeline<rf_mma_operands<TYPE>, rf_slab_fetcher<Source>> pipeline;

  public:
    __device__ rf_main_loop(char *memory, int stages, Source source, int /* a_rows */ = RF_STRIP)
        : pipeline(memory, stages, {source}) {}

    __device__ bool start() {
        return pipeline.start();
    }

    __device__ void take_turns(int /* slabs */) {}

    __device__ void sync() const {
        __syncthreads();
    }

    template <typename Epilogue, typename Meanwhile = rf_nothing>
    __device__ __forceinline__ void multiply(int slabs, Epilogue epilogue, int shift = 0,
                                             Meanwhile meanwhile = {}) {
        rf_warp_sums<rf_sum_of<TYPE>> sums = {};
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++)
            pipeline.step(sums);
        if constexpr (TYPE == RF_SIGNED_BYTES)
            if (shift) {
                rf_shift_sums(sums, shift);
#pragma unroll 1
                for (int slab = 0; slab < 2 * slabs; slab++)
                    pipeline.step(sums);
            }
        meanwhile();
        epilogue(sums);
    }
};

#endif
