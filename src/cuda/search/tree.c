/* The tree engine, for rows of few columns: see kernels/tree_build.cu and kernels/tree.cu. A
 * panel's `packed` holds the levels one after another. */
#include "cuda/search/kernels/tree.h"
#include "cuda/search/short_rows.h"

RF_PAIRS_KERNEL("tree_build", rf_tree_normalise);
RF_PAIRS_KERNEL("tree_build", rf_tree_sort);
RF_PAIRS_KERNEL("tree_build", rf_tree_merge);
RF_PAIRS_KERNEL("tree_build", rf_tree_gather);
RF_PAIRS_KERNEL("tree_build", rf_tree_boxes);
RF_PAIRS_KERNEL("tree", rf_tree_nearest);
RF_PAIRS_KERNEL("tree", rf_tree_matches);

enum { MOST_K = 2048 };

/* ---- Sizes ---- */

/* Sets the levels' sizes, and their addresses unless `memory` is NULL. Gives the bytes. */
static int64_t lay_out(rf_tree *tree, int64_t rows, int64_t cols, char *memory) {
    int64_t bytes = 0;
    for (int64_t nodes = rows, top = 0;; nodes = tree->levels[top++].groups) {
        rf_tree_level *level = &tree->levels[top];
        level->groups = rf_divide_up(nodes, RF_GROUP);
        const int64_t places = level->groups * RF_GROUP, high = top ? places * cols : 0;
        if (memory) {
            level->low = (double *)(void *)(memory + bytes);
            level->high = level->low + high;
            level->index = (uint32_t *)(level->high + places * cols);
        }
        bytes +=
            (high + places * cols) * (int64_t)sizeof(double) + places * (int64_t)sizeof(uint32_t);
        tree->top = (int)top;
        if (level->groups == 1)
            return bytes;
    }
}

static rf_tree tree_of(const rf_cuda_panel *panel) {
    rf_tree tree = {0};
    lay_out(&tree, panel->x.rows, panel->x.cols, panel->packed);
    return tree;
}

/* While it is built: two arrays of keys, and the normalised rows if the metric needs them. */
static int64_t building_bytes(const rf_problem *problem, int64_t rows) {
    const int64_t normalised = rf_normalises(problem->metric) ? problem->cols : 0;
    return rows * (int64_t)(2 * sizeof(rf_sort_key) + (size_t)normalised * sizeof(double));
}

static double panel_bytes(const rf_plan *plan, int64_t rows) {
    rf_tree tree;
    return (double)(lay_out(&tree, rows, plan->problem.cols, NULL) +
                    building_bytes(&plan->problem, rows) + 2 * RF_DEVICE_ALIGNMENT);
}

static int64_t shared_bytes(const rf_problem *problem) {
    return RF_SHORT_WARPS *
           (int64_t)(sizeof(rf_tree_scratch) + (size_t)problem->k * sizeof(rf_neighbour));
}

static bool fits(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    return shared_bytes(problem) <= problem->limits.shared_per_block &&
           rf_short_rows_fit(plan, panel_bytes(plan, rf_min(problem->b_rows, INT32_MAX)));
}

/* The least number of bits that count the rows. */
static int bits_for(int64_t rows) {
    return rows > 1 ? 64 - rf_leading_zeros((uint64_t)rows - 1) : 0;
}

/* ---- Costs ---- */

/* In evenly spread rows, a query's k nearest fill a cube whose side is (k / 32)^(1 / columns) that
 * of a group's. It meets one more than so many groups along each column. A cut-off is taken to
 * pass a group's worth. */
static double groups_visited(const rf_problem *problem) {
    const double cols = fmax((double)problem->cols, 1),
                 k = problem->k ? (double)problem->k : RF_GROUP;
    const double of_rows = fmin(pow(1 + pow(k / RF_GROUP, 1 / cols), cols),
                                (double)rf_divide_up(problem->b_rows, RF_GROUP));
    return of_rows + sqrt(of_rows) * bits_for(problem->b_rows) / (2 * RF_GROUP_BITS);
}

/* Of a multiprocessor, for one query. */
static double query_cycles(const rf_problem *problem) {
    enum { VISIT = 60, COLUMN = 6 };
    const double arithmetic = COLUMN * (double)problem->cols * problem->limits.f32_per_f64 / 2 *
                              (problem->type == RF_F64 ? 2 : 1);
    return groups_visited(problem) * (VISIT + arithmetic + (double)problem->k / 2);
}

static double pair_cycles(const rf_plan *plan) {
    return query_cycles(&plan->problem) / (double)plan->problem.b_rows;
}

/* A multiprocessor needs some warps to be busy, so fewer queries take no less time. */
static rf_bid bid(rf_plan *plan) {
    enum { LAUNCH = 6000, ROW_IN_PASS = 8, BUSY_QUERIES = 16, OTHER_PASSES = 6 };
    const rf_problem *problem = &plan->problem;
    const double multiprocessors = problem->limits.multiprocessors;
    const double merged = fmax(bits_for(problem->b_rows) - RF_SORTED_BITS, 0);
    const double passes = merged * (merged + 3) / 2 + OTHER_PASSES;
    plan->cycles =
        passes * (LAUNCH + ROW_IN_PASS * (double)problem->b_rows / multiprocessors) +
        fmax((double)problem->a_rows / multiprocessors, BUSY_QUERIES) * query_cycles(problem);
    return rf_short_rows_bid(plan);
}

/* ---- Building ---- */

/* Runs a kernel that reorders the keys, from one half of `keys` to the other. */
static rf_status reorder(rf_context *context, rf_kernel *kernel, rf_grid grid, int bits,
                         rf_sort_key *keys, rf_build_arguments *build) {
    build->bits = bits;
    build->to = build->from == keys ? keys + build->x.rows : keys;
    RF_TRY(rf_cuda_launch(context, kernel, grid, build));
    build->from = build->to;
    return RF_OK;
}

static rf_status build_tree(rf_context *context, rf_metric metric, const rf_cuda_panel *panel,
                            rf_sort_key *keys) {
    const int64_t rows = panel->x.rows;
    rf_build_arguments build = {.tree = tree_of(panel), .x = panel->x, .places = panel->x};
    if (rf_normalises(metric) && rows > RF_GROUP) {
        build.places.data = keys + 2 * rows;
        build.places.type = RF_F64;
        build.places.row_stride = panel->x.cols;
        build.places.col_stride = 1;
        RF_TRY(rf_cuda_launch(context, &rf_tree_normalise, rf_grid_for(rows), &build));
    }
    const rf_grid blocks = {.blocks = rf_divide_up(rows, 1 << RF_SORTED_BITS),
                            .threads =
                                (int)rf_min(rf_round_up(rows, 2 * RF_GROUP) / 2, RF_SORT_THREADS)};
    for (int bits = bits_for(rows); bits > RF_GROUP_BITS; bits--) {
        RF_TRY(reorder(context, &rf_tree_sort, blocks, bits, keys, &build));
        if (bits <= RF_SORTED_BITS)
            break;
        for (int run = RF_SORTED_BITS; run < bits; run++)
            RF_TRY(reorder(context, &rf_tree_merge, rf_grid_for(rows), run, keys, &build));
    }
    RF_TRY(rf_cuda_launch(context, &rf_tree_gather, rf_grid_for(rows), &build));
    for (build.level = 1; build.level <= build.tree.top; build.level++) {
        const int64_t nodes = build.tree.levels[build.level].groups * RF_GROUP;
        RF_TRY(
            rf_cuda_launch(context, &rf_tree_boxes, rf_grid_for(nodes * RF_WARP_THREADS), &build));
    }
    return RF_OK;
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    const rf_problem *problem = &plan->chosen.problem;
    if (!use->as_b)
        return RF_OK;
    rf_tree tree;
    rf_sort_key *keys;
    RF_TRY(rf_cuda_allocate(context, &panel->packed,
                            lay_out(&tree, panel->x.rows, panel->x.cols, NULL), 1, "a tree"));
    RF_TRY(rf_cuda_allocate(context, &keys, building_bytes(problem, panel->x.rows), 1, "a tree"));
    const rf_status status = build_tree(context, problem->metric, panel, keys);
    rf_cuda_free(context, keys);
    return status;
}

/* ---- Searching ---- */

static rf_status launch_nearest(rf_cuda_search *search, const rf_queries *queries) {
    const rf_plan *plan = &search->plan.chosen;
    rf_tree_arguments arguments = {*queries, tree_of(&search->b.panel)};
    return rf_launch_queries(search->context, plan, &rf_tree_nearest,
                             rf_divide_up(queries->job.row_count, RF_SHORT_WARPS),
                             shared_bytes(&plan->problem), &arguments.queries, &arguments);
}

static rf_status nearest(rf_cuda_search *search) {
    RF_TRY(rf_hold_base(search));
    RF_TRY(pack(search->context, &search->plan, &search->b.panel, &(rf_panel_use){.as_b = true}));
    return rf_run_queries(search, launch_nearest);
}

static rf_status launch_matches(rf_context *context, const rf_cuda_plan *plan,
                                const rf_search_params *params) {
    rf_queries queries = {.job = params->sink.job,
                          .least_score = params->sink.cutoff.score,
                          .status = params->status};
    queries.job.a = rf_some_rows(&params->a.x, rf_round_start(params), queries.job.row_count);
    rf_tree_matches_arguments arguments = {{queries, tree_of(&params->b)}, *params};
    return rf_launch_queries(context, &plan->chosen, &rf_tree_matches,
                             rf_divide_up(queries.job.row_count, RF_SHORT_WARPS),
                             shared_bytes(&plan->chosen.problem), &arguments.search.queries,
                             &arguments);
}

const rf_cuda_engine rf_tree_engine = {
    .base = {.name = "tree",
             .goals = RF_GOAL_NEAREST | RF_GOAL_MATCHES,
             .any_metric = true,
             .dense_only = true,
             .most_cols = RF_TREE_COLS,
             .most_k = MOST_K,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .panel_bytes = panel_bytes,
    .pack = pack,
    .launch = launch_matches,
    .nearest = nearest,
};
