#include "api/array.h"

#include <stdlib.h>

/* Lengths and spans stay below this, so that sums of two cannot overflow. */
static const int64_t SPAN_LIMIT = (int64_t)1 << 62;

static bool grow(int64_t *product, int64_t factor) {
    return !__builtin_mul_overflow(*product, factor, product) && -SPAN_LIMIT < *product &&
           *product < SPAN_LIMIT;
}

/* Gives every axis with its stride, and checks that the elements can be counted and addressed. */
static rf_status list_axes(const rf_array *x, const char *name, rf_axis *axes) {
    RF_TRY(rf_require(x, name));
    RF_TRY(rf_require_zero(x->reserved, sizeof x->reserved, name));
    RF_TRY(rf_validate_shape(&(rf_matrix){.type = x->type, .space = x->space}, name));
    if (x->rank < 0 || x->rank > RF_MOST_AXES)
        return rf_fail(RF_ERROR_ARGUMENT, "%s has %d axes, but the most is %d", name, x->rank,
                       RF_MOST_AXES);
    if (x->rank > 0)
        RF_TRY(rf_require(x->shape, "shape"));
    int64_t size = 1, span = 0;
    for (int a = x->rank - 1; a >= 0; a--) {
        axes[a] = (rf_axis){x->shape[a], x->strides ? x->strides[a] : size};
        if (axes[a].length < 0)
            return rf_fail(RF_ERROR_ARGUMENT, "axis %d of %s has the negative length %" PRId64, a,
                           name, axes[a].length);
        int64_t reach = rf_max(axes[a].length - 1, 0);
        if (!grow(&size, rf_max(axes[a].length, 1)) || !grow(&reach, axes[a].stride) ||
            !grow(&reach, rf_type_size(x->type)) || (span += llabs(reach)) >= SPAN_LIMIT)
            return rf_fail(RF_ERROR_ARGUMENT, "the size of %s, with its strides, overflows", name);
    }
    return RF_OK;
}

static void sort_by_stride(rf_axis *axes, int count) {
    for (int a = 1; a < count; a++)
        for (int b = a; b > 0 && llabs(axes[b - 1].stride) < llabs(axes[b].stride); b--) {
            const rf_axis outer = axes[b];
            axes[b] = axes[b - 1];
            axes[b - 1] = outer;
        }
}

/* Joins the neighbours that one stride can serve, and gives how many axes are left. */
static int merge(rf_axis *axes, int count) {
    int kept = 0;
    for (int a = 0; a < count; a++)
        if (kept > 0 && axes[kept - 1].stride == axes[a].length * axes[a].stride)
            axes[kept - 1] = (rf_axis){axes[kept - 1].length * axes[a].length, axes[a].stride};
        else
            axes[kept++] = axes[a];
    return kept;
}

/* Lists the chosen axes in `side`, and gives their number. `whole` gets their product, and the
 * stride of the last. */
static int take_side(const rf_axis *all, int rank, uint64_t chosen, bool any_order, rf_axis *side,
                     rf_axis *whole) {
    int count = 0;
    *whole = (rf_axis){1, 0};
    for (int a = 0; a < rank; a++)
        if (chosen >> a & 1 && all[a].length != 1) {
            side[count++] = all[a];
            whole->length *= all[a].length;
        }
    if (any_order)
        sort_by_stride(side, count);
    count = merge(side, count);
    if (count > 0)
        whole->stride = side[count - 1].stride;
    return count;
}

rf_status rf_unfold(const rf_array *x, const char *name, uint64_t axes, bool any_order,
                    rf_unfolding *unfolding) {
    rf_axis all[RF_MOST_AXES], rows, cols;
    RF_TRY(list_axes(x, name, all));
    unfolding->row_axes = take_side(all, x->rank, ~axes, false, unfolding->axes, &rows);
    unfolding->col_axes =
        take_side(all, x->rank, axes, any_order, unfolding->axes + unfolding->row_axes, &cols);
    rf_matrix matrix = rf_dense(x->data, x->type, rows.length, cols.length);
    matrix.space = x->space;
    if (rows.length == 0 || cols.length == 0)
        unfolding->row_axes = unfolding->col_axes = 0;
    /* Its own strides are checked already, and would not describe a matrix. */
    RF_TRY(rf_validate_array(x->data, name, rf_min(rows.length, 1), rf_min(cols.length, 1), 0,
                             rf_type_size(x->type), &(rf_extent){0}));
    if (unfolding->row_axes > 0)
        matrix.row_stride = rows.stride;
    if (unfolding->col_axes > 0)
        matrix.col_stride = cols.stride;
    unfolding->matrix = matrix;
    return RF_OK;
}

int64_t rf_length_after(const rf_array *x, uint64_t axes) {
    int64_t length = 1;
    for (int a = x->rank - 1; a >= 0 && !(axes >> a & 1); a--)
        length *= x->shape[a];
    return length;
}

rf_status rf_validate_clear_of(rf_extent output, const rf_unfolding *x, const char *name) {
    if (rf_is_plain(x))
        return rf_validate_apart_from(output, &x->matrix, name);
    const int64_t size = rf_type_size(x->matrix.type);
    rf_extent span = rf_extent_of(x->matrix.data, 1, (size_t)size);
    for (int a = 0; a < x->row_axes + x->col_axes; a++) {
        const int64_t reach = (x->axes[a].length - 1) * x->axes[a].stride * size;
        *(reach < 0 ? &span.begin : &span.end) += (uintptr_t)reach;
    }
    return rf_validate_apart(output, span, name);
}
