/* The staged engine: a search takes its pairs from parts of the matrix, which that goal's engines
 * round. For f64 results those are far faster than refining, so it pays from a small share of
 * pairs.
 */
#include "cuda/search/kernels/staged.h"
#include "cuda/search/costs.h"
#include "cuda/search/moduli.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("staged", rf_pairs_offer_staged);

enum { MOST_PAIRS = 1 << 27, LEAST_SCRATCH = 256 << 10 };

/* Nothing is packed, but so much is left free for the matrix's own panels. */
static double panel_bytes(const rf_plan *plan, int64_t rows) {
    return (double)rf_round_up(rows, RF_STRIP) *
           (double)rf_round_up(plan->problem.cols + 1, RF_SLAB_COLS) *
           rf_most_moduli(plan->problem.type);
}

static bool fits(const rf_plan *plan) {
    return plan->problem.limits.scratch >= LEAST_SCRATCH && rf_tiles_fit(plan);
}

/* That of the residues, and writing and reading a value and an entry. */
static double pair_cycles(const rf_plan *plan) {
    return rf_residues_pair_cycles(plan) + 3;
}

/* A cut-off is taken to keep few pairs. One that keeps many comes here by sharpening. */
static rf_bid bid(rf_plan *plan) {
    plan->cycles = rf_staged_cycles(plan);
    if (plan->cycles == rf_infinity() || rf_index_pays(&plan->problem))
        return RF_ONLY_IF_FORCED;
    return plan->cycles < fmin(rf_unpacked_cycles(plan), rf_packed_cycles(plan))
               ? RF_OVER_ALL
               : RF_ONLY_IF_FORCED;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    const rf_pairs_job *round = &params->sink.job;
    const int64_t size = rf_type_size(round->type);
    const int64_t most = rf_min(rf_launch_scratch(&plan->chosen.problem) / size, MOST_PAIRS);
    const int64_t end = rf_min((params->place + params->places) * RF_TILE, params->b.x.rows);
    rf_staged_arguments work = {*params, .first = params->place * RF_TILE};
    for (; work.first < end; work.first += work.cols) {
        work.cols = rf_min(end - work.first, rf_max(most / round->row_count, 1));
        RF_CUDA_LOCAL(values, context, round->row_count * work.cols, (size_t)size,
                      "the matrix of pairs");
        const bool square =
            round->self && work.cols == round->b.rows && round->row_count == work.cols;
        const rf_pairs_job part = {
            .metric = round->metric,
            .type = round->type,
            .a = rf_some_rows(&params->a.x, rf_round_start(params), round->row_count),
            .b = rf_some_rows(&params->b.x, work.first, work.cols),
            .self = square,
            .row_count = round->row_count,
            .values = values.memory,
            .stride = work.cols};
        RF_TRY(rf_matrix_within(context, &part));
        work.values = values.memory;
        RF_TRY(rf_cuda_launch(context, &rf_pairs_offer_staged,
                              rf_grid_for(round->row_count * work.cols), &work));
    }
    return RF_OK;
}

const rf_cuda_engine rf_staged_engine = {
    .base = {.name = "staged",
             .goals = RF_GOAL_MATCHES | RF_GOAL_NEAREST,
             .selects = true,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .fills_bounds = rf_always,
    .first_tiles = 16,
    .panel_bytes = panel_bytes,
    .launch = launch,
};
