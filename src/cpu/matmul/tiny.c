/* Batches of tiny products. Each lane of a vector takes a product of its own. */
#include "cpu/matmul/sums.h"

enum { TASK_TERMS = 1 << 17, RESULT_TERMS = 8 };

typedef struct batch {
    rf_product_work work;
    int64_t per_task; /* products: whole vectors of them */
} batch;

/* Widens a matrix of each product, in row-major order. */
RF_INLINE void gather(rf_type type, const rf_matrix *x, const int64_t *offsets, rf_lane *to) {
    for (int64_t row = 0; row < x->rows; row++)
        for (int64_t k = 0; k < x->cols; k++) {
            const int64_t index = row * x->row_stride + k * x->col_stride;
            rf_lane elements = {0};
            RF_UNROLL
            for (int lane = 0; lane < RF_LANES; lane++)
                elements[lane] = rf_load(x->data, type, offsets[lane] + index);
            *to++ = elements;
        }
}

static void gather_any(rf_matrix x, const int64_t *offsets, rf_lane *to) {
    if (x.type == RF_F32)
        gather(RF_F32, &x, offsets, to);
    else if (x.type == RF_F64)
        gather(RF_F64, &x, offsets, to);
    else
        gather(x.type, &x, offsets, to);
}

RF_INLINE rf_rounded dot(rf_sum_level level, rf_type type, const rf_lane *x, const rf_lane *y,
                         int64_t depth) {
    rf_ball sum = rf_exactly(rf_splat(0));
    for (int64_t k = 0; k < depth; k++)
        rf_add_at_level(level, &sum, x[k], y[k]);
    return rf_round_at_level(level, sum, depth, type);
}

/* For `count` products from `first` on. */
RF_INLINE void multiply(const rf_product_work *work, rf_sum_level level, rf_type type,
                        const rf_lane *a, const rf_lane *b, int64_t first, int64_t count) {
    const int64_t rows = work->job.a.rows, cols = work->job.b.cols, depth = work->job.a.cols;
    const int64_t stride = work->job.stride;
    void *out = work->job.out;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t col = 0; col < cols; col++) {
            const rf_lane *x = a + row * depth, *y = b + col * depth;
            rf_rounded result = dot(level, type, x, y, depth);
            if (rf_any(~result.settled))
                result = dot(RF_CAREFUL_SUM, type, x, y, depth);
            const unsigned open = rf_mask_bits(~result.settled);
            for (int64_t lane = 0; lane < count; lane++)
                if (open >> lane & 1)
                    rf_put_exact_result(work, (rf_result_place){first + lane, row, col});
                else
                    rf_store_result(out, type, ((first + lane) * rows + row) * stride + col,
                                    result.value[lane]);
        }
}

static void run_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const batch *all = argument;
    const rf_matmul_job *job = &all->work.job;
    const int64_t start = task * all->per_task, end = rf_min(start + all->per_task, job->count);
    rf_lane a[RF_TINY_ELEMENTS], *b = a + job->a.rows * job->a.cols;
    for (int64_t first = start; first < end; first += RF_LANES) {
        const int64_t count = rf_min(end - first, RF_LANES);
        int64_t a_offsets[RF_LANES], b_offsets[RF_LANES];
        for (int64_t lane = 0; lane < RF_LANES; lane++) {
            const rf_batch_offsets offsets =
                rf_offsets_of_product(job, first + rf_min(lane, count - 1));
            a_offsets[lane] = offsets.a;
            b_offsets[lane] = offsets.b;
        }
        gather_any(job->a, a_offsets, a);
        gather_any(rf_transposed(&job->b), b_offsets, b);
        if (job->type == RF_F32 && rf_result_type(&job->a, &job->b) == RF_F32)
            multiply(&all->work, RF_PLAIN_SUM, RF_F32, a, b, first, count);
        else if (job->type == RF_F64)
            multiply(&all->work, RF_DOUBLED_SUM, RF_F64, a, b, first, count);
        else
            multiply(&all->work, RF_DOUBLED_SUM, job->type, a, b, first, count);
    }
    rf_progress_add(all->work.context, end - start);
}

rf_status rf_multiply_tiny(rf_context *context, const rf_matmul_job *job) {
    const int64_t terms = job->a.rows * job->b.cols * (job->a.cols + RESULT_TERMS);
    batch all = {{.context = context, .job = *job},
                 rf_divide_up(TASK_TERMS / RF_LANES, terms) * RF_LANES};
    rf_progress_begin(context, job->count);
    return rf_parallel(context, context->threads, rf_divide_up(job->count, all.per_task), run_some,
                       &all);
}
