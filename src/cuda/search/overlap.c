/* How much two CSR matrices overlap, from a sample of each one's entries. Densities cannot tell: a
 * few common columns, or a few long rows, may make most of the products. */
#include "cuda/search/kernels/postings.h"
#include "cuda/search/search.h"

RF_PAIRS_KERNEL("postings", rf_postings_sample);

enum { COUNT = RF_SAMPLED_ENTRIES, BUCKETS = 2039 /* a prime */ };

/* With fewer pairs, waiting for a sample costs more than it can save. Metrics that no product gives
 * take far longer for a pair, and a query takes as long with a few rows as with a strip of them. */
#define WORTH_A_SAMPLE 0x1p25
#define WORTH_A_SAMPLE_WITHOUT_PRODUCTS 0x1p18

static rf_status sample(rf_context *context, const rf_matrix *x, uint32_t first,
                        rf_sampled_entry *entries) {
    if (x->space == RF_HOST) {
        for (uint32_t n = 0; n < COUNT; n++)
            entries[n] = rf_sample_entry(x, first + n);
        return RF_OK;
    }
    rf_sample_arguments arguments = {.x = *x, .first = first};
    RF_TRY(rf_cuda_allocate(context, &arguments.entries, COUNT, sizeof *entries, "a sample"));
    rf_status status = rf_cuda_launch(context, &rf_postings_sample, rf_grid_for(COUNT), &arguments);
    if (status == RF_OK)
        status = rf_cuda_download(context, entries, arguments.entries, COUNT * sizeof *entries);
    rf_cuda_free(context, arguments.entries);
    return status;
}

/* How many pairs of an entry from each sample have one column. Chains count from 1. */
static int64_t collisions(const rf_sampled_entry *a, const rf_sampled_entry *b) {
    uint16_t heads[BUCKETS] = {0}, next[COUNT];
    for (int n = 0; n < COUNT; n++) {
        next[n] = heads[b[n].col % BUCKETS];
        heads[b[n].col % BUCKETS] = (uint16_t)(n + 1);
    }
    int64_t count = 0;
    for (int n = 0; n < COUNT; n++)
        for (int other = heads[a[n].col % BUCKETS]; other; other = next[other - 1])
            count += b[other - 1].col == a[n].col;
    return count;
}

rf_status rf_sample_overlap(rf_context *context, const rf_pairs_job *job, rf_problem *problem) {
    const double worth = rf_family_of(problem->metric) != RF_OWN_TERMS
                             ? WORTH_A_SAMPLE
                             : WORTH_A_SAMPLE_WITHOUT_PRODUCTS;
    if (!problem->a_csr || !problem->b_csr || !(problem->goal & rf_postings_engine.base.goals) ||
        (double)problem->a_rows * (double)rf_max(problem->b_rows, RF_STRIP) < worth ||
        problem->limits.scratch < COUNT * (int64_t)sizeof(rf_sampled_entry))
        return RF_OK;
    rf_sampled_entry a[COUNT], b[COUNT];
    RF_TRY(sample(context, &job->a, 1, a));
    RF_TRY(sample(context, &job->b, 1 + COUNT, b));
    double lengths = 0;
    for (int n = 0; n < COUNT; n++)
        lengths += (double)(a[n].row_length + b[n].row_length) / COUNT;
    const rf_sparsity *sparsity = &problem->sparsity;
    const double chance = (double)(collisions(a, b) + 1) / COUNT / COUNT;
    problem->reads = (chance * sparsity->a_terms * sparsity->b_terms + 0x1p-40) * (lengths + 1);
    return RF_OK;
}
