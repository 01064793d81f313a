/* What the engines share in which a warp filters and refines for a query: see
 * kernels/warp_filter.cuh. The planner knows neither, since only a divided search takes them. */
#ifndef RF_CUDA_SEARCH_WARP_FILTER_H
#define RF_CUDA_SEARCH_WARP_FILTER_H

#include "cuda/search/filter.h"
#include "cuda/search/kernels/parts.h"
#include "cuda/search/short_rows.h"

/* The members of such an engine, beside its `base`. */
#define RF_WARP_FILTER_PACKING                                                                     \
    .precision = RF_ONE_BYTE, .centred = true, .panel_bytes = rf_filter_panel_bytes,               \
    .pack = rf_filter_pack

/* Gives an open search this engine's plan. */
rf_plan *rf_plan_by_warps(rf_cuda_search *search, const rf_cuda_engine *engine);

/* Whether the plan can run, beside `other` more bytes on the device. */
bool rf_warps_fit(const rf_plan *plan, double other);

/* Packs the queries, at most `most` at a time, and calls `launch` with the arguments for those. */
typedef rf_status (*rf_packed_queries_fn)(rf_cuda_search *search, const rf_warp_arguments *work);
rf_status rf_pack_queries(rf_cuda_search *search, const rf_queries *queries, int64_t most,
                          rf_packed_queries_fn launch);

/* The kernel's arguments start with `work`. */
rf_status rf_launch_warp_filter(rf_cuda_search *search, rf_kernel *kernel, rf_warp_arguments *work);

#endif
