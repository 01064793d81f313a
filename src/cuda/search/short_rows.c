#include "cuda/search/short_rows.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/costs.h"
#include "exact/box.h"

enum {
    QUERY_SHARE = 3, /* of the room for panels: for queries and results that pass through */
    RESULT_BYTES = sizeof(int64_t) + sizeof(double),
    BLOCK_WORKSPACE = RF_SHORT_WARPS * sizeof(rf_exact_workspace),
    /* For each multiprocessor. The common multiple of how many the kernels can have there. */
    MOST_BLOCKS = 24
};

/* ---- Bids ---- */

/* Less what rounding adds to a round's arrays. */
static double query_room(const rf_problem *problem) {
    return problem->limits.panel_room / QUERY_SHARE - RF_DEVICE_ALIGNMENT;
}

bool rf_short_rows_can_run(const rf_problem *problem) {
    const rf_device_limits *limits = &problem->limits;
    return (rf_has_box_bound(problem->metric) || rf_family_of(problem->metric) != RF_OWN_TERMS) &&
           problem->cols > 0 && limits->scratch >= BLOCK_WORKSPACE + RF_DEVICE_ALIGNMENT &&
           rf_top_k_bytes(problem->k) + RF_SHORT_STATIC_BYTES <= limits->shared_per_block;
}

/* CSR has at most a word for each row and two for each entry, in three arrays. */
bool rf_base_fits(const rf_problem *problem, double packed) {
    const rf_device_limits *limits = &problem->limits;
    const double words = (double)problem->b_rows * (1 + 2 * problem->sparsity.b_terms) + 2;
    const double upload = problem->b_csr && limits->b_tile > 0
                              ? words * sizeof(int64_t) + 3 * RF_DEVICE_ALIGNMENT
                              : limits->b_tile * (double)rf_divide_up(problem->b_rows, RF_TILE);
    return problem->b_rows <= INT32_MAX &&
           limits->a_tile + (double)problem->k * RESULT_BYTES + rf_selection_bytes(problem, 1) <=
               query_room(problem) &&
           upload + packed + rf_selection_bytes(problem, problem->b_rows) <=
               limits->panel_room - limits->panel_room / QUERY_SHARE;
}

static double listed_pair_cycles(const rf_plan *plan) {
    if (rf_family_of(plan->problem.metric) == RF_OWN_TERMS)
        return rf_direct_engine.base.pair_cycles(plan);
    return plan->problem.b_csr ? rf_sparse_engine.base.pair_cycles(plan) : 0.15;
}

/* The listing engines launch and wait many times, and then spend cycles of a multiprocessor on each
 * query, neighbour, row of B and pair. Dense rows that can fill the tensor cores are left to them.
 */
rf_bid rf_short_rows_bid(const rf_plan *plan) {
    enum { START = 150000, QUERY = 1000, NEIGHBOUR = 200, ROW = 50 };
    enum { TENSOR_COLS = 16, TENSOR_ROWS = 64 };
    const rf_problem *problem = &plan->problem;
    if (rf_follows_from_dot(problem->metric) && !problem->b_csr && problem->cols >= TENSOR_COLS &&
        problem->b_rows >= TENSOR_ROWS)
        return RF_ONLY_IF_FORCED;
    if (rf_unpacked_cycles(plan) < rf_call_cycles(problem) + plan->cycles)
        return RF_ONLY_IF_FORCED;
    const double rows = (double)problem->b_rows;
    const double query = QUERY + NEIGHBOUR * (double)problem->k + listed_pair_cycles(plan) * rows;
    const double work = (double)problem->a_rows * query + (problem->prepared ? 0 : ROW * rows);
    return plan->cycles < START + work / problem->limits.multiprocessors ? RF_OVER_ALL
                                                                         : RF_ONLY_IF_FORCED;
}

/* ---- Searches ---- */

rf_queries rf_round_queries(const rf_search_params *params) {
    rf_queries queries = {.job = params->sink.job, .status = params->status};
    queries.job.a = params->a.x;
    queries.job.b = params->b.x;
    return queries;
}

int64_t rf_workspaces_for(const rf_problem *problem) {
    return (problem->limits.scratch - RF_DEVICE_ALIGNMENT) / (int64_t)sizeof(rf_exact_workspace);
}

rf_status rf_launch_grid(rf_context *context, const rf_plan *plan, rf_kernel *kernel, rf_grid grid,
                         rf_queries *queries) {
    const int warps = grid.threads / RF_WARP_THREADS;
    grid.blocks = rf_min(grid.blocks, rf_workspaces_for(&plan->problem) / warps);
    RF_TRY(rf_cuda_allocate(context, &queries->workspaces, grid.blocks * warps,
                            sizeof(rf_exact_workspace), "exact sums"));
    const rf_status status = rf_cuda_launch(context, kernel, grid, queries);
    rf_cuda_free(context, queries->workspaces);
    return status;
}

rf_status rf_launch_queries(rf_context *context, const rf_plan *plan, rf_kernel *kernel,
                            int64_t blocks, int64_t shared, rf_queries *queries) {
    blocks = rf_min(blocks, (int64_t)MOST_BLOCKS * plan->problem.limits.multiprocessors);
    return rf_launch_grid(context, plan, kernel, (rf_grid){blocks, 1, RF_SHORT_THREADS, shared},
                          queries);
}

static rf_status download(rf_context *context, const rf_pairs_job *to, void *data, rf_type type,
                          const rf_queries *from, const void *device) {
    const rf_matrix view = {.data = data,
                            .type = type,
                            .rows = to->row_count,
                            .cols = from->k,
                            .row_stride = to->stride,
                            .col_stride = 1};
    return rf_cuda_download_matrix(context, &view, device);
}

/* The device gets k places for each query. If B has fewer rows than were asked for, the padding is
 * written here. */
static rf_status run_for_host(rf_cuda_search *search, rf_queries *queries, rf_queries_fn launch) {
    rf_context *context = search->context;
    const rf_pairs_job to = queries->job;
    const int64_t places = to.row_count * queries->k;
    int64_t *results;
    RF_TRY(rf_cuda_allocate(context, &results, places, RESULT_BYTES, "neighbours"));
    queries->job.indices = results;
    queries->job.values = results + places;
    queries->job.stride = queries->k;
    rf_status status = launch(search, queries);
    if (status == RF_OK)
        status = download(context, &to, to.indices, RF_I64, queries, results);
    if (status == RF_OK)
        status = download(context, &to, to.values, to.type, queries, results + places);
    rf_cuda_free(context, results);
    for (int64_t row = 0; row < to.row_count; row++)
        for (int64_t beyond = queries->k; beyond < to.stride; beyond++)
            rf_store_neighbour(&to, row * to.stride + beyond, search->params.sink.cutoff);
    return status;
}

static rf_status run_round(rf_cuda_search *search, int64_t done, int64_t rows,
                           rf_queries_fn launch) {
    rf_queries queries = {
        .job = search->job, .k = search->params.sink.k, .status = search->params.status};
    rf_pairs_job *round = &queries.job;
    round->first_row += done;
    round->row_count = rows;
    round->indices += done * round->stride;
    round->values = (char *)round->values + done * round->stride * rf_type_size(round->type);
    round->b = search->b.panel.x;
    round->a = round->self ? round->b : round->a;
    queries.first = round->first_row;
    RF_TRY(rf_place_selection(search, round, 0, round->b.rows));
    if (round->a.space == RF_HOST) {
        rf_cuda_free_rows(search->context, &search->a.upload);
        RF_TRY(rf_cuda_upload_rows(search->context, &round->a, round->first_row, rows,
                                   &search->a.upload));
        round->a = search->a.upload;
        queries.first = 0;
    }
    return search->space == RF_HOST ? run_for_host(search, &queries, launch)
                                    : launch(search, &queries);
}

static int64_t round_rows(const rf_cuda_search *search, int64_t done) {
    const rf_plan *plan = &search->plan.chosen;
    const rf_problem *problem = &plan->problem;
    const double query_cycles = plan->engine->pair_cycles(plan) * (double)problem->b_rows;
    int64_t rows =
        rf_min(1 + (int64_t)(RF_LAUNCH_CYCLES * problem->limits.multiprocessors / query_cycles),
               problem->a_rows - done);
    while (search->space == RF_HOST && rows > 1 &&
           rf_upload_bytes(&search->job.a, search->job.first_row + done, rows) +
                   (double)(rows * problem->k) * RESULT_BYTES + rf_selection_bytes(problem, rows) >
               query_room(problem))
        rows /= 2;
    return rows;
}

rf_status rf_run_queries(rf_cuda_search *search, rf_queries_fn launch) {
    rf_context *context = search->context;
    const rf_cuda_engine *engine = rf_engine_of(&search->plan.chosen);
    const rf_matrix *b = &search->job.b;
    if (b->space == RF_HOST)
        RF_TRY(rf_cuda_upload_rows(context, b, 0, b->rows, &search->b.upload));
    search->b.panel.x = b->space == RF_HOST ? search->b.upload : *b;
    if (engine->pack)
        RF_TRY(
            engine->pack(context, &search->plan, &search->b.panel, &(rf_panel_use){.as_b = true}));
    rf_search_begin_progress(search);
    for (int64_t done = 0, rows; done < search->job.row_count; done += rows) {
        rows = round_rows(search, done);
        if (done > 0 && context->progress)
            RF_TRY(RF_CU(cuStreamSynchronize, context->stream));
        RF_TRY(run_round(search, done, rows, launch));
        RF_TRY(rf_search_report(search, (double)(done + rows)));
    }
    return RF_OK;
}
