#include "api/integers.h"

#include <stdio.h>

#include "cuda/cuda_backend.h"

enum { TASK_ELEMENTS = 1 << 18 };

typedef struct scan {
    rf_matrix x;
    _Atomic int64_t first; /* INT64_MAX: none */
} scan;

static void scan_some(void *argument, int64_t task, int worker) {
    (void)worker;
    scan *work = argument;
    const rf_matrix x = work->x;
    const int64_t end = rf_min((task + 1) * TASK_ELEMENTS, x.rows * x.cols);
    for (int64_t at = task * TASK_ELEMENTS, count; at < rf_min(end, work->first); at += count) {
        const void *run = rf_element_address(&x, at / x.cols, at % x.cols);
        count = rf_is_flat(&x) ? end - at : rf_min(end - at, x.cols - at % x.cols);
        for (int64_t k = 0; k < count; k++)
            if (rf_is_inexact(run, x.type, k * x.col_stride)) {
                rf_atomic_min(&work->first, at + k);
                return;
            }
    }
}

static rf_status find_on_host(rf_context *context, const rf_matrix *x, int64_t *place) {
    scan work = {*x, INT64_MAX};
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(x->rows * x->cols, TASK_ELEMENTS),
                       scan_some, &work));
    *place = work.first == INT64_MAX ? -1 : work.first;
    return RF_OK;
}

rf_status rf_find_inexact(const rf_call *call, const rf_matrix *x, int64_t *place) {
    *place = -1;
    rf_matrix stored = rf_is_sparse(x) ? rf_dense(x->data, x->type, 1, x->entries) : *x;
    if (!rf_is_long_integer(x->type) || stored.rows == 0 || stored.cols == 0)
        return RF_OK;
    const bool by_column = stored.row_stride == 1 && stored.col_stride != 1;
    if (by_column)
        stored = rf_transposed(x);
    RF_TRY(x->space == RF_HOST ? find_on_host(call->context, &stored, place)
                               : rf_cuda_find_inexact(call->context, &stored, place));
    if (by_column && *place >= 0)
        *place = *place % x->rows * x->cols + *place / x->rows;
    return RF_OK;
}

rf_status rf_require_doubles(const rf_call *call, const rf_matrix *x, const char *name,
                             int64_t first, int64_t count) {
    if (!rf_is_long_integer(x->type))
        return RF_OK;
    const rf_matrix rows = rf_is_sparse(x) ? *x : rf_some_rows(x, first, count);
    int64_t place;
    RF_TRY(rf_find_inexact(call, &rows, &place));
    if (place < 0)
        return RF_OK;
    char where[64];
    if (rf_is_sparse(x))
        (void)snprintf(where, sizeof where, "entry %" PRId64, place);
    else
        (void)snprintf(where, sizeof where, "row %" PRId64 ", column %" PRId64,
                       first + place / x->cols, place % x->cols);
    return rf_fail(RF_ERROR_DATA,
                   "%s of %s is an integer beyond 2^53 that f64 does not hold, so its row cannot "
                   "be compared exactly; subtract an offset, or convert to f64 to accept rounding",
                   where, name);
}
