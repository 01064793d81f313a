/* The maxima engine, for many queries among the few rows of a part. The tensor cores give each
 * query the best bound in every run of 16 rows, and a warp then searches only the runs that may
 * hold a neighbour: see kernels/sets.cu. That is two launches, with no list and no wait.
 *
 * It cannot change to a sharper filter. With so few rows, even refining them all is no disaster. */
#include "cuda/search/warp_filter.h"

RF_PAIRS_KERNEL("sets", rf_maxima_nearest);

enum { SCRATCH_SHARE = 2 }; /* the rest is for the warps' workspaces */

/* The tensor cores' part, and a warp's for each query. */
static double pair_cycles(const rf_plan *plan) {
    enum { QUERY = 2000 };
    return rf_filter_engine.base.pair_cycles(plan) + QUERY / (double)plan->problem.b_rows;
}

static const rf_cuda_engine engine = {.base = {.name = "maxima", .pair_cycles = pair_cycles},
                                      RF_WARP_FILTER_PACKING};

/* Other engines are faster for one neighbour, for few columns and for few queries. */
static bool pays(const rf_pairs_job *job) {
    enum {
        FEWEST_QUERIES = 256,
        FEWEST_COLS = 9,
        MOST_COLS = 1024,
        MOST_K = 48,
        MOST_ROWS = 1 << 15
    };
    return job->row_count >= FEWEST_QUERIES && job->b.cols >= FEWEST_COLS &&
           job->b.cols <= MOST_COLS && job->stride > 1 && job->stride <= MOST_K &&
           job->b.rows <= MOST_ROWS;
}

static int64_t most_queries(const rf_problem *problem) {
    const int64_t row_bytes =
        rf_maxima_pitch(rf_divide_up(problem->b_rows, RF_TILE)) * (int64_t)sizeof(float);
    return (problem->limits.scratch - RF_DEVICE_ALIGNMENT) / row_bytes;
}

static rf_status launch_packed(rf_cuda_search *search, const rf_warp_arguments *work) {
    const int64_t tiles = rf_divide_up(work->b.x.rows, RF_TILE), pitch = rf_maxima_pitch(tiles);
    RF_CUDA_LOCAL(maxima, search->context, work->a.x.rows * pitch, sizeof(float),
                  "a matrix of bounds");
    const rf_search_params params = {work->a,
                                     work->b,
                                     {RF_GOAL_NEAREST, work->queries.job, .bounds = maxima.memory},
                                     .places = tiles,
                                     .stride = 1,
                                     .tiles = tiles,
                                     .status = work->queries.status};
    RF_TRY(rf_filter_maxima(search->context, &search->plan, &params));
    rf_maxima_arguments arguments = {*work, maxima.memory, pitch};
    return rf_launch_warp_filter(search, &rf_maxima_nearest, &arguments.work);
}

static rf_status launch(rf_cuda_search *search, const rf_queries *queries) {
    return rf_pack_queries(search, queries, most_queries(&search->plan.chosen.problem),
                           launch_packed);
}

static rf_status search_if_fits(rf_cuda_search *search, bool *done) {
    rf_plan *plan = rf_plan_by_warps(search, &engine);
    plan->problem.limits.scratch /= SCRATCH_SHARE;
    *done =
        rf_warps_fit(plan, 0) && rf_filter_fits(plan) && most_queries(&plan->problem) >= RF_TILE;
    if (!*done)
        return RF_OK;
    search->context->engine = engine.base.name;
    return rf_run_queries(search, launch);
}

rf_status rf_cuda_nearest_in_part(rf_context *context, const rf_pairs_job *job) {
    bool done = false;
    if (rf_follows_from_dot(job->metric) && (pays(job) || rf_is_forced(context, RF_FORCE_SETS))) {
        rf_cuda_search search;
        rf_status status = rf_search_open(&search, context, job, RF_GOAL_NEAREST, 0);
        if (status == RF_OK)
            status = search_if_fits(&search, &done);
        RF_TRY(rf_search_close(&search, status));
    }
    return done ? RF_OK : rf_cuda_nearest_undivided(context, job);
}
