/* A row-major copy of strided rows, such as those of a data frame, which many steps repay. */
#include "cpu/kmeans/labeller.h"

enum { TILE_ROWS = 32, TASK_ELEMENTS = 1 << 18 };

typedef struct copying {
    const rf_matrix *x;
    char *to;
    int64_t task_rows;
} copying;

RF_INLINE void copy_tile(const copying *work, int64_t first, int64_t end, int64_t size) {
    const rf_matrix x = *work->x;
    for (int64_t col = 0; col < x.cols; col++)
        for (int64_t row = first; row < end; row++)
            memcpy(work->to + (row * x.cols + col) * size,
                   (const char *)x.data + (row * x.row_stride + col * x.col_stride) * size,
                   (size_t)size);
}

static void copy_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const copying work = *(const copying *)argument;
    const int64_t size = rf_type_size(work.x->type);
    const int64_t last = rf_min((task + 1) * work.task_rows, work.x->rows);
    for (int64_t first = task * work.task_rows; first < last; first += TILE_ROWS) {
        const int64_t end = rf_min(first + TILE_ROWS, last);
        if (size == sizeof(float))
            copy_tile(&work, first, end, sizeof(float));
        else if (size == sizeof(double))
            copy_tile(&work, first, end, sizeof(double));
        else
            copy_tile(&work, first, end, size);
    }
}

rf_status rf_copy_strided_rows(rf_context *context, rf_matrix *x, void **copy) {
    enum { ROOM_SHARE = 4 };
    if (rf_is_sparse(x) || x->col_stride == 1)
        return RF_OK;
    const int64_t size = rf_type_size(x->type), elements = x->rows * x->cols;
    if (elements > INT64_MAX / ROOM_SHARE / size ||
        rf_budget_room(&context->host_memory, ROOM_SHARE * elements * size) <
            ROOM_SHARE * elements * size)
        return RF_OK;
    *copy = rf_allocate(context, elements, (size_t)size, "a copy of the rows");
    if (!*copy)
        return RF_OK; /* the rows can be read where they are */
    copying work = {x, *copy, (TASK_ELEMENTS / TILE_ROWS / x->cols + 1) * TILE_ROWS};
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(x->rows, work.task_rows), copy_some,
                       &work));
    *x = rf_dense(*copy, x->type, x->rows, x->cols);
    return RF_OK;
}
