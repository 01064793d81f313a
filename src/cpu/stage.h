/* Loading elements of any type into doubles, as core/loaded.h describes. The type is asked once for
 * the whole loop, which the compiler then vectorises. */
#ifndef RF_CPU_STAGE_H
#define RF_CPU_STAGE_H

#include "core/loaded.h"

#define RF_STAGE_AS(id, Stored, kind, result, load)                                                \
    if (!rf_is_long_integer(id) && type == (id)) {                                                 \
        const Stored *from = (const Stored *)x->data + first;                                      \
        for (int64_t k = 0; k < count; k++)                                                        \
            to[k] = (double)load(from[RF_STAGED_PLACE]);                                           \
    }

/* Elements `stride` apart, the first of them `first` from the data of `x`. */
RF_COLD void rf_stage_run(const rf_matrix *x, int64_t first, int64_t stride, int64_t count,
                          double *restrict to) {
    const rf_type type = rf_loaded_as(x->type);
    if (stride == 1) {
#define RF_STAGED_PLACE k
        RF_ELEMENT_TYPES(RF_STAGE_AS)
#undef RF_STAGED_PLACE
    } else {
#define RF_STAGED_PLACE (k * stride)
        RF_ELEMENT_TYPES(RF_STAGE_AS)
#undef RF_STAGED_PLACE
    }
}

/* The elements of a column, in the listed rows. */
RF_COLD void rf_stage_listed(const rf_unfolding *array, const int64_t *rows, int64_t col,
                             int64_t count, double *restrict to) {
    const rf_matrix *x = &array->matrix;
    if (rf_is_sparse(x) || array->row_axes > 1) {
        for (int64_t k = 0; k < count; k++)
            to[k] = rf_load_element(array, rows[k], col);
        return;
    }
    const rf_type type = rf_loaded_as(x->type);
    const int64_t first = rf_col_offset(array, col), stride = x->row_stride;
#define RF_STAGED_PLACE (rows[k] * stride)
    RF_ELEMENT_TYPES(RF_STAGE_AS)
#undef RF_STAGED_PLACE
}

/* The elements of a row, from column `col` on. */
RF_INLINE void rf_stage_row(const rf_unfolding *array, int64_t row, int64_t col, int64_t count,
                            double *to) {
    const rf_matrix *x = &array->matrix;
    if (rf_is_sparse(x)) {
        memset(to, 0, (size_t)count * sizeof *to);
        const rf_row_cursor entries = rf_walk_row(x, row, col, col + count);
        for (int64_t k = entries.at; k < entries.end; k++)
            to[rf_entry_column(x, k) - col] = rf_load(x->data, rf_loaded_as(x->type), k);
        return;
    }
    const int64_t start = rf_row_offset(array, row);
    if (array->col_axes <= 1) {
        rf_stage_run(x, start + col * x->col_stride, x->col_stride, count, to);
        return;
    }
    const int64_t run = array->axes[array->row_axes + array->col_axes - 1].length;
    for (int64_t done = 0, part; done < count; done += part) {
        part = rf_min(run - (col + done) % run, count - done);
        rf_stage_run(x, start + rf_col_offset(array, col + done), x->col_stride, part, to + done);
    }
}

#endif
