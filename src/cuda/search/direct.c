/* The engine that decides nothing: it lists every pair, to be refined. It needs no copy of the
 * rows. */
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("lists", rf_pairs_list_all);

static double panel_bytes(const rf_cuda_plan *plan, int64_t rows) {
    (void)plan, (void)rows;
    return 0;
}

static rf_status derive(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                        rf_panel_use *use) {
    (void)use;
    return rf_summarise_panel(context, plan, panel, NULL, NULL);
}

/* Listing and finishing, and then the rows at the speed of the cache. */
static double pair_cycles(const rf_cuda *cuda, const rf_cuda_plan *plan) {
    return (50 + (double)plan->cols / 8) * cuda->f32_per_f64;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params, int64_t scratch) {
    (void)plan, (void)scratch;
    const rf_grid grid = {params->places, params->sink.job.row_count, RF_TILE, 0};
    return rf_cuda_launch(context, &rf_pairs_list_all, grid, params);
}

const rf_cuda_engine rf_direct_engine = {
    .panel_bytes = panel_bytes,
    .derive = derive,
    .pair_cycles = pair_cycles,
    .launch = launch,
    .strided = true,
};
