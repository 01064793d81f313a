#include "matmul/by_pairs.h"

bool rf_pairs_can_multiply(const rf_matmul_job *job) {
    return job->type == rf_result_type(&job->a, &job->b) && !rf_is_sparse(&job->b);
}

rf_status rf_multiply_by_pairs(rf_context *context, const rf_matmul_job *job,
                               rf_status (*pairs)(rf_context *, const rf_pairs_job *)) {
    const int64_t bytes = job->a.rows * job->b.cols * rf_type_size(job->type);
    rf_matrix columns = rf_transposed(&job->b);
    if (columns.cols <= 1)
        columns.col_stride = 1;
    if (columns.rows <= 1 || columns.cols == 0)
        columns.row_stride = columns.cols;
    for (int64_t product = 0; product < job->count; product++) {
        const rf_batch_offsets offsets = rf_offsets_of_product(job, product);
        const rf_pairs_job part = {.metric = RF_DOT,
                                   .type = job->type,
                                   .a = rf_shifted(&job->a, offsets.a),
                                   .b = rf_shifted(&columns, offsets.b),
                                   .row_count = job->a.rows,
                                   .values = (char *)job->out + product * bytes,
                                   .stride = job->b.cols};
        RF_TRY(pairs(context, &part));
    }
    return RF_OK;
}
