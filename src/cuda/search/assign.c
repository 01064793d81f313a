/* The assign engine: the one nearest row for many queries, with no list of pairs. It keeps all of B
 * on the device and takes the queries in rounds. If kernels/assign.cu leaves more undecided
 * than it can scan, they are gathered, and searched by the other engines. */
#include "cuda/search/assign.h"

#include "cuda/gemm/size.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/filter.h"
#include "cuda/search/gather.h"
#include "cuda/search/kernels/assign.h"
#include "cuda/search/short_rows.h"

RF_PAIRS_KERNEL("assign", rf_pairs_shortlist);
RF_PAIRS_KERNEL("assign", rf_pairs_label);
RF_PAIRS_KERNEL("assign", rf_pairs_settle);
RF_PAIRS_KERNEL("assign", rf_pairs_scan_undecided);

enum {
    MOST_BASE_ROWS = 1 << 17, /* beyond these, the int8 filter's rate makes up for its lists */
    MOST_PARTS = 4,
    /* A query's shortlists, its places in two lists, and its results among the undecided. */
    QUERY_BYTES = MOST_PARTS * sizeof(rf_shortlist) + 2 * sizeof(uint32_t) + 2 * sizeof(int64_t),
    /* Of the room: one for the packed queries, one for their copies and shortlists, and one for the
       search of the undecided. */
    QUERY_SHARE = 6
};

static double pair_cycles(const rf_plan *plan) {
    return (128 + (double)plan->problem.cols) / 2048;
}

static bool fits(const rf_plan *plan) {
    const double room = rf_room_for_panels(plan) / QUERY_SHARE;
    return rf_filter_fits(plan) && rf_stages(plan, RF_STAGE_BYTES, RF_ASSIGN_ROOM_BYTES) >= 2 &&
           rf_base_fits(&plan->problem, rf_derived_bytes(plan, plan->problem.b_rows) + 3 * room);
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return rf_fills_assign(problem) && !rf_index_pays(problem) ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
}

/* A short query needs no more than a lane or two. */
static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    enum { SHORT_ROW = 16 };
    *panel = rf_bare_panel(panel->x, panel->first);
    if (panel->x.cols <= 2 * (int64_t)SHORT_ROW)
        panel->lane_bits = panel->x.cols > SHORT_ROW;
    return rf_filter_pack(context, plan, panel, use);
}

/* ---- Searches ---- */

static rf_status search_undecided(rf_context *context, const rf_plan *plan,
                                  const rf_assign_arguments *work, int64_t count) {
    const uint32_t *chosen = (const uint32_t *)(work->undecided + 1);
    RF_CUDA_LOCAL(results, context, count, 2 * sizeof(int64_t), "neighbours");
    rf_pairs_job rest = work->job;
    rest.prepared = NULL;
    rest.first_row = 0;
    rest.row_count = count;
    rest.indices = results.memory;
    rest.values = rest.indices + count;
    rf_status status = rf_gather_rows(context, &work->queries.x, chosen, count, &rest.a);
    if (status == RF_OK)
        status = rf_nearest_within(context, plan, &rest);
    rf_cuda_free_rows(context, &rest.a);
    RF_TRY(status);
    RF_TRY(rf_scatter_results(context, rest.indices, RF_I64, chosen, count, work->job.indices));
    return rf_scatter_results(context, rest.values, rest.type, chosen, count, work->job.values);
}

/* So many queries are scanned sooner than a search of them is launched. */
static uint32_t most_scanned(const rf_problem *problem) {
    enum { SEARCH_CYCLES = 1 << 17, BLOCKS = 3, DOUBLED_COST = 4 };
    const double pair = (4 + (double)problem->cols / 16) * problem->limits.f32_per_f64 *
                        (rf_has_plain_sums(problem) ? 1 : DOUBLED_COST);
    const int waves = (int)(SEARCH_CYCLES / (BLOCKS * (double)problem->b_rows * pair));
    return (uint32_t)(waves * BLOCKS * problem->limits.multiprocessors);
}

rf_status rf_assign(rf_context *context, const rf_cuda_plan *plan, const rf_cuda_panel *queries,
                    const rf_cuda_panel *base, const rf_pairs_job *job, bool rows_only) {
    enum { SETTLING_BLOCKS = 6 }; /* for each multiprocessor, if most queries need none */
    const rf_filter_format format = rf_filter_format_of(&plan->chosen);
    const int64_t count = queries->x.rows, tiles = rf_divide_up(count, RF_TILE);
    const int64_t multiprocessors = context->cuda->multiprocessors;
    rf_loop_size loop;
    RF_TRY(rf_size_loop(context, &rf_pairs_shortlist, RF_ASSIGN_ROOM_BYTES, format.slabs, &loop));
    RF_CUDA_LOCAL(shortlists, context, tiles * RF_TILE * loop.parts, sizeof(rf_shortlist),
                  "shortlists");
    RF_CUDA_LOCAL(lists, context, 1,
                  sizeof(rf_undecided) + (size_t)(2 * count + 1) * sizeof(uint32_t), "shortlists");
    rf_undecided *undecided = lists.memory;
    const rf_assign_arguments work = {.queries = *queries,
                                      .base = *base,
                                      .format = format,
                                      .frame = plan->frame,
                                      .stages = loop.stages,
                                      .parts = loop.parts,
                                      .shortlists = shortlists.memory,
                                      .job = *job,
                                      .cutoff = rf_common_cutoff(job),
                                      .doubtful =
                                          rows_only ? (uint32_t *)(undecided + 1) + count : NULL,
                                      .undecided = undecided,
                                      .most_scanned = most_scanned(&plan->chosen.problem)};
    rf_grid grid = {rf_min(tiles, multiprocessors), 1, loop.threads,
                    RF_ASSIGN_ROOM_BYTES + loop.bytes};
    RF_TRY(rf_cuda_launch(context, &rf_pairs_shortlist, grid, &work));
    grid = rf_grid_for(count << queries->lane_bits);
    if (rows_only) {
        RF_TRY(rf_cuda_launch(context, &rf_pairs_label, rf_grid_for(count), &work));
        grid.blocks = rf_min(grid.blocks, SETTLING_BLOCKS * multiprocessors);
    }
    RF_TRY(rf_cuda_launch(context, &rf_pairs_settle, grid, &work));
    grid.blocks = rf_min(work.most_scanned, SETTLING_BLOCKS * multiprocessors);
    RF_TRY(rf_cuda_launch(context, &rf_pairs_scan_undecided, grid, &work));
    rf_undecided left;
    RF_TRY(rf_cuda_download(context, &left, undecided, sizeof left));
    const bool searches = left.count > work.most_scanned || left.unsettled;
    return searches ? search_undecided(context, &plan->chosen, &work, left.count) : RF_OK;
}

int64_t rf_most_assigned(const rf_plan *plan, const rf_matrix *queries) {
    const double room = rf_room_for_panels(plan) / QUERY_SHARE;
    return 1 + (int64_t)room / (queries->cols * rf_type_size(queries->type) + QUERY_BYTES);
}

/* Takes as many of the queries at a time as there is room to pack, and to gather. */
static rf_status assign_queries(rf_cuda_search *search, const rf_queries *queries) {
    rf_pairs_job job = queries->job;
    const double room = rf_room_for_panels(&search->plan.chosen) / QUERY_SHARE;
    const int64_t most = rf_most_assigned(&search->plan.chosen, &job.a);
    rf_owned_panel packed = {0};
    rf_status status = RF_OK;
    for (int64_t done = 0; status == RF_OK && done < job.row_count; done += packed.panel.x.rows) {
        status = rf_load_panel(search->context, &search->plan, &job.a, queries->first + done,
                               rf_min(job.row_count - done, most), (rf_panel_use){.room = room},
                               &packed);
        job.indices = queries->job.indices + done;
        job.values = (char *)queries->job.values + done * rf_type_size(job.type);
        if (status == RF_OK)
            status = rf_assign(search->context, &search->plan, &packed.panel, &search->b.panel,
                               &job, false);
    }
    rf_free_panel(search->context, &packed);
    return status;
}

static rf_status nearest(rf_cuda_search *search) {
    return rf_run_queries(search, assign_queries);
}

const rf_cuda_engine rf_assign_engine = {
    .base = {.name = "assign",
             .goals = RF_GOAL_NEAREST,
             .dense_only = true,
             .other_rows_only = true,
             .most_rows = MOST_BASE_ROWS,
             .most_k = 1,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .precision = RF_ONE_HALF,
    .centred = true,
    .panel_bytes = rf_filter_panel_bytes,
    .pack = pack,
    .nearest = nearest,
};
