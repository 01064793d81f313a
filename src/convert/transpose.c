/* rf_transpose: a counting sort of the entries by column. */
#include "convert/host_call.h"

RF_INLINE int64_t add_to_index(void *indices, rf_storage storage, int64_t k, int64_t amount) {
    const int64_t sum = rf_index_at(indices, storage, k) + amount;
    rf_set_index(indices, storage, k, sum);
    return sum;
}

/* The usual sizes are copied without a call. */
RF_INLINE void copy_value(char *to, const char *from, int64_t size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, (size_t)size);
}

/* Entries between two polls. Each may be the first to touch two pages of the output. */
enum { BATCH = RF_POLL_STEPS / 16 };

/* Leaves each offset at its column's end. */
static rf_status count_columns(rf_context *context, rf_matrix x, void *offsets) {
    RF_TRY(rf_set_bytes(context, offsets, 0, (x.cols + 1) * rf_index_size(x.storage)));
    for (int64_t entry = 0; entry < x.entries;) {
        for (const int64_t end = rf_min(entry + BATCH, x.entries); entry < end; entry++)
            add_to_index(offsets, x.storage, rf_entry_column(&x, entry), 1);
        RF_TRY(rf_progress_poll(context));
    }
    for (int64_t col = 0, end = 0; col <= x.cols; col++) {
        end = add_to_index(offsets, x.storage, col, end);
        RF_TRY(rf_progress_poll_at(context, col));
    }
    return RF_OK;
}

/* The entries, taken last to first, walk each offset back to its column's start. */
static rf_status sort_entries(rf_context *context, rf_matrix x, char *data, void *offsets,
                              void *indices) {
    const int64_t size = rf_type_size(x.type);
    RF_TRY(count_columns(context, x, offsets));
    for (int64_t row = x.rows - 1, entry = x.entries - 1; entry >= 0;) {
        for (const int64_t end = rf_max(entry - BATCH, -1); entry > end; entry--) {
            while (entry < rf_row_start(&x, row))
                row--;
            const int64_t place = add_to_index(offsets, x.storage, rf_entry_column(&x, entry), -1);
            rf_set_index(indices, x.storage, place, row);
            copy_value(data + place * size, (const char *)x.data + entry * size, size);
        }
        RF_TRY(rf_progress_poll(context));
    }
    return RF_OK;
}

rf_status rf_transpose(rf_context *context, const rf_matrix *x, void *data, void *row_offsets,
                       void *col_indices) {
    RF_HOST_CALL(host_call, context);
    rf_matrix host;
    RF_TRY(rf_fetch_matrix(host_call, x, "x", &host));
    if (!rf_is_sparse(x))
        return rf_fail(RF_ERROR_ARGUMENT,
                       "x is dense: transpose it by exchanging its sizes and its strides");
    if (x->storage == RF_CSR32 && x->rows - 1 > INT32_MAX)
        return rf_fail(RF_ERROR_ARGUMENT, "x has too many rows for 32-bit indices; use RF_CSR64");
    const rf_matrix out =
        rf_csr(data, x->type, x->cols, x->rows, x->storage, row_offsets, col_indices, x->entries);
    rf_host_output parts[RF_CSR_PARTS];
    RF_TRY(rf_host_csr_open(host_call, x, &out, parts));
    RF_TRY(sort_entries(context, host, parts[RF_CSR_DATA].host, parts[RF_CSR_OFFSETS].host,
                        parts[RF_CSR_INDICES].host));
    return rf_host_outputs_send(host_call, parts, RF_CSR_PARTS);
}
