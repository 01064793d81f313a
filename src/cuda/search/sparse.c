/* The sparse engine: see kernels/sparse.cu. */
#include "cuda/search/kernels/sparse.h"
#include "cuda/search/engine.h"

RF_PAIRS_KERNEL("index", rf_pairs_count_terms);
RF_PAIRS_KERNEL("index", rf_pairs_place_terms);
RF_PAIRS_KERNEL("index", rf_pairs_post);
RF_PAIRS_KERNEL("sparse", rf_pairs_sparse_f32);
RF_PAIRS_KERNEL("sparse", rf_pairs_sparse_f64);
RF_PAIRS_KERNEL("sparse", rf_pairs_sparse_counts);

static size_t posting_size(const rf_matrix *x) {
    return (rf_result_type_of(x->type) == RF_F64 ? 2 : 1) * sizeof(double);
}

/* A small matrix takes short chunks: they make more blocks, and leave out more of a triangle. */
static int chunk_bits_for(const rf_matrix *x) {
    enum { SMALL_ROWS = 4096, SMALL_CHUNK_BITS = 9 };
    return x->rows <= SMALL_ROWS ? SMALL_CHUNK_BITS : RF_MOST_CHUNK_BITS;
}

static int64_t slots_for(const rf_cuda_panel *panel, int64_t entries) {
    return rf_min(rf_possible_terms(panel), 2 * entries + 1);
}

static bool index_fits(const rf_cuda_panel *panel, int64_t entries, double room) {
    const double postings = (double)entries * (double)posting_size(&panel->x);
    return entries <= INT32_MAX &&
           postings + (double)(slots_for(panel, entries) + 1) * sizeof(rf_term_slot) <= room;
}

static rf_status pack(rf_context *context, rf_cuda_plan *plan, rf_cuda_panel *panel,
                      rf_panel_use *use) {
    const rf_matrix *x = &panel->x;
    panel->chunk_bits = chunk_bits_for(x);
    /* CSR bounds its nonzeros by the entries of the whole matrix; counting them means a wait. */
    int64_t entries = x->entries;
    const bool count = use->as_b && !(rf_is_sparse(x) && index_fits(panel, entries, use->room));
    RF_TRY(rf_summarise_panel(context, plan, panel, count ? &entries : NULL));
    use->too_large = count && x->rows > 1 && !index_fits(panel, entries, use->room);
    if (!use->as_b || use->too_large)
        return RF_OK;
    if (entries > INT32_MAX)
        return rf_fail(RF_ERROR_MEMORY, "a sparse row has too many entries for the GPU's index");

    panel->slots = slots_for(panel, entries);
    RF_TRY(rf_cuda_allocate(context, &panel->table, panel->slots + 1, sizeof(rf_term_slot),
                            "an inverted index"));
    RF_TRY(
        rf_cuda_allocate(context, &panel->packed, entries, posting_size(x), "an inverted index"));
    RF_TRY(rf_cuda_memset(context, panel->table, 0,
                          (size_t)(panel->slots + 1) * sizeof(rf_term_slot)));
    const rf_grid by_rows = rf_grid_for(x->rows * RF_INDEX_LANES);
    RF_TRY(rf_cuda_launch(context, &rf_pairs_count_terms, by_rows, panel));
    RF_TRY(rf_cuda_launch(context, &rf_pairs_place_terms, rf_grid_for(panel->slots), panel));
    return rf_cuda_launch(context, &rf_pairs_post, by_rows, panel);
}

/* In cycles, of which one does 256 multiply-adds of the tiles. A product costs so much because
 * common columns make several times more of them than the densities suggest. */
static const rf_index_rates RATES = {.product = 1000.0 / 256, .indexing = 3000.0 / 256};

/* The sink takes a cycle. */
static double pair_cycles(const rf_plan *plan) {
    return 1 + RATES.product * plan->problem.sparsity.overlap;
}

bool rf_index_pays(const rf_problem *problem) {
    enum { PACKING = 160 }; /* multiply-adds that packing an element of B for the tiles is worth */
    const double dense = (double)problem->cols * (1 + PACKING / (double)problem->a_rows) / 256;
    return rf_index_cost(&RATES, problem->sparsity, problem->a_rows) < dense;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    if (rf_index_pays(problem) || (rf_has_few_rows(problem) && rf_uses_prepared(plan)))
        return RF_OVER_ALL;
    /* Where no dense engine is taken, this still beats searching CSR rows for each pair. */
    return problem->b_csr && problem->goal != RF_GOAL_PREPARE ? RF_OVER_EARLIER : RF_ONLY_IF_FORCED;
}

static rf_status launch(rf_context *context, const rf_cuda_plan *plan,
                        const rf_search_params *params) {
    (void)plan;
    const bool counts = rf_counts_bits(params->sink.job.metric);
    const bool wide = params->sink.job.type == RF_F64 && !counts;
    const int64_t first = params->place * RF_TILE, last = first + params->places * RF_TILE - 1;
    const int bits = params->b.chunk_bits;
    const rf_grid grid = {params->sink.job.row_count, (last >> bits) - (first >> bits) + 1,
                          RF_SPARSE_THREADS, (wide ? 16 : 8) << bits};
    return rf_cuda_launch(context,
                          counts ? &rf_pairs_sparse_counts
                          : wide ? &rf_pairs_sparse_f64
                                 : &rf_pairs_sparse_f32,
                          grid, params);
}

const rf_cuda_engine rf_sparse_engine = {
    .base = {.name = "sparse",
             .families = RF_PRODUCTS | RF_BIT_COUNTS,
             .unpacked_only = true,
             .goals = RF_ALL_GOALS,
             .selects = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .indexes_b = true,
    .first_tiles = (1 << RF_MOST_CHUNK_BITS) / RF_TILE,
    .pack = pack,
    .launch = launch,
};
