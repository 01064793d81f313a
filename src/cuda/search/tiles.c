/* The f64 tile engine: see kernels/tiles.cu. */
#include "cuda/search/kernels/tiles.h"
#include "cuda/search/sharper.h"

RF_PAIRS_KERNEL("pack", rf_pairs_pack);
RF_PAIRS_KERNEL("tiles", rf_pairs_tiles);
RF_PAIRS_KERNEL("tiles", rf_pairs_tile_parts);
RF_PAIRS_KERNEL("tiles", rf_pairs_gather_f32);
RF_PAIRS_KERNEL("tiles", rf_pairs_gather_f64);

enum {
    WAVES_IN_SCRATCH = 8,
    MOST_SLICES = 64,
    /* What starting a block, and passing its tile through memory, cost in steps. */
    START_STEPS = 2,
    PART_STEPS = 6
};

/* A scaled row has a norm below 1. What is left of it after the planes before p has a norm of at
 * most `left`, itself at most a power of two R, and plane p is that rounded to multiples of 2^-26
 * R. This leaves at most half a multiple in each column, so the plane's norm is below sqrt(2) R,
 * and the terms of two such planes add up to less than 2^53 multiples of their grids' product. */
static rf_planes planes_of(const rf_plan *plan) {
    rf_planes planes = {.count = plan->planes,
                        .steps = rf_divide_up(rf_max(plan->problem.cols, 1), RF_STEP_COLS)};
    double left = 1, power = 1;
    for (int p = 0; p < planes.count; p++) {
        while (power / 2 >= left)
            power /= 2;
        planes.grid[p] = power * 0x1p-26;
        const double next =
            sqrt((double)(planes.steps * RF_STEP_COLS)) * planes.grid[p] / 2 * RF_OUTWARD;
        planes.norm[p] = p + 1 < planes.count ? left + next : left;
        left = next;
    }
    return planes;
}

/* The norms' part of the bound in tiles.cu, for every product that has the last plane in it. */
static double least_error(const rf_planes *planes) {
    const double last = planes->norm[planes->count - 1];
    double norms = last * last;
    for (int p = 0; p + 1 < planes->count; p++)
        norms += 2 * planes->norm[p] * last;
    return norms * (RF_WATCHED_STEPS * RF_STEP_COLS * RF_UNIT * RF_HIGHER_ORDER);
}

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    const double words = ceil((double)rf_max(plan->problem.cols, 1) / RF_SUPPORT_COLS);
    return (double)rf_round_up(rows, RF_TILE) * words * (RF_SUPPORT_COLS * plan->planes + 1) * 8;
}

static bool in_one_piece(const rf_plan *plan) {
    return plan->planes == 1 && plan->problem.type == RF_F32;
}

static bool fits(const rf_plan *plan) {
    const int64_t least = (int64_t)sizeof(rf_partial_tile) * plan->planes * plan->planes;
    return rf_stages(plan, 2 * RF_STEP_BYTES, 0) >= 2 &&
           (in_one_piece(plan) || plan->problem.limits.scratch >= least) && rf_tiles_fit(plan);
}

static rf_bid bid(rf_plan *plan) {
    plan->cycles = rf_matrix_cycles(plan, RF_TILE, RF_TILE);
    return rf_has_few_rows(&plan->problem) ? RF_ONLY_IF_FORCED : RF_OVER_EARLIER;
}

/* The f32 distances that two planes leave open are nearly all between equal rows, which a third
 * would not settle either. */
static bool sharpen(rf_plan *plan) {
    const bool two_do =
        plan->problem.type == RF_F32 && rf_squares_differences(plan->problem.metric);
    if (plan->planes > 1)
        return ++plan->planes <= (two_do ? 2 : RF_MOST_PLANES);
    rf_to_two_planes(plan);
    return true;
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    (void)use;
    RF_TRY(rf_summarise_centred(context, plan, panel));
    const rf_planes planes = planes_of(&plan->chosen);
    const int64_t height = rf_round_up(panel->x.rows, RF_TILE);
    const int64_t words = rf_divide_up(planes.steps * RF_STEP_COLS, RF_SUPPORT_COLS);
    RF_TRY(rf_cuda_allocate(context, &panel->packed, height / RF_TILE * planes.steps * planes.count,
                            RF_STEP_BYTES, "packed rows"));
    RF_TRY(
        rf_cuda_allocate(context, &panel->table, height * words, sizeof(uint64_t), "packed rows"));
    return rf_cuda_launch(context, &rf_pairs_pack,
                          rf_grid_for(height / RF_PATCH_ROWS * words * RF_WARP_THREADS),
                          &(rf_pack_arguments){*panel, planes, plan->centre});
}

/* 256 f32 products' worth a cycle, and the epilogue is worth 96 columns. */
static double pair_cycles(const rf_plan *plan) {
    return (96 + (double)plan->problem.cols) * plan->planes * plan->planes / 256 *
           plan->problem.limits.f32_per_f64;
}

/* How many units the launch has, and how many of those are not below the diagonal. */
static int64_t count_units(const rf_search_params *params, int64_t *needed) {
    const int64_t top = rf_round_start(params) / RF_TILE;
    int64_t units = 0;
    *needed = 0;
    for (int64_t strip = 0; strip < rf_round_strips(params, RF_TILE); strip++) {
        units += strip % RF_BAND ? 0 : rf_band_at(params, strip).units;
        *needed += params->places - rf_first_needed(params, (top + strip) * RF_TILE);
    }
    return units;
}

/* Few tiles leave multiprocessors idle in the last wave. Slicing the columns evens that out. */
static int choose_slices(int64_t multiprocessors, int64_t blocks, int64_t steps, int64_t most,
                         bool whole) {
    int best = 1;
    int64_t least = INT64_MAX;
    for (int slices = 1; slices <= rf_min(rf_min(most, steps), MOST_SLICES); slices++) {
        const int64_t each = steps / slices + START_STEPS + (whole && slices == 1 ? 0 : PART_STEPS);
        const int64_t cost = rf_divide_up(blocks * slices, multiprocessors) * each;
        if (cost < least) {
            least = cost;
            best = slices;
        }
    }
    return best;
}

/* As many units at a time as `capacity` partial tiles allow. */
static rf_status launch_in_parts(rf_context *context, rf_tiles_arguments *arguments, rf_grid grid,
                                 int64_t capacity) {
    const int64_t units = grid.blocks, batch = rf_min(units, capacity / grid.blocks_y);
    rf_kernel *gather =
        arguments->params.sink.job.type == RF_F64 ? &rf_pairs_gather_f64 : &rf_pairs_gather_f32;
    rf_status status = rf_cuda_allocate(context, &arguments->partial, batch * grid.blocks_y,
                                        sizeof(rf_partial_tile), "partial tiles");
    for (; status == RF_OK && arguments->first_unit < units; arguments->first_unit += batch) {
        grid.blocks = rf_min(batch, units - arguments->first_unit);
        status = rf_cuda_launch(context, &rf_pairs_tile_parts, grid, arguments);
        if (status == RF_OK)
            status = rf_cuda_launch(context, gather,
                                    (rf_grid){grid.blocks, RF_TILE_PATCHES, RF_WARP_THREADS, 0},
                                    arguments);
    }
    rf_cuda_free(context, arguments->partial);
    return status;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const rf_cuda *cuda = context->cuda;
    rf_tiles_arguments arguments = {.params = *params,
                                    .planes = planes_of(&plan->chosen),
                                    .stages = rf_stages(&plan->chosen, 2 * RF_STEP_BYTES, 0)};
    arguments.least_error = least_error(&arguments.planes);
    int64_t needed;
    const int64_t units = count_units(params, &needed);
    const int64_t products = (int64_t)plan->chosen.planes * plan->chosen.planes;
    if (units == 0 || needed == 0)
        return RF_OK;
    const int64_t capacity =
        rf_min(plan->chosen.problem.limits.scratch / (int64_t)sizeof(rf_partial_tile),
               rf_max((int64_t)WAVES_IN_SCRATCH * cuda->multiprocessors, products));
    const bool whole = in_one_piece(&plan->chosen);
    arguments.slices = choose_slices(cuda->multiprocessors, needed * products,
                                     arguments.planes.steps, capacity / (units * products), whole);
    const rf_grid grid = {units, arguments.slices * products, RF_PAIRS_THREADS,
                          (int64_t)arguments.stages * 2 * RF_STEP_BYTES};
    if (whole && arguments.slices == 1)
        return rf_cuda_launch(context, &rf_pairs_tiles, grid, &arguments);
    return launch_in_parts(context, &arguments, grid, capacity);
}

const rf_cuda_engine rf_tiles_engine = {
    .base = {.name = "tiles",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits,
             .sharpen = sharpen},
    .centred = true,
    .strided = true,
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch,
};
