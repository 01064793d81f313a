#include "cuda/search/costs.h"

#include "cuda/search/kernels/blocked.h"
#include "cuda/search/kernels/dots.h"
#include "cuda/search/moduli.h"
#include "search/planner.h"

/* A problem's sizes, with the queries shared among the multiprocessors. */
typedef struct sizes {
    double queries, rows, cols, pairs;
    double results; /* of a query. A cut-off is taken to leave a few, and a matrix lists none */
    double fixed;
    double f64;   /* how much slower f64 operations are than an H200's */
    bool doubled; /* plain sums round no result */
} sizes;

static sizes sizes_of(const rf_problem *problem) {
    const bool matches = problem->goal == RF_GOAL_MATCHES;
    const double queries = (double)problem->a_rows / problem->limits.multiprocessors;
    return (sizes){.queries = queries,
                   .rows = (double)problem->b_rows,
                   .cols = (double)problem->cols,
                   .pairs = queries * (double)problem->b_rows / (problem->triangle ? 2 : 1),
                   .results = matches ? fmin(4, (double)problem->b_rows) : (double)problem->k,
                   .fixed = rf_call_cycles(problem),
                   .f64 = problem->limits.f32_per_f64 / 2.0,
                   .doubled = !rf_has_plain_sums(problem)};
}

static bool may_take(const rf_cuda_engine *engine, const rf_plan *plan) {
    return !(plan->problem.ruled_out & rf_bit_of(engine)) && rf_can_run(&engine->base, plan);
}

/* The pairs of a multiprocessor, if the sides are padded to these multiples. */
static double padded_pairs(const rf_problem *problem, int64_t a, int64_t b) {
    return (double)rf_round_up(problem->a_rows, a) * (double)rf_round_up(problem->b_rows, b) /
           (problem->triangle ? 2 : 1) / problem->limits.multiprocessors;
}

/* Each result of such rows is refined in double-double. */
static double doubled_refining(sizes s) {
    return s.doubled ? s.queries * s.results * (s.cols + 200) * 0.7 * s.f64 : 0;
}

static double dots_cycles(const rf_plan *plan, const rf_cuda_engine *engine) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const bool doubled = engine == &rf_doubled_dots_engine, rounds = doubled || !s.doubled;
    if (!may_take(engine, plan) || (!rounds && problem->goal == RF_GOAL_MATRIX))
        return rf_infinity();
    const double width = (double)rf_dots_tile_width(rf_shorter_side(problem), doubled);
    const double tiles = (double)rf_dots_tiles(problem->a_rows, problem->b_rows, doubled) /
                         (problem->triangle ? 2 : 1) / problem->limits.multiprocessors;
    const double steps = (double)rf_round_up(problem->cols, RF_DOTS_STEP);
    const double column = doubled ? (25 + 2.5 * width) * s.f64 : 13 + 1.2 * width * s.f64;
    const double choosing = !problem->k ? 0
                            : engine->fills_bounds(&(rf_plan){.engine = &engine->base, *problem})
                                ? s.queries * 1750 + (s.doubled ? s.pairs * 2 : 0)
                                : s.pairs * fmin(s.rows, 8 + 8 * sqrt(s.results)) / 3;
    return s.fixed + 47000 + tiles * (950 + steps * column) +
           s.pairs * (doubled ? 5 : 2.4) * s.f64 + choosing + s.queries * s.results * 10 +
           (doubled ? 0 : doubled_refining(s));
}

double rf_dots_cycles(const rf_plan *plan) {
    return dots_cycles(plan, &rf_dots_engine);
}

double rf_doubled_dots_cycles(const rf_plan *plan) {
    return rf_has_plain_sums(&plan->problem) ? rf_infinity()
                                             : dots_cycles(plan, &rf_doubled_dots_engine);
}

static double blocked_sums(const rf_plan *plan, double finishing) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const int side = s.doubled ? RF_DOUBLED_SIDE : RF_PLAIN_SIDE;
    const double term = s.doubled ? 0.5 : rf_follows_from_dot(problem->metric) ? 0.13 : 0.22;
    /* In one column a distance is a difference, which is often a tie, and only the exact layer can
     * tell after a square and its root. */
    if (problem->cols == 1 && rf_takes_root(problem->metric))
        finishing += 500;
    /* One block computes an open pair again, however long its rows are. */
    const double waiting =
        s.cols * fmin((double)problem->a_rows * s.rows * sqrt(s.cols) * 0x1p-18, 1);
    return s.fixed + (s.doubled ? 0 : waiting) +
           padded_pairs(problem, side, side) * (finishing + term * s.cols) * s.f64;
}

/* A matrix with a side long enough to fill the GPU is left to the engines that write it directly.
 */
double rf_blocked_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool fills = problem->goal == RF_GOAL_MATRIX && rf_follows_from_dot(problem->metric) &&
                       rf_max(problem->a_rows, problem->b_rows) >=
                           (int64_t)RF_TILE * problem->limits.multiprocessors;
    if (fills || !may_take(&rf_blocked_engine, plan))
        return rf_infinity();
    return blocked_sums(plan, 10) + 31000 +
           (plan->problem.k ? sizes_of(&plan->problem).queries * 1130 : 0);
}

/* Ranking compares every two rows of B. */
double rf_ranked_cycles(const rf_plan *plan) {
    const sizes s = sizes_of(&plan->problem);
    return may_take(&rf_ranked_engine, plan) ? blocked_sums(plan, 5) + s.pairs * s.rows / 5
                                             : rf_infinity();
}

double rf_unpacked_cycles(const rf_plan *plan) {
    return fmin(fmin(rf_dots_cycles(plan), rf_doubled_dots_cycles(plan)),
                fmin(rf_blocked_cycles(plan), rf_ranked_cycles(plan)));
}

static double packed_elements(const rf_problem *problem, sizes s) {
    return (s.queries + (problem->self ? 0 : s.rows / problem->limits.multiprocessors)) * s.cols;
}

/* A few warps summarise each row, so even one long row takes cycles for each column. */
double rf_tiles_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const bool matrix = problem->goal == RF_GOAL_MATRIX;
    const double listed = matrix ? 0 : fmin(256 * s.results / s.rows, 1); /* of the patches */
    return s.fixed + (matrix ? 50000 : 320000) + s.cols * 3 + packed_elements(problem, s) * 2.4 +
           padded_pairs(problem, RF_TILE, RF_TILE) * (0.75 + 5 * listed + s.cols / 110) * s.f64 +
           (problem->k ? s.queries * 1000 : 0) + doubled_refining(s);
}

double rf_residues_pair_cycles(const rf_plan *plan) {
    rf_plan matrix = *plan;
    matrix.moduli = rf_usual_moduli(plan->problem.type, plan->problem.cols);
    return rf_residues_engine.base.pair_cycles(&matrix);
}

/* The residues take a strip of each side at least. */
static double residues_cycles(const rf_plan *plan, double pair_cycles) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const int64_t rows = rf_round_up(problem->b_rows, RF_STRIP) +
                         (problem->self ? 0 : rf_round_up(problem->a_rows, RF_STRIP));
    return s.fixed + 100000 + s.cols * (3 + 3.2 * (double)rows / problem->limits.multiprocessors) +
           padded_pairs(problem, RF_STRIP, RF_TILE) * pair_cycles;
}

double rf_staged_cycles(const rf_plan *plan) {
    return residues_cycles(plan, rf_staged_engine.base.pair_cycles(plan)) + 250000 +
           sizes_of(&plan->problem).queries * 1750;
}

/* Rows whose length is no multiple of 4 are read more slowly. */
static double packing_cycles(const rf_problem *problem) {
    return problem->cols % 4 ? 1.15 : 0.76;
}

/* It refines some spare candidates for each query. Its time alone depends on the data, and blunt
 * attempts are wasted. That risk is greatest for a cut-off, and for rows too long for f16. */
double rf_filter_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const double pairs = padded_pairs(problem, RF_TILE, RF_TILE), packing = packing_cycles(problem);
    const double spare = problem->cols > RF_COSTLY_COLS ? 4 : RF_SPARE_CANDIDATES;
    const double refined = s.results + (problem->k ? fmin(s.rows, spare) : 0);
    const double searching = 100000 + pairs * s.cols / 1600 + (problem->k ? s.queries * 4700 : 0) +
                             s.queries * refined * (s.cols + 200) * packing / 2 * s.f64 +
                             doubled_refining(s);
    if (problem->prepared)
        return s.fixed + searching + pairs / 20 + s.cols * (10 + s.queries * packing);
    const double risk =
        (problem->k ? 0.5 : 1.5) + (s.cols > RF_HALF_FILTER_MAX_COLS ? 2 : s.cols / 16384);
    return s.fixed + (1 + risk) * (searching + pairs / 4 + s.cols * 74 +
                                   packed_elements(problem, s) * packing);
}

/* With many rows of B for each neighbour it drops most pairs, and short rows are cheap to refine.
 */
bool rf_prefers_filter(const rf_plan *plan) {
    enum { ROWS_PER_NEIGHBOUR = 64 };
    const rf_problem *problem = &plan->problem;
    const bool selective = problem->b_rows >= rf_max(problem->k * ROWS_PER_NEIGHBOUR, RF_TILE);
    if (problem->a_csr || problem->b_csr)
        return selective;
    return (selective && problem->cols <= RF_COSTLY_COLS) ||
           rf_filter_cycles(plan) < rf_tiles_cycles(plan);
}

double rf_packed_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    if (problem->goal == RF_GOAL_MATRIX)
        return s.doubled ? residues_cycles(plan, rf_residues_pair_cycles(plan))
                         : rf_tiles_cycles(plan);
    if (!may_take(&rf_assign_engine, plan) || !rf_fills_assign(problem))
        return rf_prefers_filter(plan) ? rf_filter_cycles(plan) : rf_tiles_cycles(plan);
    return s.fixed + 180000 + s.cols * 16 + s.queries * 30 +
           packed_elements(problem, s) * (packing_cycles(problem) + 1) +
           padded_pairs(problem, RF_TILE, RF_TILE) * (128 + s.cols) / 1500 + doubled_refining(s);
}

double rf_refining_cycles(const rf_plan *plan) {
    sizes s = sizes_of(&plan->problem);
    s.results = s.pairs / s.queries;
    return s.fixed + doubled_refining(s);
}

/* A tile is not shared out, so even one takes as long as a wave of them. */
double rf_to_two_planes(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool tried_dots = plan->engine == &rf_doubled_dots_engine.base;
    plan->engine = &rf_tiles_engine.base;
    plan->planes = 2;
    const double tiles = fmax(rf_matrix_cycles(plan, RF_TILE, RF_TILE),
                              RF_TILE * RF_TILE * plan->engine->pair_cycles(plan)) +
                         rf_tiles_cycles(plan);
    if (problem->forced || rf_has_plain_sums(problem))
        return tiles;
    const double dots = tried_dots ? rf_infinity() : rf_doubled_dots_cycles(plan);
    const double staged =
        may_take(&rf_staged_engine, plan) ? rf_staged_cycles(plan) : rf_infinity();
    if (tiles < fmin(dots, staged))
        return tiles;
    plan->engine = dots < staged ? &rf_doubled_dots_engine.base : &rf_staged_engine.base;
    plan->planes = 1;
    return fmin(dots, staged);
}

/* For a metric that follows from no product, the terms engine makes its own comparison. */
rf_bid rf_unpacked_bid(rf_plan *plan, double cycles) {
    plan->cycles = cycles;
    const bool beats_packing = !rf_follows_from_dot(plan->problem.metric) ||
                               (cycles < rf_packed_cycles(plan) && !rf_index_pays(&plan->problem));
    return cycles <= rf_unpacked_cycles(plan) && cycles < rf_infinity() && beats_packing
               ? RF_OVER_ALL
               : RF_ONLY_IF_FORCED;
}
