/* The tree engine, for rows of few columns: see kernels/tree.cu. A panel's `packed` is the tree. */
#include "cuda/search/costs.h"
#include "cuda/search/short_rows.h"
#include "cuda/search/tree_build.h"
#include "exact/box.h"
#include "search/planner.h"

RF_PAIRS_KERNEL("tree", rf_tree_nearest);
RF_PAIRS_KERNEL("tree", rf_tree_matches);

static rf_tree_order order_for(const rf_problem *problem) {
    return rf_normalises(problem->metric) ? RF_BY_DIRECTION : RF_BY_PLACE;
}

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    const rf_problem *problem = &plan->problem;
    return (double)(rf_round_up(rf_tree_bytes(rows, problem->cols), RF_DEVICE_ALIGNMENT) +
                    rf_tree_building_bytes(rows, problem->cols, order_for(problem)));
}

static bool fits(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return rf_short_rows_can_run(problem) &&
           (problem->goal == RF_GOAL_NEAREST
                ? rf_base_fits(problem, panel_bytes(plan, rf_min(problem->b_rows, INT32_MAX)))
                : rf_tiles_fit(plan));
}

/* ---- Costs ---- */

/* In evenly spread rows, a query's k nearest fill a cube whose side is (k / 32)^(1 / columns) that
 * of a group's. It meets a little over one more than so many groups along each column. A cut-off is
 * taken to pass a group's worth. */
static double groups_visited(const rf_problem *problem) {
    const double cols = fmax((double)problem->cols, 1),
                 k = problem->k ? (double)problem->k : RF_GROUP;
    const double of_rows = fmin(pow(1.15 + pow(k / RF_GROUP, 1 / cols), cols),
                                (double)rf_divide_up(problem->b_rows, RF_GROUP));
    return of_rows + sqrt(of_rows) * rf_bits_for(problem->b_rows) / (2 * RF_GROUP_BITS);
}

/* Of a multiprocessor, for one query. */
static double query_cycles(const rf_problem *problem) {
    enum { VISIT = 120, COLUMN = 10, LISTING = 350 };
    const double arithmetic = COLUMN * (double)problem->cols * problem->limits.f32_per_f64 / 2 *
                              (problem->type == RF_F64 ? 2 : 1);
    return groups_visited(problem) * (VISIT + arithmetic + (double)problem->k) +
           (problem->k ? 0 : LISTING);
}

static double pair_cycles(const rf_plan *plan) {
    return query_cycles(&plan->problem) / (double)plan->problem.b_rows;
}

static double cycles_of(const rf_problem *problem) {
    return rf_tree_building_cycles(problem->b_rows, order_for(problem),
                                   problem->limits.multiprocessors) +
           rf_warp_queries(problem) * query_cycles(problem);
}

double rf_tree_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return rf_can_run(&rf_tree_engine.base, plan) && rf_boxes_prune(problem->metric, problem->cols)
               ? rf_call_cycles(problem) + cycles_of(problem)
               : rf_infinity();
}

static rf_bid bid(rf_plan *plan) {
    plan->cycles = cycles_of(&plan->problem);
    return rf_boxes_prune(plan->problem.metric, plan->problem.cols) ? rf_short_rows_bid(plan)
                                                                    : RF_ONLY_IF_FORCED;
}

/* ---- Searching ---- */

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    const rf_matrix *x = &panel->x;
    if (!use->as_b)
        return RF_OK;
    RF_TRY(rf_cuda_allocate(context, &panel->packed, rf_tree_bytes(x->rows, x->cols), 1, "a tree"));
    return rf_build_tree(context, x, order_for(&plan->chosen.problem), panel->packed);
}

static rf_tree_arguments arguments_for(rf_queries queries, const rf_cuda_panel *b) {
    return (rf_tree_arguments){queries, rf_tree_in(b->packed, b->x.rows, b->x.cols)};
}

/* Rows that are all queries are taken in the tree's order, so that each finds its groups cached. */
static rf_status launch_nearest(rf_cuda_search *search, const rf_queries *queries) {
    rf_tree_arguments arguments = arguments_for(*queries, &search->b.panel);
    if (queries->job.self && queries->job.row_count == queries->job.b.rows)
        arguments.queries.order = arguments.tree.order;
    return rf_launch_warps(search->context, &search->plan.chosen, &rf_tree_nearest,
                           &arguments.queries);
}

static rf_status nearest(rf_cuda_search *search) {
    return rf_run_queries(search, launch_nearest);
}

static rf_status launch_matches(rf_context *context, const rf_cuda_plan *plan,
                                const rf_search_params *params) {
    rf_tree_matches_arguments arguments = {arguments_for(rf_round_queries(params), &params->b),
                                           *params};
    return rf_launch_warps(context, &plan->chosen, &rf_tree_matches, &arguments.search.queries);
}

const rf_cuda_engine rf_tree_engine = {
    .base = {.name = "tree",
             .goals = RF_GOAL_NEAREST | RF_GOAL_MATCHES,
             .selects = true,
             .families = RF_SHORT_FAMILIES,
             .dense_only = true,
             .most_cols = RF_TREE_COLS,
             .most_k = RF_MOST_WARP_K,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch_matches,
    .nearest = nearest,
};
