/* Between the filter's bounds and the sink's entries. */
#ifndef RF_CUDA_SEARCH_KERNELS_CANDIDATES_CUH
#define RF_CUDA_SEARCH_KERNELS_CANDIDATES_CUH

#include "cuda/search/kernels/sink.cuh"

/* The least upper bound with which a pair may pass this row's threshold. For a row outside the
 * round it is NaN, which nothing reaches. */
RF_INLINE float rf_row_min_score(const rf_search_params &params, const rf_filter_frame *frame,
                                 int64_t row) {
    const rf_pairs_job &job = params.sink.job;
    if (row < 0 || row >= job.row_count)
        return (float)rf_nan();
    const rf_entry threshold = rf_threshold(params.sink, row);
    double value = rf_score(job.metric, threshold.score);
    /* Tile 0 is visited first. A neighbour from there, or from an earlier panel, has a lower index
     * than any pair to come, so a pair must be strictly nearer to displace it. */
    if (rf_entry_index(threshold) < params.b.first + (params.place ? RF_TILE : 0))
        value = rf_next_nearer(job.metric, job.type, value);
    return rf_filter_min_score(frame, job.type, value);
}

/* The open entry for a row of the round and row j of B's panel. Its score is NaN if the two are
 * not to meet. */
RF_INLINE rf_entry rf_candidate(const rf_search_params &params, const rf_filter_frame *frame,
                                int64_t row, int64_t j, float bound) {
    const rf_pairs_job &job = params.sink.job;
    const double upper_bound = rf_filter_nearest_value(frame, job.type, bound);
    const double score = fmin(rf_score(job.metric, upper_bound), rf_highest_score(job.metric));
    const bool meet = rf_row_mask(params, j).include(rf_round_start(&params) + row);
    return rf_entry_of(meet ? score : rf_nan(), row, params.b.first + j, true);
}

/* Whether such an entry is to be listed. A duplicate of the query passes any minimum score. But
 * once the threshold is itself a duplicate, only those with a lower index are. */
RF_INLINE bool rf_is_worth_listing(const rf_cuda_sink &sink, rf_entry entry) {
    const rf_metric metric = sink.job.metric;
    const bool duplicate =
        entry.score == (rf_normalises(metric) && !rf_is_complement(metric) ? 1 : 0);
    return !rf_is_nan(entry.score) &&
           (!duplicate || rf_precedes(entry, rf_threshold(sink, rf_entry_row(entry))));
}

#endif
