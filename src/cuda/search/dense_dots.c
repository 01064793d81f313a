/* The dots engines, for dense rows that would not repay packing: those with one short side, long
 * ones, and small problems. One has plain sums (kernels/dots.cu), and the other sums in
 * double-double (kernels/doubled_dots.cu). */
#include "cuda/search/costs.h"
#include "cuda/search/dots.h"
#include "cuda/search/moduli.h"
#include "cuda/search/sharper.h"

RF_PAIRS_KERNEL("dots", rf_pairs_dots_16);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_32);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_48);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_64);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_join);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_16);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_32);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_join);

enum { SHORTEST_SLICE = 4 * RF_DOTS_STEP };

static int64_t shared_bytes(int64_t few) {
    return (RF_DOTS_SIDE + few) * RF_DOUBLED_DOTS_ROW_BYTES;
}

/* ---- Bids ---- */

static bool fits(const rf_plan *plan) {
    return plan->problem.one_type && rf_dots_fit(plan) &&
           (!rf_dots_are_doubled(plan) ||
            plan->problem.limits.shared_per_block >= shared_bytes(RF_DOUBLED_DOTS_SIDE));
}

static double pair_cycles(const rf_plan *plan) {
    return (64 + (double)plan->problem.cols) / (rf_dots_are_doubled(plan) ? 40 : 128) *
           plan->problem.limits.f32_per_f64;
}

static rf_bid bid(rf_plan *plan) {
    return rf_unpacked_bid(plan, rf_dots_are_doubled(plan) ? rf_doubled_dots_cycles(plan)
                                                           : rf_dots_cycles(plan));
}

/* The tiles and the residues know when nothing was rounded, and can be sharpened further. A search
 * refines few pairs, unless it has many matches that plain sums cannot round. A few rows are
 * refined sooner than packed, however many of their pairs are open. */
static bool sharpen(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    if (rf_has_plain_sums(problem)) {
        plan->engine = &rf_tiles_engine.base;
        return problem->goal == RF_GOAL_MATRIX;
    }
    if (problem->goal == RF_GOAL_MATRIX) {
        plan->engine = &rf_residues_engine.base;
        plan->moduli = rf_most_moduli(problem->type);
        return rf_packed_cycles(plan) < rf_refining_cycles(plan);
    }
    return problem->goal == RF_GOAL_MATCHES && rf_to_two_planes(plan) < rf_refining_cycles(plan);
}

/* ---- Launches ---- */

/* A launch lasts as long as its waves of blocks, and each block costs a few steps more. So does a
 * wave's share of joining the slices, and so does its launch. */
static int64_t slices_for(int64_t tiles, int64_t cols, int64_t resident, int64_t most) {
    enum { START_COLS = 2 * RF_DOTS_STEP, MOST_WAVES = 8 };
    int64_t best = 1, least = rf_divide_up(tiles, resident) * (cols + START_COLS);
    for (int64_t waves = 1; waves <= MOST_WAVES; waves++) {
        const int64_t slices =
            rf_max(rf_min(rf_min(waves * resident / tiles, cols / SHORTEST_SLICE), most), 1);
        const int64_t time =
            rf_divide_up(tiles * slices, resident) * (cols / slices + (int64_t)2 * START_COLS) +
            START_COLS;
        best = time < least ? slices : best;
        least = rf_min(time, least);
    }
    return best;
}

static rf_status sum(rf_context *context, const rf_plan *plan, int64_t room,
                     rf_dots_arguments work) {
    const int64_t cols = rf_max(plan->problem.cols, 1);
    static rf_kernel *const KERNELS[][RF_DOTS_SIDE / RF_DOTS_GRAIN] = {
        {&rf_pairs_dots_16, &rf_pairs_dots_32, &rf_pairs_dots_48, &rf_pairs_dots_64},
        {&rf_pairs_doubled_dots_16, &rf_pairs_doubled_dots_32}};
    const int64_t few = rf_dots_tile_width(rf_min(work.a.rows, work.b.rows), work.doubled);
    const int64_t tiles = rf_dots_tiles(work.a.rows, work.b.rows, work.doubled);
    const int64_t sharing = work.doubled ? RF_DOUBLED_DOTS_BLOCKS : RF_DOTS_BLOCKS(few);
    const int64_t slices =
        slices_for(work.params.sink.triangle ? tiles / 2 + 1 : tiles, cols,
                   sharing * context->cuda->multiprocessors, room / work.plane_words);
    work.slice_cols = rf_round_up(rf_divide_up(cols, slices), RF_DOTS_STEP);
    work.slices = (int)rf_divide_up(cols, work.slice_cols);
    RF_CUDA_LOCAL(sums, context, work.slices * work.slice_words, sizeof(double), "sums of pairs");
    work.sums = sums.memory;
    const rf_grid grid = {tiles, work.slices,
                          work.doubled ? RF_DOUBLED_DOTS_THREADS : RF_DOTS_THREADS,
                          work.doubled ? shared_bytes(few) : 0};
    RF_TRY(rf_cuda_launch(context, KERNELS[work.doubled][few / RF_DOTS_GRAIN - 1], grid, &work));
    if (work.slices > 1)
        RF_TRY(rf_cuda_launch(context,
                              work.doubled ? &rf_pairs_doubled_dots_join : &rf_pairs_dots_join,
                              rf_grid_for(work.plane_words * rf_dots_slice_lanes(&work)), &work));
    return rf_round_dots(context, &work);
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    return rf_launch_dots(context, &plan->chosen, params, sum);
}

#define DOTS_ENGINE(engine_name, its_families)                                                     \
    {                                                                                              \
        .base = {.name = (engine_name),                                                            \
                 .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,                                         \
                 .families = (its_families),                                                       \
                 .selects = true,                                                                  \
                 .floats_only = RF_CORRELATIONS,                                                   \
                 .dense_only = true,                                                               \
                 .most_cols = 1 << 30,                                                             \
                 .pair_cycles = pair_cycles,                                                       \
                 .bid = bid,                                                                       \
                 .fits = fits,                                                                     \
                 .sharpen = sharpen},                                                              \
        .fills_bounds = rf_dots_fill_bounds, .first_tiles = 16, .launch = launch,                  \
    }

const rf_cuda_engine rf_dots_engine = DOTS_ENGINE("dots", RF_PRODUCTS);
const rf_cuda_engine rf_doubled_dots_engine =
    DOTS_ENGINE("doubled-dots", RF_PRODUCTS & ~RF_CORRELATIONS);
