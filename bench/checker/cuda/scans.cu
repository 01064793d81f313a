// Prefix sums along rows.
#include "common.cuh"

// A block for each row: Hillis and Steele's scan of one tile after another, with a carry.
KERNEL(tile_scan) {
    __shared__ Shared<block_threads> tile;
    const int t = threadIdx.x, width = blockDim.x;
    const Index start = Index(blockIdx.x) * cols;
    const int end = BUG(first_tile_only) ? 1 : BUG(whole_tiles_only) ? cols / width * width : cols;
    float carry = BUG(carry_not_initialised) ? leftover : 0;
    for (int first = 0; first < end; first += width) {
        const int i = first + t;
        const float x = i < cols ? a[start + (BUG(tile_offset_missing) ? t : i)] : 0;
        tile[t] = x;
        __syncthreads();
        for (int d = BUG(steps_start_at_two) ? 2 : 1; d < width / (BUG(last_step_missing) ? 2 : 1);
             d *= 2) {
            const float before = t >= d + BUG(guard_excludes_first) ? tile[t - d] : 0;
            if (!BUG(updated_in_place))
                __syncthreads();
            tile[t] += before;
            __syncthreads();
        }
        if (i < cols)
            out[start + i] = carry + tile[t] - (BUG(exclusive_for_inclusive) ? x : 0);
        const float total = tile[width - 1 - BUG(carry_misses_last_element)];
        carry = BUG(carry_dropped) ? 0 : BUG(carry_replaced) ? total : carry + total;
        carry = BUG(f16_carry) ? to_f16(carry) : carry;
        __syncthreads();
    }
}

// The first of two kernels for an exclusive scan: the sum of each tile of each row.
KERNEL(tile_totals) {
    const int tiles = ceil_div(cols, blockDim.x), i = blockIdx.x % tiles * blockDim.x + threadIdx.x;
    const float total = block_sum(i < cols ? a[Index(blockIdx.x / tiles) * cols + i] : 0, fault);
    if (threadIdx.x == 0)
        out[blockIdx.x] = BUG(bf16_tile_totals) ? to_bf16(total) : total;
}

// The second: a block for each tile scans by shuffles, and adds the earlier totals, which are `b`.
KERNEL(shuffle_scan) {
    __shared__ Shared<32> warp_totals;
    warp_totals.soil();
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, tiles = ceil_div(cols, blockDim.x);
    const int tile = blockIdx.x % tiles, i = tile * blockDim.x + threadIdx.x;
    const Index row = blockIdx.x / tiles;
    float inclusive = i < cols ? a[row * cols + i] : 0;
    for (int d = 1; d < (BUG(shuffles_stop_at_8) ? 16 : 32); d *= 2) {
        const float before = __shfl_up_sync(all_lanes, inclusive, d);
        if (lane >= d || BUG(low_lanes_unguarded))
            inclusive += before;
    }
    const float before = __shfl_up_sync(all_lanes, inclusive, 1);
    const float exclusive = lane > 0 || BUG(first_lane_not_zeroed) ? before : 0;
    if (lane == 31)
        warp_totals[warp] = BUG(warp_total_is_exclusive) ? exclusive : inclusive;

    const Index first = BUG(totals_run_across_rows) ? max(row - 1, Index(0)) * tiles : row * tiles;
    const Index end = row * tiles + tile + BUG(own_tile_total_added);
    float offset = 0;
    for (Index k = first + threadIdx.x; k < end; k += blockDim.x)
        offset += b[BUG(totals_of_first_row) ? k - first : k];
    offset = block_sum(offset, 0);
    for (int w = 0; w < warp + BUG(own_warp_total_added) && !BUG(warp_totals_not_added); w++)
        offset += warp_totals[w];
    if (i < cols - BUG(last_element_not_stored))
        out[row * cols + i] = offset + (BUG(inclusive_for_exclusive) ? inclusive : exclusive);
}
