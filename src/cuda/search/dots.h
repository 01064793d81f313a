/* What the dots engines share: they leave sums of every pair in memory, for one kernel to round. */
#ifndef RF_CUDA_SEARCH_DOTS_H
#define RF_CUDA_SEARCH_DOTS_H

#include "cuda/search/engine.h"
#include "cuda/search/kernels/dots.h"

/* Whether the plan's sums are kept in double-double. */
bool rf_dots_are_doubled(const rf_plan *plan);

bool rf_dots_fit(const rf_plan *plan);
bool rf_dots_fill_bounds(const rf_plan *plan);

/* Sums the pairs of `work`, whose planes are laid out, and ends with rf_round_dots. All slices
 * together may have planes of `room` words. */
typedef rf_status (*rf_dots_fn)(rf_context *context, const rf_plan *plan, int64_t room,
                                rf_dots_arguments work);

/* Takes as many of a launch's pairs at a time as there is room for sums. */
rf_status rf_launch_dots(rf_context *context, const rf_plan *plan, const rf_search_params *params,
                         rf_dots_fn sum);

rf_status rf_round_dots(rf_context *context, const rf_dots_arguments *work);

#endif
