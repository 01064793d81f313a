/* rf_coalesce sorts the entries and adds the repeated ones. This gives the sums their final type,
 * and refuses any that it cannot hold. */
#include "io/sparse.h"

rf_status rf_entries_allocate(rf_entries *entries, int64_t room) {
    const bool narrow = rf_max(rf_max(entries->rows, entries->cols), room) < INT32_MAX;
    entries->storage = narrow ? RF_CSR32 : RF_CSR64;
    RF_TRY(rf_bytes_allocate(&entries->row, room, rf_index_size(entries->storage)));
    RF_TRY(rf_bytes_allocate(&entries->col, room, rf_index_size(entries->storage)));
    return rf_bytes_allocate(&entries->value, room, sizeof(double));
}

void rf_entries_free(rf_entries *entries) {
    rf_bytes_free(&entries->row);
    rf_bytes_free(&entries->col);
    rf_bytes_free(&entries->value);
}

static rf_coo list_of(const rf_entries *entries) {
    return (rf_coo){.type = entries->type,
                    .storage = entries->storage,
                    .boolean = entries->boolean,
                    .rows = entries->rows,
                    .cols = entries->cols,
                    .entries = entries->count,
                    .data = entries->value.data,
                    .row_indices = entries->row.data,
                    .col_indices = entries->col.data};
}

/* ---- Sums that their type cannot hold ---- */

/* Records an entry of the result by its row and column in the file. */
static void record_entry(const rf_reading *reading, rf_events *events, int64_t row, int64_t entry) {
    const int64_t col = rf_entry_column(&reading->input->matrix, entry);
    const bool transposed = reading->options.transpose;
    rf_record(events, transposed ? col : row, transposed ? row : col, (rf_span){0});
}

static bool holds_infinity(const rf_matrix *x) {
    for (int64_t k = 0; k < x->entries; k++)
        if (isinf(rf_load(x->data, x->type, k)))
            return true;
    return false;
}

/* An infinite sum has overflowed, unless the list has an infinity in its place. */
static rf_status refuse_overflow(const rf_reading *reading, const rf_coo *list) {
    const rf_matrix *x = &reading->input->matrix;
    if (!holds_infinity(x))
        return RF_OK;
    RF_LOCAL_BYTES given = {0};
    RF_TRY(rf_bytes_allocate(&given, x->entries, 1));
    memset(given.data, 0, (size_t)x->entries);
    for (int64_t k = 0; k < list->entries; k++)
        if (isinf(rf_load(list->data, list->type, k)))
            given.data[rf_find_entry(x, rf_index_at(list->row_indices, list->storage, k),
                                     rf_index_at(list->col_indices, list->storage, k))] = 1;
    rf_events overflow = {0};
    for (int64_t row = 0, k = 0; row < x->rows; row++)
        for (; k < rf_row_start(x, row + 1); k++)
            if (isinf(rf_load(x->data, x->type, k)) && !given.data[k])
                record_entry(reading, &overflow, row, k);
    if (!overflow.count)
        return RF_OK;
    return rf_refuse("row %" PRId64 ", column %" PRId64
                     ": the sum of the finite entries in this place would be infinite in %s",
                     overflow.line, overflow.column, x->type == RF_F32 ? "f32" : "f64");
}

/* What is lost by holding the result's values as `type`. */
static rf_losses find_losses(const rf_reading *reading, bool whole, rf_type type) {
    const rf_matrix *x = &reading->input->matrix;
    rf_losses losses = {0};
    for (int64_t row = 0, k = 0; row < x->rows; row++)
        for (; k < rf_row_start(x, row + 1); k++) {
            const rf_number sum = {rf_load(x->data, x->type, k), whole,
                                   rf_load_remainder(x->data, x->type, k) != 0};
            rf_events *loss = rf_loss_of(&losses, sum, type);
            if (loss)
                record_entry(reading, loss, row, k);
        }
    return losses;
}

/* ---- The matrix ---- */

/* Doubles have the faster kernels, so integers stay such only if one of them is no double. */
static rf_type final_type(const rf_reading *reading) {
    const rf_matrix *x = &reading->input->matrix;
    if (reading->options.type)
        return reading->options.type;
    for (int64_t k = 0; rf_is_integer(x->type) && k < x->entries; k++)
        if (rf_is_inexact(x->data, x->type, k))
            return x->type;
    return rf_result_type_of(x->type);
}

/* The list's values are no longer needed, so the converted ones take their place. */
static rf_status convert(rf_reading *reading, rf_context *context, rf_entries *entries,
                         rf_type type) {
    rf_matrix *x = &reading->input->matrix;
    const rf_matrix values = rf_dense(x->data, x->type, 1, x->entries);
    RF_TRY(rf_convert(context, &values, &(rf_convert_options){.type = type}, entries->value.data,
                      NULL));
    /* The format's reader has judged the single entries. */
    if (x->entries < entries->count) {
        const rf_losses losses = find_losses(reading, entries->whole, type);
        RF_TRY(rf_settle_losses(reading, &losses, type));
    }
    x->data = entries->value.data;
    rf_bytes_swap(&reading->input->buffers->values, &entries->value);
    x->type = type;
    return RF_OK;
}

/* Writes the row offsets, if the entries are in CSR's order already and none is repeated. */
static bool find_offsets(const rf_coo list, void *offsets) {
    const rf_storage storage = list.storage;
    int64_t last_row = -1, last_col = 0;
    for (int64_t k = 0; k < list.entries; k++) {
        const int64_t row = rf_index_at(list.row_indices, storage, k);
        const int64_t col = rf_index_at(list.col_indices, storage, k);
        if (row < last_row || (row == last_row && col <= last_col))
            return false;
        while (last_row < row)
            rf_set_index(offsets, storage, ++last_row, k);
        last_col = col;
    }
    while (last_row < list.rows)
        rf_set_index(offsets, storage, ++last_row, list.entries);
    return true;
}

static rf_status build(rf_reading *reading, rf_context *context, rf_entries *entries) {
    struct rf_input_buffers *held = reading->input->buffers;
    rf_matrix *x = &reading->input->matrix;
    const rf_coo list = list_of(entries);
    RF_TRY(rf_bytes_allocate(&held->offsets, list.rows + 1, rf_index_size(list.storage)));
    RF_TRY(rf_bytes_allocate(&held->columns, list.entries, rf_index_size(list.storage)));
    RF_TRY(rf_bytes_allocate(&held->values, list.entries, sizeof(double)));
    if (!list.boolean && find_offsets(list, held->offsets.data)) {
        rf_bytes_swap(&held->columns, &entries->col);
        rf_bytes_swap(&held->values, &entries->value);
        *x = rf_csr(held->values.data, list.type, list.rows, list.cols, list.storage,
                    held->offsets.data, held->columns.data, list.entries);
    } else {
        RF_TRY(rf_coalesce(context, &list, held->values.data, held->offsets.data,
                           held->columns.data, x));
    }
    const int64_t repeats = list.entries - x->entries;
    if (repeats > 0) {
        rf_note(reading, "added %" PRId64 " repeated entr%s to the first in the same place",
                repeats, repeats == 1 ? "y" : "ies");
        RF_TRY(refuse_overflow(reading, &list));
    }
    const rf_type type = final_type(reading);
    return type == x->type ? RF_OK : convert(reading, context, entries, type);
}

rf_status rf_adopt_entries(rf_reading *reading, rf_entries *entries) {
    if (reading->options.transpose) {
        const rf_entries given = *entries;
        entries->rows = given.cols;
        entries->cols = given.rows;
        entries->row = given.col;
        entries->col = given.row;
    }
    if (entries->rows > RF_SPARSE_ROW_ALLOWANCE &&
        entries->rows / RF_SPARSE_ROWS_PER_ENTRY > entries->count)
        return rf_refuse("%" PRId64 " rows for %" PRId64 " entries are past the limit of %d rows, "
                         "or %d for each entry",
                         entries->rows, entries->count, RF_SPARSE_ROW_ALLOWANCE,
                         RF_SPARSE_ROWS_PER_ENTRY);
    rf_context *context;
    RF_TRY(
        rf_create(&(rf_config){.device = RF_CPU, .threads = reading->options.threads}, &context));
    const rf_status status = build(reading, context, entries);
    rf_destroy(context);
    return status;
}
