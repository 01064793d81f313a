/* rf_matmul and rf_matmul_batched. */
#include "api/array.h"
#include "api/integers.h"
#include "matmul/job.h"
#include "search/cost.h"

/* The job, and each operand's elements in the order of memory, with no repeats by zero strides. */
typedef struct matmul_request {
    rf_matmul_job job;
    rf_unfolding stored[2];
} matmul_request;

static const char *const NAMES[2] = {"a", "b"};

/* Scans the last two axes as one matrix at a time. */
static rf_status require_doubles(const rf_call *call, const rf_unfolding *x, const char *name) {
    rf_matrix part = x->matrix;
    if (!rf_is_long_integer(part.type) || part.rows == 0 || part.cols == 0)
        return RF_OK;
    const int outer = x->col_axes - 2;
    if (outer >= 0) {
        part.rows = x->axes[outer].length;
        part.row_stride = x->axes[outer].stride;
        part.cols = x->axes[outer + 1].length;
    }
    const int64_t parts = x->matrix.rows * x->matrix.cols / (part.rows * part.cols);
    int64_t place = -1;
    for (int64_t p = 0; p < parts && place < 0; p++) {
        const rf_matrix moved = rf_shifted(&part, p ? rf_offset_along(x->axes, outer, p) : 0);
        RF_TRY(rf_find_inexact(call, &moved, &place));
    }
    if (place < 0)
        return RF_OK;
    return rf_fail(RF_ERROR_DATA,
                   "%s has an integer beyond 2^53 that f64 does not hold, so it cannot be "
                   "multiplied exactly; convert it to f64 to accept rounding",
                   name);
}

static rf_status attempt(const rf_call *call, void *argument) {
    const matmul_request *request = argument;
    for (int side = 0; side < 2; side++)
        RF_TRY(require_doubles(call, &request->stored[side], NAMES[side]));
    return call->backend->matmul(call->context, &request->job);
}

/* The estimate is that for all pairs of one product's rows and columns. */
static double gpu_saving(const rf_context *context, const rf_matmul_job *job) {
    if (job->a.space == RF_DEVICE || rf_is_sparse(&job->b))
        return 0;
    const rf_pairs_job pairs = {.metric = RF_DOT,
                                .type = rf_result_type(&job->a, &job->b),
                                .a = job->a,
                                .b = rf_transposed(&job->b),
                                .self = rf_is_gram(job),
                                .row_count = job->a.rows};
    fenv_t callers;
    rf_environment_enter(&callers);
    const double saving = (double)job->count * rf_gpu_saving(&pairs, false, context->threads);
    rf_environment_leave(&callers);
    return saving;
}

/* Products that share `b`, and whose rows of `a` follow on from each other, are one product. */
static void stack_rows(rf_matmul_job *job) {
    for (; job->axes > 0; job->axes--) {
        const rf_batch_axis last = job->batch[job->axes - 1];
        if (last.b_stride != 0 ||
            (job->a.rows > 1 && last.a_stride != job->a.rows * job->a.row_stride))
            return;
        if (job->a.rows == 1)
            job->a.row_stride = last.a_stride;
        job->a.rows *= last.length;
        job->count /= last.length;
    }
}

/* Completes a request that has its operands and its batch, and runs it. */
static rf_status run(rf_context *context, const rf_matmul_options *options, void *out,
                     matmul_request *request) {
    rf_matmul_job *job = &request->job;
    const rf_matrix *a = &job->a, *b = &job->b;
    options = options ? options : &(rf_matmul_options){0};
    RF_TRY(rf_require(context, "context"));
    RF_TRY(rf_require_zero(options->reserved, sizeof options->reserved, "options"));
    job->type = options->type ? options->type : rf_result_type(a, b);
    if (!rf_is_known_type(job->type) || rf_is_integer(job->type))
        return rf_fail(RF_ERROR_ARGUMENT, "the result of a matrix product must have a floating "
                                          "type: f16, bf16, f32 or f64");
    if (a->space != b->space)
        return rf_fail(RF_ERROR_ARGUMENT, "one matrix is on the host and the other on a GPU");
    if (a->cols != b->rows)
        return rf_fail(RF_ERROR_SHAPE,
                       "the rows of a and the columns of b differ in length: the shapes are "
                       "%" PRId64 " x %" PRId64 " and %" PRId64 " x %" PRId64,
                       a->rows, a->cols, b->rows, b->cols);
    rf_extent extent;
    RF_TRY(rf_validate_array(out, "out", job->count * a->rows, b->cols, b->cols,
                             rf_type_size(job->type), &extent));
    for (int side = 0; side < 2; side++)
        RF_TRY(rf_validate_clear_of(extent, &request->stored[side], NAMES[side]));
    if (extent.begin == extent.end)
        return RF_OK;
    job->out = out;
    job->stride = b->cols;
    stack_rows(job);
    return rf_call_with_retries(context, a->space, gpu_saving(context, job), attempt, request);
}

rf_status rf_matmul(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                    const rf_matmul_options *options, void *out) {
    matmul_request request = {.job.count = 1};
    RF_TRY(rf_validate_matrix(a, "a", &request.job.a));
    RF_TRY(rf_validate_matrix(b, "b", &request.job.b));
    request.stored[0] = rf_unfolding_of(&request.job.a);
    request.stored[1] = rf_unfolding_of(&request.job.b);
    return run(context, options, out, &request);
}

/* Checks an operand, and gives its strides, its first matrix and its stored elements. */
static rf_status take_operand(const rf_array *x, const char *name, int64_t *strides,
                              rf_matrix *first, rf_unfolding *stored) {
    RF_TRY(rf_unfold(x, name, UINT64_MAX, true, stored));
    if (x->rank < 2)
        return rf_fail(RF_ERROR_SHAPE, "%s needs at least 2 axes to hold matrices, but has %d",
                       name, x->rank);
    const bool empty = stored->matrix.cols == 0;
    int64_t distinct[RF_MOST_AXES], size = 1;
    for (int axis = x->rank - 1; axis >= 0; size *= rf_max(x->shape[axis--], 1)) {
        strides[axis] = empty ? 0 : x->strides ? x->strides[axis] : size;
        distinct[axis] = strides[axis] ? x->shape[axis] : rf_min(x->shape[axis], 1);
    }
    rf_array once = *x;
    once.shape = distinct;
    once.strides = strides;
    RF_TRY(rf_unfold(&once, name, UINT64_MAX, true, stored));
    *first = rf_dense(x->data, x->type, x->shape[x->rank - 2], x->shape[x->rank - 1]);
    first->space = x->space;
    if (first->rows > 1 && !empty)
        first->row_stride = strides[x->rank - 2];
    if (first->cols > 1 && !empty)
        first->col_stride = strides[x->rank - 1];
    return RF_OK;
}

/* Appends an axis to the batch, or merges it with the one before if one stride can serve both. */
static void add_axis(rf_matmul_job *job, rf_batch_axis axis) {
    job->count *= axis.length;
    if (axis.length == 1)
        return;
    const rf_batch_axis *outer = job->axes ? &job->batch[job->axes - 1] : NULL;
    if (outer && outer->a_stride == axis.length * axis.a_stride &&
        outer->b_stride == axis.length * axis.b_stride) {
        axis.length *= outer->length;
        job->axes--;
    }
    job->batch[job->axes++] = axis;
}

rf_status rf_matmul_batched(rf_context *context, const rf_array *a, const rf_array *b,
                            const rf_matmul_options *options, void *out) {
    matmul_request request = {.job.count = 1};
    int64_t a_strides[RF_MOST_AXES], b_strides[RF_MOST_AXES];
    RF_TRY(take_operand(a, "a", a_strides, &request.job.a, &request.stored[0]));
    RF_TRY(take_operand(b, "b", b_strides, &request.job.b, &request.stored[1]));
    if (a->rank != b->rank)
        return rf_fail(RF_ERROR_SHAPE, "a has %d axes, but b has %d", a->rank, b->rank);
    for (int axis = 0; axis < a->rank - 2; axis++) {
        if (a->shape[axis] != b->shape[axis])
            return rf_fail(RF_ERROR_SHAPE,
                           "the batches differ: axis %d has length %" PRId64 " in a, and %" PRId64
                           " in b",
                           axis, a->shape[axis], b->shape[axis]);
        add_axis(&request.job, (rf_batch_axis){a->shape[axis], a_strides[axis], b_strides[axis]});
    }
    return run(context, options, out, &request);
}
