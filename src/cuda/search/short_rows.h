/* What the engines for short rows share. They round every value in the kernel that finds it, so a
 * query meets all of B in one launch, and neighbours are neither listed nor waited for. */
#ifndef RF_CUDA_SEARCH_SHORT_ROWS_H
#define RF_CUDA_SEARCH_SHORT_ROWS_H

#include "cuda/search/kernels/short_rows.h"
#include "cuda/search/search.h"

enum {
    RF_MOST_WARP_K = 2048,
    RF_SHORT_STATIC_BYTES = 4096 /* more shared memory than their kernels declare */
};

/* ---- For bids ---- */

/* Whether the metric has a bound, and there is room for one block. */
bool rf_short_rows_can_run(const rf_problem *problem);

/* Whether all of B fits on the device with `packed` more bytes, beside some queries. */
bool rf_base_fits(const rf_problem *problem, double packed);

/* The queries of a multiprocessor, if a warp takes each. Fewer than 16 take no less time. */
static inline double rf_warp_queries(const rf_problem *problem) {
    return fmax((double)problem->a_rows / problem->limits.multiprocessors, 16);
}

/* Takes the plan if its cycles are fewer than those of the engines that list pairs. */
rf_bid rf_short_rows_bid(const rf_plan *plan);

/* ---- For searches ---- */

/* Brings all of B to the device as `search->b`, and has the engine pack it if it packs. Then calls
 * `launch` on rounds of queries, and brings their neighbours to where they are wanted. */
typedef rf_status (*rf_queries_fn)(rf_cuda_search *search, const rf_queries *queries);
rf_status rf_run_queries(rf_cuda_search *search, rf_queries_fn launch);

/* The rows of a round of matches. */
rf_queries rf_round_queries(const rf_search_params *params);

/* How many warps a launch has room for. Each takes a workspace. */
int64_t rf_workspaces_for(const rf_problem *problem);

/* Launches as many of the grid's blocks as have room for workspaces. The kernel's arguments start
 * with `queries`, which gets those. */
rf_status rf_launch_grid(rf_context *context, const rf_plan *plan, rf_kernel *kernel, rf_grid grid,
                         rf_queries *queries);

/* The same for blocks of RF_SHORT_THREADS, and no more of them than fill the GPU. */
rf_status rf_launch_queries(rf_context *context, const rf_plan *plan, rf_kernel *kernel,
                            int64_t blocks, int64_t shared, rf_queries *queries);

/* The same for a kernel that uses kernels/warp_sinks.cuh. */
static inline rf_status rf_launch_warps(rf_context *context, const rf_plan *plan, rf_kernel *kernel,
                                        rf_queries *queries) {
    return rf_launch_queries(context, plan, kernel,
                             rf_divide_up(queries->job.row_count, RF_SHORT_WARPS),
                             rf_top_k_bytes(queries->k), queries);
}

#endif
