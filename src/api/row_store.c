#include "api/row_store.h"

#include "cuda/cuda_backend.h"

enum {
    TASK_BYTES = 1 << 20,
    /* An array that moves gets this fraction more than it needs, so that appending takes constant
       time on average. The host's spare pages cost nothing until they are written. */
    HOST_SPARE = 4,
    DEVICE_SPARE = 8
};

static int64_t row_bytes(const rf_matrix *x) {
    return x->cols * rf_type_size(x->type);
}

/* ---- Copying dense rows ---- */

typedef struct copying {
    char *to;
    const rf_matrix *from;
    rf_row_list list;
    int64_t task_rows;
} copying;

static void copy_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const copying *work = argument;
    const rf_matrix *x = work->from;
    const int64_t first = task * work->task_rows, bytes = row_bytes(x);
    const int64_t end = rf_min(first + work->task_rows, work->list.count);
    const int64_t run = rf_is_flat(x) && !work->list.rows ? end - first : 1;
    for (int64_t n = first; n < end; n += run) {
        const int64_t row = work->list.rows ? work->list.rows[n] : n;
        if (x->col_stride == 1)
            memcpy(work->to + n * bytes, rf_element_address(x, row, 0), (size_t)(run * bytes));
        else
            rf_append_row(rf_walk_row(x, row, 0, x->cols), work->to, n * x->cols, NULL, RF_DENSE,
                          0);
    }
}

static rf_status copy_dense(rf_context *context, void *to, rf_space space, const rf_matrix *from,
                            rf_row_list list) {
    if (list.count == 0 || from->cols == 0)
        return RF_OK;
    if (space == RF_DEVICE || from->space == RF_DEVICE)
        return rf_cuda_copy_rows(context, to, space, from, list.rows, list.count);
    copying work = {to, from, list, rf_divide_up(TASK_BYTES, row_bytes(from))};
    return rf_parallel(context, context->threads, rf_divide_up(list.count, work.task_rows),
                       copy_some, &work);
}

/* One of a matrix's arrays, as a dense matrix. Those that it does not have are empty. */
static rf_matrix array_of(const rf_matrix *x, int which) {
    if (!rf_is_sparse(x))
        return which == RF_DATA ? *x : rf_dense(NULL, RF_U8, 0, 1);
    const rf_type index_type = x->storage == RF_CSR32 ? RF_I32 : RF_I64;
    rf_matrix array = which == RF_DATA ? rf_dense(x->data, x->type, x->entries, 1)
                      : which == RF_COL_INDICES
                          ? rf_dense(x->col_indices, index_type, x->entries, 1)
                          : rf_dense(x->row_offsets, index_type, x->rows + 1, 1);
    array.space = x->space;
    return array;
}

rf_status rf_copy_arrays(rf_context *context, const rf_matrix *x, rf_space space,
                         void *const to[RF_STORE_ARRAYS]) {
    for (int which = 0; which < RF_STORE_ARRAYS; which++) {
        const rf_matrix array = array_of(x, which);
        RF_TRY(copy_dense(context, to[which], space, &array, rf_all_rows(&array)));
    }
    return RF_OK;
}

/* ---- Growing ---- */

rf_row_store rf_empty_store(const rf_matrix *like, rf_space space) {
    rf_row_store store = {.matrix = rf_dense(NULL, like->type, 0, like->cols)};
    store.matrix.space = space;
    store.matrix.storage = like->storage;
    return store;
}

static rf_status allocate(rf_context *context, rf_row_store *store, int which, int64_t bytes) {
    const bool on_host = store->matrix.space == RF_HOST;
    store->bytes[which] = bytes + bytes / (on_host ? HOST_SPARE : DEVICE_SPARE) + 1;
    if (!on_host)
        return rf_cuda_allocate_stored(context, &store->arrays[which], store->bytes[which]);
    store->arrays[which] = rf_allocate_pages((size_t)store->bytes[which]);
    return store->arrays[which]
               ? RF_OK
               : rf_fail(RF_ERROR_MEMORY,
                         "no memory for a base's rows: they need %" PRId64 " bytes",
                         store->bytes[which]);
}

static void show(rf_row_store *store, int64_t rows, int64_t entries) {
    rf_matrix *x = &store->matrix;
    x->rows = rows;
    x->entries = entries;
    x->row_stride = x->cols;
    x->col_stride = 1;
    x->data = store->arrays[RF_DATA];
    x->col_indices = store->arrays[RF_COL_INDICES];
    x->row_offsets = store->arrays[RF_ROW_OFFSETS];
}

static int array_count(const rf_matrix *x) {
    return rf_is_sparse(x) ? RF_STORE_ARRAYS : 1;
}

rf_status rf_size_store(rf_context *context, rf_row_store *store, int64_t rows, int64_t entries) {
    show(store, rows, entries);
    for (int which = 0; which < array_count(&store->matrix); which++) {
        const rf_matrix array = array_of(&store->matrix, which);
        RF_TRY(allocate(context, store, which, array.rows * row_bytes(&array)));
    }
    show(store, rows, entries);
    return RF_OK;
}

static rf_status append_array(rf_context *context, rf_row_store *store, int which,
                              const rf_matrix *more, rf_row_list list) {
    const rf_space space = store->matrix.space;
    rf_matrix held = array_of(&store->matrix, which);
    held.rows -= which == RF_ROW_OFFSETS; /* the first of the new offsets is the last of the old */
    const int64_t bytes = (held.rows + list.count) * row_bytes(&held);
    if (bytes >= store->bytes[which]) {
        RF_TRY(allocate(context, store, which, bytes));
        RF_TRY(copy_dense(context, store->arrays[which], space, &held, rf_all_rows(&held)));
    }
    return copy_dense(context, (char *)store->arrays[which] + held.rows * row_bytes(&held), space,
                      more, list);
}

static rf_status append_offsets(rf_context *context, rf_row_store *store, const rf_matrix *more) {
    const rf_matrix offsets = array_of(more, RF_ROW_OFFSETS);
    RF_SCOPED(rf_free_variable)
    void *shifted = rf_allocate_pages((size_t)(offsets.rows * row_bytes(&offsets)));
    if (!shifted)
        return rf_fail(RF_ERROR_MEMORY, "no memory for the offsets of %" PRId64 " rows",
                       more->rows);
    RF_TRY(copy_dense(context, shifted, RF_HOST, &offsets, rf_all_rows(&offsets)));
    for (int64_t row = 0; row < offsets.rows; row++)
        rf_set_index(shifted, more->storage, row,
                     rf_index_at(shifted, more->storage, row) + store->matrix.entries);
    const rf_matrix on_host = rf_dense(shifted, offsets.type, offsets.rows, 1);
    return append_array(context, store, RF_ROW_OFFSETS, &on_host, rf_all_rows(&offsets));
}

rf_status rf_append_to_store(rf_context *context, rf_row_store *store, const rf_matrix *more,
                             rf_row_list list) {
    const int64_t entries = rf_is_sparse(more) ? store->matrix.entries + more->entries : 0;
    if (!rf_is_sparse(more)) {
        RF_TRY(append_array(context, store, RF_DATA, more, list));
    } else {
        for (int which = RF_DATA; which <= RF_COL_INDICES; which++) {
            const rf_matrix array = array_of(more, which);
            RF_TRY(append_array(context, store, which, &array, rf_all_rows(&array)));
        }
        RF_TRY(append_offsets(context, store, more));
    }
    show(store, store->matrix.rows + list.count, entries);
    return RF_OK;
}

void rf_drop_store(rf_context *context, const rf_row_store *store, const rf_row_store *kept) {
    for (int which = 0; which < RF_STORE_ARRAYS; which++) {
        void *array = store->arrays[which];
        if (!array || (kept && array == kept->arrays[which]))
            continue;
        if (store->matrix.space == RF_HOST)
            free(array);
        else
            rf_cuda_free_stored(context, array);
    }
}
