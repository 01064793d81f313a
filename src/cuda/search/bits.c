/* The bits engine: see kernels/bits.cu. Packing takes no longer than reading the rows, so a base
 * keeps nothing for it. */
#include "cuda/search/kernels/bits.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("bits", rf_pairs_pack_bits);
RF_PAIRS_KERNEL("bits", rf_pairs_bits);

static int64_t slabs_of(const rf_plan *plan) {
    return rf_bit_slabs(plan->problem.metric, plan->problem.cols);
}

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_round_up(rows, RF_TILE) * (double)(slabs_of(plan) * RF_SLAB_WORDS + 1) *
           sizeof(uint32_t);
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    const int64_t height = rf_round_up(panel->x.rows, RF_TILE),
                  words = slabs_of(&plan->chosen) * RF_SLAB_WORDS;
    RF_TRY(
        rf_cuda_allocate(context, &panel->packed, height * words, sizeof(uint32_t), "packed bits"));
    RF_TRY(rf_cuda_allocate(context, &panel->table, height, sizeof(uint32_t), "packed bits"));
    if (rf_is_sparse(&panel->x))
        RF_TRY(
            rf_cuda_memset(context, panel->packed, 0, (size_t)(height * words) * sizeof(uint32_t)));
    const rf_pack_bits_arguments arguments = {*panel, plan->chosen.problem.metric,
                                              words < RF_WARP_THREADS ? 3 : 5};
    return rf_cuda_launch(context, &rf_pairs_pack_bits, rf_grid_for(height << arguments.lane_bits),
                          &arguments);
}

/* The test is worth a slab, and writing a value many. */
static double pair_cycles(const rf_plan *plan) {
    const int slab = plan->problem.limits.generation >= 8 ? 1 : 16;
    return (double)(slab * slabs_of(plan) + (plan->problem.goal == RF_GOAL_MATRIX ? 16 : 1)) / 48;
}

/* An index may be faster for sparse rows, but is asked later. */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double pairs = (double)problem->a_rows * (double)problem->b_rows;
    plan->cycles = rf_matrix_cycles(plan, RF_BITS_SIDE, RF_BITS_SIDE);
    const double indexed =
        pairs * rf_sparse_engine.base.pair_cycles(plan) / problem->limits.multiprocessors;
    return plan->cycles < indexed ? RF_OVER_ALL : RF_IF_FASTER;
}

/* Several waves of warps even out their runs, and a longer run repays setting up its tests. */
static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    enum { WARPS_WANTED = 120 }; /* for each multiprocessor */
    const int64_t strips = rf_round_strips(params, RF_BITS_SIDE);
    const int64_t run = rf_divide_up(params->places * strips,
                                     (int64_t)WARPS_WANTED * context->cuda->multiprocessors);
    const rf_bits_arguments arguments = {*params, (int)slabs_of(&plan->chosen), (int)run};
    const int64_t threads = strips * rf_divide_up(params->places, run) * RF_WARP_THREADS;
    const rf_grid grid = {.blocks = rf_divide_up(threads, RF_BITS_THREADS),
                          .threads = RF_BITS_THREADS};
    return rf_cuda_launch(context, &rf_pairs_bits, grid, &arguments);
}

const rf_cuda_engine rf_bits_engine = {
    .base = {.name = "bits",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_BIT_COUNTS,
             .most_cols = RF_MOST_TESTED_BITS / 8,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = rf_tiles_fit},
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch,
};
