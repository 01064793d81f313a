/* The CUDA back end's all-pairs entries, as core/backend.h describes them. */
#ifndef RF_CUDA_SEARCH_PAIRS_H
#define RF_CUDA_SEARCH_PAIRS_H

#include "core/context.h"
#include "search/engine.h"

/* The planner's table. */
extern const rf_engine *const rf_cuda_engines[];

rf_status rf_cuda_pairs(rf_context *context, const rf_pairs_job *job);
rf_status rf_cuda_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                          void *user);
rf_status rf_cuda_matches_into(rf_context *context, const rf_pairs_job *job, rf_match_room_fn room,
                               void *user, int64_t *delivered);
rf_status rf_cuda_links(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                        void *user);
rf_status rf_cuda_nearest(rf_context *context, const rf_pairs_job *job);
/* `paired`, for a metric that the reductions have no formula for. */
rf_status rf_cuda_paired_directly(rf_context *context, const rf_paired_job *job);
rf_status rf_cuda_prepare(rf_context *context, rf_metric metric, const rf_matrix *b,
                          void **prepared);
void rf_cuda_release(rf_context *context, void *prepared);

#endif
