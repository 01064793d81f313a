/* Matrix products on a GPU. A job is halved until its parts fit the memory, and until each launch
 * is short enough for progress to be reported. docs/internals/matmul.md has the methods. */
#include "cuda/matmul/matmul.h"
#include "cuda/matmul/steps.h"
#include "cuda/runtime/transfer.h"
#include "cuda/search/pairs.h"
#include "matmul/by_pairs.h"

/* About 40 ms. */
#define LONGEST_LAUNCH_CYCLES 0x1p26

/* The all-pairs engines are slower than any kernel here if they must work in less than this. */
enum { LEAST_ROOM_FOR_PAIRS = 32 << 20 };

/* Cuts the outermost axis of the batch; or else the rows of `a`, if `by_rows`, or the columns of a
 * dense `b`. */
static void halve(const rf_matmul_job *job, bool by_rows, rf_matmul_job halves[2]) {
    const int64_t length = job->axes ? job->batch[0].length : by_rows ? job->a.rows : job->b.cols;
    for (int64_t half = 0, first = 0; half < 2; half++, first = length / 2) {
        rf_matmul_job *part = &halves[half];
        const int64_t count = half ? length - first : length / 2;
        int64_t skipped = first;
        *part = *job;
        if (job->axes) {
            part->a = rf_shifted(&job->a, first * job->batch[0].a_stride);
            part->b = rf_shifted(&job->b, first * job->batch[0].b_stride);
            part->count = job->count / length * count;
            part->batch[0].length = count;
            if (count == 1)
                memmove(part->batch, part->batch + 1, (size_t)--part->axes * sizeof *part->batch);
            skipped *= job->count / length * job->a.rows * job->stride;
        } else if (by_rows && rf_is_sparse(&job->a)) {
            part->a.row_offsets =
                (const char *)job->a.row_offsets + first * rf_index_size(job->a.storage);
            part->a.rows = count;
            skipped *= job->stride;
        } else if (by_rows) {
            part->a = rf_some_rows(&job->a, first, count);
            skipped *= job->stride;
        } else {
            part->b = rf_shifted(&job->b, job->b.rows ? first * job->b.col_stride : 0);
            part->b.cols = count;
        }
        part->out = (char *)job->out + skipped * rf_type_size(job->type);
    }
}

/* A job of very many threads goes in parts. So does a long one, with a wait after each, if progress
 * is wanted. */
static rf_status launch_in_parts(rf_context *context, const rf_matmul_job *job, bool captured) {
    const rf_product_limits limits = rf_limits_of(context);
    const rf_product_plan plan = rf_plan_product(job, &limits);
    const bool rows = job->a.rows > 1, cols = job->b.cols > 1 && !rf_is_sparse(&job->b);
    const bool waits = context->progress && !captured && plan.cycles > LONGEST_LAUNCH_CYCLES;
    if (!(job->axes || rows || cols) || !(waits || plan.threads > RF_MOST_PRODUCT_THREADS))
        return rf_launch_product(context, job, captured);
    rf_matmul_job halves[2];
    halve(job, rows && (!cols || job->a.rows >= job->b.cols), halves);
    /* The kernels go by a CSR part's offsets, and the planner only needs to know about how long. */
    for (int half = 0; half < 2 && halves[half].a.rows < job->a.rows; half++)
        halves[half].a.entries /= 2;
    RF_TRY(launch_in_parts(context, &halves[0], captured));
    if (waits) {
        RF_TRY(rf_cuda_await(context));
        RF_TRY(rf_progress_poll(context));
    }
    return launch_in_parts(context, &halves[1], captured);
}

static bool pairs_pay(rf_context *context, const rf_matmul_job *job) {
    const rf_product_limits limits = rf_limits_of(context);
    if (limits.forced)
        return strcmp(limits.forced, RF_TILES_NAME) != 0 &&
               strcmp(limits.forced, RF_DIRECT_NAME) != 0;
    return !rf_is_deep_and_narrow(job) &&
           rf_cycles_by_pairs(job, &limits) < rf_plan_product(job, &limits).cycles &&
           (rf_is_sparse(&job->b) ||
            rf_cuda_room(context, LEAST_ROOM_FOR_PAIRS) == LEAST_ROOM_FOR_PAIRS);
}

static rf_status multiply_on_device(rf_context *context, const rf_matmul_job *job) {
    bool may_wait;
    RF_TRY(rf_cuda_may_wait(context, &may_wait));
    if (may_wait && pairs_pay(context, job)) {
        /* If the GPU itself had no room, the call starts again with a smaller plan. */
        const rf_status status = rf_cuda_multiply_by_pairs(context, job);
        if (status != RF_ERROR_MEMORY || context->cuda->refused)
            return status;
    }
    return launch_in_parts(context, job, !may_wait);
}

/* The copies take at most half of the room, and leave the rest for the work. */
static rf_status multiply_from_host(rf_context *context, const rf_matmul_job *job) {
    const int64_t a = rf_operand_bytes(job, 0), b = rf_operand_bytes(job, 1);
    const int64_t results = rf_result_count(job), out = results * rf_type_size(job->type);
    const int64_t wanted = 2 * (a + (rf_is_gram(job) ? 0 : b) + out);
    if (results > 1 && rf_cuda_room(context, wanted) < wanted) {
        const bool taller = out > a + b ? job->a.rows >= job->b.cols : a >= b;
        rf_matmul_job halves[2];
        halve(job, job->b.cols == 1 || (job->a.rows > 1 && taller), halves);
        RF_TRY(multiply_from_host(context, &halves[0]));
        return multiply_from_host(context, &halves[1]);
    }
    RF_SCOPED(rf_free_uploaded_job) rf_uploaded_job copy;
    RF_TRY(rf_upload_job(context, job, &copy));
    RF_TRY(multiply_on_device(context, &copy.job));
    rf_matrix product = rf_dense(job->out, job->type, job->count * job->a.rows, job->b.cols);
    product.row_stride = job->stride;
    return rf_cuda_download_matrix(context, &product, copy.job.out);
}

rf_status rf_cuda_matmul(rf_context *context, const rf_matmul_job *job) {
    rf_paired_job dots;
    if (!context->forced_engine && job->a.rows * job->b.cols == 1 && rf_paired_for(job, &dots))
        return rf_cuda_backend.paired(context, &dots);
    if (rf_is_sparse(&job->b) && job->b.cols > RF_MOST_PRODUCT_THREADS)
        return rf_fail(RF_ERROR_SHAPE,
                       "b is CSR, and has more columns than the GPU can number (2^31)");
    rf_progress_begin(context, rf_result_count(job));
    if (job->a.space == RF_HOST)
        return rf_is_sparse(&job->b) ? rf_multiply_by_pairs(context, job, rf_cuda_pairs)
                                     : multiply_from_host(context, job);
    RF_TRY(rf_cuda_check_csr(context, &job->a));
    RF_TRY(rf_cuda_check_csr(context, &job->b));
    return multiply_on_device(context, job);
}
