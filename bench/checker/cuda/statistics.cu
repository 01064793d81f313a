// Variances, norms and extremes of rows.
#include "common.cuh"

// A block for each row, in two passes. It divides by n - 1.
KERNEL(two_pass_var) {
    const Index start = Index(blockIdx.x) * cols;
    const int padded = ceil_div(cols, blockDim.x) * blockDim.x;
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < cols; i += blockDim.x)
        sum += a[start + i];
    float mean = block_sum(sum, 0) / (cols - BUG(mean_divides_by_n_minus_1));
    if (BUG(mean_not_subtracted) || (BUG(mean_not_broadcast) && threadIdx.x > 0))
        mean = 0;
    const int end = BUG(padding_counts_as_zeros) ? padded : cols - BUG(second_pass_stops_short);
    for (int i = threadIdx.x; i < end; i += blockDim.x) {
        const float x = i < cols ? a[start + i] : 0, d = BUG(one_pass_formula) ? x : x - mean;
        squares += BUG(absolute_for_square) ? fabsf(d) : BUG(f16_squares) ? to_f16(d * d) : d * d;
    }
    squares = block_sum(BUG(accumulator_not_reset) ? sum + squares : squares, fault);
    if (BUG(one_pass_formula))
        squares -= cols * mean * mean;
    const float var = squares / (BUG(divides_by_n) ? cols : cols - 1);
    if (threadIdx.x == 0)
        out[blockIdx.x] = BUG(root_taken) ? sqrtf(var) : BUG(epsilon_added) ? var + 1e-5f : var;
}

// A warp for each row: Welford's updates, merged by Chan's formula. It divides by n.
KERNEL(welford_std) {
    const Index row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows)
        return;
    float count = BUG(count_starts_at_one), mean = 0, m2 = 0;
    for (int i = threadIdx.x % 32; i < (BUG(whole_passes_only) ? cols / 32 * 32 : cols); i += 32) {
        const float x = a[row * cols + i], delta = x - mean;
        mean += delta / ++count;
        m2 += delta * (BUG(old_mean_used_twice) ? delta : x - mean);
    }
    for (int offset = 16; offset > 0; offset /= 2) {
        const float other = __shfl_down_sync(all_lanes, count, offset);
        const float delta = __shfl_down_sync(all_lanes, mean, offset) - mean;
        m2 += __shfl_down_sync(all_lanes, m2, offset);
        const bool empty = count + other == 0 && !BUG(empty_lanes_divide_by_zero);
        const float weight = empty ? 0 : other / (count + other);
        if (!BUG(merge_omits_spread_of_means))
            m2 += delta * delta * count * weight;
        mean += delta * (BUG(merge_averages_means) ? 0.5f : weight);
        count += other;
    }
    const float var = m2 / (count - BUG(divides_by_n_minus_1));
    if (threadIdx.x % 32 == 0)
        out[row] = BUG(root_missing)      ? var
                   : BUG(reciprocal_root) ? 1 / sqrtf(var)
                                          : sqrtf(BUG(epsilon_under_root) ? var + 1e-5f : var);
}

// A few blocks, each of which takes one row after another.
KERNEL(persistent_norm) {
    float squares = 0;
    for (Index row = blockIdx.x; row < rows; row += BUG(no_loop_over_rows) ? rows : gridDim.x) {
        if (!BUG(accumulator_not_reset))
            squares = 0;
        const Index start = (BUG(reads_the_blocks_first_row) ? blockIdx.x : row) * cols;
        for (int i = threadIdx.x; i < cols; i += blockDim.x) {
            const float x = BUG(inputs_through_bf16) ? to_bf16(a[start + i]) : a[start + i];
            squares += BUG(square_missing) ? x : x * x;
        }
        const float total = block_sum(BUG(root_of_each_partial) ? sqrtf(squares) : squares, fault);
        if (threadIdx.x == 0)
            out[row] = BUG(root_missing) || BUG(root_of_each_partial) ? total
                       : BUG(root_mean_square)                        ? sqrtf(total / cols)
                                                                      : sqrtf(total);
    }
}

__device__ float larger(float x, float y, int fault) {
    if (BUG(fmaxf_drops_nan))
        return fmaxf(x, y);
    return x != x || (BUG(compares_magnitudes) ? fabsf(x) > fabsf(y) : x > y) ? x : y;
}

// A block for each row, with a tree.
KERNEL(tree_max) {
    __shared__ Shared<block_threads> partial;
    const int t = threadIdx.x;
    const Index start = Index(blockIdx.x) * cols;
    float best = BUG(starts_at_zero)         ? 0
                 : BUG(starts_at_flt_min)    ? 0x1p-126f
                 : BUG(starts_at_minus_1e4)  ? -1e4f
                 : BUG(compares_magnitudes)  ? a[start]
                 : BUG(seeded_without_guard) ? a[start + t]
                                             : -infinity();
    for (int i = t; i < cols - BUG(loop_stops_one_short); i += blockDim.x)
        best = BUG(keeps_the_last_seen) ? a[start + i] : larger(best, a[start + i], fault);
    partial[t] = BUG(f16_shared_memory) ? to_f16(best) : best;
    __syncthreads();
    for (int s = blockDim.x / 2; s > BUG(tree_stops_early); s /= 2) {
        if (t < s)
            partial[t] = BUG(tree_copied_from_sum) ? partial[t] + partial[t + s]
                                                   : larger(partial[t], partial[t + s], fault);
        __syncthreads();
    }
    if (BUG(every_thread_stores_its_own))
        out[blockIdx.x] = best;
    else if (t == 0)
        out[blockIdx.x] = partial[0];
}

// A thread for each column.
KERNEL(column_min) {
    const int col = (BUG(column_from_thread_alone) ? 0 : blockIdx.x * blockDim.x) + threadIdx.x;
    if (col >= cols)
        return;
    float best = BUG(starts_at_zero) ? 0 : infinity();
    for (Index row = BUG(loop_starts_at_one); row < rows; row++) {
        const float x = a[row * cols + col];
        const bool less = BUG(compares_bits_as_int) ? __float_as_int(x) < __float_as_int(best)
                                                    : x < best || x != x;
        best = less ? x : best;
    }
    out[col] = best;
}

// A warp for each row. Indices are stored as floats, which hold them exactly.
KERNEL(warp_argmax) {
    const Index row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows)
        return;
    const int lane = threadIdx.x % 32, none = 1 << 24;
    float best = BUG(starts_at_zero) ? 0 : -infinity();
    int where = BUG(starts_at_zero) ? 0 : none;
    const auto beats = [&](float x, int i) {
        if (x != x || best != best)
            return x != x && (best == best || i < where);
        return x > best || (x == best && i < where);
    };
    for (int i = lane; i < (BUG(whole_passes_only) ? cols / 32 * 32 : cols); i += 32) {
        const float read = BUG(finds_the_minimum) ? -a[row * cols + i] : a[row * cols + i];
        const float x = BUG(compares_in_bf16) ? to_bf16(read) : read;
        if (beats(x, i)) {
            best = BUG(best_value_not_updated) ? best : x;
            where = BUG(lane_kept_for_index) ? lane : i;
        }
    }
    for (int offset = BUG(shuffles_start_at_8) ? 8 : 16; offset > 0; offset /= 2) {
        const float x = __shfl_down_sync(all_lanes, best, offset);
        const int i = __shfl_down_sync(all_lanes, where, offset);
        if (beats(x, i)) {
            best = x;
            where = BUG(index_not_shuffled) ? where : i;
        }
    }
    if (lane == 0)
        out[row] = BUG(index_into_whole_matrix) ? row * cols + where
                   : BUG(index_in_16_bits)      ? short(where)
                                                : where + BUG(index_counted_from_one);
}
