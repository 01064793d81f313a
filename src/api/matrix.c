/* Making matrix views. */
#include "rowfold.h"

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

rf_type rf_result_type(const rf_matrix *a, const rf_matrix *b) {
    return (a && a->type == RF_F64) || (b && b->type == RF_F64) ? RF_F64 : RF_F32;
}
