/* The direct engine for metrics that no matrix product gives, and matching rows under those that no
 * reduction gives. */
#include "cuda/search/kernels/compare.cuh"

/* blockIdx.x counts the rows of the round, and y tiles of B. */
RF_KERNEL(rf_pairs_direct, RF_LIST_THREADS, 4, rf_search_params) {
    const rf_cuda_sink &sink = args.sink;
    const int64_t i = rf_round_start(&args) + blockIdx.x,
                  top = rf_visited_tile(&args, blockIdx.y) * RF_TILE;
    const auto deliver = [&](bool has_value, rf_row_indices rows, double value) {
        rf_deliver(args, has_value, rows, value);
    };
    if (rf_launch_failed(sink))
        return;
    for (int64_t j = top; j < rf_min(top + RF_TILE, args.b.x.rows);
         j += RF_LIST_THREADS >> args.b.lane_bits)
        rf_compare<false>(
            args,
            [&](int group) {
                return rf_row_indices{i, j + group, rf_row_mask(args, j + group).include(i)};
            },
            deliver);
}

/* A group for each of the job's rows. A panel of one row stands for all. */
RF_KERNEL(rf_pairs_direct_paired, RF_LIST_THREADS, 4, rf_search_params) {
    const rf_pairs_job &job = args.sink.job;
    const int64_t first = (int64_t)blockIdx.x * (RF_LIST_THREADS >> args.b.lane_bits);
    if (rf_faulted(args.status))
        return;
    rf_compare<false>(
        args,
        [&](int group) {
            const int64_t row = first + group;
            return rf_row_indices{args.a.x.rows == 1 ? 0 : row, args.b.x.rows == 1 ? 0 : row,
                                  row < job.row_count};
        },
        [&](bool has_value, rf_row_indices rows, double value) {
            if (has_value)
                rf_store(job.values, job.type, rf_max(rows.i, rows.j), value);
        });
}
