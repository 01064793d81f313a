/* What the tile kernel learns of its rows as their elements pass, for the bounds of their sums. */
#ifndef RF_CUDA_MATMUL_KERNELS_NOTES_CUH
#define RF_CUDA_MATMUL_KERNELS_NOTES_CUH

#include "cuda/matmul/kernels/pieces.cuh"

/* What a group of four rows has in common. */
struct alignas(8) rf_row_group {
    float grain; /* at most a power of two that divides every element */
    bool has_signs;
};

/* What a lane has seen of its rows. */
struct rf_row_notes {
    float squares[RF_LINE] = {};       /* rounded up */
    uint32_t bits = 0;                 /* that any element has */
    uint32_t below_grain = 0x7f7fffff; /* the grain's bits less 1, so that zeros come last */

    __device__ void add_squares(const rf_lane_block &x) {
#pragma unroll
        for (int n = 0; n < RF_LINE * RF_LINE; n++) {
            const float element = x[n % RF_LINE][n / RF_LINE];
            squares[n % RF_LINE] = __fmaf_ru(element, element, squares[n % RF_LINE]);
        }
    }

    __device__ void add_bits(const rf_lane_block &x) {
#pragma unroll
        for (int n = 0; n < RF_LINE * RF_LINE; n++)
            bits |= rf_bits32(x[n % RF_LINE][n / RF_LINE]);
    }

    /* Clearing the last set bit takes away the grain; or, from a power of two, less than that. */
    __device__ void add_grain(const rf_lane_block &x) {
#pragma unroll
        for (int n = 0; n < RF_LINE * RF_LINE; n++) {
            const uint32_t word = rf_bits32(x[n % RF_LINE][n / RF_LINE]);
            const float lost =
                fabsf(rf_from_bits32(word)) - fabsf(rf_from_bits32(word & (word - 1)));
            below_grain = min(below_grain, rf_bits32(lost) - 1);
        }
    }

    /* Whether the warp has met an element that uses most of a float's bits. */
    __device__ bool are_long() const {
        return __any_sync(RF_ALL_LANES, bits & UINT8_MAX);
    }

    static __device__ float quad_total(float sum) {
        return rf_warp_merge(
            sum, [](float a, float b) { return __fadd_ru(a, b); }, RF_LINE);
    }

    /* At least the norm of each row in the lane's group. Bits order as sizes do, with NaN last. */
    __device__ float greatest_norm() const {
        uint32_t most = 0;
#pragma unroll
        for (const float sum : squares)
            most = max(most, rf_bits32(sum));
        return __fsqrt_ru(quad_total(rf_from_bits32(most)));
    }

    __device__ double warp_grain() const {
        return rf_from_bits32(rf_warp_min(below_grain) + 1);
    }

    __device__ void publish(double *norms, rf_row_group *groups) const {
        const int g = rf_group_of(rf_lane_index() / RF_LINE), t = rf_lane_index() % RF_LINE;
        float mine = 0;
#pragma unroll
        for (int r = 0; r < RF_LINE; r++)
            if (const float sum = quad_total(squares[r]); r == t)
                mine = sum;
        norms[RF_LINE * g + t] = __fsqrt_ru(mine);
        const auto join = [](uint2 a, uint2 b) { return uint2{a.x | b.x, min(a.y, b.y)}; };
        const uint2 all = rf_warp_merge(uint2{bits, below_grain}, join, RF_LINE);
        groups[g] = {rf_from_bits32(all.y + 1), all.x >> 31 != 0};
    }
};

#endif
