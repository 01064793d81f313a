/* The neighbours in many small sets at once: see kernels/sets.cu. The planner does not know of this
 * engine, since only a search that has been sorted into sets can take it. */
#include "cuda/search/filter.h"
#include "cuda/search/kernels/parts.h"
#include "cuda/search/pairs.h"
#include "cuda/search/short_rows.h"

RF_PAIRS_KERNEL("sets", rf_sets_nearest);
RF_PAIRS_KERNEL("sets", rf_sets_filtered_nearest);

enum {
    FEWEST_FILTERED_COLS = 9,
    MOST_COLS = 4096,    /* the lanes of one warp refine a pair */
    MOST_ROWS = 1 << 14, /* in a set: one warp goes through them all */
    QUERY_SHARE = 3      /* of the room for panels */
};

static bool filters(const rf_problem *problem) {
    return rf_follows_from_dot(problem->metric) && problem->cols >= FEWEST_FILTERED_COLS;
}

/* For a pair of a set. Without the filter, each lane reads a row of its own. */
static double cycles_in_set(const rf_problem *problem) {
    const double cols = (double)problem->cols;
    return filters(problem) ? 0.5 + cols / 128
                            : (1 + cols * fmax(cols / 32, 0.5)) * problem->limits.f32_per_f64 / 2;
}

/* As if each set were a chunk. */
static double pair_cycles(const rf_plan *plan) {
    const double rows = (double)plan->problem.b_rows;
    return cycles_in_set(&plan->problem) * fmin(rows, RF_SET_CHUNK) / rows;
}

static const rf_cuda_engine direct_sets = {.base = {.name = "sets", .pair_cycles = pair_cycles}};

static const rf_cuda_engine filtered_sets = {.base = {.name = "sets", .pair_cycles = pair_cycles},
                                             .precision = RF_ONE_BYTE,
                                             .centred = true,
                                             .panel_bytes = rf_filter_panel_bytes,
                                             .pack = rf_filter_pack};

static int64_t warp_bytes(const rf_problem *problem) {
    return rf_top_k_bytes(problem->k) / RF_SHORT_WARPS + RF_SET_ROOM_BYTES;
}

static int64_t warps_for(const rf_problem *problem) {
    const int64_t room = problem->limits.shared_per_block - RF_SHORT_STATIC_BYTES;
    return rf_min(room / warp_bytes(problem), RF_MOST_SET_WARPS);
}

/* Several waves even out sets of different sizes, if each warp still has some queries. */
static rf_grid grid_for(const rf_problem *problem, int64_t queries) {
    enum { QUERIES_PER_WARP = 8, MOST_WAVES = 8 };
    const int64_t warps = warps_for(problem), wave = problem->limits.multiprocessors;
    const int64_t waves =
        rf_min(rf_max(queries / (wave * warps * QUERIES_PER_WARP), 1), MOST_WAVES);
    return (rf_grid){rf_min(waves * wave, queries), 1, (int)warps * RF_WARP_THREADS,
                     warps * warp_bytes(problem)};
}

static bool fits(const rf_plan *plan, double lists) {
    const rf_problem *problem = &plan->problem;
    const double packed = filters(problem) ? rf_derived_bytes(plan, problem->b_rows) : 0;
    return !problem->a_csr && !problem->b_csr && problem->cols <= MOST_COLS &&
           problem->b_rows <= RF_MOST_PANEL_ROWS && problem->k <= RF_MOST_WARP_K &&
           rf_short_rows_can_run(problem) && warps_for(problem) >= RF_SHORT_WARPS &&
           rf_workspaces_for(problem) >= RF_MOST_SET_WARPS &&
           rf_base_fits(problem, lists + packed + problem->limits.panel_room / QUERY_SHARE) &&
           rf_tiles_fit(plan);
}

/* Takes as many of the queries at a time as there is room to pack. */
static rf_status launch_filtered(rf_cuda_search *search, const rf_queries *queries) {
    const rf_plan *plan = &search->plan.chosen;
    const rf_pairs_job *round = &queries->job;
    const bool packed_as_b = round->self && round->row_count == round->b.rows;
    const rf_panel_use use = {.room = rf_room_for_panels(plan) / QUERY_SHARE};
    rf_sets_arguments work = *(const rf_sets_arguments *)search->state;
    rf_owned_panel packed = {0};
    rf_status status = RF_OK;
    work.b = search->b.panel;
    work.format = rf_filter_format_of(plan);
    work.frame = search->plan.frame;
    for (int64_t done = 0; status == RF_OK && done < round->row_count; done += work.a.x.rows) {
        if (!packed_as_b)
            status = rf_load_panel(search->context, &search->plan, &round->a, queries->first + done,
                                   round->row_count - done, use, &packed);
        work.a = packed_as_b ? work.b : packed.panel;
        work.queries = *queries;
        work.queries.first += done;
        rf_pairs_job *job = &work.queries.job;
        job->first_row += done;
        job->row_count = work.a.x.rows;
        job->indices += done * job->stride;
        job->values = (char *)job->values + done * job->stride * rf_type_size(job->type);
        if (status == RF_OK)
            status = rf_launch_grid(search->context, plan, &rf_sets_filtered_nearest,
                                    grid_for(&plan->problem, job->row_count), &work.queries);
    }
    rf_free_panel(search->context, &packed);
    return status;
}

static rf_status launch_direct(rf_cuda_search *search, const rf_queries *queries) {
    rf_sets_arguments work = *(const rf_sets_arguments *)search->state;
    work.queries = *queries;
    return rf_launch_warps(search->context, &search->plan.chosen, &rf_sets_nearest, &work.queries);
}

/* A set is small if it takes less time here than a call of its own would. */
static rf_small_sets small_sets_for(const rf_problem *problem) {
    enum { CALL_CYCLES = 1 << 17 };
    const double pairs = CALL_CYCLES * problem->limits.multiprocessors / cycles_in_set(problem);
    return (rf_small_sets){MOST_ROWS, (int64_t)pairs};
}

static rf_status search_sets(rf_cuda_search *search, const rf_part *sets, int64_t count,
                             const uint32_t *b_rows, rf_small_sets *taken) {
    rf_context *context = search->context;
    rf_plan *plan = &search->plan.chosen;
    *plan = (rf_plan){.problem = rf_with_limits(context, &search->job, rf_search_problem(search)),
                      .planes = 1};
    const rf_problem *problem = &plan->problem;
    const rf_small_sets small = small_sets_for(problem);
    const int64_t set_bytes = count * (int64_t)sizeof *sets;
    const int64_t row_bytes = b_rows ? problem->b_rows * (int64_t)sizeof *b_rows : 0;
    bool any_small = false;
    for (int64_t n = 0; n < count && !any_small; n++)
        any_small = rf_is_small(small, sets[n]);
    plan->engine = filters(problem) ? &filtered_sets.base : &direct_sets.base;
    if (!any_small || !fits(plan, (double)(set_bytes + row_bytes + RF_DEVICE_ALIGNMENT)))
        return RF_OK;

    RF_CUDA_LOCAL(lists, context, set_bytes + row_bytes, 1, "the sets");
    uint32_t *rows = (uint32_t *)((rf_part *)lists.memory + count);
    RF_TRY(rf_cuda_upload(context, lists.memory, sets, (size_t)set_bytes));
    RF_TRY(rf_cuda_upload(context, rows, b_rows, (size_t)row_bytes));
    rf_sets_arguments work = {
        .sets = lists.memory, .count = count, .b_rows = b_rows ? rows : NULL, .small = small};
    search->state = &work;
    search->b.panel = rf_bare_panel(search->job.b, 0);
    context->engine = plan->engine->name;
    *taken = small;
    const rf_status status =
        rf_run_queries(search, filters(problem) ? launch_filtered : launch_direct);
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
