/* The thin engine, for a matrix with one short side: see kernels/thin.cu. */
#include "cuda/search/kernels/thin.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("thin", rf_pairs_thin_f32);
RF_PAIRS_KERNEL("thin", rf_pairs_thin_f64);

/* The plain sums of longer rows leave more than one f32 result in a hundred open. */
enum { MOST_PLAIN_COLS = 1 << 14 };

static bool can_launch(const rf_cuda *cuda, const rf_cuda_plan *plan, rf_type type,
                       int64_t scratch) {
    (void)cuda, (void)scratch;
    return plan->cols <= (type == RF_F64 ? INT32_MAX : MOST_PLAIN_COLS);
}

static double panel_bytes(const rf_cuda_plan *plan, int64_t rows) {
    (void)plan, (void)rows;
    return 0;
}

static rf_status derive(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                        rf_panel_use *use) {
    (void)use;
    return rf_summarise_centred(context, plan, panel);
}

/* Shared memory feeds 16 terms a cycle, and 128 f32 operations run in one; a doubled term takes ten
 * of f64. The full test is worth 32 columns. */
static double pair_cycles(const rf_cuda *cuda, const rf_cuda_plan *plan) {
    const double operations = (plan->type == RF_F64 ? 10 : 1) * cuda->f32_per_f64;
    return (32 + (double)plan->cols) * fmax(1.0 / 16, operations / 128);
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params, int64_t scratch) {
    (void)scratch;
    const int64_t first = params->place * RF_TILE;
    const rf_thin_side a = {rf_round_start(params), params->sink.job.row_count};
    const rf_thin_side b = {first, rf_min(params->places * RF_TILE, params->b.x.rows - first)};
    const bool a_is_short = a.rows <= b.rows;
    const rf_thin_arguments arguments = {*params, plan->centre, a_is_short, a_is_short ? a : b,
                                         a_is_short ? b : a};
    const rf_grid grid = {rf_divide_up(arguments.many.rows, RF_THIN_MANY),
                          rf_divide_up(arguments.few.rows, RF_THIN_FEW), RF_PAIRS_THREADS, 0};
    return rf_cuda_launch(context, plan->type == RF_F64 ? &rf_pairs_thin_f64 : &rf_pairs_thin_f32,
                          grid, &arguments);
}

const rf_cuda_engine rf_thin_engine = {
    .panel_bytes = panel_bytes,
    .can_launch = can_launch,
    .derive = derive,
    .pair_cycles = pair_cycles,
    .launch = launch,
};
