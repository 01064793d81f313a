#include "search/cost.h"

/* Rough rates, in multiply-adds or results a second on one core. */
static const double TILE_RATE = 20e9, DOUBLED_TILE_RATE = 3e9, FILTER_RATE = 150e9,
                    BIT_RATE = 400e9;
static const double SPARSE_RATE = 1e9, RESULT_RATE = 0.5e9, FILTERED_RESULT_RATE = 10e9;

/* Real terms are far from uniform, so documents share more of them than chance would give. */
static const double SPARSE_SKEW = 10;

/* A GPU, counted in cores, is taken as a modest one. */
static const double GPU_CORES = 200, COPY_BYTES_PER_SECOND = 12e9, GPU_CALL_SECONDS = 1e-3;

double rf_index_cost(const rf_index_rates *rates, rf_sparsity sparsity, int64_t a_rows) {
    /* Even a pair that nothing touches costs the share of a visit that clearing its sum takes. */
    const double visits = sparsity.overlap + 0x1p-12, scattered = rates->product * sparsity.overlap;
    return (rates->visit > 0 ? fmin(rates->visit * visits, rates->scan) : rates->scan) +
           (rates->dense_term > 0 ? fmin(scattered, rates->dense_term * sparsity.a_terms)
                                  : scattered) +
           rates->indexing * sparsity.b_terms / (double)a_rows;
}

static double elements_per_row(const rf_matrix *x) {
    return rf_is_sparse(x) ? (double)x->entries / (double)x->rows : (double)x->cols;
}

static double core_seconds_per_pair(const rf_pairs_job *job, bool search) {
    const double cols = (double)job->a.cols;
    if (rf_is_sparse(&job->a) || rf_is_sparse(&job->b)) {
        const double left = elements_per_row(&job->a), right = elements_per_row(&job->b);
        const double shared = fmin(SPARSE_SKEW * left * right / (cols + 1), fmin(left, right));
        const rf_index_rates rates = {.scan = 1 / RESULT_RATE, .product = 1 / SPARSE_RATE};
        return rf_index_cost(&rates, (rf_sparsity){left, right, shared}, job->row_count);
    }
    if (rf_counts_bits(job->metric))
        return cols * (rf_traits(job->metric).packed ? 8 : 1) / BIT_RATE +
               1 / (search ? FILTERED_RESULT_RATE : RESULT_RATE);
    if (!rf_follows_from_dot(job->metric))
        return cols / DOUBLED_TILE_RATE + 1 / RESULT_RATE;
    if (search)
        return cols / FILTER_RATE + 1 / FILTERED_RESULT_RATE;
    return cols / (job->type == RF_F64 ? DOUBLED_TILE_RATE : TILE_RATE) + 1 / RESULT_RATE;
}

double rf_gpu_saving(const rf_pairs_job *job, bool search, int threads) {
    const double rows = (double)job->row_count, pairs = rows * (double)job->b.rows;
    const double core_seconds = pairs * core_seconds_per_pair(job, search) / (job->self ? 2 : 1);
    const double copied = (job->self ? 0 : rows * elements_per_row(&job->a)) +
                          (double)job->b.rows * elements_per_row(&job->b) + (search ? 0 : pairs);
    const double copy_seconds = copied * (double)rf_type_size(job->type) / COPY_BYTES_PER_SECOND;
    return core_seconds / threads - (core_seconds / GPU_CORES + copy_seconds + GPU_CALL_SECONDS);
}
