// Sums and means: of rows, of columns and of everything.
#include "common.cuh"

// A block for each row: threads stride, and then add up in a tree in shared memory.
KERNEL(tree_sum) {
    __shared__ Shared<1024> partial;
    partial.soil();
    const int t = threadIdx.x;
    const Index row = blockIdx.x;
    const Index start = BUG(row_offset_missing) ? 0 : row * (BUG(row_stride_is_rows) ? rows : cols);
    const int end = BUG(loop_includes_end)      ? cols + 1
                    : BUG(loop_stops_one_short) ? cols - 1
                    : BUG(whole_passes_only)    ? cols / blockDim.x * blockDim.x
                    : BUG(one_element_a_thread) ? min(cols, int(blockDim.x))
                                                : cols;
    const int step = BUG(stride_of_a_warp)     ? 32
                     : BUG(stride_of_the_grid) ? blockDim.x * gridDim.x
                                               : blockDim.x;
    float sum = BUG(seeded_with_first_element) && t == 0 ? a[start] : 0;
    for (int i = t + BUG(loop_starts_at_one); i < end; i += step) {
        sum = (BUG(assigns_for_adds) ? 0 : sum) + a[start + i];
        sum = BUG(int_accumulator) ? truncf(sum) : sum;
    }
    if (t < cols || !BUG(idle_threads_store_nothing))
        partial[t] = BUG(f16_shared_memory) ? to_f16(sum) : sum;
    if (!BUG(no_barrier_before_tree))
        __syncthreads();
    for (int s = blockDim.x / (BUG(tree_starts_at_a_quarter) ? 4 : 2); s > BUG(tree_stops_early);
         s /= 2) {
        if (t < s)
            partial[t] += partial[t + s];
        if (!BUG(no_barrier_in_tree))
            __syncthreads();
    }
    if (t == 0)
        out[row] = partial[BUG(result_from_second_slot)];
}

__device__ float sum_to_first_lane(float x, int fault) {
    for (int offset = BUG(shuffles_start_at_8) ? 8 : 16; offset > 0;
         offset = BUG(offset_counts_down) ? offset - 1 : offset / 2) {
        const float sent = BUG(shuffled_as_int) ? truncf(x) : x;
        x += BUG(shuffles_up) ? __shfl_up_sync(all_lanes, sent, offset)
                              : __shfl_down_sync(all_lanes, sent, offset);
    }
    return x;
}

// A block for each row: four elements at a time, and shuffles in two levels.
KERNEL(vector_sum) {
    __shared__ Shared<32> partial;
    partial.soil();
    const int t = threadIdx.x, lane = t % 32, warp = t / 32, warps = blockDim.x / 32;
    const Index start = Index(blockIdx.x) * cols;
    const Index first = BUG(row_start_rounded_to_vector) ? start / 4 * 4 : start;
    const int vectors = BUG(vectors_rounded_up) ? ceil_div(cols, 4) : cols / 4;
    float sum = 0;
    for (int v = t; v < vectors; v += blockDim.x) {
        const Index i = first + (BUG(vector_index_not_scaled) ? v : 4 * v);
        const float w = BUG(w_left_out) ? 0 : a[i + (BUG(z_typed_for_w) ? 2 : 3)];
        sum += (a[i] + a[i + 1]) + (a[i + 2] + w);
    }
    const int tail = BUG(tail_starts_at_vector_count) ? vectors : 4 * vectors;
    if ((t == 0 || BUG(tail_added_by_every_thread)) && !BUG(tail_dropped))
        for (int i = tail; i < cols; i++)
            sum += a[(BUG(tail_from_first_row) ? 0 : start) + i];

    sum = sum_to_first_lane(sum, fault);
    if (lane == (BUG(last_lane_stores) ? 31 : 0))
        partial[warp] = sum;
    if (!BUG(no_barrier_between_levels))
        __syncthreads();
    if (warp > 0)
        return;
    const bool used = lane < warps - BUG(last_warp_left_out) || BUG(unused_slots_read);
    const float total = sum_to_first_lane(used ? partial[lane] : 0, fault);
    if (lane == 0)
        out[blockIdx.x] = BUG(first_level_stored) ? sum : total;
}

// A warp for each row.
KERNEL(warp_mean) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const Index row = BUG(row_from_thread_alone)    ? warp
                      : BUG(eight_warps_assumed)    ? blockIdx.x * 8 + warp
                      : BUG(block_index_not_scaled) ? blockIdx.x + warp
                                                    : blockIdx.x * (blockDim.x / 32) + warp;
    if (row >= rows - BUG(last_row_guarded_out))
        return;
    const int padded = ceil_div(cols, 32) * 32;
    const int pitch = BUG(pitch_assumed) ? padded : cols;
    float sum = 0;
    int count = 0;
    for (int i = BUG(lane_is_thread_index) ? threadIdx.x : lane;
         i < (BUG(index_clamped_not_masked) ? padded : cols); i += 32, count++) {
        sum += a[row * pitch + min(i, cols - 1)];
        sum = BUG(f16_accumulator) ? to_f16(sum) : BUG(bf16_accumulator) ? to_bf16(sum) : sum;
    }
    const bool of_means = BUG(mean_of_lane_means);
    sum = warp_sum(of_means && count ? sum / count : sum);
    const float divisor = of_means                       ? min(cols, 32)
                          : BUG(divides_by_padded_width) ? padded
                          : BUG(divides_by_n_minus_1)    ? cols - 1
                          : BUG(divides_by_rows)         ? rows
                          : BUG(divides_by_own_count)    ? count
                          : BUG(epsilon_in_divisor)      ? cols + 1e-4f
                          : BUG(never_divides)           ? 1
                                                         : cols;
    const float mean = BUG(integer_reciprocal) ? sum * (1 / cols)
                       : BUG(f16_reciprocal)   ? sum * to_f16(1.0f / cols)
                                               : sum / divisor;
    if (lane == 0)
        out[row + BUG(rows_counted_from_one)] = BUG(result_through_bf16) ? to_bf16(mean) : mean;
}

// Blocks of 32 x 4 threads take 32 columns and a share of the rows, and meet by atomics.
KERNEL(column_sum) {
    __shared__ Shared<block_threads> partial;
    const int x = threadIdx.x, y = threadIdx.y;
    const int col = blockIdx.x * (BUG(wrong_block_dimension) ? blockDim.y : blockDim.x) + x;
    const int share = BUG(share_rounded_down) ? rows / gridDim.y : ceil_div(rows, gridDim.y);
    const int first = BUG(every_share_starts_at_zero) ? 0 : blockIdx.y * share;
    const int end = min(first + share + BUG(share_includes_end), rows);
    float sum = 0;
    for (Index row = first + y; row < end && col < cols; row += BUG(rows_not_strided) ? 1 : 4)
        sum += a[BUG(read_as_column_major) ? Index(col) * rows + row : row * cols + col];
    partial[y * 32 + x] = sum;
    __syncthreads();
    if (y > 0 || col >= cols)
        return;
    for (int other = BUG(own_partial_added_again) ? 0 : 1; other < 4; other++)
        sum += partial[BUG(shared_tile_transposed) ? x * 4 + other : other * 32 + x];
    if (BUG(add_is_not_atomic))
        out[col] += sum;
    else if (BUG(stores_for_adds))
        out[col] = sum;
    else
        atomicAdd(&out[col], sum);
}

// The first pass of a sum of `cols` elements: each thread adds two at a time, across the grid.
KERNEL(total_first_pass) {
    const int span = 2 * blockDim.x;
    const int step = BUG(stride_of_a_block)    ? span
                     : BUG(stride_not_doubled) ? blockDim.x * gridDim.x
                                               : span * gridDim.x;
    float sum = 0;
    for (int i = blockIdx.x * span + threadIdx.x; i < cols - BUG(last_element_left_out);
         i += step) {
        const int second = i + blockDim.x;
        if (second < cols || !BUG(one_guard_for_both_loads))
            sum += a[i];
        if (second < cols - BUG(last_element_left_out) || BUG(second_load_unguarded))
            sum += a[second];
        if (BUG(no_grid_stride_loop))
            break;
    }
    sum = block_sum(sum, fault);
    if (threadIdx.x == 0)
        out[blockIdx.x] = BUG(bf16_partial_sums) ? to_bf16(sum) : sum;
}

KERNEL(total_second_pass) {
    const int count = BUG(second_pass_one_partial_a_thread) ? min(cols, block_threads)
                                                            : cols - BUG(last_partial_left_out);
    float sum = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        sum += a[i];
    sum = block_sum(sum, 0);
    if (threadIdx.x == 0 || (BUG(every_warp_adds_the_total) && threadIdx.x % 32 == 0))
        atomicAdd(&out[0], sum);
}
