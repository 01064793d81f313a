/* The dots engines, for dense rows that would not repay packing: those with one short side, long
 * ones, and small problems. One has plain sums (kernels/dots.cu), and the other sums in
 * double-double (kernels/doubled_dots.cu). kernels/dots_round.cu finishes both. */
#include "cuda/search/kernels/dots.h"
#include "cuda/search/costs.h"
#include "cuda/search/moduli.h"

RF_PAIRS_KERNEL("dots", rf_pairs_dots_16);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_32);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_48);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_64);
RF_PAIRS_KERNEL("dots", rf_pairs_dots_join);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_16);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_32);
RF_PAIRS_KERNEL("doubled_dots", rf_pairs_doubled_dots_join);
RF_PAIRS_KERNEL("dots_round", rf_pairs_dots_round);

enum {
    MOST_SUM_BYTES = 128 << 20, /* at a time */
    LEAST_SUM_BYTES = 128 << 10,
    ROW_WORDS = sizeof(rf_dots_row) / sizeof(double),
    SHORTEST_SLICE = 4 * RF_DOTS_STEP,
    /* So many queries are ranked sooner where they are rounded than by a block each. */
    RANKED_QUERIES = 1024,
    RANKED_QUERIES_PER_ROW = 64
};

static bool is_doubled(const rf_plan *plan) {
    return plan->engine == &rf_doubled_dots_engine.base;
}

static bool fills_bounds(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return problem->b_rows > RF_DOTS_ROUNDED_ROWS ||
           problem->a_rows < rf_max(RANKED_QUERIES, RANKED_QUERIES_PER_ROW * problem->b_rows) ||
           !(rf_has_plain_sums(problem) || is_doubled(plan)) || problem->cols >= RF_LONG_ROW;
}

static int64_t shared_bytes(int64_t few) {
    return (RF_DOTS_SIDE + few) * RF_DOUBLED_DOTS_ROW_BYTES;
}

/* ---- Bids ---- */

static bool fits(const rf_plan *plan) {
    return plan->problem.limits.scratch >= LEAST_SUM_BYTES + RF_DEVICE_ALIGNMENT &&
           plan->problem.one_type && rf_tiles_fit(plan);
}

static bool fits_doubled(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return fits(plan) && problem->limits.scratch >= 2 * LEAST_SUM_BYTES &&
           problem->limits.shared_per_block >= shared_bytes(RF_DOUBLED_DOTS_SIDE);
}

static double pair_cycles(const rf_plan *plan) {
    return (64 + (double)plan->problem.cols) / (is_doubled(plan) ? 40 : 128) *
           plan->problem.limits.f32_per_f64;
}

static rf_bid bid(rf_plan *plan) {
    return rf_unpacked_bid(plan,
                           is_doubled(plan) ? rf_doubled_dots_cycles(plan) : rf_dots_cycles(plan));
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

static int64_t words_for(int64_t a_rows, int64_t b_rows) {
    return a_rows * b_rows + ROW_WORDS * (a_rows + b_rows);
}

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

static rf_status launch_rows(rf_context *context, int64_t room, rf_dots_arguments work) {
    const int64_t cols = rf_max(work.params.b.x.cols, 1);
    static rf_kernel *const KERNELS[][RF_DOTS_SIDE / RF_DOTS_GRAIN] = {
        {&rf_pairs_dots_16, &rf_pairs_dots_32, &rf_pairs_dots_48, &rf_pairs_dots_64},
        {&rf_pairs_doubled_dots_16, &rf_pairs_doubled_dots_32}};
    const int64_t few = rf_dots_tile_width(rf_min(work.a.rows, work.b.rows), work.doubled);
    const int64_t tiles = rf_dots_tiles(work.a.rows, work.b.rows, work.doubled);
    const int64_t sharing = work.doubled ? RF_DOUBLED_DOTS_BLOCKS(few) : RF_DOTS_BLOCKS(few);
    work.a.pitch = work.b.rows;
    work.b.pitch = 1;
    work.a.words = work.a.rows * work.b.rows;
    work.b.words = work.a.words + ROW_WORDS * work.a.rows;
    work.plane_words = words_for(work.a.rows, work.b.rows);
    work.slice_words = work.plane_words << work.doubled;
    const int64_t slices =
        slices_for(work.params.sink.triangle ? tiles / 2 + 1 : tiles, cols,
                   sharing * context->cuda->multiprocessors, room / work.plane_words);
    work.slice_cols = rf_round_up(rf_divide_up(cols, slices), RF_DOTS_STEP);
    work.slices = (int)rf_divide_up(cols, work.slice_cols);
    RF_CUDA_LOCAL(sums, context, work.slices * work.slice_words, sizeof(double), "sums of pairs");
    work.sums = sums.memory;
    RF_TRY(rf_cuda_launch(
        context, KERNELS[work.doubled][few / RF_DOTS_GRAIN - 1],
        (rf_grid){tiles, work.slices, RF_DOTS_THREADS, work.doubled ? shared_bytes(few) : 0},
        &work));
    if (work.slices > 1)
        RF_TRY(rf_cuda_launch(context,
                              work.doubled ? &rf_pairs_doubled_dots_join : &rf_pairs_dots_join,
                              rf_grid_for(work.plane_words * rf_dots_slice_lanes(&work)), &work));
    const int64_t blocks = rf_divide_up(work.a.rows, rf_dots_height(&work)) *
                           rf_divide_up(work.b.rows, RF_DOTS_ROUNDED_ROWS);
    return rf_cuda_launch(context, &rf_pairs_dots_round,
                          (rf_grid){.blocks = blocks, .threads = RF_PAIRS_THREADS}, &work);
}

/* Takes as many pairs at a time as there is room for sums. Ranking changes the top-k, so it needs a
 * launch that cannot overflow the list and be repeated. */
static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const rf_problem *problem = &plan->chosen.problem;
    const rf_cuda_sink *sink = &params->sink;
    const bool doubled = is_doubled(&plan->chosen);
    const int64_t room = /* words of a plane */
        rf_min(rf_launch_scratch(problem), MOST_SUM_BYTES) / ((int64_t)sizeof(double) << doubled);
    const int64_t a_end = rf_round_start(params) + sink->job.row_count;
    const int64_t b_end = rf_min((params->place + params->places) * RF_TILE, params->b.x.rows);
    const int64_t widest = rf_max(
        room / 2 / (rf_min(sink->job.row_count, RF_DOTS_SIDE) + ROW_WORDS), RF_DOTS_ROUNDED_ROWS);
    rf_dots_arguments work = {
        .params = *params, .doubled = doubled, .plain = rf_has_plain_sums(problem)};
    for (work.b.first = params->place * RF_TILE; work.b.first < b_end;
         work.b.first += work.b.rows) {
        work.b.rows = rf_min(b_end - work.b.first, widest);
        work.ranks = sink->k && !sink->bounds && work.b.rows == problem->b_rows &&
                     work.b.rows <= RF_DOTS_ROUNDED_ROWS &&
                     sink->job.row_count * work.b.rows <= sink->capacity;
        const int64_t tallest = (room - words_for(0, work.b.rows)) / (work.b.rows + ROW_WORDS);
        for (work.a.first = rf_round_start(params); work.a.first < a_end;
             work.a.first += work.a.rows) {
            work.a.rows = rf_min(a_end - work.a.first, tallest);
            RF_TRY(launch_rows(context, room, work));
        }
    }
    return RF_OK;
}

#define DOTS_ENGINE(engine_name, its_families, its_fits)                                           \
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
                 .fits = (its_fits),                                                               \
                 .sharpen = sharpen},                                                              \
        .fills_bounds = fills_bounds, .first_tiles = 16, .launch = launch,                         \
    }

const rf_cuda_engine rf_dots_engine = DOTS_ENGINE("dots", RF_PRODUCTS, fits);
const rf_cuda_engine rf_doubled_dots_engine =
    DOTS_ENGINE("doubled-dots", RF_PRODUCTS & ~RF_CORRELATIONS, fits_doubled);
