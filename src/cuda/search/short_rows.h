/* What the engines for rows of few columns share. They round every value in the kernel that finds
 * it, so a query meets all of B in one launch, and nothing is listed or waited for. */
#ifndef RF_CUDA_SEARCH_SHORT_ROWS_H
#define RF_CUDA_SEARCH_SHORT_ROWS_H

#include "cuda/search/kernels/short_rows.h"
#include "cuda/search/search.h"

/* ---- For bids ---- */

/* Whether the metric has a bound, and the rows of B fit on the device with `packed` more bytes. */
bool rf_short_rows_fit(const rf_plan *plan, double packed);

/* Takes the plan if its cycles are fewer than those of the engines that list pairs. */
rf_bid rf_short_rows_bid(const rf_plan *plan);

/* ---- For searches ---- */

/* Brings all of B to the device as `search->b`, if it is not there. */
rf_status rf_hold_base(rf_cuda_search *search);

/* Calls `launch` on rounds of queries, and brings their results to where they are wanted. */
typedef rf_status (*rf_queries_fn)(rf_cuda_search *search, const rf_queries *queries);
rf_status rf_run_queries(rf_cuda_search *search, rf_queries_fn launch);

/* Launches at most `blocks` blocks, as many as fill the GPU and have room for workspaces. `queries`
 * is the part of `arguments` that gets those. */
rf_status rf_launch_queries(rf_context *context, const rf_plan *plan, rf_kernel *kernel,
                            int64_t blocks, int64_t shared, rf_queries *queries,
                            const void *arguments);

#endif
