/* Gives the filter's full bound to the groups of products that its quick test has marked, and lists
 * the pairs that pass. A thread tests a group. About one pair of each passes, so those are queued
 * in shared memory, and then listed by whole warps. */
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/filter_rows.cuh"

struct passed_pair {
    uint32_t row, j;
    float bound;
};

struct pair_queue {
    passed_pair pairs[(RF_MARKED_GROUP + 1) * RF_PAIRS_THREADS];
    uint32_t length;
};

/* Gives how many of the group's pairs pass by more than their margin. */
RF_INLINE uint32_t test_group(const rf_filter_arguments &args, int64_t n, int64_t strip,
                              pair_queue &queue) {
    const rf_search_params &params = args.params;
    const rf_marked_groups &marked = args.marked;
    const uint32_t place = marked.places[n], first_b = place / RF_STRIP;
    const uint4 *fragments = static_cast<const uint4 *>(marked.sums) + 2 * n;
    const uint4 low = fragments[0], high = fragments[1];
    const uint32_t sums[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    const rf_row_terms b[] = {rf_terms_of(params.b)[first_b], rf_terms_of(params.b)[first_b + 8]};
    uint32_t sure = 0;
#pragma unroll
    for (int r = 0; r < 4; r++) {
        const int64_t i = strip + place % RF_STRIP + r / 2 * RF_CORE_ROWS + r % 2,
                      row = i - rf_round_start(&params);
        const rf_row_terms a = rf_terms_of(params.a)[i];
        const float min_score =
            row >= 0 && row < params.sink.job.row_count ? marked.min_scores[row] : (float)rf_nan();
#pragma unroll
        for (int c = 0; c < 2; c++) {
            const uint32_t sum = sums[r / 2 * 4 + c * 2 + r % 2];
            const float bound = rf_filter_upper_of(
                a, b[c], args.format.halves ? rf_from_bits32(sum) : (float)(int32_t)sum);
            if (bound >= min_score)
                queue.pairs[atomicAdd(&queue.length, 1U)] = {(uint32_t)row, first_b + 8 * c, bound};
            sure += bound - rf_margin_of(a, b[c]) >= min_score;
        }
    }
    return sure;
}

/* Lists the queue's last pairs, until no more than `left` remain. The whole block calls this. */
RF_INLINE void list_queued(const rf_filter_arguments &args, pair_queue &queue, uint32_t left) {
    __syncthreads();
    uint32_t length = queue.length;
#pragma unroll 1
    for (; length > left; length -= min(length, (uint32_t)RF_PAIRS_THREADS)) {
        const bool present = threadIdx.x < length;
        const passed_pair pair = queue.pairs[present ? length - 1 - threadIdx.x : 0];
        const rf_entry entry =
            rf_candidate(args.params, args.frame, rf_member_row(&args.params.a, pair.row),
                         rf_member_row(&args.params.b, pair.j), pair.bound);
        rf_block_append(args.params.sink, present && rf_is_worth_listing(args.params.sink, entry),
                        entry);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        queue.length = length;
    __syncthreads();
}

/* If the groups did not fit, the list counts as overflowed. Those that did may yet show that too
 * many pairs are open. */
RF_KERNEL(rf_pairs_list_marked, RF_PAIRS_THREADS, 4, rf_filter_arguments) {
    __shared__ pair_queue queue;
    const rf_marked_groups &marked = args.marked;
    const rf_cuda_sink &sink = args.params.sink;
    const int64_t asked = (int64_t)sink.counts->chunks;
    const int64_t end = rf_min(asked, marked.chunks) << marked.chunk_bits;
    if (rf_grid_thread() == 0 && asked > marked.chunks)
        atomicAdd(&sink.counts->entries, (unsigned long long)sink.capacity + 1);
    if (threadIdx.x == 0)
        queue.length = 0;
    __syncthreads();
    uint32_t sure = 0;
#pragma unroll 1
    for (int64_t n = rf_grid_thread(); n - threadIdx.x < end; n += rf_grid_threads()) {
        const rf_marked_chunk chunk =
            n < end ? marked.headers[n >> marked.chunk_bits] : rf_marked_chunk{};
        if ((n & ((1 << marked.chunk_bits) - 1)) < chunk.length)
            sure += test_group(args, n, (int64_t)chunk.strip * RF_STRIP, queue);
        const bool last = n - threadIdx.x + rf_grid_threads() >= end;
        list_queued(args, queue, last ? 0 : RF_PAIRS_THREADS - 1);
    }
    if (sure = rf_warp_sum(sure); sure && sink.goal == RF_GOAL_MATCHES && rf_lane_index() == 0)
        atomicAdd(&sink.counts->sure, (unsigned long long)sure);
}
