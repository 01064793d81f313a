/* The sparse dots engine, for many CSR rows against a few rows, which would not repay an index: see
 * kernels/sparse_dots.cu. */
#include "cuda/search/costs.h"
#include "cuda/search/dots.h"

RF_PAIRS_KERNEL("sparse_dots", rf_pairs_spread_rows);
RF_PAIRS_KERNEL("sparse_dots", rf_pairs_sparse_dots);

enum { MOST_FEW_ROWS = 1024, ENTRIES_PER_LANE = 8 };

/* Dense rows are always the ones to be spread out. A matrix that meets itself may have B's panel
 * alone. */
static bool few_are_a(const rf_problem *problem) {
    return problem->a_csr == problem->b_csr ? problem->a_rows < problem->b_rows && !problem->self
                                            : problem->b_csr;
}

static int64_t few_rows(const rf_problem *problem) {
    return few_are_a(problem) ? problem->a_rows : problem->b_rows;
}

/* Of an average row of the other side. */
static double entries_of(const rf_problem *problem) {
    return few_are_a(problem) ? problem->sparsity.b_terms : problem->sparsity.a_terms;
}

static int few_bits_for(int64_t rows) {
    int bits = 0;
    while (1 << bits < rf_min(rows, RF_WARP_THREADS))
        bits++;
    return bits;
}

static int entry_bits_for(const rf_problem *problem, int few_bits) {
    int bits = 0;
    while (1 << (bits + few_bits) < RF_WARP_THREADS &&
           (ENTRIES_PER_LANE << bits) < entries_of(problem))
        bits++;
    return bits;
}

/* ---- Bids ---- */

/* Either side is charged for it, though one needs none. */
static double panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_min(rows, few_rows(&plan->problem)) * (double)(plan->problem.cols + 2) *
           sizeof(double);
}

static bool fits(const rf_plan *plan) {
    return few_rows(&plan->problem) <= MOST_FEW_ROWS && rf_dots_fit(plan);
}

/* Rounding the pair, and a term in double-double for each entry. */
static double pair_cycles(const rf_plan *plan) {
    return (2 + 0.3 * entries_of(&plan->problem)) * plan->problem.limits.f32_per_f64;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const int64_t few = few_rows(problem);
    if (!problem->a_csr && !problem->b_csr)
        return RF_ONLY_IF_FORCED;
    plan->cycles = rf_sparse_dots_cycles(
        plan, (double)few, (double)rf_round_up(few, 1 << few_bits_for(few)), entries_of(problem));
    return plan->cycles < rf_other_sparse_cycles(plan) ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
}

/* ---- Launches ---- */

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    const rf_matrix *x = &panel->x;
    if (use->as_b == few_are_a(&plan->chosen.problem))
        return RF_OK;
    RF_TRY(
        rf_cuda_allocate(context, &panel->packed, x->rows * x->cols, sizeof(double), "dense rows"));
    RF_TRY(rf_cuda_allocate(context, &panel->table, x->rows, 2 * sizeof(double), "dense rows"));
    RF_TRY(rf_cuda_memset(context, panel->packed, 0, (size_t)(x->rows * x->cols) * sizeof(double)));
    return rf_cuda_launch(context, &rf_pairs_spread_rows, rf_grid_for(x->rows * RF_PAIRS_THREADS),
                          panel);
}

static rf_status sum(rf_context *context, const rf_plan *plan, int64_t room,
                     rf_dots_arguments dots) {
    (void)room;
    RF_CUDA_LOCAL(sums, context, dots.slice_words, sizeof(double), "sums of pairs");
    dots.sums = sums.memory;
    dots.slices = 1;
    dots.sparse = true;
    rf_sparse_dots_arguments work = {dots, .few_are_a = few_are_a(&plan->problem)};
    const int64_t few = work.few_are_a ? dots.a.rows : dots.b.rows,
                  many = dots.a.rows + dots.b.rows - few;
    work.few_bits = few_bits_for(few);
    work.entry_bits = entry_bits_for(&plan->problem, work.few_bits);
    rf_grid grid = rf_grid_for(many << (work.few_bits + work.entry_bits));
    grid.blocks_y = rf_divide_up(few, 1 << work.few_bits);
    RF_TRY(rf_cuda_launch(context, &rf_pairs_sparse_dots, grid, &work));
    return rf_round_dots(context, &dots);
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    return rf_launch_dots(context, &plan->chosen, params, sum);
}

const rf_cuda_engine rf_sparse_dots_engine = {
    .base = {.name = "sparse-dots",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .families = RF_PRODUCTS & ~RF_CORRELATIONS,
             .selects = true,
             .most_cols = 1 << 30,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .fills_bounds = rf_dots_fill_bounds,
    .first_tiles = 16,
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch,
};
