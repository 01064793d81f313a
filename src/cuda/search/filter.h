/* What the engines that use exact/filter.h share. */
#ifndef RF_CUDA_SEARCH_FILTER_H
#define RF_CUDA_SEARCH_FILTER_H

#include "cuda/search/engine.h"
#include "cuda/search/kernels/filter.h"

/* How the plan's engine stores a row, and the bytes that this adds to a panel. */
rf_filter_format rf_filter_format_of(const rf_plan *plan);
double rf_filter_panel_bytes(const rf_plan *plan, int64_t rows);

/* Whether a filter of the plan's precision is within its own limits and the device's. */
bool rf_filter_fits(const rf_plan *plan);

/* Quantises a panel. The plan's first panel gives the frame. */
rf_status rf_filter_pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                         rf_panel_use *use);

/* Its two steps. The first makes any summaries that the second needs, and the frame if it is
 * missing. */
rf_status rf_filter_find_frame(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel);
rf_status rf_filter_quantise(rf_context *context, const rf_cuda_plan *plan, rf_cuda_panel *panel);

/* A launch that writes the bounds of all pairs of two panels, as they are packed. */
rf_search_params rf_all_bounds(const rf_pairs_job *job, const rf_cuda_panel *a,
                               const rf_cuda_panel *b, float *bounds);

/* Fills the sink's `bounds` as a matrix of maxima, by the int8 filter. */
rf_status rf_filter_maxima(rf_context *context, const rf_cuda_plan *plan,
                           const rf_search_params *params);

#endif
