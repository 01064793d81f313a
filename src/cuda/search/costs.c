#include "cuda/search/costs.h"

#include "cuda/search/kernels/blocked.h"
#include "cuda/search/kernels/dots.h"
#include "cuda/search/moduli.h"
#include "search/planner.h"

/* A problem's sizes, with the queries shared among the multiprocessors. */
typedef struct sizes {
    double queries, rows, cols, pairs;
    double results; /* of a query. 0 for a matrix. A cut-off leaves a few, until more are seen */
    double fixed;
    double f64;   /* how much slower f64 operations are than an H200's */
    bool doubled; /* plain sums round no result */
} sizes;

static sizes sizes_of(const rf_problem *problem) {
    const bool matches = problem->goal == RF_GOAL_MATCHES;
    const double queries = (double)problem->a_rows / problem->limits.multiprocessors;
    const double rows = (double)problem->b_rows;
    return (sizes){.queries = queries,
                   .rows = rows,
                   .cols = (double)problem->cols,
                   .pairs = queries * rows / (problem->triangle ? 2 : 1),
                   .results =
                       matches ? fmax(fmin(4, rows), problem->matching * rows) : (double)problem->k,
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

static double packed_elements(const rf_problem *problem, sizes s) {
    return (s.queries + (problem->self ? 0 : s.rows / problem->limits.multiprocessors)) * s.cols;
}

/* Each result of such rows is refined in double-double. */
static double doubled_refining(sizes s) {
    return s.doubled ? s.queries * s.results * (s.cols + 200) * 0.7 * s.f64 : 0;
}

/* What any of the dots engines takes to round its sums, and to choose among them. */
static double finishing_dots(const rf_problem *problem, const rf_cuda_engine *engine, sizes s) {
    const rf_plan own = {.engine = &engine->base, .problem = *problem};
    const double rounding = problem->goal != RF_GOAL_MATRIX ? 0 : s.doubled ? 4 : 2.4;
    const double ranking = problem->k > 1 ? fmin(s.rows, 8 + 8 * sqrt(s.results)) / 7 : 1;
    const double choosing = !problem->k                  ? 0
                            : engine->fills_bounds(&own) ? s.queries * (s.doubled ? 1750 : 1000) +
                                                               s.pairs * (s.doubled ? 2 : 1)
                                                         : s.pairs * ranking;
    return s.fixed + 47000 + s.pairs * (2.4 + rounding) * s.f64 + choosing +
           s.queries * s.results * 15;
}

/* Of a triangle, the tiles along the diagonal and the edges are computed too. */
static double dots_cycles(const rf_plan *plan, const rf_cuda_engine *engine) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const bool doubled = engine == &rf_doubled_dots_engine, rounds = doubled || !s.doubled;
    if (!may_take(engine, plan) || (!rounds && problem->goal == RF_GOAL_MATRIX))
        return rf_infinity();
    const double width = (double)rf_dots_tile_width(rf_shorter_side(problem), doubled);
    const double tiles = (double)rf_dots_tiles(problem->a_rows, problem->b_rows, doubled) *
                         (problem->triangle ? fmin(0.5 + 96 / s.rows, 1) : 1) /
                         problem->limits.multiprocessors;
    const double steps = (double)rf_round_up(problem->cols, RF_DOTS_STEP);
    const double column =
        doubled ? (35 + 2.75 * width) * s.f64 : (s.doubled ? 30 : 13) + 1.2 * width * s.f64;
    return finishing_dots(problem, engine, s) + tiles * (950 + steps * column) +
           (doubled ? 0 : doubled_refining(s));
}

double rf_sparse_dots_cycles(const rf_plan *plan, double few, double lanes, double entries) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const double many = (double)problem->a_rows * s.rows / few / problem->limits.multiprocessors;
    return finishing_dots(problem, &rf_sparse_dots_engine, s) +
           few * s.cols / problem->limits.multiprocessors + s.pairs * 3 +
           many * (14 + 3.8 * entries + lanes * (2.3 + 0.54 * entries) * s.f64);
}

/* By an index, or packed as dense rows. The postings are quick for very short queries. */
double rf_other_sparse_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const rf_sparsity terms = problem->sparsity;
    const bool indexed = rf_index_pays(problem);
    const double query = fmin(714 + (problem->k ? 1530 : 0) + 14 * terms.a_terms,
                              problem->reads > 0 ? 243 + 167 * terms.a_terms : rf_infinity());
    const double row = problem->prepared ? 0 : (indexed ? 381 : 200) + 19 * terms.b_terms;
    return s.fixed + (indexed ? 80000 : 250000) + s.queries * (query + 60 * s.results) +
           row * s.rows / problem->limits.multiprocessors +
           (indexed ? s.pairs * 2.4 : s.pairs + packed_elements(problem, s) * 4);
}

double rf_dots_cycles(const rf_plan *plan) {
    return dots_cycles(plan, &rf_dots_engine);
}

double rf_doubled_dots_cycles(const rf_plan *plan) {
    return rf_has_plain_sums(&plan->problem) ? rf_infinity()
                                             : dots_cycles(plan, &rf_doubled_dots_engine);
}

static double blocked_sums(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const int side = s.doubled ? RF_DOUBLED_SIDE : RF_PLAIN_SIDE;
    const double term = s.doubled ? 0.5 : rf_follows_from_dot(problem->metric) ? 0.13 : 0.22;
    const double sums =
        (s.doubled ? 6 : 0.6) + (s.doubled ? 16 : 7) * rf_normalises(problem->metric);
    const bool line = !s.doubled && rf_shorter_side(problem) == 1;
    const double padded = padded_pairs(problem, side, side) / (line ? 2 : 1);
    /* One block computes an open pair again, however long its rows are. */
    const double waiting =
        s.cols * fmin((double)problem->a_rows * s.rows * sqrt(s.cols) * 0x1p-18, 1);
    return s.fixed + (s.doubled ? 0 : waiting) +
           (s.pairs * (s.doubled ? 5 : 9.5) + padded * (sums + term * s.cols)) * s.f64;
}

double rf_blocked_cycles(const rf_plan *plan) {
    const sizes s = sizes_of(&plan->problem);
    return may_take(&rf_blocked_engine, plan)
               ? blocked_sums(plan) + 31000 +
                     s.queries * ((plan->problem.k ? 900 : 0) + s.results * 15)
               : rf_infinity();
}

/* Ranking compares every two rows of B. A query's open pairs all fall to one block, and sums of
 * differences are often on a tie. */
double rf_ranked_cycles(const rf_plan *plan) {
    const sizes s = sizes_of(&plan->problem);
    const rf_metric_traits metric = rf_traits(plan->problem.metric);
    const bool ties = plan->problem.type == RF_F32 && metric.term == RF_TERM_OWN &&
                      metric.combine == RF_COMBINE_SUM && !metric.counts;
    return may_take(&rf_ranked_engine, plan)
               ? blocked_sums(plan) + s.pairs * (1 + s.rows / 7) + (ties ? s.rows * s.cols / 4 : 0)
               : rf_infinity();
}

double rf_unpacked_cycles(const rf_plan *plan) {
    return fmin(fmin(rf_dots_cycles(plan), rf_doubled_dots_cycles(plan)),
                fmin(rf_blocked_cycles(plan), rf_ranked_cycles(plan)));
}

/* A few warps summarise each row, so even one long row takes cycles for each column. */
double rf_tiles_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    const bool matrix = problem->goal == RF_GOAL_MATRIX;
    const double listed = matrix ? 0 : fmin(256 * s.results / s.rows, 1); /* of the patches */
    return s.fixed + (matrix ? 50000 : 320000) + s.cols * 3 +
           packed_elements(problem, s) * (2.4 + 100 / fmax(s.cols, 1)) +
           padded_pairs(problem, RF_TILE, RF_TILE) *
               ((problem->type == RF_F64 ? 2.5 : 0.75) + 5 * listed + s.cols / 110) * s.f64 +
           s.queries * (problem->k ? 1000 + 12 * fmin(s.rows, 4 * s.results) : 6 * s.results) +
           doubled_refining(s);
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
    const sizes s = sizes_of(&plan->problem);
    if (!s.doubled || !may_take(&rf_staged_engine, plan))
        return rf_infinity();
    return residues_cycles(plan, rf_staged_engine.base.pair_cycles(plan)) + 250000 +
           (plan->problem.k ? s.queries * 1750 + s.pairs * 3 : 0);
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

/* It summarises the rows first. */
static double thin_cycles(const rf_plan *plan) {
    const sizes s = sizes_of(&plan->problem);
    rf_plan thin = {.engine = &rf_thin_engine.base, .problem = plan->problem};
    if (!may_take(&rf_thin_engine, plan) || thin.engine->bid(&thin) != RF_IF_FASTER)
        return rf_infinity();
    return s.fixed + 50000 + s.cols * 3 + thin.cycles +
           packed_elements(&plan->problem, s) * (1 + 120 / fmax(s.cols, 1));
}

double rf_packed_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const sizes s = sizes_of(problem);
    if (problem->goal == RF_GOAL_MATRIX)
        return fmin(thin_cycles(plan), s.doubled
                                           ? residues_cycles(plan, rf_residues_pair_cycles(plan))
                                           : rf_tiles_cycles(plan));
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

/* For a metric that follows from no product, the terms engine makes its own comparison. */
rf_bid rf_unpacked_bid(rf_plan *plan, double cycles) {
    plan->cycles = cycles;
    if (cycles == rf_infinity() || cycles > rf_unpacked_cycles(plan))
        return RF_ONLY_IF_FORCED;
    const bool beats_packing = !rf_follows_from_dot(plan->problem.metric) ||
                               (cycles < rf_packed_cycles(plan) && !rf_index_pays(&plan->problem));
    return beats_packing ? RF_OVER_ALL : RF_ONLY_IF_FORCED;
}
