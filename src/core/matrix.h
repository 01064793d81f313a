/* Finding elements in a matrix view, on the host or on a device. */
#ifndef RF_CORE_MATRIX_H
#define RF_CORE_MATRIX_H

#include "core/bisect.h"
#include "core/element.h"

RF_INLINE bool rf_is_sparse(const rf_matrix *x) {
    return x->storage != RF_DENSE;
}

/* Whether row-major order is one run of memory. */
RF_INLINE bool rf_is_flat(const rf_matrix *x) {
    return !rf_is_sparse(x) && x->col_stride == 1 && x->row_stride == x->cols;
}

RF_INLINE const void *rf_element_address(const rf_matrix *x, int64_t row, int64_t col) {
    return (const char *)x->data +
           (row * x->row_stride + col * x->col_stride) * rf_type_size(x->type);
}

RF_INLINE int64_t rf_index_size(rf_storage storage) {
    return storage == RF_CSR32 ? 4 : 8;
}

RF_INLINE int64_t rf_index_at(const void *indices, rf_storage storage, int64_t k) {
    return storage == RF_CSR32 ? ((const int32_t *)indices)[k] : ((const int64_t *)indices)[k];
}

RF_INLINE void rf_set_index(void *indices, rf_storage storage, int64_t k, int64_t index) {
    if (storage == RF_CSR32)
        ((int32_t *)indices)[k] = (int32_t)index;
    else
        ((int64_t *)indices)[k] = index;
}

/* CSR: the first entry of a row, and the column of an entry. */
RF_INLINE int64_t rf_row_start(const rf_matrix *x, int64_t row) {
    return rf_index_at(x->row_offsets, x->storage, row);
}

RF_INLINE int64_t rf_entry_column(const rf_matrix *x, int64_t entry) {
    return rf_index_at(x->col_indices, x->storage, entry);
}

/* CSR: the row's first entry in column `col` or beyond; the next row's start if there is none. */
RF_INLINE int64_t rf_find_entry(const rf_matrix *x, int64_t row, int64_t col) {
    return RF_FIRST_WHERE(k, rf_row_start(x, row), rf_row_start(x, row + 1),
                          rf_entry_column(x, k) >= col);
}

/* CSR: the row of an entry that lies in rows `first` to `last`. */
RF_INLINE int64_t rf_row_of_entry(const rf_matrix *x, int64_t entry, int64_t first, int64_t last) {
    return RF_FIRST_WHERE(row, first, last, rf_row_start(x, row + 1) > entry);
}

/* CSR: the entry at (row, col), or -1 if there is none. */
RF_INLINE int64_t rf_stored_entry(const rf_matrix *x, int64_t row, int64_t col) {
    const int64_t entry = rf_find_entry(x, row, col);
    return entry < rf_row_start(x, row + 1) && rf_entry_column(x, entry) == col ? entry : -1;
}

/* Element (row, col) of any matrix, as rf_load gives it. */
RF_INLINE double rf_element(const rf_matrix *x, int64_t row, int64_t col) {
    if (!rf_is_sparse(x))
        return rf_load(x->data, x->type, row * x->row_stride + col * x->col_stride);
    const int64_t entry = rf_stored_entry(x, row, col);
    return entry >= 0 ? rf_load(x->data, x->type, entry) : 0;
}

/* The same by its position in row-major order. */
RF_INLINE double rf_element_at(const rf_matrix *x, int64_t position) {
    return rf_is_flat(x) ? rf_load(x->data, x->type, position)
                         : rf_element(x, position / x->cols, position % x->cols);
}

/* What rf_element leaves out of an integer beyond 2^53. */
RF_INLINE double rf_element_remainder(const rf_matrix *x, int64_t row, int64_t col) {
    if (!rf_is_sparse(x))
        return rf_load_remainder(x->data, x->type, row * x->row_stride + col * x->col_stride);
    const int64_t entry = rf_is_long_integer(x->type) ? rf_stored_entry(x, row, col) : -1;
    return entry >= 0 ? rf_load_remainder(x->data, x->type, entry) : 0;
}

/* Dense: how many elements from `data` a position of the row-major order lies. */
RF_INLINE int64_t rf_offset_of(const rf_matrix *x, int64_t position) {
    return rf_is_flat(x) ? position
                         : position / x->cols * x->row_stride + position % x->cols * x->col_stride;
}

/* Dense: rows `first` up to `first + count`. */
RF_INLINE rf_matrix rf_some_rows(const rf_matrix *x, int64_t first, int64_t count) {
    rf_matrix part = *x;
    part.rows = count;
    if (count > 0 && x->cols > 0)
        part.data = rf_element_address(x, first, 0);
    return part;
}

/* Dense: the same elements with rows and columns exchanged. */
RF_INLINE rf_matrix rf_transposed(const rf_matrix *x) {
    rf_matrix transposed = *x;
    transposed.rows = x->cols;
    transposed.cols = x->rows;
    transposed.row_stride = x->col_stride;
    transposed.col_stride = x->row_stride;
    return transposed;
}

/* ---- Walking what a row stores, dense or sparse ---- */

typedef struct rf_row_cursor {
    const rf_matrix *x;
    int64_t row, at, end; /* columns, or CSR entries */
} rf_row_cursor;

/* For columns `first` up to `end`. */
RF_INLINE rf_row_cursor rf_walk_row(const rf_matrix *x, int64_t row, int64_t first, int64_t end) {
    if (rf_is_sparse(x)) {
        first = first == 0 ? rf_row_start(x, row) : rf_find_entry(x, row, first);
        end = end == x->cols ? rf_row_start(x, row + 1) : rf_find_entry(x, row, end);
    }
    const rf_row_cursor cursor = {x, row, first, end};
    return cursor;
}

/* INT64_MAX after the last. */
RF_INLINE int64_t rf_next_column(const rf_row_cursor *from) {
    if (from->at == from->end)
        return INT64_MAX;
    return rf_is_sparse(from->x) ? rf_entry_column(from->x, from->at) : from->at;
}

/* The next element, as rf_load gives it. The cursor moves on. */
RF_INLINE double rf_take_next(rf_row_cursor *from) {
    const rf_matrix *x = from->x;
    const int64_t at = from->at++;
    return rf_load(x->data, x->type,
                   rf_is_sparse(x) ? at : from->row * x->row_stride + at * x->col_stride);
}

/* Appends the elements to the `count` that `values` holds, and gives the new count. The columns of
 * CSR entries, plus `shift`, are appended to `columns`. */
RF_INLINE int64_t rf_append_row(rf_row_cursor from, void *values, int64_t count, void *columns,
                                rf_storage storage, int64_t shift) {
    const rf_matrix *x = from.x;
    const int64_t size = rf_type_size(x->type), length = from.end - from.at;
    char *to = (char *)values + count * size;
    if (rf_is_sparse(x) && length > 0)
        memcpy(to, (const char *)x->data + from.at * size, (size_t)(length * size));
    for (int64_t k = 0; k < length; k++)
        if (rf_is_sparse(x))
            rf_set_index(columns, storage, count + k, rf_entry_column(x, from.at + k) + shift);
        else
            memcpy(to + k * size, rf_element_address(x, from.row, from.at + k), (size_t)size);
    return count + length;
}

#endif
