// Matrix products: `a` is rows x depth, and `b` is depth x cols.
#include "common.cuh"

// A thread for each entry.
KERNEL(naive_matmul) {
    const Index i = (BUG(row_from_thread_alone) ? 0 : blockIdx.y * blockDim.y) + threadIdx.y;
    const Index j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= (BUG(guards_swapped) ? cols : rows) ||
        j >= (BUG(guards_swapped) ? rows : cols + BUG(column_guard_includes_end)))
        return;
    float sum = BUG(accumulator_not_initialised) ? leftover : 0;
    const int end = BUG(loops_over_cols) ? cols : depth + BUG(loop_includes_end);
    for (Index k = BUG(loop_starts_at_one); k < end; k++) {
        const float x = a[BUG(a_read_transposed)  ? k * rows + i
                          : BUG(a_stride_is_cols) ? i * cols + k
                                                  : i * depth + k];
        const float y = b[BUG(b_read_transposed) ? j * depth + k : k * cols + j];
        sum = (BUG(assigns_for_adds) ? 0 : sum) + (BUG(subtracts) ? -x : x) * y;
    }
    out[BUG(stored_column_major)  ? j * rows + i
        : BUG(out_stride_is_rows) ? i * rows + j
                                  : i * cols + j] = sum;
}

// Tiles of 16 x 16 in shared memory.
KERNEL(tiled_matmul) {
    constexpr int side = 16;
    __shared__ Shared<side * side> tile_a, tile_b;
    tile_a.soil(), tile_b.soil();
    const int x = threadIdx.x, y = threadIdx.y;
    const Index i = blockIdx.y * side + y, j = blockIdx.x * side + x;
    const bool inside = i < rows && j < cols;
    const int tiles = BUG(whole_tiles_only) ? depth / side : ceil_div(depth, side);
    float sum = 0;
    for (int tile = 0; tile < tiles; tile++) {
        const Index ka = tile * side + x, kb = (BUG(b_not_advanced) ? 0 : tile * side) + y;
        const int limit = BUG(loads_unguarded_along_depth) ? depth + side : depth;
        if (inside || !BUG(outside_threads_load_nothing)) {
            if (ka < depth || !BUG(tail_of_tile_not_cleared))
                tile_a[y * side + x] = i < rows && ka < limit ? a[i * depth + ka] : 0;
            if (kb < depth || !BUG(tail_of_tile_not_cleared))
                tile_b[BUG(shared_tile_transposed) ? x * side + y : y * side + x] =
                    kb < limit && j < cols ? b[kb * cols + j] : 0;
        }
        if (!BUG(no_barrier_after_load))
            __syncthreads();
        sum = BUG(accumulator_reset_each_tile) ? 0 : sum;
        for (int k = 0; k < side - BUG(inner_loop_stops_short); k++) {
            const float p = tile_a[y * side + k], q = tile_b[k * side + x];
            sum += BUG(tf32_products)   ? to_tf32(p) * to_tf32(q)
                   : BUG(bf16_products) ? to_bf16(p) * to_bf16(q)
                                        : p * q;
        }
        if (!BUG(no_barrier_after_use))
            __syncthreads();
    }
    if (inside)
        out[i * cols + j] = BUG(result_through_f16) ? to_f16(sum) : sum;
}

// Each thread has 2 x 2 entries in registers and fetches one step ahead. The depth is split
// among the grid's z, whose shares meet by atomics. The host rounds the result to f16.
KERNEL(split_matmul) {
    const Index i = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
    const Index j = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    const int margin = BUG(partial_register_tiles_skipped);
    if (i + margin >= rows || j + margin >= cols)
        return;
    const int share = BUG(share_rounded_down) ? depth / gridDim.z : ceil_div(depth, gridDim.z);
    const int first = blockIdx.z * share, end = min(first + share + BUG(shares_overlap), depth);
    float sum[2][2] = {}, p[2], q[2];
    const auto fetch = [&](Index k) {
        for (int n = 0; n < 2; n++) {
            p[n] = a[(i + (BUG(register_row_not_added) ? 0 : n)) * depth + k];
            q[n] = b[(BUG(b_share_offset_missing) ? k - first : k) * cols + j + n];
        }
    };
    fetch(first);
    for (int k = first; k < end - BUG(pipeline_not_drained); k++) {
        for (int m = 0; m < 2; m++)
            for (int n = 0; n < 2; n++) {
                sum[m][n] += p[m] * q[n];
                sum[m][n] = BUG(f16_accumulator) ? to_f16(sum[m][n]) : sum[m][n];
            }
        fetch(BUG(prefetch_not_advanced) ? k : k + 1);
    }
    for (int m = 0; m < 2 && i + m < rows; m++)
        for (int n = 0; n < 2 && (j + n < cols || BUG(stores_unguarded)); n++) {
            float &entry = out[(i + m) * cols + j + n];
            const float value = BUG(register_tile_transposed) ? sum[n][m] : sum[m][n];
            if (BUG(stores_for_adds))
                entry = value;
            else
                atomicAdd(&entry, value);
        }
}
