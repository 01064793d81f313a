#include "cuda/search/warp_filter.h"

enum {
    MOST_COLS = 4096, /* the lanes of one warp refine a pair */
    QUERY_SHARE = 3   /* of the room for panels */
};

rf_plan *rf_plan_by_warps(rf_cuda_search *search, const rf_cuda_engine *engine) {
    const rf_problem problem =
        rf_with_limits(search->context, &search->job, rf_search_problem(search));
    search->plan.chosen = (rf_plan){&engine->base, problem, .planes = 1};
    search->b.panel = rf_bare_panel(search->job.b, 0);
    return &search->plan.chosen;
}

static int64_t warp_bytes(const rf_problem *problem) {
    return rf_top_k_bytes(problem->k) / RF_SHORT_WARPS + RF_WARP_ROOM_BYTES;
}

static int64_t warps_for(const rf_problem *problem) {
    const int64_t room = problem->limits.shared_per_block - RF_SHORT_STATIC_BYTES;
    return rf_min(room / warp_bytes(problem), RF_MOST_FILTERING_WARPS);
}

bool rf_warps_fit(const rf_plan *plan, double other) {
    const rf_problem *problem = &plan->problem;
    const double packed = rf_engine_of(plan)->pack ? rf_derived_bytes(plan, problem->b_rows) : 0;
    return !problem->a_csr && !problem->b_csr && problem->cols <= MOST_COLS &&
           problem->b_rows <= RF_MOST_PANEL_ROWS && problem->k <= RF_MOST_WARP_K &&
           rf_short_rows_can_run(problem) && warps_for(problem) >= RF_SHORT_WARPS &&
           rf_workspaces_for(problem) >= RF_MOST_FILTERING_WARPS &&
           rf_base_fits(problem, other + packed + problem->limits.panel_room / QUERY_SHARE) &&
           rf_tiles_fit(plan);
}

rf_status rf_pack_queries(rf_cuda_search *search, const rf_queries *queries, int64_t most,
                          rf_packed_queries_fn launch) {
    const rf_plan *plan = &search->plan.chosen;
    const rf_pairs_job *round = &queries->job;
    const bool packed_as_b =
        round->self && round->row_count == round->b.rows && round->row_count <= most;
    const rf_panel_use use = {.room = rf_room_for_panels(plan) / QUERY_SHARE};
    rf_warp_arguments work = {
        .b = search->b.panel, .format = rf_filter_format_of(plan), .frame = search->plan.frame};
    rf_owned_panel packed = {0};
    rf_status status = RF_OK;
    for (int64_t done = 0; status == RF_OK && done < round->row_count; done += work.a.x.rows) {
        if (!packed_as_b)
            status = rf_load_panel(search->context, &search->plan, &round->a, queries->first + done,
                                   rf_min(round->row_count - done, most), use, &packed);
        work.a = packed_as_b ? work.b : packed.panel;
        work.queries = *queries;
        work.queries.first += done;
        rf_pairs_job *job = &work.queries.job;
        job->first_row += done;
        job->row_count = work.a.x.rows;
        job->indices += done * job->stride;
        job->values = (char *)job->values + done * job->stride * rf_type_size(job->type);
        work.a.first = job->first_row;
        if (status == RF_OK)
            status = launch(search, &work);
    }
    rf_free_panel(search->context, &packed);
    return status;
}

/* Several waves even out queries of different costs, if each warp still has some. */
rf_status rf_launch_warp_filter(rf_cuda_search *search, rf_kernel *kernel,
                                rf_warp_arguments *work) {
    enum { QUERIES_PER_WARP = 8, MOST_WAVES = 8 };
    const rf_plan *plan = &search->plan.chosen;
    const int64_t queries = work->queries.job.row_count;
    const int64_t warps = warps_for(&plan->problem), wave = plan->problem.limits.multiprocessors;
    const int64_t waves =
        rf_min(rf_max(queries / (wave * warps * QUERIES_PER_WARP), 1), MOST_WAVES);
    const rf_grid grid = {rf_min(waves * wave, queries), 1, (int)warps * RF_WARP_THREADS,
                          warps * warp_bytes(&plan->problem)};
    return rf_launch_grid(search->context, plan, kernel, grid, &work->queries);
}
