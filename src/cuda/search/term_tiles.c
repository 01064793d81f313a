/* The terms engine: see kernels/term_tiles.cu. */
#include "cuda/search/kernels/term_tiles.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("term_tiles", rf_pairs_terms);

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    return rf_summarise_panel(context, plan, panel, NULL);
}

/* By the f64 operations of a term, at 128 f32 operations a cycle. Rounding and delivering the pair
 * is worth many more. */
static double pair_cycles(const rf_plan *plan) {
    enum { PLAIN = 3, LIFTED = 12, FINISHING = 100 };
    const rf_problem *problem = &plan->problem;
    const bool lifted =
        rf_may_lift(rf_traits(problem->metric), problem->type == RF_F64 && !problem->bytes_only);
    return (FINISHING + (lifted ? LIFTED : PLAIN) * (double)problem->cols) *
           problem->limits.f32_per_f64 / 128;
}

/* The blocked engine pads less, needs no summaries, and fills the GPU with few pairs. */
static rf_bid bid(rf_plan *plan) {
    enum { LAUNCHES = 10000, SUMMARISED_A_CYCLE = 2, ROW = 100 };
    const rf_problem *problem = &plan->problem;
    const double multiprocessors = problem->limits.multiprocessors;
    const double rows = (double)problem->a_rows + (double)problem->b_rows;
    plan->cycles = fmax(rf_matrix_cycles(plan, RF_TERMS_SIDE, RF_TERMS_SIDE),
                        2 * RF_TERMS_SIDE * RF_TERMS_SIDE * pair_cycles(plan)) +
                   LAUNCHES +
                   rows * (ROW + (double)problem->cols / SUMMARISED_A_CYCLE) / multiprocessors;
    const double blocked = (double)problem->a_rows * (double)problem->b_rows /
                           (problem->triangle ? 2 : 1) * rf_blocked_engine.base.pair_cycles(plan) /
                           multiprocessors;
    return plan->cycles < blocked ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    (void)plan;
    const rf_grid grid = {.blocks = rf_round_strips(params, RF_TERMS_SIDE) * params->places *
                                    (RF_TILE / RF_TERMS_SIDE),
                          .threads = RF_TERMS_THREADS};
    return rf_cuda_launch(context, &rf_pairs_terms, grid, params);
}

const rf_cuda_engine rf_terms_engine = {
    .base = {.name = "terms",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_OWN_TERMS,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = rf_tiles_fit},
    .strided = true,
    .pack = pack,
    .launch = launch,
};
