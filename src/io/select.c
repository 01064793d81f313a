/* --columns and --id, for formats whose columns have only indices. They act on the matrix once it
 * is read; delimited text skips its unwanted cells as it is parsed. */
#include <stdio.h>

#include "core/matrix.h"
#include "io/read.h"

rf_status rf_parse_columns(const char *flag, rf_span item, int64_t width, rf_span header,
                           rf_column_range *range) {
    const char *at = rf_scan_count(item.start, item.end, &range->first);
    range->last = at == item.end ? range->first : width - 1;
    if (!at || (at < item.end &&
                (*at != '-' ||
                 (at + 1 < item.end && rf_scan_count(at + 1, item.end, &range->last) != item.end))))
        return rf_refuse("%s: no column is called %s; the header is %s", flag, rf_quote(item).text,
                         header.start ? rf_quote(header).text : "missing");
    if (range->first > range->last || range->last >= width)
        return rf_refuse("%s: %s is not within the file's columns, 0 to %" PRId64, flag,
                         rf_quote(item).text, width - 1);
    return RF_OK;
}

typedef struct column_selection {
    rf_bytes list; /* of rf_column_range */
    int64_t ranges, columns;
    int64_t id; /* or -1 */
} column_selection;

static rf_column_range range_at(const column_selection *chosen, int64_t k) {
    return ((const rf_column_range *)chosen->list.data)[k];
}

static rf_status add_range(column_selection *chosen, rf_column_range range) {
    if (range.first <= chosen->id && chosen->id <= range.last)
        return rf_refuse("--columns asks for column %" PRId64 ", which --id makes the row names",
                         chosen->id);
    for (int64_t k = 0; k < chosen->ranges; k++) {
        const int64_t shared = rf_max(range.first, range_at(chosen, k).first);
        if (shared <= rf_min(range.last, range_at(chosen, k).last))
            return rf_refuse("--columns: column %" PRId64 " is asked for twice", shared);
    }
    if (range.first > range.last)
        return RF_OK;
    chosen->ranges++;
    chosen->columns += range.last - range.first + 1;
    return rf_bytes_append(&chosen->list, &range, sizeof range);
}

static rf_status choose(const rf_read_options *options, int64_t width, column_selection *chosen) {
    rf_column_range range;
    if (options->id) {
        const rf_span id = {options->id, options->id + strlen(options->id)};
        RF_TRY(rf_parse_columns("--id", id, width, (rf_span){0}, &range));
        if (range.first != range.last)
            return rf_refuse("--id takes one column, not %s", options->id);
        chosen->id = range.first;
    }
    if (!options->columns) {
        RF_TRY(add_range(chosen, (rf_column_range){0, chosen->id - 1}));
        RF_TRY(add_range(chosen, (rf_column_range){chosen->id + 1, width - 1}));
        return chosen->columns ? RF_OK : rf_refuse("no column is left beside the row names");
    }
    for (const char *at = options->columns, *end;; at = end + 1) {
        end = strchrnul(at, ',');
        RF_TRY(rf_parse_columns("--columns", rf_trim_span((rf_span){at, end}), width, (rf_span){0},
                                &range));
        RF_TRY(add_range(chosen, range));
        if (!*end)
            return RF_OK;
    }
}

/* ---- Names ----------------------------------------------------------------------------------- */

static rf_status print_id(const rf_reading *reading, int64_t row, int64_t col, char *text) {
    const rf_matrix *x = &reading->input->matrix;
    const double value = rf_element(x, row, col);
    const rf_type type = rf_result_type_of(x->type);
    if (rf_is_integer(x->type) && !rf_is_sparse(x)) {
        const uint64_t word = rf_load_word(rf_element_address(x, row, col), x->type, 0);
        (void)(x->type == RF_I64 ? snprintf(text, RF_NUMBER_ROOM, "%" PRId64, (int64_t)word)
                                 : snprintf(text, RF_NUMBER_ROOM, "%" PRIu64, word));
    } else if ((reading->options.type || rf_is_integer(x->type)) &&
               fabs(value) >= (type == RF_F32 ? 0x1p24 : 0x1p53)) {
        return rf_refuse("--id: the number in row %" PRId64 " may have been rounded; give the "
                         "names with --labels",
                         row);
    } else if (value == floor(value) && fabs(value) <= 0x1p64) {
        (void)snprintf(text, RF_NUMBER_ROOM, "%.0f", value);
    } else {
        (void)rf_format_number(value, type, text);
    }
    return RF_OK;
}

static rf_status name_rows(rf_reading *reading, int64_t col) {
    const int64_t rows = reading->input->matrix.rows;
    rf_bytes room = {0};
    RF_TRY(rf_bytes_allocate(&room, rows, sizeof(rf_span) + RF_NUMBER_ROOM));
    rf_span *spans = (rf_span *)room.data;
    char *text = (char *)(spans + rows);
    rf_status status = RF_OK;
    for (int64_t row = 0; row < rows && !(status = print_id(reading, row, col, text)); row++) {
        spans[row].start = text;
        spans[row].end = text += strlen(text);
    }
    if (!status)
        status = rf_make_names(reading, spans, rows, false, &reading->input->names);
    rf_bytes_free(&room);
    return status;
}

/* ---- Matrices -------------------------------------------------------------------------------- */

/* One range is a view; several are copied. */
static rf_status select_dense(rf_input *input, const column_selection *chosen) {
    rf_matrix *x = &input->matrix;
    if (chosen->ranges == 1 || x->rows == 0) {
        x->data = x->rows ? rf_element_address(x, 0, range_at(chosen, 0).first) : x->data;
        x->cols = chosen->columns;
        return RF_OK;
    }
    const size_t size = (size_t)rf_type_size(x->type);
    rf_bytes values = {0};
    RF_TRY(rf_bytes_allocate(&values, x->rows * chosen->columns, (int64_t)size));
    char *out = values.data;
    for (int64_t row = 0; row < x->rows; row++)
        for (int64_t k = 0; k < chosen->ranges; k++)
            for (int64_t c = range_at(chosen, k).first; c <= range_at(chosen, k).last; c++)
                out = mempcpy(out, rf_element_address(x, row, c), size);
    *x = rf_dense(values.data, x->type, x->rows, chosen->columns);
    rf_bytes_free(&input->buffers->values);
    input->buffers->values = values;
    return RF_OK;
}

/* Appends the entries of a row from column range.first to range.last, moved by `shift`. */
static void copy_entries(const rf_matrix *x, int64_t row, rf_column_range range, int64_t shift,
                         const struct rf_input_buffers *to, int64_t *count) {
    const int64_t size = rf_type_size(x->type), end = rf_row_start(x, row + 1);
    for (int64_t k = rf_find_entry(x, row, range.first);
         k < end && rf_entry_column(x, k) <= range.last; k++, ++*count) {
        memcpy(to->values.data + *count * size, (const char *)x->data + k * size, (size_t)size);
        rf_set_index(to->columns.data, x->storage, *count, rf_entry_column(x, k) + shift);
    }
}

/* If the matrix is `transposed` already, the file's columns are its rows. */
static void copy_sparse(rf_matrix *x, const column_selection *chosen, bool transposed,
                        const struct rf_input_buffers *to) {
    int64_t rows = 0, count = 0;
    rf_set_index(to->offsets.data, x->storage, 0, 0);
    for (int64_t k = 0; transposed && k < chosen->ranges; k++)
        for (int64_t row = range_at(chosen, k).first; row <= range_at(chosen, k).last; row++) {
            copy_entries(x, row, (rf_column_range){0, x->cols - 1}, 0, to, &count);
            rf_set_index(to->offsets.data, x->storage, ++rows, count);
        }
    while (!transposed && rows < x->rows) {
        for (int64_t k = 0, place = 0; k < chosen->ranges; k++) {
            const rf_column_range range = range_at(chosen, k);
            copy_entries(x, rows, range, place - range.first, to, &count);
            place += range.last - range.first + 1;
        }
        rf_set_index(to->offsets.data, x->storage, ++rows, count);
    }
    *x = rf_csr(to->values.data, x->type, rows, transposed ? x->cols : chosen->columns, x->storage,
                to->offsets.data, to->columns.data, count);
}

static rf_status select_sparse(rf_input *input, const column_selection *chosen, bool transposed) {
    rf_matrix *x = &input->matrix;
    struct rf_input_buffers spare = {0};
    rf_status status = rf_bytes_allocate(&spare.values, x->entries, rf_type_size(x->type));
    if (!status)
        status = rf_bytes_allocate(&spare.columns, x->entries, rf_index_size(x->storage));
    if (!status)
        status = rf_bytes_allocate(&spare.offsets, x->rows + 1, rf_index_size(x->storage));
    if (!status) {
        const struct rf_input_buffers filled = spare;
        copy_sparse(x, chosen, transposed, &filled);
        spare = *input->buffers;
        *input->buffers = filled;
    }
    rf_free_input_buffers(&spare);
    return status;
}

rf_status rf_select_columns(rf_reading *reading) {
    rf_input *input = reading->input;
    const bool sparse = rf_is_sparse(&input->matrix), transpose = reading->options.transpose;
    column_selection chosen = {.id = -1};
    rf_status status = choose(
        &reading->options, sparse && transpose ? input->matrix.rows : input->matrix.cols, &chosen);
    if (!status && chosen.id >= 0 && !transpose)
        status = name_rows(reading, chosen.id);
    if (!status)
        status = sparse ? select_sparse(input, &chosen, transpose) : select_dense(input, &chosen);
    rf_bytes_free(&chosen.list);
    return status;
}
