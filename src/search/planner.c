#include "search/planner.h"

#include "search/selection.h"

rf_problem rf_problem_of(const rf_pairs_job *job, rf_goal goal) {
    return (rf_problem){.goal = goal,
                        .metric = job->metric,
                        .type = job->type,
                        .a_rows = job->row_count,
                        .b_rows = job->b.rows,
                        .cols = job->b.cols,
                        .k = goal == RF_GOAL_NEAREST ? rf_min(job->stride, job->b.rows) : 0,
                        .a_csr = rf_is_sparse(&job->a),
                        .b_csr = rf_is_sparse(&job->b),
                        .bytes_only = rf_type_size(job->a.type) + rf_type_size(job->b.type) == 2,
                        .one_type = job->a.type == job->b.type,
                        .integer_size = job->a.type == job->b.type && rf_is_integer(job->a.type)
                                            ? (int)rf_type_size(job->a.type)
                                            : 0,
                        .self = job->self,
                        .selected = rf_has_selection(&job->filters)};
}

static bool serves(const rf_engine *engine, const rf_problem *problem) {
    return engine->goals & problem->goal && (engine->selects || !problem->selected) &&
           (!engine->csr_only || (problem->a_csr && problem->b_csr)) &&
           (!(engine->floats_only & rf_family_of(problem->metric)) || problem->type == RF_F32) &&
           (!engine->most_cols || problem->cols <= engine->most_cols) &&
           (!engine->most_k || problem->k <= engine->most_k) &&
           rf_serves_metric(engine, problem->metric) &&
           (!engine->counts_only || problem->integer_size) &&
           (!engine->other_rows_only || (problem->b_rows > 1 && !problem->self)) &&
           (!engine->most_rows || problem->b_rows <= engine->most_rows) &&
           !(engine->dense_only && (problem->a_csr || problem->b_csr));
}

static bool fits(const rf_plan *plan) {
    return !plan->engine->fits || plan->engine->fits(plan);
}

bool rf_can_run(const rf_engine *engine, const rf_plan *plan) {
    const rf_plan own = {.engine = engine, .problem = plan->problem, .planes = 1};
    return serves(engine, &own.problem) && fits(&own);
}

static bool is_forced(const rf_plan *plan) {
    return plan->problem.forced && strcmp(plan->problem.forced, plan->engine->name) == 0;
}

static rf_bid bid_for(rf_plan *plan) {
    if (plan->engine->bid)
        return plan->engine->bid(plan);
    plan->cycles = plan->engine->pair_cycles(plan);
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

rf_plan rf_plan_search(const rf_engine *const *engines, const rf_problem *problem) {
    rf_plan best = {0};
    bool decided = false;
    for (int n = 0; engines[n]; n++) {
        rf_plan plan = {.engine = engines[n], .problem = *problem, .position = n, .planes = 1};
        if (problem->ruled_out >> n & 1 || !serves(plan.engine, problem) ||
            (decided && !is_forced(&plan)))
            continue;
        const rf_bid bid = bid_for(&plan);
        const bool wins = !best.engine || is_forced(&plan) || bid >= RF_OVER_EARLIER ||
                          (bid == RF_IF_FASTER && plan.cycles < best.cycles);
        if (wins && fits(&plan)) {
            best = plan;
            decided = bid == RF_OVER_ALL || is_forced(&plan);
        }
    }
    return best;
}

bool rf_plan_sharper(const rf_plan *plan, rf_plan *sharper) {
    *sharper = *plan;
    sharper->samples = false;
    while (sharper->engine->sharpen && sharper->engine->sharpen(sharper))
        if (fits(sharper))
            return is_forced(sharper) || !is_forced(plan);
    return false;
}
