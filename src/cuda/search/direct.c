/* The direct engine lists every pair as open, to be refined from its two rows. It packs nothing, so
 * it serves a few rows and the tightest limits. A metric that follows from no product is computed
 * in the launch itself: see kernels/direct.cu. */
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("lists", rf_pairs_list_all);
RF_PAIRS_KERNEL("direct", rf_pairs_direct);

_Static_assert((int)RF_TILE == RF_LIST_THREADS, "both kernels take one grid");

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    if (!rf_follows_from_dot(plan->chosen.problem.metric))
        return RF_OK;
    return rf_summarise_panel(context, plan, panel, NULL);
}

/* Listing and rounding the pair, and reading its rows from the cache. */
static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool by_entries =
        problem->a_csr && problem->b_csr && !rf_follows_from_dot(problem->metric);
    const double reading = by_entries ? 2 * (problem->sparsity.a_terms + problem->sparsity.b_terms)
                                      : (double)problem->cols / 8;
    return (50 + reading) * problem->limits.f32_per_f64;
}

/* A handful of pairs repays no other engine's launches, unless that takes dense rows as they are.
 */
static rf_bid bid(rf_plan *plan) {
    enum { TINY_ROWS = 16 };
    const rf_problem *problem = &plan->problem;
    plan->cycles = rf_matrix_cycles(plan, 1, 1);
    const bool tiny = (problem->a_csr || problem->b_csr) && rf_has_few_rows(problem) &&
                      rf_max(problem->a_rows, problem->b_rows) <= TINY_ROWS;
    return tiny && problem->goal != RF_GOAL_PREPARE ? RF_OVER_ALL : RF_IF_FASTER;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const bool listed = rf_follows_from_dot(plan->chosen.problem.metric);
    const rf_grid grid = {params->sink.job.row_count, params->places, RF_TILE, 0};
    return rf_cuda_launch(context, listed ? &rf_pairs_list_all : &rf_pairs_direct, grid, params);
}

const rf_cuda_engine rf_direct_engine = {
    .base = {.name = "direct",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .families = RF_ALL_FAMILIES,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .strided = true,
    .pack = pack,
    .launch = launch,
};
