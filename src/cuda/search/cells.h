/* Cells let a filter skip most tiles of the data that blunts the int8 one: see
 * docs/internals/cells.md. The plan's first panel gives the pivots. */
#ifndef RF_CUDA_SEARCH_CELLS_H
#define RF_CUDA_SEARCH_CELLS_H

#include "cuda/search/filter.h"

/* Whether the plan's filter has enough pairs to repay sorting the rows. */
bool rf_cells_pay(const rf_plan *plan);

/* As an engine has them. */
double rf_cells_panel_bytes(const rf_plan *plan, int64_t rows);
rf_status rf_cells_pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                        rf_panel_use *use);

/* Whether the launch has cells, thresholds to prune by, and the scratch for that. */
bool rf_can_prune(const rf_plan *plan, const rf_search_params *params);

/* Fills `needed` for a filter's launch of this grid. */
rf_status rf_prune(rf_context *context, const rf_cuda_plan *plan, const rf_filter_arguments *filter,
                   rf_grid grid);

#endif
