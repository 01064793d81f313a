/* Merging a launch's candidates into the top-k. */
#ifndef RF_CUDA_SEARCH_MERGE_H
#define RF_CUDA_SEARCH_MERGE_H

#include "cuda/search/kernels/top_k.h"
#include "cuda/search/search.h"

/* How many blocks should share a row of the launch's bound matrix. */
int64_t rf_parts_of_bounds(const rf_cuda_search *search);

/* `given` says where the candidates are. Each of a row's `parts` has about `candidates`. */
rf_status rf_merge_top_k(rf_cuda_search *search, const rf_choose_arguments *given, int64_t parts,
                         int64_t candidates);

#endif
