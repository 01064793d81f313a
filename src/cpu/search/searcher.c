/* The CPU's searches, which a selection may have divided into parts. */
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"
#include "parts/parts.h"

/* Threads share the pairs, but one sorts the keys. */
static rf_searcher searcher_for(const rf_context *context) {
    return (rf_searcher){.mover = &rf_host_mover,
                         .nearest = rf_cpu_nearest_undivided,
                         .nearest_in_part = rf_cpu_nearest_undivided,
                         .matches = rf_cpu_matches_undivided,
                         .runs_on_any_thread = true,
                         .gathering = 2,
                         .unprepared = 1.5,
                         .prepared = 0.25,
                         .queries_per_read = 32,
                         .call_terms = 0x1p17,
                         .sorting_terms = 1024.0 * context->threads};
}

rf_status rf_cpu_nearest(rf_context *context, const rf_pairs_job *job) {
    const rf_searcher searcher = searcher_for(context);
    return rf_nearest_in_parts(context, &searcher, job);
}

rf_status rf_cpu_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                         void *user) {
    const rf_searcher searcher = searcher_for(context);
    rf_pairs_job rest = *job;
    RF_TRY(rf_matches_in_parts(context, &searcher, &rest, receive, user));
    return rest.row_count ? rf_cpu_matches_undivided(context, &rest, receive, user) : RF_OK;
}
