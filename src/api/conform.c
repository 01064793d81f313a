#include "api/conform.h"

#include "exact/result.h"

static bool store_exactly(void *data, rf_type type, int64_t index, double value) {
    if (!rf_is_integer(type)) {
        rf_store_result(data, type, index, value);
        return rf_is_nan(value) || rf_round_lane_to(type, value) == value;
    }
    const int64_t size = rf_type_size(type);
    const bool is_signed = rf_type_kind(type) == RF_SIGNED;
    const double end = ldexp(1, 8 * (int)size - is_signed);
    if (!(value >= (is_signed ? -end : 0) && value < end && value == floor(value)))
        return false;
    const uint64_t word = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
    memcpy((char *)data + index * size, &word, (size_t)size); /* hosts are little-endian */
    return true;
}

static rf_row_cursor walk_listed(const rf_matrix *x, rf_row_list list, int64_t n) {
    return rf_walk_row(x, list.rows ? list.rows[n] : n, 0, x->cols);
}

/* CSR keeps the entries that it has, and takes those of dense rows that are not zero. */
static int64_t count_entries(const rf_matrix *x, rf_row_list list) {
    int64_t entries = 0;
    for (int64_t n = 0; n < list.count; n++) {
        rf_row_cursor from = walk_listed(x, list, n);
        if (rf_is_sparse(x))
            entries += from.end - from.at;
        while (!rf_is_sparse(x) && from.at < from.end)
            entries += rf_take_next(&from) != 0;
    }
    return entries;
}

/* Writes row n of the copy. CSR's entries go from *entries on. */
static rf_status convert_row(rf_row_cursor from, rf_row_store *copy, int64_t n, int64_t *entries) {
    const rf_matrix *to = &copy->matrix;
    void *values = copy->arrays[RF_DATA], *columns = copy->arrays[RF_COL_INDICES];
    if (rf_is_sparse(to) && rf_is_sparse(from.x) && from.x->type == to->type) {
        *entries = rf_append_row(from, values, *entries, columns, to->storage, 0);
        return RF_OK;
    }
    while (from.at < from.end) {
        const int64_t col = rf_next_column(&from);
        const double value = rf_take_next(&from);
        if (value == 0 && rf_is_sparse(to) && !rf_is_sparse(from.x))
            continue;
        if (rf_is_sparse(to))
            rf_set_index(columns, to->storage, *entries, col);
        if (!store_exactly(values, to->type, rf_is_sparse(to) ? (*entries)++ : n * to->cols + col,
                           value))
            return rf_fail(RF_ERROR_DATA,
                           "row %" PRId64 ", column %" PRId64
                           " of the new rows is %.17g, which the base's type does not hold; "
                           "convert the rows to that type to accept rounding",
                           from.row, col, value);
    }
    return RF_OK;
}

rf_status rf_require_index_room(const rf_matrix *x, int64_t more_entries) {
    if (x->storage == RF_CSR32 && more_entries > INT32_MAX - x->entries)
        return rf_fail(RF_ERROR_SHAPE,
                       "the base has 32-bit indices, which cannot count %" PRId64
                       " entries; prepare it from rows with 64-bit indices",
                       x->entries + more_entries);
    return RF_OK;
}

static rf_status convert(rf_context *context, const rf_matrix *x, rf_row_list list,
                         rf_row_store *copy) {
    const rf_matrix *to = &copy->matrix;
    int64_t entries = rf_is_sparse(to) ? count_entries(x, list) : 0;
    RF_TRY(rf_require_index_room(to, entries));
    RF_TRY(rf_size_store(context, copy, list.count, entries));
    if (rf_is_sparse(to))
        rf_set_index(copy->arrays[RF_ROW_OFFSETS], to->storage, 0, 0);
    else if (rf_is_sparse(x))
        RF_TRY(rf_set_bytes(context, copy->arrays[RF_DATA], 0,
                            list.count * to->cols * rf_type_size(to->type)));
    entries = 0;
    for (int64_t n = 0, work = 0; n < list.count; n++) {
        const rf_row_cursor from = walk_listed(x, list, n);
        RF_TRY(convert_row(from, copy, n, &entries));
        if (rf_is_sparse(to))
            rf_set_index(copy->arrays[RF_ROW_OFFSETS], to->storage, n + 1, entries);
        if ((work += 1 + from.end - from.at) >= RF_POLL_STEPS) {
            work = 0;
            RF_TRY(rf_progress_poll(context));
        }
    }
    return RF_OK;
}

rf_status rf_conform(rf_context *context, const rf_matrix *x, rf_row_list list,
                     rf_row_store *copy) {
    if (x->space == RF_HOST)
        return convert(context, x, list, copy);
    rf_row_store fetched = rf_empty_store(x, RF_HOST);
    rf_status status = rf_append_to_store(context, &fetched, x, rf_all_rows(x));
    if (status == RF_OK)
        status = convert(context, &fetched.matrix, list, copy);
    rf_drop_store(context, &fetched, NULL);
    return status;
}
