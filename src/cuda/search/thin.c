/* The thin engine, for a matrix with one short side: see kernels/thin.cu. */
#include "cuda/search/kernels/thin.h"
#include "cuda/search/engine.h"
#include "cuda/search/moduli.h"

RF_PAIRS_KERNEL("thin", rf_pairs_thin_f32);
RF_PAIRS_KERNEL("thin", rf_pairs_thin_f64);

/* The plain sums of longer rows leave more than one f32 result in a hundred open. */
enum { MOST_PLAIN_COLS = 1 << 14 };

static bool fits(const rf_plan *plan) {
    return plan->problem.cols <= (plan->problem.type == RF_F64 ? INT32_MAX : MOST_PLAIN_COLS) &&
           rf_tiles_fit(plan);
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    return rf_summarise_centred(context, plan, panel);
}

/* Shared memory feeds 16 terms a cycle, and 128 f32 operations run in one; a doubled term takes ten
 * of f64. The full test is worth 32 columns. */
static double pair_cycles(const rf_plan *plan) {
    const double operations =
        (plan->problem.type == RF_F64 ? 10 : 1) * plan->problem.limits.f32_per_f64;
    return (32 + (double)plan->problem.cols) * fmax(1.0 / 16, operations / 128);
}

/* It reads the long side again for every few rows of the short one, and needs two blocks of the
 * long side to keep a multiprocessor busy. */
static rf_bid bid(rf_plan *plan) {
    enum { ELEMENTS_READ_A_CYCLE = 2 };
    const rf_problem *problem = &plan->problem;
    const int64_t few = rf_shorter_side(problem);
    const double many =
        (double)rf_max(problem->a_rows, problem->b_rows) / problem->limits.multiprocessors;
    plan->cycles =
        fmax(many, 2 * RF_THIN_MANY) *
        ((double)rf_round_up(few, 2) * pair_cycles(plan) +
         (double)rf_divide_up(few, RF_THIN_FEW) * (double)problem->cols / ELEMENTS_READ_A_CYCLE);
    return few <= (int64_t)2 * RF_THIN_FEW ? RF_IF_FASTER : RF_ONLY_IF_FORCED;
}

static bool sharpen(rf_plan *plan) {
    plan->engine = &rf_residues_engine.base;
    plan->moduli = rf_most_moduli(plan->problem.type);
    return true;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const int64_t first = params->place * RF_TILE;
    const rf_thin_side a = {rf_round_start(params), params->sink.job.row_count};
    const rf_thin_side b = {first, rf_min(params->places * RF_TILE, params->b.x.rows - first)};
    const bool a_is_short = a.rows <= b.rows;
    const rf_thin_arguments arguments = {*params, plan->centre, a_is_short, a_is_short ? a : b,
                                         a_is_short ? b : a};
    const rf_grid grid = {rf_divide_up(arguments.many.rows, RF_THIN_MANY),
                          rf_divide_up(arguments.few.rows, RF_THIN_FEW), RF_PAIRS_THREADS, 0};
    return rf_cuda_launch(
        context, plan->chosen.problem.type == RF_F64 ? &rf_pairs_thin_f64 : &rf_pairs_thin_f32,
        grid, &arguments);
}

const rf_cuda_engine rf_thin_engine = {
    .base = {.name = "thin",
             .goals = RF_GOAL_MATRIX,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits,
             .sharpen = sharpen},
    .centred = true,
    .pack = pack,
    .launch = launch,
};
