#include "cuda/runtime/window.h"

enum { PACKED_BYTES = 1 << 20 };

/* Copies `count` elements of a row, from `col` on. */
static void pack(const rf_unfolding *x, int64_t row, int64_t col, int64_t count, char *to) {
    const rf_matrix *matrix = &x->matrix;
    const int64_t size = rf_type_size(matrix->type);
    const int64_t run =
        x->col_axes > 1 ? x->axes[x->row_axes + x->col_axes - 1].length : matrix->cols;
    for (int64_t k = 0, part, place; k < count; k += part) {
        const bool adjoin = !rf_is_sparse(matrix) && matrix->col_stride == 1;
        part = adjoin ? rf_min(run - (col + k) % run, count - k) : 1;
        if (rf_find_element(x, row, col + k, &place))
            memcpy(to + k * size, (const char *)matrix->data + place * size, (size_t)(part * size));
        else
            memset(to + k * size, 0, (size_t)size);
    }
}

rf_status rf_cuda_upload_window(rf_context *context, void *device, const rf_unfolding *x,
                                rf_window window) {
    const int64_t size = rf_type_size(x->matrix.type), total = window.rows * window.cols;
    if (total == 0)
        return RF_OK;
    if (rf_is_plain(x) && !rf_is_sparse(&x->matrix)) {
        rf_matrix part = x->matrix;
        part.data = rf_element_address(&part, window.first_row, window.first_col);
        part.rows = window.rows;
        part.cols = window.cols;
        return rf_cuda_upload_elements(context, device, &part, 0, total);
    }
    const int64_t most = rf_min(
        total, rf_budget_room(&context->host_memory, (int64_t)4 * PACKED_BYTES) / 4 / size + 1);
    RF_RELEASED char *packed = rf_allocate(context, most, (size_t)size, "packing an array");
    if (!packed)
        return RF_ERROR_MEMORY;
    for (int64_t first = 0; first < total; first += most) {
        const int64_t end = rf_min(first + most, total);
        for (int64_t at = first, part; at < end; at += part) {
            part = rf_min(window.cols - at % window.cols, end - at);
            pack(x, window.first_row + at / window.cols, window.first_col + at % window.cols, part,
                 packed + (at - first) * size);
        }
        RF_TRY(rf_cuda_upload(context, (char *)device + first * size, packed,
                              (size_t)((end - first) * size)));
    }
    return RF_OK;
}

static int64_t distinct_columns(const rf_unfolding *x) {
    return x->col_axes <= 1 && x->matrix.col_stride == 0 ? rf_min(x->matrix.cols, 1)
                                                         : x->matrix.cols;
}

int64_t rf_cuda_unfolding_bytes(const rf_unfolding *x) {
    const rf_matrix *matrix = &x->matrix;
    return rf_is_sparse(matrix) ? rf_cuda_rows_bytes(matrix, 0, matrix->rows)
                                : matrix->rows * distinct_columns(x) * rf_type_size(matrix->type) +
                                      RF_DEVICE_ALIGNMENT;
}

rf_status rf_cuda_upload_unfolding(const rf_unfolding *x, rf_uploaded *copy) {
    const rf_matrix *matrix = &x->matrix;
    if (rf_is_sparse(matrix))
        return rf_cuda_upload_rows(copy->context, matrix, 0, matrix->rows, &copy->matrix);
    const int64_t cols = distinct_columns(x);
    void *device;
    RF_TRY(rf_cuda_allocate(copy->context, &device, matrix->rows * cols,
                            (size_t)rf_type_size(matrix->type), "a copy of the input"));
    copy->matrix = rf_on_device(rf_dense(device, matrix->type, matrix->rows, matrix->cols));
    copy->matrix.row_stride = cols;
    copy->matrix.col_stride = cols == matrix->cols;
    return rf_cuda_upload_window(copy->context, device, x, (rf_window){0, matrix->rows, 0, cols});
}
