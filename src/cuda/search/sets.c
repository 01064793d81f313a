/* The sets engine, for the neighbours in many small sets at once: see kernels/sets.cu. */
#include "cuda/search/warp_filter.h"

RF_PAIRS_KERNEL("sets", rf_sets_nearest);
RF_PAIRS_KERNEL("sets", rf_sets_filtered_nearest);

enum { MOST_ROWS = 1 << 14 }; /* in a set: one warp goes through them all */

/* Very few short rows are rounded sooner than they are filtered. */
static bool wants_filter(const rf_pairs_job *job, int64_t sets) {
    enum { FEWEST_COLS = 9, FEWEST_ROWS = 48 };
    return rf_follows_from_dot(job->metric) &&
           (job->b.cols >= FEWEST_COLS || job->b.rows >= FEWEST_ROWS * sets);
}

/* For a pair of a set. Without the filter, each lane reads a row of its own. */
static double cycles_in_set(const rf_plan *plan) {
    const double cols = (double)plan->problem.cols;
    return rf_engine_of(plan)->pack ? 1.5 + cols / 64
                                    : (1 + cols) * plan->problem.limits.f32_per_f64;
}

/* As if each set were a chunk. */
static double pair_cycles(const rf_plan *plan) {
    const double rows = (double)plan->problem.b_rows;
    return cycles_in_set(plan) * fmin(rows, RF_WARP_CHUNK) / rows;
}

static const rf_cuda_engine direct_sets = {.base = {.name = "sets", .pair_cycles = pair_cycles}};
static const rf_cuda_engine filtered_sets = {.base = {.name = "sets", .pair_cycles = pair_cycles},
                                             RF_WARP_FILTER_PACKING};

static rf_status launch_packed(rf_cuda_search *search, const rf_warp_arguments *work) {
    rf_sets_arguments *arguments = search->state;
    arguments->work = *work;
    return rf_launch_warp_filter(search, &rf_sets_filtered_nearest, &arguments->work);
}

static rf_status launch(rf_cuda_search *search, const rf_queries *queries) {
    const rf_plan *plan = &search->plan.chosen;
    rf_sets_arguments *arguments = search->state;
    if (rf_engine_of(plan)->pack)
        return rf_pack_queries(search, queries, INT64_MAX, launch_packed);
    arguments->work.queries = *queries;
    return rf_launch_warps(search->context, plan, &rf_sets_nearest, &arguments->work.queries);
}

/* A set is small if it takes less time here than a call of its own would. */
static rf_small_sets small_sets_for(const rf_plan *plan) {
    enum { CALL_CYCLES = 1 << 18 };
    const double pairs =
        (double)CALL_CYCLES * plan->problem.limits.multiprocessors / cycles_in_set(plan);
    return (rf_small_sets){MOST_ROWS, (int64_t)pairs};
}

static rf_status search_sets(rf_cuda_search *search, const rf_part *sets, int64_t count,
                             const uint32_t *b_rows, rf_small_sets *taken) {
    rf_context *context = search->context;
    const rf_plan *plan =
        rf_plan_by_warps(search, wants_filter(&search->job, count) ? &filtered_sets : &direct_sets);
    const rf_small_sets small = small_sets_for(plan);
    const int64_t set_bytes = count * (int64_t)sizeof *sets;
    const int64_t row_bytes = b_rows ? search->job.b.rows * (int64_t)sizeof *b_rows : 0;
    bool any_small = false;
    for (int64_t n = 0; n < count && !any_small; n++)
        any_small = rf_is_small(small, sets[n]);
    if (!any_small || !rf_warps_fit(plan, (double)(set_bytes + row_bytes + RF_DEVICE_ALIGNMENT)))
        return RF_OK;

    RF_CUDA_LOCAL(lists, context, set_bytes + row_bytes, 1, "the sets");
    uint32_t *rows = (uint32_t *)((rf_part *)lists.memory + count);
    RF_TRY(rf_cuda_upload(context, lists.memory, sets, (size_t)set_bytes));
    RF_TRY(rf_cuda_upload(context, rows, b_rows, (size_t)row_bytes));
    rf_sets_arguments arguments = {
        .sets = lists.memory, .count = count, .b_rows = b_rows ? rows : NULL, .small = small};
    search->state = &arguments;
    context->engine = plan->engine->name;
    *taken = small;
    const rf_status status = rf_run_queries(search, launch);
    search->state = NULL;
    return status;
}

rf_status rf_cuda_nearest_in_sets(rf_context *context, const rf_pairs_job *job, const rf_part *sets,
                                  int64_t count, const uint32_t *b_rows, rf_small_sets *taken) {
    rf_cuda_search search;
    rf_status status = rf_search_open(&search, context, job, RF_GOAL_NEAREST, 0);
    if (status == RF_OK)
        status = search_sets(&search, sets, count, b_rows, taken);
    return rf_search_close(&search, status);
}
