/* The argmin engine, for the one nearest of a few short rows: see kernels/argmin.cu. */
#include "cuda/search/short_rows.h"

#define WIDTH(cols)                                                                                \
    {                                                                                              \
        cols, {                                                                                    \
            .module = "search/argmin", .name = "rf_argmin_" #cols                                  \
        }                                                                                          \
    }
static struct width {
    int64_t cols;
    rf_kernel kernel;
} widths[] = {WIDTH(2), WIDTH(3), WIDTH(4), WIDTH(8), WIDTH(16), WIDTH(32)};

enum { MOST_COLS = 32 };

static struct width *width_for(const rf_problem *problem) {
    struct width *width = widths;
    while (width->cols < problem->cols)
        width++;
    return width;
}

static int64_t shared_bytes(const rf_problem *problem) {
    return problem->b_rows * width_for(problem)->cols * (int64_t)sizeof(double);
}

static bool fits(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return rf_short_rows_can_run(problem) && rf_base_fits(problem, 0) &&
           shared_bytes(problem) <= problem->limits.shared_per_block - RF_SHORT_STATIC_BYTES;
}

/* Two f64 operations a column, at 128 f32 operations a cycle; and reading the query, and rounding
 * one value. */
static double pair_cycles(const rf_plan *plan) {
    enum { ROUNDING = 512, READING = 192 };
    const rf_problem *problem = &plan->problem;
    return (2 * (double)width_for(problem)->cols +
            (ROUNDING + READING * (double)width_for(problem)->cols) / (double)problem->b_rows) *
           problem->limits.f32_per_f64 / 128;
}

/* A multiprocessor needs some hundreds of queries to be busy, and a thread that meets ties goes
 * through B again, row by row. With more rows than MOST_BYTES hold,
 * too few blocks share one, and the tree is faster. */
static rf_bid bid(rf_plan *plan) {
    enum { BUSY_QUERIES = 512, ROW_LATENCY = 64, MOST_BYTES = 48 << 10 };
    const rf_problem *problem = &plan->problem;
    const double queries =
        fmax((double)problem->a_rows / problem->limits.multiprocessors, BUSY_QUERIES);
    plan->cycles = fmax(queries * pair_cycles(plan), ROW_LATENCY) * (double)problem->b_rows;
    return !problem->self && shared_bytes(problem) <= MOST_BYTES ? rf_short_rows_bid(plan)
                                                                 : RF_ONLY_IF_FORCED;
}

static rf_status launch(rf_cuda_search *search, const rf_queries *queries) {
    const rf_plan *plan = &search->plan.chosen;
    rf_queries arguments = *queries;
    return rf_launch_queries(search->context, plan, &width_for(&plan->problem)->kernel,
                             rf_divide_up(queries->job.row_count, RF_SHORT_THREADS),
                             shared_bytes(&plan->problem), &arguments);
}

static rf_status nearest(rf_cuda_search *search) {
    return rf_run_queries(search, launch);
}

const rf_cuda_engine rf_argmin_engine = {
    .base = {.name = "argmin",
             .goals = RF_GOAL_NEAREST,
             .families = RF_SHORT_FAMILIES,
             .dense_only = true,
             .most_cols = MOST_COLS,
             .most_k = 1,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .nearest = nearest,
};
