// Comparisons of rows: matching ones, and all pairs.
#include "common.cuh"

// A block for each pair of rows.
KERNEL(paired_sqeuclidean) {
    const Index row = blockIdx.x, other = BUG(b_row_offset_missing) ? 0 : row;
    const int end =
        BUG(one_element_a_thread) ? min(cols, int(blockDim.x)) : cols + BUG(loop_includes_end);
    float sum = 0, aa = 0, bb = 0, ab = 0;
    for (int i = threadIdx.x; i < end; i += blockDim.x) {
        const float x = a[row * cols + i];
        const float y = b[other * cols + (BUG(b_indexed_by_thread) ? threadIdx.x : i)];
        const float d = BUG(plus_for_minus) ? x + y : BUG(f16_differences) ? to_f16(x - y) : x - y;
        sum += BUG(square_missing) ? d : BUG(difference_of_squares) ? x * x - y * y : d * d;
        aa += x * x, bb += y * y, ab += x * y;
    }
    sum = BUG(from_dot_products) ? block_sum(aa, 0) + block_sum(bb, 0) - 2 * block_sum(ab, 0)
                                 : block_sum(sum, fault);
    if (threadIdx.x == 0)
        out[row] = BUG(root_taken) ? sqrtf(sum) : BUG(mean_for_sum) ? sum / cols : sum;
}

// A warp for each pair of rows.
KERNEL(paired_cosine) {
    const Index row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows)
        return;
    float aa = 0, bb = 0, ab = 0;
    for (int i = threadIdx.x % 32; i < (BUG(whole_passes_only) ? cols / 32 * 32 : cols); i += 32) {
        const float x = a[row * cols + i], y = b[row * cols + i];
        aa += x * x;
        bb += BUG(norm_of_a_used_twice) ? x * x : y * y;
        ab += BUG(bf16_products) ? to_bf16(x) * to_bf16(y) : x * y;
    }
    aa = warp_sum(aa), ab = warp_sum(ab);
    bb = BUG(norm_of_b_not_reduced) ? bb : warp_sum(bb);
    const float norms = BUG(roots_missing) ? aa * bb : sqrtf(aa) * sqrtf(bb);
    const float cosine = BUG(norms_not_divided)                   ? ab
                         : BUG(parentheses_missing)               ? ab / sqrtf(aa) * sqrtf(bb)
                         : BUG(epsilon_added_to_norms)            ? ab / (norms + 1e-3f)
                         : norms == 0 && !BUG(zero_row_unguarded) ? 0
                                                                  : ab / norms;
    if (threadIdx.x % 32 == 0)
        out[row] = BUG(distance_for_similarity) ? 1 - cosine : cosine;
}

// Tiles of 16 x 16 pairs, with both operands staged in shared memory.
KERNEL(pairs_euclidean) {
    constexpr int side = 16;
    __shared__ Shared<side * side> tile_a, tile_b;
    tile_a.soil(), tile_b.soil();
    const int x = threadIdx.x, y = threadIdx.y;
    const Index i = blockIdx.y * side + y, j = blockIdx.x * side + x;
    const Index staged = BUG(stages_own_column) ? j : blockIdx.x * side + y;
    float sum = 0;
    for (int first = 0; first < (BUG(whole_tiles_only) ? depth / side * side : depth);
         first += side) {
        const int k = first + x;
        if (k < depth || !BUG(tail_of_tile_not_cleared)) {
            tile_a[y * side + x] = i < rows && k < depth ? a[i * depth + k] : 0;
            const bool inside = staged < cols && (k < depth || BUG(b_unguarded_along_depth));
            tile_b[y * side + x] = inside ? b[staged * depth + k] : 0;
        }
        __syncthreads();
        for (int s = 0; s < side; s++) {
            const int place = BUG(shared_tile_transposed) ? s * side + x : x * side + s;
            const float d = tile_a[y * side + s] - tile_b[place];
            sum += d * d;
        }
        sum = BUG(root_in_each_tile) ? sqrtf(sum) : sum;
        if (!BUG(no_barrier_after_use))
            __syncthreads();
    }
    if (i >= rows || j >= cols || (BUG(upper_triangle_only) && j < i))
        return;
    const float root = sqrtf(BUG(epsilon_under_root) ? sum + 1e-4f : sum);
    out[BUG(stored_transposed) ? j * rows + i : i * cols + j] =
        BUG(diagonal_forced_to_zero) && i == j        ? 0
        : BUG(root_missing) || BUG(root_in_each_tile) ? sum
                                                      : root;
}

// A thread for each pair, in a flat grid.
KERNEL(pairs_manhattan) {
    const Index pair = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (pair >= Index(rows) * cols)
        return;
    const Index i = pair / (BUG(pair_split_by_rows) ? rows : cols), j = pair % cols;
    if (BUG(blocks_below_diagonal_skipped) && j / 16 < i / 16)
        return;
    float sum = 0;
    for (int k = 0; k < depth - BUG(loop_stops_one_short); k++) {
        const float y = BUG(a_read_for_b)        ? a[j * depth + k]
                        : BUG(b_read_transposed) ? b[Index(k) * cols + j]
                                                 : b[j * depth + k];
        const float d = a[i * depth + k] - y;
        sum += BUG(integer_abs) ? truncf(fabsf(d)) : BUG(abs_outside_the_sum) ? d : fabsf(d);
    }
    out[pair] = fabsf(sum);
}
