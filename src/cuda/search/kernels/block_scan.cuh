/* A prefix sum over a block's threads. */
#ifndef RF_CUDA_SEARCH_KERNELS_BLOCK_SCAN_CUH
#define RF_CUDA_SEARCH_KERNELS_BLOCK_SCAN_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/arguments.h"

/* The sum over the block's threads before this one, and over all of them. It ends with no barrier,
 * so the next call needs one first. */
RF_INLINE uint32_t rf_block_scan(uint32_t mine, uint32_t &total) {
    __shared__ uint32_t warp_totals[RF_MOST_LIST_THREADS / RF_WARP];
    const uint32_t through = rf_warp_scan(mine);
    if (rf_lane_index() == RF_WARP - 1)
        warp_totals[rf_warp()] = through;
    __syncthreads();
    const uint32_t warps = rf_warp_scan(
        rf_lane_index() * RF_WARP < (int)blockDim.x ? warp_totals[rf_lane_index()] : 0);
    total = rf_shuffle(warps, RF_WARP - 1);
    return rf_shuffle(warps, rf_warp()) - warp_totals[rf_warp()] + through - mine;
}

#endif
