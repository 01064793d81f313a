/* Making matrix views. */
#include "core/element.h"

rf_matrix rf_dense(const void *data, rf_type type, int64_t rows, int64_t cols) {
    return (rf_matrix){.type = type,
                       .rows = rows,
                       .cols = cols,
                       .data = data,
                       .row_stride = cols,
                       .col_stride = 1};
}

rf_matrix rf_csr(const void *data, rf_type type, int64_t rows, int64_t cols, rf_storage storage,
                 const void *row_offsets, const void *col_indices, int64_t entries) {
    return (rf_matrix){.type = type,
                       .storage = storage,
                       .rows = rows,
                       .cols = cols,
                       .data = data,
                       .row_offsets = row_offsets,
                       .col_indices = col_indices,
                       .entries = entries};
}

rf_matrix rf_on_device(rf_matrix matrix) {
    matrix.space = RF_DEVICE;
    return matrix;
}

static bool gives_f64(const rf_matrix *x) {
    return x && rf_result_type_of(x->type) == RF_F64;
}

rf_type rf_result_type(const rf_matrix *a, const rf_matrix *b) {
    return gives_f64(a) || gives_f64(b) ? RF_F64 : RF_F32;
}
