/* The engine that decides nothing: it lists every pair, to be refined. It needs no copy of the
 * rows. */
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("lists", rf_pairs_list_all);

static double panel_bytes(const rf_form *form, int64_t rows) {
    (void)form, (void)rows;
    return 0;
}

static rf_status derive(rf_context *context, rf_form *form, rf_panel *panel, rf_panel_use *use) {
    (void)use;
    return rf_survey(context, form, panel, NULL, NULL);
}

/* Listing and finishing, and then the rows at the speed of the cache. */
static double pair_cycles(const rf_cuda *cuda, const rf_form *form) {
    return (50 + (double)form->cols / 8) * cuda->f32_per_f64;
}

static rf_status launch(rf_context *context, const rf_form *form, const rf_scene *scene,
                        int64_t scratch) {
    (void)form, (void)scratch;
    const rf_grid grid = {scene->places, scene->sink.job.row_count, RF_TILE, 0};
    return rf_cuda_launch(context, &rf_pairs_list_all, grid, scene);
}

const rf_engine rf_direct_engine = {
    .panel_bytes = panel_bytes,
    .derive = derive,
    .pair_cycles = pair_cycles,
    .launch = launch,
    .leaps = true,
};
