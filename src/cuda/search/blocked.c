/* The blocked engine, for dense rows that are few or long, and for metrics with terms of their own:
 * see kernels/blocked.cu. The ranked engine is the same for the neighbours among a few rows of B,
 * and lists nothing. */
#include "cuda/search/kernels/blocked.h"
#include "cuda/search/costs.h"
#include "cuda/search/short_rows.h"

RF_PAIRS_KERNEL("blocked", rf_pairs_blocked_sums);
RF_PAIRS_KERNEL("blocked", rf_pairs_blocked_doubled_sums);
RF_PAIRS_KERNEL("blocked", rf_pairs_blocked_line_sums);
RF_PAIRS_KERNEL("blocked", rf_pairs_blocked_finish);

enum {
    MOST_SUM_BYTES = 32 << 20, /* at a time, so that they stay in the cache */
    LEAST_SUM_BYTES = 64 << 10,
    BUSY_THREADS = 1024, /* on a multiprocessor */
    /* A lane's columns. More would loosen the bound, and fewer not repay merging the lanes. */
    MOST_LANE_COLS = 64,
    USUAL_LANE_COLS = 16,
    FEWEST_LANE_COLS = 4,
    MOST_SLICES = 4096
};

static bool is_doubled(const rf_problem *problem) {
    return !rf_has_plain_sums(problem);
}

static int side_of(const rf_problem *problem) {
    return is_doubled(problem) ? RF_DOUBLED_SIDE : RF_PLAIN_SIDE;
}

/* ---- Bids ---- */

static bool fits(const rf_plan *plan) {
    return plan->problem.limits.scratch >= LEAST_SUM_BYTES + RF_DEVICE_ALIGNMENT &&
           rf_tiles_fit(plan);
}

/* By the f64 operations of a term, with its share of loading, at 128 f32 operations a cycle.
 * Storing and rounding the pair is worth many more. */
static double pair_cycles(const rf_plan *plan) {
    enum { PLAIN = 8, OWN = 14, DOUBLED = 36, FINISHING = 1000 };
    const rf_problem *problem = &plan->problem;
    const int term = is_doubled(problem)                    ? DOUBLED
                     : rf_follows_from_dot(problem->metric) ? PLAIN
                                                            : OWN;
    return (FINISHING + term * (double)problem->cols) * problem->limits.f32_per_f64 / 128;
}

static rf_bid bid(rf_plan *plan) {
    return rf_unpacked_bid(plan, rf_blocked_cycles(plan));
}

static rf_bid bid_to_rank(rf_plan *plan) {
    return rf_unpacked_bid(plan, rf_ranked_cycles(plan));
}

static bool fits_to_rank(const rf_plan *plan) {
    return fits(plan) && plan->problem.cols > 0 && rf_base_fits(&plan->problem, 0);
}

/* ---- Launches ---- */

/* One row against many is bound by reading those, so neighbouring lanes share even short rows. */
static bool is_line(const rf_blocked_arguments *work) {
    return !work->doubled && rf_min(work->a_rows, work->b_rows) == 1;
}

/* Cuts the columns among lanes and slices, finely enough for these rows to fill the GPU. */
static void share_columns(const rf_problem *problem, int64_t most_slices,
                          rf_blocked_arguments *work) {
    const int side = side_of(problem);
    const int64_t groups = rf_divide_up(work->a_rows, side) * rf_divide_up(work->b_rows, side);
    const int64_t cols = rf_max(problem->cols, 1);
    const int64_t busy =
        rf_divide_up((int64_t)BUSY_THREADS * problem->limits.multiprocessors, groups);
    const int64_t lanes =
        is_line(work) ? cols / FEWEST_LANE_COLS
                      : rf_min(rf_max(busy, cols / USUAL_LANE_COLS), cols / FEWEST_LANE_COLS);
    for (work->lane_bits = 0; 2 << work->lane_bits <= rf_min(lanes, RF_WARP_THREADS);)
        work->lane_bits++;
    const int64_t wanted = rf_max(rf_min(busy, cols / USUAL_LANE_COLS), cols / MOST_LANE_COLS);
    const int64_t slices = rf_max(rf_min(wanted / RF_WARP_THREADS, most_slices), 1);
    work->slice_cols = rf_round_up(rf_divide_up(cols, slices), RF_WARP_THREADS);
    work->slices = (int)rf_divide_up(cols, work->slice_cols);
    /* A block computes its open pairs again a few at a time, so long rows have few to a block. */
    const int64_t spread = cols < RF_COSTLY_COLS
                               ? 1
                               : (int64_t)BUSY_THREADS * problem->limits.multiprocessors /
                                     (work->a_rows * work->b_rows);
    for (work->slice_bits = 0;
         2 << work->slice_bits <= rf_min(rf_max(work->slices / 4, spread), RF_WARP_THREADS);)
        work->slice_bits++;
}

static rf_status launch_rows(rf_context *context, const rf_problem *problem, int64_t room,
                             rf_blocked_arguments work) {
    const int64_t pairs = work.a_rows * work.b_rows;
    const int side = side_of(problem);
    share_columns(problem, rf_min(room / pairs, MOST_SLICES), &work);
    const int words = rf_words_of_sums(problem->metric, work.doubled);
    RF_CUDA_LOCAL(sums, context, pairs * work.slices * words, sizeof(double), "sums of pairs");
    work.sums = sums.memory;
    const int64_t groups = rf_divide_up(work.a_rows, side) * rf_divide_up(work.b_rows, side);
    const rf_grid grid = {rf_divide_up(groups << work.lane_bits, RF_BLOCKED_THREADS), work.slices,
                          RF_BLOCKED_THREADS, 0};
    rf_kernel *kernel = work.doubled     ? &rf_pairs_blocked_doubled_sums
                        : is_line(&work) ? &rf_pairs_blocked_line_sums
                                         : &rf_pairs_blocked_sums;
    RF_TRY(rf_cuda_launch(context, kernel, grid, &work));
    const int64_t at_once = RF_MOST_RANKED_ROWS >> work.slice_bits;
    const int64_t each = work.ranks ? rf_max(at_once / work.b_rows, 1) * work.b_rows : at_once;
    return rf_cuda_launch(
        context, &rf_pairs_blocked_finish,
        (rf_grid){.blocks = rf_divide_up(pairs, each), .threads = RF_MOST_RANKED_ROWS}, &work);
}

/* Takes as many pairs at a time as there is room for sums. */
static rf_status launch_all(rf_context *context, const rf_plan *plan,
                            const rf_search_params *params, bool ranks) {
    const rf_problem *problem = &plan->problem;
    rf_blocked_arguments work = {.params = *params, .doubled = is_doubled(problem), .ranks = ranks};
    const int64_t bytes = rf_min(rf_launch_scratch(problem), MOST_SUM_BYTES);
    const int64_t room =
        bytes / (int64_t)sizeof(double) / rf_words_of_sums(problem->metric, work.doubled);
    const int64_t a_end = rf_round_start(params) + params->sink.job.row_count;
    const int64_t b_end = rf_min((params->place + params->places) * RF_TILE, params->b.x.rows);
    const int64_t widest =
        rf_max(room / rf_min(params->sink.job.row_count, RF_TILE), RF_MOST_RANKED_ROWS);
    for (work.first_b = params->place * RF_TILE; work.first_b < b_end;
         work.first_b += work.b_rows) {
        work.b_rows = rf_min(b_end - work.first_b, widest);
        for (work.first_a = rf_round_start(params); work.first_a < a_end;
             work.first_a += work.a_rows) {
            work.a_rows = rf_min(a_end - work.first_a, room / work.b_rows);
            RF_TRY(launch_rows(context, problem, room, work));
        }
    }
    return RF_OK;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    return launch_all(context, &plan->chosen, params, false);
}

static rf_status rank_queries(rf_cuda_search *search, const rf_queries *queries) {
    rf_search_params params = search->params;
    params.sink.job = queries->job;
    params.a = rf_bare_panel(rf_some_rows(&queries->job.a, queries->first, queries->job.row_count),
                             queries->job.first_row);
    params.b = rf_bare_panel(queries->job.b, 0);
    params.places = rf_divide_up(params.b.x.rows, RF_TILE);
    return launch_all(search->context, &search->plan.chosen, &params, true);
}

static rf_status nearest(rf_cuda_search *search) {
    return rf_run_queries(search, rank_queries);
}

const rf_cuda_engine rf_blocked_engine = {
    .base = {.name = "blocked",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .fills_bounds = rf_always,
    .first_tiles = 16,
    .launch = launch,
};

const rf_cuda_engine rf_ranked_engine = {
    .base = {.name = "ranked",
             .goals = RF_GOAL_NEAREST,
             .selects = true,
             .families = RF_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .most_rows = RF_MOST_RANKED_ROWS,
             .pair_cycles = pair_cycles,
             .bid = bid_to_rank,
             .fits = fits_to_rank},
    .nearest = nearest,
};
