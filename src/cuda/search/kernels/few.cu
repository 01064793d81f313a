/* The filter for a few rows of A, which would leave the tensor cores nearly idle. It goes at the
 * speed at which B's int8 copy is read. A thread takes one row of B against RF_FEW_ROWS of A, by
 * exact four-byte dot products; blockIdx.x counts tiles of B, and y those groups of A. The bound is
 * that of exact/filter.h. */
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/filter.h"

RF_INLINE const char *packed_row(const rf_filter_arguments &args, const rf_cuda_panel &panel,
                                 int64_t row) {
    return static_cast<const char *>(panel.packed) + rf_packed_offset(args.format, row);
}

/* The nth 16 columns of a slab of that row. */
RF_INLINE int4 chunk_of(const char *row, int slab, int n) {
    return __ldg(reinterpret_cast<const int4 *>(row + (int64_t)slab * RF_STRIP_SLAB_BYTES +
                                                n * RF_CORE_BYTES));
}

RF_INLINE int add_products(int sum, int4 a, int4 b) {
    return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

RF_KERNEL(rf_pairs_filter_few, RF_TILE, 6, rf_filter_arguments) {
    constexpr int BATCH = RF_SLAB_COLS / sizeof(int4);
    const rf_search_params &params = args.params;
    const rf_cuda_sink &sink = params.sink;
    const int64_t first = (int64_t)blockIdx.y * RF_FEW_ROWS, top = rf_round_start(&params) + first;
    const int64_t j = rf_visited_tile(&params, blockIdx.x) * RF_TILE + threadIdx.x;
    const int rows = (int)rf_min(sink.job.row_count - first, RF_FEW_ROWS);
    const rf_filter_row other = static_cast<const rf_filter_row *>(params.b.table)[j];
    const char *b = packed_row(args, params.b, j);

    int sums[RF_FEW_ROWS] = {};
#pragma unroll 2
    for (int slab = 0; slab < args.format.slabs; slab++) {
        int4 batch[BATCH];
#pragma unroll
        for (int c = 0; c < BATCH; c++)
            batch[c] = chunk_of(b, slab, c);
#pragma unroll
        for (int r = 0; r < RF_FEW_ROWS; r++)
            if (const char *a = packed_row(args, params.a, top + rf_min(r, rows - 1)); r < rows)
#pragma unroll
                for (int c = 0; c < BATCH; c++)
                    sums[r] = add_products(sums[r], chunk_of(a, slab, c), batch[c]);
    }

    const float min_scores =
        sink.bounds ? 0 : rf_row_min_score(params, args.frame, first + rf_lane_index());
#pragma unroll 1
    for (int r = 0; r < rows; r++) {
        const rf_filter_row own = static_cast<const rf_filter_row *>(params.a.table)[top + r];
        const float bound = rf_filter_upper(own, other, sums[0]);
        if (sink.bounds)
            rf_bounds_row(&params, first + r)[rf_grid_thread()] = bound;
        else if (const bool passes = bound >= rf_shuffle(min_scores, r);
                 __any_sync(RF_ALL_LANES, passes))
            rf_list_candidate(params, args.frame, passes, first + r, j, bound);
#pragma unroll
        for (int later = 1; later < RF_FEW_ROWS; later++) /* so that they stay in registers */
            sums[later - 1] = sums[later];
    }
}
