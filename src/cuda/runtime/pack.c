#include "cuda/runtime/pack.h"

enum {
    TASK_BYTES = 128 << 10, /* amortises the cost of handing out a task */
    STRIP = 64              /* columns whose cache lines stay in L1 while the rows are walked */
};

typedef struct move {
    const rf_host_layout *layout;
    int64_t first, count;
    char *packed;
    bool packing;
} move;

rf_host_layout rf_layout_of_array(const void *data, int64_t count, int64_t size) {
    return (rf_host_layout){.data = (char *)data, .size = size, .cols = count, .col_stride = size};
}

rf_host_layout rf_layout_of_matrix(const rf_matrix *x) {
    const int64_t size = rf_type_size(x->type);
    if (rf_is_flat(x))
        return rf_layout_of_array(x->data, x->rows * x->cols, size);
    return (rf_host_layout){.data = (char *)x->data,
                            .size = size,
                            .cols = x->cols,
                            .row_stride = x->row_stride * size,
                            .col_stride = x->col_stride * size};
}

RF_INLINE void copy_sized(char *to, int64_t to_step, const char *from, int64_t from_step,
                          int64_t count, size_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy_items(char *to, int64_t to_step, const char *from, int64_t from_step,
                       int64_t count, int64_t size) {
    if (to_step == size && from_step == size)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 8)
        copy_sized(to, to_step, from, from_step, count, 8);
    else if (size == 4)
        copy_sized(to, to_step, from, from_step, count, 4);
    else
        copy_sized(to, to_step, from, from_step, count, 2);
}

/* Items begin .. end - 1, which lie in one row. */
static void move_run(const move *m, int64_t row, int64_t begin, int64_t end) {
    const rf_host_layout *layout = m->layout;
    const int64_t col = begin - row * layout->cols, size = layout->size;
    char *host = layout->data + row * layout->row_stride + col * layout->col_stride;
    char *packed = m->packed + (begin - m->first) * size;
    if (m->packing)
        copy_items(packed, size, host, layout->col_stride, end - begin, size);
    else
        copy_items(host, layout->col_stride, packed, size, end - begin, size);
}

static void subtract_origin(const rf_host_layout *layout, void *packed, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (layout->size == 4)
            ((int32_t *)packed)[i] -= (int32_t)layout->origin;
        else
            ((int64_t *)packed)[i] -= layout->origin;
}

/* Scattered columns go strip by strip, so that a column-major view uses whole cache lines. */
static void move_task(void *argument, int64_t task, int worker) {
    (void)worker;
    const move *m = argument;
    const rf_host_layout *layout = m->layout;
    const int64_t cols = layout->cols, items = TASK_BYTES / layout->size;
    const int64_t begin = m->first + task * items, end = rf_min(begin + items, m->first + m->count);
    const int64_t first_row = begin / cols, last_row = (end - 1) / cols;
    const int64_t strip = layout->col_stride != layout->size && cols < items ? STRIP : cols;
    for (int64_t col = 0; col < cols; col += strip)
        for (int64_t row = first_row; row <= last_row; row++) {
            const int64_t low = rf_max(begin, row * cols + col);
            const int64_t high = rf_min(end, row * cols + rf_min(col + strip, cols));
            if (low < high)
                move_run(m, row, low, high);
        }
    if (layout->origin)
        subtract_origin(layout, m->packed + (begin - m->first) * layout->size, end - begin);
}

static rf_status run(rf_context *context, move *m) {
    const int64_t tasks = rf_divide_up(m->count * m->layout->size, TASK_BYTES);
    return rf_parallel(context, context->threads, tasks, move_task, m);
}

rf_status rf_gather(rf_context *context, const rf_host_layout *layout, int64_t first, int64_t count,
                    void *packed) {
    return run(context, &(move){layout, first, count, packed, .packing = true});
}

rf_status rf_scatter(rf_context *context, const rf_host_layout *layout, int64_t first,
                     int64_t count, void *packed) {
    return run(context, &(move){layout, first, count, packed, .packing = false});
}
