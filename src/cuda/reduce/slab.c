#include "cuda/reduce/slab.h"

#include "cuda/runtime/transfer.h"

/* Of a broadcast operand, only its one row is taken. */
static rf_rectangle own_part(const rf_matrix *x, rf_rectangle part) {
    if (rf_is_sparse(x) ? x->rows == 1 : x->row_stride == 0)
        return (rf_rectangle){0, rf_min(part.rows, 1), part.col, part.cols};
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

bool rf_slab_fits(const rf_fold_task *task, rf_rectangle part, int64_t device_bytes,
                  int64_t host_bytes) {
    const rf_matrix *operands[] = {&task->a, &task->b};
    for (int i = 0; i <= task->paired; i++) {
        const int64_t bytes = operand_bytes(operands[i], part, device_bytes);
        if (bytes > device_bytes || (needs_cutting(operands[i], part) && bytes > host_bytes))
            return false;
        device_bytes -= bytes;
    }
    return true;
}

static rf_status upload_cut(rf_context *context, const rf_matrix *x, rf_rectangle part,
                            rf_matrix *copy) {
    const int64_t entries = entries_within(x, part), size = rf_type_size(x->type);
    int64_t *offsets =
        rf_allocate(context, cut_bytes(x, part.rows, entries), 1, "a part of a sparse matrix");
    if (!offsets)
        return RF_ERROR_MEMORY;
    int64_t *columns = offsets + part.rows + 1;
    char *values = (char *)(columns + entries);
    offsets[0] = 0;
    for (int64_t r = 0; r < part.rows; r++) {
        const int64_t first = rf_find_entry(x, part.row + r, part.col);
        const int64_t count = rf_find_entry(x, part.row + r, part.col + part.cols) - first;
        for (int64_t k = 0; k < count; k++)
            columns[offsets[r] + k] = rf_entry_column(x, first + k) - part.col;
        if (count)
            memcpy(values + offsets[r] * size, (const char *)x->data + first * size,
                   (size_t)(count * size));
        offsets[r + 1] = offsets[r] + count;
    }
    const rf_matrix cut =
        rf_csr(values, x->type, part.rows, part.cols, RF_CSR64, offsets, columns, entries);
    const rf_status status = rf_cuda_upload_rows(context, &cut, 0, part.rows, copy);
    rf_release(context, offsets);
    return status;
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

static rf_status upload_operand(rf_context *context, const rf_matrix *x, rf_rectangle part,
                                bool across, rf_matrix *copy) {
    const rf_rectangle own = own_part(x, part);
    if (needs_cutting(x, own))
        return upload_cut(context, x, own, copy);
    if (rf_is_sparse(x))
        return rf_cuda_upload_rows(context, x, own.row, own.rows, copy);
    RF_TRY(upload_dense(context, x, own, across, copy));
    if (own.rows < part.rows) {
        copy->rows = part.rows;
        copy->row_stride = 0;
    }
    return RF_OK;
}

rf_status rf_slab_upload(rf_context *context, const rf_fold_task *task, rf_rectangle part,
                         rf_fold_task *slab) {
    const bool across = rf_fold_lies_across(task);
    *slab = *task;
    slab->a = slab->b = (rf_matrix){0};
    RF_TRY(upload_operand(context, &task->a, part, across, &slab->a));
    return task->paired ? upload_operand(context, &task->b, part, across, &slab->b) : RF_OK;
}

void rf_slab_free(rf_context *context, rf_fold_task *slab) {
    rf_cuda_free_rows(context, &slab->a);
    rf_cuda_free_rows(context, &slab->b);
}
