#include "matmul/columns.h"

static int64_t entries_between(const rf_matrix *x, int64_t first, int64_t end) {
    if (first == 0 && end == x->cols)
        return x->entries;
    int64_t entries = 0;
    for (int64_t row = 0; row < x->rows; row++) {
        const rf_row_cursor part = rf_walk_row(x, row, first, end);
        entries += part.end - part.at;
    }
    return entries;
}

/* A counting sort. Each column's entries are counted at the offset of the next but one, so that the
 * running sums leave its start at the next offset, which moves to its end as it is filled. */
static rf_status sort_entries(rf_context *context, const rf_matrix *x, int64_t first,
                              const rf_columns *columns) {
    const rf_storage storage = columns->rows.storage;
    const int64_t count = columns->rows.rows, size = rf_type_size(x->type);
    void *offsets = columns->blocks[1];
    RF_TRY(rf_set_bytes(context, offsets, 0, (count + 2) * rf_index_size(storage)));
    for (int filling = 0; filling < 2; filling++) {
        for (int64_t row = 0, steps = 0; row < x->rows; row++)
            for (rf_row_cursor part = rf_walk_row(x, row, first, first + count); part.at < part.end;
                 part.at++) {
                const int64_t slot = rf_entry_column(x, part.at) - first + 2 - filling;
                const int64_t place = rf_index_at(offsets, storage, slot);
                rf_set_index(offsets, storage, slot, place + 1);
                if (filling) {
                    memcpy((char *)columns->blocks[0] + place * size,
                           (const char *)x->data + part.at * size, (size_t)size);
                    rf_set_index(columns->blocks[2], storage, place, row);
                }
                RF_TRY(rf_progress_poll_at(context, steps++));
            }
        for (int64_t slot = 2, sum = 0; !filling && slot < count + 2; slot++) {
            sum += rf_index_at(offsets, storage, slot);
            rf_set_index(offsets, storage, slot, sum);
        }
    }
    return RF_OK;
}

rf_status rf_take_columns(rf_context *context, const rf_matrix *x, int64_t first,
                          rf_columns *columns) {
    *columns = (rf_columns){0};
    if (!rf_is_sparse(x)) {
        const rf_matrix all = rf_transposed(x);
        columns->rows = rf_some_rows(&all, first, all.rows - first);
        return RF_OK;
    }
    const rf_storage storage = x->rows > INT32_MAX ? RF_CSR64 : x->storage;
    const int64_t size = rf_type_size(x->type), index_size = rf_index_size(storage);
    const double room = (double)rf_budget_room(&context->host_memory, INT64_MAX) / 2;
    int64_t count = x->cols - first, entries = entries_between(x, first, x->cols);
    while (count > 1 &&
           (double)entries * (double)(size + index_size) + (double)count * (double)index_size >
               room) {
        count /= 2;
        entries = entries_between(x, first, first + count);
    }
    const int64_t counts[] = {entries, count + 2, entries};
    for (int n = 0; n < 3; n++) {
        columns->blocks[n] = rf_allocate(context, counts[n], (size_t)(n ? index_size : size),
                                         "the columns of a sparse matrix");
        if (!columns->blocks[n])
            return RF_ERROR_MEMORY;
    }
    columns->rows = rf_csr(columns->blocks[0], x->type, count, x->rows, storage, columns->blocks[1],
                           columns->blocks[2], entries);
    return sort_entries(context, x, first, columns);
}

void rf_release_columns(rf_columns *columns) {
    for (int n = 0; n < 3; n++)
        rf_release_variable(&columns->blocks[n]);
}
