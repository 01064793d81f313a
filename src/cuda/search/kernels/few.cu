/* The filter for a few rows of A, which would leave the tensor cores nearly idle. It goes at the
 * speed at which B's int8 copy is read. A thread takes one row of B against RF_FEW_ROWS of A, by
 * exact four-byte dot products; blockIdx.x counts tiles of B, and y those groups of A. The bound is
 * that of exact/filter.h. */
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/filter_rows.cuh"

RF_KERNEL(rf_pairs_filter_few, RF_TILE, 6, rf_filter_arguments) {
    constexpr int BATCH = RF_SLAB_PIECES;
    const rf_search_params &params = args.params;
    const rf_cuda_sink &sink = params.sink;
    const int64_t first = (int64_t)blockIdx.y * RF_FEW_ROWS, top = rf_round_start(&params) + first;
    const int64_t j = rf_visited_tile(&params, blockIdx.x) * RF_TILE + threadIdx.x;
    const int rows = (int)rf_min(sink.job.row_count - first, RF_FEW_ROWS);
    const bool allowed =
        j < params.b.x.rows && rf_is_allowed(&sink.job.filters, params.b.first + j);
    const rf_filter_row stored = rf_terms_of(params.b)[j],
                        other = allowed ? stored : rf_filter_absent_row();
    const char *b = rf_packed_row(args.format, params.b, j);

    int sums[RF_FEW_ROWS] = {};
#pragma unroll 2
    for (int slab = 0; slab < args.format.slabs; slab++) {
        int4 batch[BATCH];
#pragma unroll
        for (int c = 0; c < BATCH; c++)
            batch[c] = rf_packed_piece(b, slab, c);
#pragma unroll
        for (int r = 0; r < RF_FEW_ROWS; r++)
            if (const char *a = rf_packed_row(args.format, params.a, top + rf_min(r, rows - 1));
                r < rows)
#pragma unroll
                for (int c = 0; c < BATCH; c++)
                    sums[r] = rf_add_products(sums[r], rf_packed_piece(a, slab, c), batch[c]);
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
                 __any_sync(RF_ALL_LANES, passes)) {
            const rf_entry entry = rf_candidate(params, args.frame, first + r, j, bound);
            rf_append(sink, passes && rf_is_worth_listing(sink, entry), entry);
        }
#pragma unroll
        for (int later = 1; later < RF_FEW_ROWS; later++) /* so that they stay in registers */
            sums[later - 1] = sums[later];
    }
}
