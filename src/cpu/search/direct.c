/* The direct engine refines each pair from its two rows, and needs no memory. It serves every
 * metric, one or two rows that packing would not repay, and the tightest limits. */
#include "cpu/search/kernels.h"

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    (void)plan;
    return (rf_block_shape){16, 1024};
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return 100 + (problem->a_csr && problem->b_csr ? 10 * problem->sparsity.a_terms
                                                   : (double)problem->cols);
}

/* One or two rows do not repay packing the other side. A search has an engine that packs nothing,
 * which pays once there are a few vectors of pairs. */
static rf_bid bid(rf_plan *plan) {
    enum { FEW_PAIRS = 8 };
    const rf_problem *problem = &plan->problem;
    const bool searches = problem->goal & (RF_GOAL_MATCHES | RF_GOAL_NEAREST) &&
                          rf_max(problem->a_rows, problem->b_rows) > FEW_PAIRS;
    plan->cycles = pair_cycles(plan);
    return rf_has_few_dense_rows(problem) && !searches ? RF_OVER_ALL : RF_IF_FASTER;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    for (int64_t i = rows.first; i < rows.end; i++) {
        double threshold = rf_first_threshold(plan->sink->job);
        for (int64_t j = cols.first + rf_first_column(plan, i, cols); j < cols.end; j++) {
            const double value = rf_refine(plan, i, j);
            if (plan->every_value || rf_passes(plan->metric, value, threshold))
                threshold = plan->sink->offer(plan->sink, task->worker, i, j, value, j);
            if (plan->mirrored)
                plan->sink->offer(plan->sink, task->worker, j, i, value, i);
        }
    }
}

const rf_cpu_engine rf_direct_engine = {
    .base = {.name = "direct",
             .goals = RF_ALL_GOALS,
             .any_metric = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .mirrors = rf_always_mirrors,
    .least = {1, 1},
    .best_shape = best_shape,
    .compare = compare,
};
