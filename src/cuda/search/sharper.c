#include "cuda/search/sharper.h"

#include "cuda/search/costs.h"

/* A cut-off that has blunted a filter may leave some queries most of the tree. */
bool rf_to_unfiltered(rf_plan *plan, double cycles) {
    const struct {
        const rf_cuda_engine *engine;
        double cycles;
    } choices[] = {{&rf_dots_engine, rf_dots_cycles(plan)},
                   {&rf_doubled_dots_engine, rf_doubled_dots_cycles(plan)},
                   {&rf_argmin_engine, rf_argmin_cycles(plan)},
                   {&rf_staged_engine, rf_staged_cycles(plan)},
                   {&rf_tree_engine, plan->problem.k ? rf_tree_cycles(plan) : rf_infinity()}};
    const rf_engine *const before = plan->engine;
    for (size_t n = 0; n < sizeof choices / sizeof *choices; n++)
        if (choices[n].cycles < cycles) {
            plan->engine = &choices[n].engine->base;
            cycles = choices[n].cycles;
        }
    return plan->engine != before;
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
    const double staged = rf_staged_cycles(plan);
    if (tiles < fmin(dots, staged))
        return tiles;
    plan->engine = dots < staged ? &rf_doubled_dots_engine.base : &rf_staged_engine.base;
    plan->planes = 1;
    return fmin(dots, staged);
}
