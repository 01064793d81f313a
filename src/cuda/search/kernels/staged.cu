/* Hands a staged part of the matrix to the sink, as closed entries. A thread takes a pair. */
#include "cuda/search/kernels/sink.cuh"
#include "cuda/search/kernels/staged.h"

RF_KERNEL(rf_pairs_offer_staged, RF_PAIRS_THREADS, 8, rf_staged_arguments) {
    const rf_search_params &params = args.params;
    const rf_cuda_sink &sink = params.sink;
    const int64_t count = sink.job.row_count * args.cols, n = rf_min(rf_grid_thread(), count - 1);
    const int64_t row = n / args.cols, j = args.first + n % args.cols;
    const bool meet = rf_row_mask(params, j).include(rf_round_start(&params) + row);
    const double score = rf_score(sink.job.metric, rf_load(args.values, sink.job.type, n));
    const rf_entry entry = rf_entry_of(meet ? score : rf_nan(), row, params.b.first + j, false);
    if (sink.bounds)
        return rf_store_in_bounds(params, entry);
    const bool wanted = n == rf_grid_thread() && rf_precedes(entry, rf_threshold(sink, row));
    if (__syncthreads_or(wanted))
        rf_block_append(sink, wanted, entry);
}
