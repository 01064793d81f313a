/* The postings engine, for very sparse rows: see kernels/postings.cu. All of B is one panel. */
#include "cuda/search/kernels/postings.h"
#include "cuda/search/short_rows.h"
#include "cuda/search/tree_build.h"

RF_PAIRS_KERNEL("postings", rf_postings_count);
RF_PAIRS_KERNEL("index", rf_pairs_place_terms);
RF_PAIRS_KERNEL("postings", rf_postings_post);
RF_PAIRS_KERNEL("postings", rf_postings_nearest);
RF_PAIRS_KERNEL("postings", rf_postings_matches);

enum { ONE_CHUNK_BITS = 31 };

/* ---- Sizes and costs ---- */

/* Under a product, no value depends on the sizes. */
static rf_tree_order order_for(const rf_problem *problem) {
    return rf_traits(problem->metric).term == RF_TERM_PRODUCT ? RF_BY_INDEX : RF_BY_PLACE;
}

static int64_t slots_for(int64_t cols, int64_t entries) {
    return rf_min(cols, 2 * entries + 1);
}

static int64_t packed_bytes(int64_t rows, int64_t entries) {
    return rf_tree_bytes(rows, RF_SIZE_WORDS) + rows * RF_SIZE_WORDS * (int64_t)sizeof(double) +
           entries * (int64_t)sizeof(uint32_t);
}

/* A panel of matches is also given room for summaries, which go unused. */
static bool fits(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const int64_t rows = problem->b_rows;
    const double entries = problem->sparsity.b_terms * (double)rows + 1;
    if (rows > RF_MOST_PANEL_ROWS || entries > INT32_MAX || !rf_short_rows_can_run(problem))
        return false;
    const int64_t table =
        (slots_for(problem->cols, (int64_t)entries) + 1) * (int64_t)sizeof(rf_term_slot);
    const int64_t index = table + packed_bytes(rows, (int64_t)entries) +
                          rf_tree_building_bytes(rows, RF_SIZE_WORDS, RF_BY_PLACE) +
                          2 * (int64_t)RF_DEVICE_ALIGNMENT;
    const rf_matrix on_device = {.space = RF_DEVICE};
    return rf_tiles_fit(plan) &&
           rf_base_fits(problem, (double)index + rf_panel_bytes(plan, &on_device, 0, rows));
}

/* An entry is found by a search with scattered loads. A query also reads a few groups of rows. */
static double pair_cycles(const rf_plan *plan) {
    enum { ENTRY = 6, QUERY = 600, QUERY_ENTRY = 100, NEIGHBOUR = 10 };
    const rf_problem *problem = &plan->problem;
    const rf_sparsity *sparsity = &problem->sparsity;
    const double terms = sparsity->a_terms + sparsity->b_terms;
    const double reads = problem->reads > 0 ? problem->reads : sparsity->overlap * terms;
    return ENTRY * reads +
           (QUERY + QUERY_ENTRY * terms + NEIGHBOUR * (double)problem->k) / (double)problem->b_rows;
}

static rf_bid bid(rf_plan *plan) {
    enum { INDEXED_ENTRY = 30 };
    const rf_problem *problem = &plan->problem;
    const int multiprocessors = problem->limits.multiprocessors;
    const double row = rf_warp_queries(problem) * pair_cycles(plan) +
                       INDEXED_ENTRY * problem->sparsity.b_terms / multiprocessors;
    plan->cycles = rf_tree_building_cycles(problem->b_rows, order_for(problem), multiprocessors) +
                   row * (double)problem->b_rows;
    return problem->reads > 0 ? rf_short_rows_bid(plan) : RF_ONLY_IF_FORCED;
}

/* ---- Searching ---- */

static rf_postings_arguments arguments_for(rf_queries queries, const rf_cuda_panel *b) {
    double *sizes =
        (double *)b->packed + rf_tree_bytes(b->x.rows, RF_SIZE_WORDS) / (int64_t)sizeof(double);
    return (rf_postings_arguments){queries, *b, rf_tree_in(b->packed, b->x.rows, RF_SIZE_WORDS),
                                   sizes, (uint32_t *)(sizes + b->x.rows * RF_SIZE_WORDS)};
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    const rf_problem *problem = &plan->chosen.problem;
    const rf_matrix *x = &panel->x;
    if (!use->as_b)
        return RF_OK;
    panel->chunk_bits = ONE_CHUNK_BITS;
    panel->slots = slots_for(x->cols, x->entries);
    RF_TRY(rf_cuda_allocate(context, &panel->table, panel->slots + 1, sizeof(rf_term_slot),
                            "an inverted index"));
    RF_TRY(rf_cuda_allocate(context, &panel->packed, packed_bytes(x->rows, x->entries), 1,
                            "an inverted index"));
    RF_TRY(rf_cuda_memset(context, panel->table, 0,
                          (size_t)(panel->slots + 1) * sizeof(rf_term_slot)));
    const rf_postings_arguments index =
        arguments_for((rf_queries){.job.metric = problem->metric}, panel);
    RF_TRY(rf_cuda_launch(context, &rf_postings_count, rf_grid_for(x->rows), &index));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_place_terms, rf_grid_for(panel->slots), panel));
    RF_TRY(rf_cuda_launch(context, &rf_postings_post, rf_grid_for(x->rows), &index));
    const rf_matrix sizes = {.type = RF_F64,
                             .space = RF_DEVICE,
                             .rows = x->rows,
                             .cols = RF_SIZE_WORDS,
                             .data = index.sizes,
                             .row_stride = RF_SIZE_WORDS,
                             .col_stride = 1};
    return rf_build_tree(context, &sizes, order_for(problem), panel->packed);
}

static rf_status launch_nearest(rf_cuda_search *search, const rf_queries *queries) {
    rf_postings_arguments arguments = arguments_for(*queries, &search->b.panel);
    return rf_launch_warps(search->context, &search->plan.chosen, &rf_postings_nearest,
                           &arguments.queries);
}

static rf_status nearest(rf_cuda_search *search) {
    return rf_run_queries(search, launch_nearest);
}

static rf_status launch_matches(rf_context *context, const rf_cuda_plan *plan,
                                const rf_search_params *params) {
    rf_postings_matches_arguments arguments = {arguments_for(rf_round_queries(params), &params->b),
                                               *params};
    return rf_launch_warps(context, &plan->chosen, &rf_postings_matches, &arguments.search.queries);
}

const rf_cuda_engine rf_postings_engine = {
    .base = {.name = "postings",
             .goals = RF_GOAL_NEAREST | RF_GOAL_MATCHES,
             .selects = true,
             .families = RF_SHORT_FAMILIES | RF_BIT_COUNTS,
             .unpacked_only = true,
             .csr_only = true,
             .most_cols = RF_CARRY_INTERVAL / 2,
             .most_k = RF_MOST_WARP_K,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .indexes_b = true,
    .pack = pack,
    .launch = launch_matches,
    .nearest = nearest,
};
