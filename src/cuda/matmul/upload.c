/* Copying a job's operands to the device. Each element goes once, however it is broadcast, and they
 * keep the order that they have in memory. */
#include <stdlib.h>

#include "core/unfolding.h"
#include "cuda/matmul/steps.h"
#include "cuda/runtime/transfer.h"

/* An operand's axes that reach more than one element, outermost in memory first. Each comes with
 * the place where its job keeps the stride. */
typedef struct stored_axes {
    int count;
    int64_t elements;
    rf_axis axes[RF_MOST_AXES];
    int64_t *strides[RF_MOST_AXES];
} stored_axes;

static void add_axis(stored_axes *list, int64_t length, int64_t *stride) {
    if (length == 0)
        list->elements = 0;
    if (length <= 1 || *stride == 0)
        return;
    list->elements *= length;
    int place = list->count++;
    for (; place > 0 && llabs(list->axes[place - 1].stride) < llabs(*stride); place--) {
        list->axes[place] = list->axes[place - 1];
        list->strides[place] = list->strides[place - 1];
    }
    list->axes[place] = (rf_axis){length, *stride};
    list->strides[place] = stride;
}

static stored_axes list_axes(rf_matmul_job *job, int side) {
    rf_matrix *x = side ? &job->b : &job->a;
    stored_axes list = {.elements = 1};
    for (rf_batch_axis *axis = job->batch; axis < job->batch + job->axes; axis++)
        add_axis(&list, axis->length, side ? &axis->b_stride : &axis->a_stride);
    add_axis(&list, x->rows, &x->row_stride);
    add_axis(&list, x->cols, &x->col_stride);
    return list;
}

int64_t rf_operand_bytes(const rf_matmul_job *job, int side) {
    const rf_matrix *x = side ? &job->b : &job->a;
    if (rf_is_sparse(x))
        return rf_cuda_rows_bytes(x, 0, x->rows);
    rf_matmul_job scratch = *job;
    return list_axes(&scratch, side).elements * rf_type_size(x->type) + RF_DEVICE_ALIGNMENT;
}

/* Removes the innermost axes that one stride serves, and gives them as one. */
static rf_axis take_run(stored_axes *list) {
    rf_axis run = list->count ? list->axes[--list->count] : (rf_axis){1, 1};
    while (list->count && list->axes[list->count - 1].stride == run.length * run.stride)
        run.length *= list->axes[--list->count].length;
    return run;
}

static rf_status upload_dense(rf_uploaded_job *copy, int side) {
    rf_matrix *x = side ? &copy->job.b : &copy->job.a;
    const rf_matrix host = *x;
    const int64_t size = rf_type_size(x->type);
    stored_axes list = list_axes(&copy->job, side);
    char *block;
    RF_TRY(rf_cuda_allocate(copy->context, &block, list.elements, (size_t)size,
                            "a copy of the input"));
    copy->blocks[side] = x->data = block;
    x->space = RF_DEVICE;
    for (int64_t axis = list.count - 1, stride = 1; axis >= 0; stride *= list.axes[axis--].length)
        *list.strides[axis] = stride;

    const rf_axis cols = take_run(&list), rows = take_run(&list);
    rf_matrix part = rf_dense(host.data, host.type, rows.length, cols.length);
    part.row_stride = rows.length > 1 ? rows.stride : cols.length;
    part.col_stride = cols.stride;
    const int64_t each = rows.length * cols.length;
    for (int64_t n = 0; n * each < list.elements; n++) {
        const rf_matrix moved =
            rf_shifted(&part, n ? rf_offset_along(list.axes, list.count, n) : 0);
        RF_TRY(rf_cuda_upload_elements(copy->context, block + n * each * size, &moved, 0, each));
    }
    return RF_OK;
}

rf_status rf_upload_job(rf_context *context, const rf_matmul_job *job, rf_uploaded_job *copy) {
    *copy = (rf_uploaded_job){.context = context, .job = *job};
    rf_matmul_job *moved = &copy->job;
    RF_TRY(rf_cuda_allocate(context, &moved->out, rf_result_count(job),
                            (size_t)rf_type_size(job->type), "the product"));
    copy->blocks[2] = moved->out;
    moved->stride = job->b.cols;
    if (rf_is_sparse(&job->a)) {
        RF_TRY(rf_cuda_upload_rows(context, &job->a, 0, job->a.rows, &moved->a));
        copy->blocks[0] = moved->a.data;
    } else {
        RF_TRY(upload_dense(copy, 0));
    }
    if (!rf_is_gram(job))
        return upload_dense(copy, 1);
    moved->b = rf_transposed(&moved->a);
    for (int axis = 0; axis < job->axes; axis++)
        moved->batch[axis].b_stride = moved->batch[axis].a_stride;
    return RF_OK;
}

void rf_free_uploaded_job(const rf_uploaded_job *copy) {
    for (int n = 0; n < 3; n++)
        rf_cuda_free(copy->context, copy->blocks[n]);
}
