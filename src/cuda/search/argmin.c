/* The argmin engine, for the one nearest of short rows: see kernels/argmin.cu. */
#include "cuda/search/kernels/argmin.h"
#include "cuda/search/costs.h"
#include "cuda/search/short_rows.h"
#include "search/planner.h"

RF_PAIRS_KERNEL("argmin", rf_argmin_join);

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

enum {
    MOST_COLS = 32,
    /* B stays in shared memory if it takes the first of these, and comes in chunks of the second.
     */
    RESIDENT_BYTES = 48 << 10,
    CHUNK_BYTES = 32 << 10,
    BUSY_BLOCKS = 4,   /* on a multiprocessor */
    SHORTEST_PART = 16 /* rows. Fewer would not repay rounding their best */
};

static struct width *width_for(const rf_problem *problem) {
    struct width *width = widths;
    while (width->cols < problem->cols)
        width++;
    return width;
}

static int64_t row_bytes(const rf_problem *problem) {
    return RF_ARGMIN_PITCH(width_for(problem)->cols) * (int64_t)sizeof(double);
}

static int64_t blocks_for(int64_t queries, const rf_argmin_arguments *work) {
    return rf_divide_up(queries << work->part_bits, RF_SHORT_THREADS) * work->slices;
}

/* Few queries fill a block by sharing chunks, and the GPU by slices. The slices' results may take
 * half of the scratch. */
static rf_argmin_arguments share_rows(const rf_problem *problem, int64_t queries) {
    rf_argmin_arguments work = {.slices = 1};
    while (queries << work.part_bits <= RF_SHORT_THREADS / 2 &&
           1 << work.part_bits < RF_WARP_THREADS)
        work.part_bits++;
    const int64_t room = (problem->limits.scratch / 2 - RF_DEVICE_ALIGNMENT) /
                         (queries * (int64_t)sizeof(rf_neighbour));
    const int64_t wanted =
        (int64_t)BUSY_BLOCKS * problem->limits.multiprocessors / blocks_for(queries, &work);
    const int64_t shortest = rf_min(SHORTEST_PART << work.part_bits, RF_SHORT_THREADS);
    const int64_t slices = rf_max(rf_min(rf_min(wanted, problem->b_rows / shortest), room), 1);
    work.slice_rows = (int)rf_divide_up(problem->b_rows, slices);
    work.slices = (int)rf_divide_up(problem->b_rows, work.slice_rows);
    const int64_t bytes = work.slice_rows * row_bytes(problem);
    work.chunk_rows = (int)rf_divide_up(
        work.slice_rows, bytes <= RESIDENT_BYTES ? 1 : rf_divide_up(bytes, CHUNK_BYTES));
    while (work.slices > 4 << work.joining_bits && 1 << work.joining_bits < RF_WARP_THREADS)
        work.joining_bits++;
    return work;
}

static bool fits(const rf_plan *plan) {
    rf_problem halved = plan->problem;
    halved.limits.scratch /= 2;
    return rf_short_rows_can_run(&halved) && rf_base_fits(&plan->problem, 0) &&
           RESIDENT_BYTES + RF_SHORT_STATIC_BYTES <= plan->problem.limits.shared_per_block;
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

/* A task loads its queries and rounds a value for each chunk, and loads the chunks unless the block
 * has them already. A multiprocessor needs a few blocks to be busy. */
double rf_argmin_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    if (problem->self || !rf_can_run(&rf_argmin_engine.base, plan))
        return rf_infinity();
    const rf_argmin_arguments work = share_rows(problem, problem->a_rows);
    const double cols = (double)width_for(problem)->cols, f64 = problem->limits.f32_per_f64 / 2.0;
    const double tasks =
        fmax((double)blocks_for(problem->a_rows, &work) / problem->limits.multiprocessors, 2);
    const double chunks = (double)rf_divide_up(work.slice_rows, work.chunk_rows);
    const double scaling = rf_normalises(problem->metric) ? 2.5 * f64 : 0;
    const double row = (4 * cols * f64 + 7) / (1 << work.part_bits) +
                       (work.slices * chunks > 1 ? cols * (0.8 + scaling) : 0);
    return rf_call_cycles(problem) - 15000 +
           tasks * (work.slice_rows * row + 850 +
                    cols * (60 + 165 * chunks + RF_SHORT_THREADS * scaling));
}

static rf_bid bid(rf_plan *plan) {
    plan->cycles = rf_argmin_cycles(plan);
    const double packed =
        rf_follows_from_dot(plan->problem.metric) ? rf_packed_cycles(plan) : rf_infinity();
    return plan->cycles < fmin(fmin(packed, rf_unpacked_cycles(plan)), rf_tree_cycles(plan))
               ? RF_OVER_ALL
               : RF_ONLY_IF_FORCED;
}

static rf_status launch(rf_cuda_search *search, const rf_queries *queries) {
    rf_plan plan = search->plan.chosen;
    const int64_t count = queries->job.row_count;
    rf_argmin_arguments work = share_rows(&plan.problem, count);
    work.queries = *queries;
    RF_CUDA_LOCAL(bests, search->context, work.slices > 1 ? count * work.slices : 0,
                  sizeof(rf_neighbour), "neighbours");
    work.bests = bests.memory;
    plan.problem.limits.scratch /= 2;
    RF_TRY(rf_launch_queries(search->context, &plan, &width_for(&plan.problem)->kernel,
                             blocks_for(count, &work), work.chunk_rows * row_bytes(&plan.problem),
                             &work.queries));
    return rf_cuda_launch(search->context, &rf_argmin_join,
                          rf_grid_for(work.slices > 1 ? count << work.joining_bits : 0), &work);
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
