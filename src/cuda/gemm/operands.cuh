/* What a main loop multiplies. */
#ifndef RF_CUDA_GEMM_OPERANDS_CUH
#define RF_CUDA_GEMM_OPERANDS_CUH

#include <type_traits>

#include "cuda/gemm/shape.h"
#include "cuda/runtime/kernels/common.cuh"

enum rf_operand_type { RF_SIGNED_BYTES, RF_UNSIGNED_BYTES, RF_HALVES };

template <rf_operand_type TYPE>
using rf_sum_of = std::conditional_t<TYPE == RF_HALVES, float, int32_t>;

/* Sums come in fragments of 16 rows of B by 8 of A. */
constexpr int RF_MMA_ROWS = 16, RF_MMA_COLS = 8;

/* What a Source gives at each call, well ahead of their use. Both are NULL after the last. */
struct rf_slabs {
    const char *a, *b;
};

struct rf_nothing {
    __device__ void operator()() const {}
};

/* The rows that a warp multiplies. */
#ifdef RF_HOPPER
constexpr int RF_WARP_A_ROWS = 256, RF_WARP_B_ROWS = 16;
#else
constexpr int RF_WARP_A_ROWS = 64, RF_WARP_B_ROWS = 64;
#endif
constexpr int RF_A_FRAGMENTS = RF_WARP_A_ROWS / RF_MMA_COLS,
              RF_B_FRAGMENTS = RF_WARP_B_ROWS / RF_MMA_ROWS;

template <typename Sum> using rf_warp_sums = Sum[RF_B_FRAGMENTS][RF_A_FRAGMENTS][4];

/* The first of them within the strip, and within the tile. */
RF_INLINE int rf_warp_a_row() {
    return rf_warp() * RF_WARP_B_ROWS / RF_TILE * RF_WARP_A_ROWS % RF_STRIP;
}

RF_INLINE int rf_warp_b_row() {
    return rf_warp() * RF_WARP_B_ROWS % RF_TILE;
}

RF_INLINE void rf_shift_sums(rf_warp_sums<int32_t> &sums, int shift) {
#pragma unroll
    for (auto &down : sums)
#pragma unroll
        for (auto &across : down)
#pragma unroll
            for (int32_t &sum : across)
                sum = (int32_t)((uint32_t)sum << shift);
}

#endif
