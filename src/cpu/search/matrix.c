/* The sink for the matrix of all pairs. With a cut-off it is a search that writes into zeros. */
#include "cpu/matmul/matmul.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"
#include "matmul/by_pairs.h"

static double threshold(rf_cpu_sink *sink, int64_t i, int64_t from) {
    (void)from;
    return rf_cutoff_of(sink->job, i);
}

static double offer(rf_cpu_sink *sink, int worker, int64_t i, int64_t j, double value,
                    int64_t from) {
    (void)worker;
    const rf_pairs_job *job = sink->job;
    if (sink->every_value || rf_qualifies(job, i, j, value))
        rf_store(job->values, job->type, (i - job->first_row) * job->stride + j, value);
    return threshold(sink, i, from);
}

/* Copies the part of a block above the diagonal to its mirror image, a cache line at a time. */
RF_INLINE void reflect(char *values, int64_t stride, int64_t size, rf_pair_block block) {
    const int64_t step = RF_CACHE_LINE / size;
    for (int64_t top = block.rows.first; top < block.rows.end; top += step)
        for (int64_t j = rf_max(block.cols.first, top + 1); j < block.cols.end; j++) {
            const int64_t end = rf_min(rf_min(top + step, block.rows.end), j);
            for (int64_t i = top; i < end; i++)
                memcpy(values + (j * stride + i) * size, values + (i * stride + j) * size,
                       (size_t)size);
        }
}

static void reflect_block(rf_cpu_sink *sink, rf_pair_block block) {
    const rf_pairs_job *job = sink->job;
    if (job->type == RF_F64)
        reflect(job->values, job->stride, sizeof(double), block);
    else
        reflect(job->values, job->stride, sizeof(float), block);
}

rf_cpu_sink rf_matrix_sink(const rf_pairs_job *job, bool every_value) {
    rf_cpu_sink sink = {
        .job = job, .every_value = every_value, .threshold = threshold, .offer = offer};
    if (rf_is_square(job) && !rf_has_selection(&job->filters)) {
        sink.symmetry = RF_FROM_DIAGONAL;
        sink.finish_block = reflect_block;
    }
    return sink;
}

static void clear_rows(void *argument, rf_range rows) {
    const rf_pairs_job *job = ((const rf_cpu_sink *)argument)->job;
    const int64_t size = rf_type_size(job->type);
    for (int64_t r = rows.first; r < rows.end; r++)
        memset((char *)job->values + r * job->stride * size, 0, (size_t)(job->b.rows * size));
}

rf_status rf_cpu_pairs(rf_context *context, const rf_pairs_job *job) {
    rf_matmul_job product;
    if (rf_matmul_for(context, job, &product))
        return rf_cpu_matmul(context, &product);
    rf_cpu_sink sink = rf_matrix_sink(job, !job->has_cutoff);
    if (job->has_cutoff)
        RF_TRY(rf_for_rows(context, (rf_range){0, job->row_count}, (double)job->b.rows, clear_rows,
                           &sink));
    RF_TRY(rf_cpu_search_all(context, &sink));
    for (int64_t r = 0; job->has_diagonal && r < job->row_count; r++)
        rf_store(job->values, job->type, r * job->stride + job->first_row + r, job->diagonal);
    return RF_OK;
}
