#include "cuda/reduce/slabs.h"

#include "cuda/runtime/transfer.h"

enum { TASK_ELEMENTS = 1 << 16 }; /* of an array that is being packed */

/* Of a broadcast operand, only its one row or column is taken. */
static rf_rectangle own_part(const rf_matrix *x, rf_rectangle part) {
    if (rf_is_sparse(x) ? x->rows == 1 : x->row_stride == 0)
        part = (rf_rectangle){0, rf_min(part.rows, 1), part.col, part.cols};
    if (!rf_is_sparse(x) && x->col_stride == 0)
        part = (rf_rectangle){part.row, part.rows, 0, rf_min(part.cols, 1)};
    return part;
}

static int64_t entries_within(const rf_matrix *x, rf_rectangle part) {
    int64_t entries = 0;
    for (int64_t row = part.row; row < part.row + part.rows; row++)
        entries += rf_find_entry(x, row, part.col + part.cols) - rf_find_entry(x, row, part.col);
    return entries;
}

/* Some columns of CSR are first cut out on the host, as 64-bit CSR of their own. */
static bool needs_cutting(const rf_matrix *x, rf_rectangle part) {
    return rf_is_sparse(x) && part.cols < x->cols;
}

static int64_t cut_bytes(const rf_matrix *x, int64_t rows, int64_t entries) {
    return (rows + 1 + entries) * (int64_t)sizeof(int64_t) + entries * rf_type_size(x->type);
}

/* An upper bound on a copy's bytes, or else any number above `most`. A broadcast dense row counts
 * once for each use, which bounds the work on a slab too. */
static int64_t operand_bytes(const rf_matrix *x, rf_rectangle part, int64_t most) {
    enum { PADDING = 3 * RF_DEVICE_ALIGNMENT };
    if (!rf_is_sparse(x))
        return rf_min(part.rows * part.cols, most) * rf_type_size(x->type) + PADDING;
    part = own_part(x, part);
    if (part.rows > most / (int64_t)sizeof(int32_t))
        return most + 1;
    return needs_cutting(x, part) ? cut_bytes(x, part.rows, entries_within(x, part)) + PADDING
                                  : rf_cuda_rows_bytes(x, part.row, part.rows);
}

/* The array that an operand stands for, if it is no plain matrix. */
static const rf_unfolding *array_of(const rf_fold_task *task, int operand) {
    const rf_unfolding *array = task->arrays[operand];
    return array && !rf_is_plain(array) ? array : NULL;
}

bool rf_slab_fits(const rf_fold_task *task, rf_rectangle part, int64_t device_bytes,
                  int64_t host_bytes) {
    const rf_matrix *operands[] = {&task->a, &task->b};
    for (int i = 0; i <= task->paired; i++) {
        /* The work on CSR follows its entries, whatever weights stand beside them. */
        const bool once = rf_is_weighted_mean(task) && rf_is_sparse(&task->a);
        const int64_t bytes =
            operand_bytes(operands[i], once ? own_part(operands[i], part) : part, device_bytes);
        const bool staged = array_of(task, i) || needs_cutting(operands[i], part);
        if (bytes > device_bytes || (staged && bytes > host_bytes))
            return false;
        device_bytes -= bytes;
    }
    return true;
}

static rf_status upload_cut(rf_context *context, const rf_matrix *x, rf_rectangle part,
                            rf_matrix *copy) {
    const int64_t entries = entries_within(x, part);
    RF_RELEASED int64_t *offsets =
        rf_allocate(context, cut_bytes(x, part.rows, entries), 1, "a part of a sparse matrix");
    if (!offsets)
        return RF_ERROR_MEMORY;
    int64_t *columns = offsets + part.rows + 1;
    char *values = (char *)(columns + entries);
    offsets[0] = 0;
    for (int64_t r = 0; r < part.rows; r++)
        offsets[r + 1] = rf_append_row(rf_walk_row(x, part.row + r, part.col, part.col + part.cols),
                                       values, offsets[r], columns, RF_CSR64, -part.col);
    const rf_matrix cut =
        rf_csr(values, x->type, part.rows, part.cols, RF_CSR64, offsets, columns, entries);
    return rf_cuda_upload_rows(context, &cut, 0, part.rows, copy);
}

/* The copy keeps the order in which the elements lie in memory. */
static rf_status upload_dense(rf_context *context, const rf_matrix *x, rf_rectangle part,
                              bool across, rf_matrix *copy) {
    rf_matrix view = *x;
    view.data = part.rows && part.cols ? rf_element_address(x, part.row, part.col) : NULL;
    view.rows = part.rows;
    view.cols = part.cols;
    if (across)
        view = rf_transposed(&view);
    RF_TRY(rf_cuda_upload_rows(context, &view, 0, view.rows, copy));
    if (across)
        *copy = rf_transposed(copy);
    return RF_OK;
}

static rf_status upload_matrix(rf_context *context, const rf_matrix *x, rf_rectangle part,
                               bool across, rf_matrix *copy) {
    const rf_rectangle own = own_part(x, part);
    if (needs_cutting(x, own))
        return upload_cut(context, x, own, copy);
    if (rf_is_sparse(x))
        return rf_cuda_upload_rows(context, x, own.row, own.rows, copy);
    RF_TRY(upload_dense(context, x, own, across, copy));
    copy->row_stride = own.rows < part.rows ? 0 : copy->row_stride;
    copy->col_stride = own.cols < part.cols ? 0 : copy->col_stride;
    copy->rows = part.rows;
    copy->cols = part.cols;
    return RF_OK;
}

/* ---- A rectangle of an array is first packed on the host: by columns if `across` ---- */

typedef struct packing {
    const rf_unfolding *x;
    rf_rectangle part;
    bool across;
    char *packed;
} packing;

static void pack_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const packing *job = argument;
    const rf_unfolding *x = job->x;
    const rf_rectangle part = job->part;
    const int64_t size = rf_type_size(x->matrix.type), line = job->across ? part.rows : part.cols;
    const int last = job->across ? x->row_axes - 1 : x->row_axes + x->col_axes - 1;
    const bool straight = (job->across ? x->row_axes : x->col_axes) <= 1;
    const int64_t run = straight ? INT64_MAX : x->axes[last].length;
    const int64_t stride = job->across ? x->matrix.row_stride : x->matrix.col_stride;
    const int64_t end = rf_min((task + 1) * TASK_ELEMENTS, part.rows * part.cols);
    for (int64_t at = task * TASK_ELEMENTS, count; at < end; at += count) {
        const int64_t row = part.row + (job->across ? at % line : at / line);
        const int64_t col = part.col + (job->across ? at / line : at % line);
        const char *from =
            (const char *)x->matrix.data + (rf_row_offset(x, row) + rf_col_offset(x, col)) * size;
        count = rf_min(rf_min(end - at, line - at % line), run - (job->across ? row : col) % run);
        for (int64_t k = 0, step = stride == 1 ? count : 1; k < count; k += step)
            memcpy(job->packed + (at + k) * size, from + k * stride * size, (size_t)(step * size));
    }
}

static rf_status upload_array(rf_context *context, const rf_unfolding *x, rf_rectangle part,
                              bool across, rf_matrix *copy) {
    const int64_t count = part.rows * part.cols;
    RF_RELEASED char *packed =
        rf_allocate(context, count, (size_t)rf_type_size(x->matrix.type), "a part of an array");
    if (!packed)
        return RF_ERROR_MEMORY;
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(count, TASK_ELEMENTS), pack_task,
                       &(packing){x, part, across, packed}));
    rf_matrix view = rf_dense(packed, x->matrix.type, part.rows, part.cols);
    if (across) {
        view.row_stride = 1;
        view.col_stride = part.rows;
    }
    return upload_dense(context, &view, (rf_rectangle){0, part.rows, 0, part.cols}, across, copy);
}

rf_status rf_upload_slab(rf_slab *to, const rf_fold_task *task, rf_rectangle part) {
    const bool across = rf_fold_lies_across(task);
    const rf_matrix *operands[] = {&task->a, &task->b};
    rf_matrix *copies[] = {&to->task.a, &to->task.b};
    to->task = *task;
    to->task.a = to->task.b = (rf_matrix){0};
    to->task.arrays[0] = to->task.arrays[1] = NULL;
    for (int i = 0; i <= task->paired; i++)
        RF_TRY(array_of(task, i)
                   ? upload_array(to->context, array_of(task, i), part, across, copies[i])
                   : upload_matrix(to->context, operands[i], part, across, copies[i]));
    return RF_OK;
}

void rf_free_slab(rf_slab *held) {
    rf_cuda_free_rows(held->context, &held->task.a);
    rf_cuda_free_rows(held->context, &held->task.b);
}
