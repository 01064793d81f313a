/* Deciding that a plan leaves too many pairs open. Each test that says so sets `search->next`. */
#ifndef RF_CUDA_SEARCH_SHARPENING_H
#define RF_CUDA_SEARCH_SHARPENING_H

#include "cuda/search/search.h"

static inline int64_t rf_pairs_in_launch(const rf_search_params *params) {
    return params->sink.job.row_count * rf_min(params->places * RF_TILE, params->b.x.rows);
}

/* How many open pairs the next launch may list. */
int64_t rf_open_limit(const rf_cuda_search *search);

/* Whether the latest launch listed too many. The counts were `before` at its start. */
bool rf_is_too_open(rf_cuda_search *search, rf_list_counts before);

/* Sets `too_open` if the round's later launches will. It may wait for the GPU. */
rf_status rf_foresee(rf_cuda_search *search, bool *too_open);

#endif
