/* --columns, --id and asides, for formats whose columns have only indices. They act on the matrix
 * once it is read; delimited text skips its unwanted cells as it is parsed. */
#include <stdio.h>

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
    rf_bytes *list; /* of rf_column_range */
    int64_t ranges, columns;
    /* The columns that give text, or -1, and the options that named them. The row names are last.
     */
    int64_t singled[RF_MOST_ASIDES + 1];
    const char *flags[RF_MOST_ASIDES + 1];
} column_selection;

static rf_column_range range_at(const column_selection *chosen, int64_t k) {
    return ((const rf_column_range *)chosen->list->data)[k];
}

/* Which option singles out the first such column of a range, or -1. */
static int first_singled(const column_selection *chosen, rf_column_range range) {
    int found = -1;
    for (int n = 0; n <= RF_MOST_ASIDES; n++)
        if (range.first <= chosen->singled[n] && chosen->singled[n] <= range.last) {
            range.last = chosen->singled[n];
            found = n;
        }
    return found;
}

static rf_status add_range(column_selection *chosen, rf_column_range range) {
    const int n = first_singled(chosen, range);
    if (n >= 0)
        return rf_refuse("--columns asks for column %" PRId64 ", which %s %s", chosen->singled[n],
                         chosen->flags[n], n == RF_MOST_ASIDES ? "makes the row names" : "takes");
    for (int64_t k = 0; k < chosen->ranges; k++) {
        const int64_t shared = rf_max(range.first, range_at(chosen, k).first);
        if (shared <= rf_min(range.last, range_at(chosen, k).last))
            return rf_refuse("--columns: column %" PRId64 " is asked for twice", shared);
    }
    if (range.first > range.last)
        return RF_OK;
    chosen->ranges++;
    chosen->columns += range.last - range.first + 1;
    return rf_bytes_append(chosen->list, &range, sizeof range);
}

static rf_status choose(const rf_read_options *options, int64_t width, column_selection *chosen) {
    rf_column_range range;
    if (options->id && options->key)
        return rf_refuse(
            "--id and a --by column go together only in text; give --columns to leave one out");
    for (int n = 0; n <= RF_MOST_ASIDES; n++) {
        const rf_aside one =
            n < RF_MOST_ASIDES ? options->asides[n]
                               : (rf_aside){rf_name_flag(options), rf_name_column(options), false};
        range = (rf_column_range){-1, -1};
        if (rf_is_needed(one))
            RF_TRY(rf_parse_columns(one.flag, rf_span_of(one.column), width, (rf_span){0}, &range));
        if (range.first != range.last)
            return rf_refuse("%s takes one column, not %s", one.flag, one.column);
        chosen->singled[n] = range.first;
        chosen->flags[n] = one.flag;
    }
    if (!options->columns) {
        for (range = (rf_column_range){0, width - 1}; range.first < width;) {
            const int n = first_singled(chosen, range);
            const int64_t end = n < 0 ? width : chosen->singled[n];
            RF_TRY(add_range(chosen, (rf_column_range){range.first, end - 1}));
            range.first = end + 1;
        }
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

/* `aside` is the option that wants the column, unless it gives the row names. Such a number is
 * printed as the double that it is, since it may be read back as one. */
static rf_status print_id(const rf_reading *reading, const char *aside, int64_t row, int64_t col,
                          char *text) {
    const rf_matrix *x = &reading->input->matrix;
    const double value = rf_element(x, row, col);
    const rf_type type = rf_result_type_of(x->type);
    if (rf_is_integer(x->type) && !rf_is_sparse(x)) {
        const uint64_t word = rf_load_word(rf_element_address(x, row, col), x->type, 0);
        (void)(rf_type_kind(x->type) == RF_SIGNED
                   ? snprintf(text, RF_NUMBER_ROOM, "%" PRId64, (int64_t)word)
                   : snprintf(text, RF_NUMBER_ROOM, "%" PRIu64, word));
    } else if (!reading->keys && (reading->options.type || rf_is_integer(x->type)) &&
               fabs(value) >= (type == RF_F32 ? 0x1p24 : 0x1p53)) {
        return rf_refuse("%s: the number in row %" PRId64 " may have been rounded; give the %s",
                         aside ? aside : rf_name_flag(&reading->options), row,
                         aside || reading->options.key ? "keys in a file" : "names with --labels");
    } else if (value == floor(value) && fabs(value) <= 0x1p64) {
        (void)snprintf(text, RF_NUMBER_ROOM, "%.0f", value);
    } else {
        (void)rf_format_number(value, aside ? RF_F64 : type, text);
    }
    return RF_OK;
}

static rf_status name_rows(rf_reading *reading, const char *aside, int64_t col, rf_names *names) {
    const int64_t rows = reading->input->matrix.rows;
    RF_LOCAL_BYTES room = {0};
    rf_names_free(names);
    RF_TRY(rf_bytes_allocate(&room, rows, sizeof(rf_span) + RF_NUMBER_ROOM));
    rf_span *spans = (rf_span *)room.data;
    char *text = (char *)(spans + rows);
    for (int64_t row = 0; row < rows; text += strlen(text), row++) {
        RF_TRY(print_id(reading, aside, row, col, text));
        spans[row] = rf_span_of(text);
    }
    return rf_make_names(reading, spans, rows, false, names);
}

rf_status rf_name_elements(rf_reading *reading) {
    rf_matrix *x = &reading->input->matrix;
    if (rf_is_sparse(x) || (x->rows != 1 && x->cols != 1))
        return rf_refuse("keys are a dense vector, not a %s%" PRId64 " x %" PRId64 " matrix",
                         rf_is_sparse(x) ? "sparse " : "", x->rows, x->cols);
    *x = x->rows == 1 ? rf_transposed(x) : *x;
    return name_rows(reading, NULL, 0, &reading->input->names);
}

/* ---- Matrices -------------------------------------------------------------------------------- */

/* If a sparse matrix is `transposed` already, the file's columns are its rows. */
static rf_status copy_chosen(rf_input *input, const column_selection *chosen, bool transposed) {
    rf_matrix *x = &input->matrix;
    const bool sparse = rf_is_sparse(x);
    RF_SCOPED(rf_free_input_buffers) struct rf_input_buffers to = {0};
    RF_TRY(rf_bytes_allocate(&to.values, sparse ? x->entries : x->rows * chosen->columns,
                             rf_type_size(x->type)));
    RF_TRY(rf_bytes_allocate(&to.columns, sparse ? x->entries : 0, rf_index_size(x->storage)));
    RF_TRY(rf_bytes_allocate(&to.offsets, sparse ? x->rows + 1 : 1, rf_index_size(x->storage)));
    int64_t rows = 0, count = 0;
    rf_set_index(to.offsets.data, x->storage, 0, 0);
    for (int64_t k = 0; transposed && k < chosen->ranges; k++)
        for (int64_t row = range_at(chosen, k).first; row <= range_at(chosen, k).last; row++) {
            count = rf_append_row(rf_walk_row(x, row, 0, x->cols), to.values.data, count,
                                  to.columns.data, x->storage, 0);
            rf_set_index(to.offsets.data, x->storage, ++rows, count);
        }
    for (; !transposed && rows < x->rows; rows++) {
        for (int64_t k = 0, place = 0; k < chosen->ranges; k++) {
            const rf_column_range range = range_at(chosen, k);
            count = rf_append_row(rf_walk_row(x, rows, range.first, range.last + 1), to.values.data,
                                  count, to.columns.data, x->storage, place - range.first);
            place += range.last - range.first + 1;
        }
        if (sparse)
            rf_set_index(to.offsets.data, x->storage, rows + 1, count);
    }
    *x = sparse ? rf_csr(to.values.data, x->type, rows, transposed ? x->cols : chosen->columns,
                         x->storage, to.offsets.data, to.columns.data, count)
                : rf_dense(to.values.data, x->type, rows, chosen->columns);
    rf_bytes_swap(&input->buffers->values, &to.values);
    rf_bytes_swap(&input->buffers->columns, &to.columns);
    rf_bytes_swap(&input->buffers->offsets, &to.offsets);
    return RF_OK;
}

rf_status rf_select_columns(rf_reading *reading) {
    rf_matrix *x = &reading->input->matrix;
    const bool transpose = reading->options.transpose, transposed = transpose && rf_is_sparse(x);
    RF_LOCAL_BYTES list = {0};
    column_selection chosen = {.list = &list};
    RF_TRY(choose(&reading->options, transposed ? x->rows : x->cols, &chosen));
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        if (chosen.singled[n] >= 0)
            RF_TRY(
                name_rows(reading, chosen.flags[n], chosen.singled[n], &reading->input->asides[n]));
    if (chosen.singled[RF_MOST_ASIDES] >= 0 && !transpose)
        RF_TRY(name_rows(reading, NULL, chosen.singled[RF_MOST_ASIDES], &reading->input->names));
    if (rf_is_sparse(x) || (chosen.ranges > 1 && x->rows > 0))
        return copy_chosen(reading->input, &chosen, transposed);
    /* One range of a dense matrix is a view. */
    x->data = x->rows ? rf_element_address(x, 0, range_at(&chosen, 0).first) : x->data;
    x->cols = chosen.columns;
    return RF_OK;
}
