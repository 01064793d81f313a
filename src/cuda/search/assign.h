/* The assign engine's steps, for a caller that keeps its queries packed from one base to the next.
 */
#ifndef RF_CUDA_SEARCH_ASSIGN_H
#define RF_CUDA_SEARCH_ASSIGN_H

#include "cuda/search/engine.h"

/* How many queries there is room to take at once. */
int64_t rf_most_assigned(const rf_plan *plan, const rf_matrix *queries);

/* `job` points at the results of these queries. With `rows_only`, which is for squared distances
 * and no cut-off, most of its values are not written. */
rf_status rf_assign(rf_context *context, const rf_cuda_plan *plan, const rf_cuda_panel *queries,
                    const rf_cuda_panel *base, const rf_pairs_job *job, bool rows_only);

#endif
