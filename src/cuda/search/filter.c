/* The int8 filter engine: see kernels/filter.cu. */
#include "cuda/search/kernels/filter.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("quantise", rf_pairs_quantise);
RF_PAIRS_KERNEL("filter", rf_pairs_filter);
RF_PAIRS_KERNEL("filter", rf_pairs_filter_bounds);
RF_PAIRS_KERNEL("few", rf_pairs_filter_few);

/* Long runs hide a block's start; enough blocks even out the last wave. */
enum { LONGEST_RUN = 64, WAVES = 8 };

/* Up to this many rows of A, the tensor cores would spend more time on their padding. */
enum { MOST_FEW_ROWS = 4 * RF_FEW_ROWS };

/* How much finer the second plane can be while products fit in an int32, as an even number of bits.
 * With 2^bits = F, the planes reach 127 and F / 2, so a column adds at most 127 F (127 + 1). */
static int fine_bits_of(const rf_plan *plan) {
    enum { FINEST = 6 };
    int bits = plan->planes > 1 ? FINEST : 0;
    while (bits > 0 && plan->problem.cols > (INT32_MAX / (INT8_MAX * (INT8_MAX + 1))) >> bits)
        bits -= 2;
    return bits;
}

static int stages_of(const rf_plan *plan) {
    return rf_stages(plan, RF_INT8_STAGE_BYTES, RF_FILTER_ROOM_BYTES);
}

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_round_up(rows, RF_STRIP) *
           ((double)rf_slabs_for(plan->problem.cols) * plan->planes * RF_SLAB_COLS +
            sizeof(rf_filter_row));
}

/* A base that is too large for one panel is left unprepared, so then the room does not matter here.
 */
static bool fits(const rf_plan *plan) {
    return stages_of(plan) >= 2 && plan->problem.cols <= RF_FILTER_MAX_COLS &&
           (plan->planes == 1 || fine_bits_of(plan) > 0) &&
           (plan->problem.goal == RF_GOAL_PREPARE || rf_tiles_fit(plan));
}

/* The filter pays if it can drop most pairs, which takes many rows of B for each neighbour. Short
 * dense rows are so cheap to refine that it pays for any k. */
static rf_bid bid(rf_plan *plan) {
    enum { ROWS_PER_NEIGHBOUR = 64, SHORT_ROW = 1024 };
    const rf_problem *problem = &plan->problem;
    const bool selective = problem->b_rows >= rf_max(problem->k * ROWS_PER_NEIGHBOUR, RF_TILE);
    const bool cheap =
        problem->k && problem->cols <= SHORT_ROW && !problem->a_csr && !problem->b_csr;
    return selective || cheap || problem->goal == RF_GOAL_PREPARE ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
}

/* The fine filter, and after that the tiles. */
static bool sharpen(rf_plan *plan) {
    if (++plan->planes > 2) {
        plan->engine = &rf_tiles_engine.base;
        plan->planes = 1;
    }
    return true;
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    RF_TRY(rf_summarise_panel(context, plan, panel, NULL, NULL));
    if (!plan->centre)
        RF_TRY(rf_find_centre(context, plan, panel, true));
    const int64_t height = rf_round_up(panel->x.rows, RF_STRIP),
                  slabs = rf_slabs_for(plan->chosen.problem.cols);
    RF_TRY(rf_cuda_allocate(context, &panel->packed, height * slabs * plan->chosen.planes,
                            RF_SLAB_COLS, "the filter's rows"));
    RF_TRY(rf_cuda_allocate(context, &panel->table, height, sizeof(rf_filter_row),
                            "the filter's rows"));
    const rf_quantise_arguments arguments = {*panel,
                                             slabs,
                                             rf_filter_levels(plan->chosen.problem.cols),
                                             fine_bits_of(&plan->chosen),
                                             plan->centre,
                                             plan->frame};
    return rf_cuda_launch(context, &rf_pairs_quantise, rf_grid_for(height << panel->lane_bits),
                          &arguments);
}

/* About 2048 products a cycle, and the test is worth 128 columns. */
static double pair_cycles(const rf_plan *plan) {
    return (128 + (double)plan->problem.cols * (2 * plan->planes - 1)) / 2048;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const int64_t strips = rf_round_strips(params, RF_STRIP);
    const int64_t even =
        rf_divide_up(strips * params->places, (int64_t)WAVES * context->cuda->multiprocessors);
    const rf_filter_arguments arguments = {.params = *params,
                                           .slabs = (int)rf_slabs_for(plan->chosen.problem.cols),
                                           .stages = stages_of(&plan->chosen),
                                           .fine_bits = fine_bits_of(&plan->chosen),
                                           .run = (int)rf_min(even, LONGEST_RUN),
                                           .frame = plan->frame};
    const int64_t rows = params->sink.job.row_count;
    if (rows <= MOST_FEW_ROWS && plan->chosen.planes == 1) {
        const rf_grid few = {params->places, rf_divide_up(rows, RF_FEW_ROWS), RF_TILE, 0};
        return rf_cuda_launch(context, &rf_pairs_filter_few, few, &arguments);
    }
    const rf_grid grid = {strips, rf_divide_up(params->places, arguments.run), RF_PAIRS_THREADS,
                          RF_FILTER_ROOM_BYTES + (int64_t)arguments.stages * RF_INT8_STAGE_BYTES};
    return rf_cuda_launch(context, params->sink.bounds ? &rf_pairs_filter_bounds : &rf_pairs_filter,
                          grid, &arguments);
}

const rf_cuda_engine rf_filter_engine = {
    .base = {.name = "filter",
             .goals = RF_ALL_GOALS & ~RF_GOAL_MATRIX,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits,
             .sharpen = sharpen},
    .centred = true,
    .upper_bounds = true,
    .strided = true,
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch,
};
