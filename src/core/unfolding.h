/* An array of any rank seen as a matrix, without a copy: some of its axes number the rows, and the
 * others the columns, each in row-major order. Both C and CUDA compile this. */
#ifndef RF_CORE_UNFOLDING_H
#define RF_CORE_UNFOLDING_H

#include "core/matrix.h"
#include "exact/superacc.h"

typedef struct rf_axis {
    int64_t length, stride;
} rf_axis;

typedef struct rf_unfolding {
    /* Its strides are those of each side's last axis. Only a plain one may be CSR. */
    rf_matrix matrix;
    /* How many axes each side has, after merging. `axes` lists those of the rows and then those of
     * the columns, but need not hold the only axis of a side. */
    int row_axes, col_axes;
    rf_axis axes[RF_MOST_AXES];
} rf_unfolding;

RF_INLINE rf_unfolding rf_unfolding_of(const rf_matrix *x) {
    const rf_unfolding plain = {*x, 0, 0, {{0, 0}}};
    return plain;
}

/* Whether `matrix` says it all. */
RF_INLINE bool rf_is_plain(const rf_unfolding *x) {
    return x->row_axes <= 1 && x->col_axes <= 1;
}

RF_INLINE int64_t rf_offset_along(const rf_axis *axes, int count, int64_t index) {
    int64_t offset = 0;
    for (int a = count - 1; a > 0; index /= axes[a--].length)
        offset += index % axes[a].length * axes[a].stride;
    return offset + index * axes[0].stride;
}

/* Dense: element (row, col) lies the sum of these two from `data`. */
RF_INLINE int64_t rf_row_offset(const rf_unfolding *x, int64_t row) {
    return x->row_axes <= 1 ? row * x->matrix.row_stride
                            : rf_offset_along(x->axes, x->row_axes, row);
}

RF_INLINE int64_t rf_col_offset(const rf_unfolding *x, int64_t col) {
    return x->col_axes <= 1 ? col * x->matrix.col_stride
                            : rf_offset_along(x->axes + x->row_axes, x->col_axes, col);
}

/* Sets *place to where `data` holds element (row, col). False for a zero that CSR implies. */
RF_INLINE bool rf_find_element(const rf_unfolding *x, int64_t row, int64_t col, int64_t *place) {
    const bool sparse = rf_is_sparse(&x->matrix);
    *place = sparse ? rf_stored_entry(&x->matrix, row, col)
                    : rf_row_offset(x, row) + rf_col_offset(x, col);
    return !sparse || *place >= 0;
}

RF_INLINE rf_term rf_load_term(const void *data, rf_type type, int64_t index) {
    const rf_term term = {rf_load(data, type, index), rf_load_remainder(data, type, index)};
    return term;
}

RF_INLINE rf_term rf_term_at(const rf_unfolding *x, int64_t row, int64_t col) {
    int64_t place;
    const rf_term zero = {0, 0};
    return rf_find_element(x, row, col, &place)
               ? rf_load_term(x->matrix.data, x->matrix.type, place)
               : zero;
}

#endif
