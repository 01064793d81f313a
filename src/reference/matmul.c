/* Matrix products by their definition. */
#include "exact/result.h"
#include "matmul/job.h"
#include "reference/loop.h"
#include "reference/reference.h"

/* Every element of the row meets its partner, even a zero that CSR implies: with an infinity, that
 * makes NaN. */
static void write_result(rf_context *context, const void *argument, int64_t place) {
    const rf_matmul_job *job = argument;
    const int64_t col = place % job->b.cols, row = place / job->b.cols % job->a.rows;
    const rf_batch_offsets offsets = rf_offsets_of_product(job, place / job->b.cols / job->a.rows);
    const rf_matrix a = rf_shifted(&job->a, offsets.a), b = rf_shifted(&job->b, offsets.b);
    rf_superacc sum;
    rf_scratch scratch;
    rf_superacc_clear(&sum, RF_FORMULA_DOT);
    for (int64_t k = 0; k < a.cols; k++) {
        rf_superacc_add_pair(&sum, RF_FORMULA_DOT, rf_element(&a, row, k), rf_element(&b, k, col));
        if ((k + 1) % RF_CARRY_INTERVAL == 0)
            rf_superacc_carry(&sum, RF_FORMULA_DOT);
        if (rf_interrupted_at(context, k))
            return;
    }
    rf_store_result(job->out, job->type, place / b.cols * job->stride + col,
                    rf_superacc_round(&sum, RF_FORMULA_DOT, job->type, 0, 0, &scratch));
}

rf_status rf_reference_matmul(rf_context *context, const rf_matmul_job *job) {
    rf_progress_begin(context, rf_result_count(job));
    return rf_for_each(context, rf_result_count(job), job->a.cols, write_result, job);
}
