/* The int8 main loop on mma.sync, for the filter and the residues. Each of 8 warps holds 64 x 64
 * sums, as 4 x 8 fragments of 16 x 8.
 *
 * Either matrix may be the MMA's M side. A Layout says where a stage keeps them:
 *
 *     SIGNED                         whether the bytes are
 *     m_side(stage, row, core)       16 bytes of one of the warp's rows; likewise n_side
 *     FRAGMENT_BYTES, GROUP_BYTES    the distance to the next 16 rows, and the next 32 columns */
#ifndef RF_CUDA_GEMM_MMA_CUH
#define RF_CUDA_GEMM_MMA_CUH

#include "cuda/gemm/pipeline.cuh"

constexpr int RF_WARP_SIDE = 64, RF_MMA_ROWS = 16, RF_MMA_COLS = 8;
constexpr int RF_MMA_DOWN = RF_WARP_SIDE / RF_MMA_ROWS, RF_MMA_ACROSS = RF_WARP_SIDE / RF_MMA_COLS;

using rf_mma_sums = int32_t[RF_MMA_DOWN][RF_MMA_ACROSS][4];

/* The warp's first row within the strip of A, and within the tile of B. */
RF_INLINE int rf_warp_a_row() {
    return rf_warp() / (RF_TILE / RF_WARP_SIDE) * RF_WARP_SIDE;
}

RF_INLINE int rf_warp_b_row() {
    return rf_warp() % (RF_TILE / RF_WARP_SIDE) * RF_WARP_SIDE;
}

template <typename Layout> struct rf_int8_operands {
    static constexpr int STAGE_BYTES = RF_INT8_STAGE_BYTES, GROUPS = RF_SLAB_COLS / RF_MMA_DEPTH;
    uint32_t left[RF_MMA_DOWN][4], right[RF_MMA_ACROSS / 2][4];

    __device__ void load(const char *stage, int group) {
        const int lane = rf_lane_index();
        const char *columns = stage + group * Layout::GROUP_BYTES;
        const char *m_side = Layout::m_side(columns, lane % 16, lane / 16);
        const char *n_side = Layout::n_side(columns, lane / 16 * 8 + lane % 8, lane / 8 % 2);
#pragma unroll
        for (int m = 0; m < RF_MMA_DOWN; m++) {
            rf_load_matrices(left[m], m_side + m * Layout::FRAGMENT_BYTES);
            rf_load_matrices(right[m], n_side + m * Layout::FRAGMENT_BYTES);
        }
    }

    __device__ void multiply(rf_mma_sums &sums) const {
#pragma unroll
        for (int m = 0; m < RF_MMA_DOWN; m++)
#pragma unroll
            for (int n = 0; n < RF_MMA_ACROSS; n++) {
                const uint32_t other[2] = {right[n / 2][n % 2 * 2], right[n / 2][n % 2 * 2 + 1]};
                if constexpr (Layout::SIGNED)
                    rf_mma_s8(sums[m][n], left[m], other);
                else
                    rf_mma_u8(sums[m][n], left[m], other);
            }
    }
};

/* After start(), each call of multiply() takes the next slabs that Fetch has queued. */
template <typename Layout, typename Fetch>
struct rf_mma_loop : rf_pipeline<rf_int8_operands<Layout>, Fetch> {
    using rf_pipeline<rf_int8_operands<Layout>, Fetch>::rf_pipeline;

    /* Calls epilogue(sums) on the product of `slabs` slabs. If `shift` is not 0, that product
     * counts 2^shift times, and twice as many slabs more are added to it. */
    template <typename Epilogue>
    __device__ __forceinline__ void multiply(int slabs, Epilogue epilogue, int shift = 0) {
        rf_mma_sums sums = {};
#pragma unroll 1
        for (int slab = 0; slab < slabs; slab++)
            this->step(sums);
        if (shift) {
#pragma unroll
            for (auto &down : sums)
#pragma unroll
                for (auto &across : down)
#pragma unroll
                    for (int32_t &sum : across)
                        sum = (int32_t)((uint32_t)sum << shift);
#pragma unroll 1
            for (int slab = 0; slab < 2 * slabs; slab++)
                this->step(sums);
        }
        epilogue(sums);
    }
};

#endif
