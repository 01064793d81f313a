/* What a selection needs beside the engines. */
#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/arguments.h"

RF_KERNEL(rf_pairs_select_entries, RF_PAIRS_THREADS, 1, rf_pairs_job) {
    for (int64_t n = rf_grid_thread(); n < args.row_count * args.b.rows; n += rf_grid_threads())
        rf_select_entry(&args, n / args.b.rows, n % args.b.rows);
}
