/* The direct engine refines each pair from its two rows, and needs no memory. It serves every
 * metric, one or two rows that packing would not repay, and the tightest limits. */
#include "cpu/search/gathered.h"

enum { GATHERED_WIDTH = 16 }; /* so that a batch shares rows of both sides */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    return (rf_block_shape){rf_max(16, 4096 / plan->b.rows), 1024};
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    if (problem->a_csr && problem->b_csr)
        return 120 + 45 * problem->sparsity.a_terms;
    if (problem->a_csr || problem->b_csr)
        return 100 + (double)problem->cols;
    const double width = fmin((double)problem->b_rows, GATHERED_WIDTH);
    return rf_batched_cycles(problem,
                             1 / width + 1 / fmin((double)problem->a_rows, RF_WIDE_BATCH / width));
}

/* One or two rows do not repay preparing a base, nor fill the tiles of one that is prepared. */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool for_base =
        problem->goal == RF_GOAL_PREPARE || (problem->goal == RF_GOAL_MATRIX && problem->prepared);
    const double share = rf_meets_itself(problem) ? 0.5 - 0.5 / (double)problem->b_rows : 1;
    plan->cycles = pair_cycles(plan) * share + rf_ordering_share(problem);
    return rf_has_few_dense_rows(problem) && for_base ? RF_OVER_ALL : RF_IF_FASTER;
}

/* The threshold that was last heard of for a row. */
typedef struct known_threshold {
    int64_t i;
    double value;
} known_threshold;

static void offer_batch(const rf_cpu_plan *plan, const rf_task *task, const rf_pair *pairs,
                        int64_t count, known_threshold *known) {
    rf_cpu_sink *sink = plan->sink;
    double values[RF_WIDE_BATCH];
    rf_refine_pairs(plan, pairs, count, values);
    for (int64_t p = 0; p < count; p++) {
        const int64_t i = pairs[p].i, j = pairs[p].j;
        if (plan->every_value || i != known->i || rf_passes(plan->metric, values[p], known->value))
            *known = (known_threshold){i, sink->offer(sink, task->worker, i, j, values[p], j)};
        if (plan->mirrored)
            sink->offer(sink, task->worker, j, i, values[p], i);
    }
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    known_threshold known = {.i = -1};
    rf_pair pairs[RF_WIDE_BATCH];
    int64_t count = 0, done = 0;
    const int64_t parts = rf_gathers(plan) ? rf_divide_up(rf_length(cols), GATHERED_WIDTH) : 1;
    const int64_t width = rf_divide_up(rf_length(cols), parts);
    for (rf_range part = {cols.first, cols.first}; part.end < cols.end; part.first = part.end) {
        part.end = rf_min(part.first + width, cols.end);
        for (int64_t i = rows.first; i < rows.end; i++)
            for (int64_t j = part.first + rf_first_column(plan, i, part); j < part.end; j++) {
                if (rf_pair_counts(plan, i, j))
                    pairs[count++] = (rf_pair){i, j};
                if (count < RF_WIDE_BATCH)
                    continue;
                offer_batch(plan, task, pairs, count, &known);
                if (rf_refining_interrupted(plan, done, count))
                    return;
                done += count;
                count = 0;
            }
    }
    offer_batch(plan, task, pairs, count, &known);
}

const rf_cpu_engine rf_direct_engine = {
    .base = {.name = "direct",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .families = RF_ALL_FAMILIES,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .mirrors = rf_mirrors_if_few_are_kept,
    .least = {1, 1},
    .short_side = GATHERED_WIDTH / 2,
    .best_shape = best_shape,
    .compare = compare,
};
