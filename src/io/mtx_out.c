/* Matrix Market output. An array goes by columns, and a table starts with its length, so both are
 * kept until the end. */
#include "io/write.h"

/* Without `entries` (-1), the array format. */
static rf_status write_header(rf_output *output, int64_t entries) {
    rf_sentence header = rf_format("%%%%MatrixMarket matrix %s %s general\n%" PRId64 " %" PRId64,
                                   entries < 0 ? "array" : "coordinate",
                                   output->options.type == RF_I64 ? "integer" : "real",
                                   output->options.rows, output->options.cols);
    if (entries >= 0)
        rf_add_clause(&header, " ", "%" PRId64, entries);
    rf_add_clause(&header, "", "\n");
    return rf_file_write(&output->file, header.text, strlen(header.text));
}

static char *print_value(char *text, const rf_output *output, double value) {
    text = rf_print_number(text, value, output->options.type);
    *text = '\n';
    return text + 1;
}

static char *print_place(char *text, int64_t row, int64_t col) {
    text = rf_print_integer(text, row + 1);
    *text = ' ';
    text = rf_print_integer(text + 1, col + 1);
    *text = ' ';
    return text + 1;
}

static char *print_columns(const void *subject, int64_t first, int64_t end, char *text) {
    const rf_output *output = subject;
    const rf_write_options *result = &output->options;
    for (int64_t k = first; k < end; k++) {
        const int64_t index = k % result->rows * result->cols + k / result->rows;
        text = rf_print_value(text, output->kept[0].data, result->type, index);
        *text++ = '\n';
    }
    return text;
}

static char *print_lines(const void *subject, int64_t first, int64_t end, char *text) {
    const rf_output *output = subject;
    const rf_bytes *kept = output->kept;
    for (int64_t k = first; k < end; k++) {
        text = print_place(text, rf_id_for(output, 0, ((const int64_t *)kept[0].data)[k]),
                           rf_id_for(output, 1, ((const int64_t *)kept[1].data)[k]));
        text = print_value(text, output, rf_load(kept[2].data, output->options.type, k));
    }
    return text;
}

static char *print_entries(const void *subject, int64_t first, int64_t end, char *text) {
    const rf_output *output = subject;
    const rf_matrix *x = output->sparse;
    int64_t row = rf_row_of_entry(x, first, 0, x->rows);
    for (int64_t k = first; k < end; k++) {
        while (rf_row_start(x, row + 1) <= k)
            row++;
        text = print_place(text, row, rf_entry_column(x, k));
        text = print_value(text, output, rf_load(x->data, x->type, k));
    }
    return text;
}

enum { ENTRY_SIZE = 3 * RF_PRINTED_SIZE };

static rf_status write_sparse(rf_output *output, const rf_matrix *matrix) {
    output->sparse = matrix;
    if (output->written == 0)
        return RF_OK; /* no rows or no columns: it ends as an empty array */
    RF_TRY(write_header(output, matrix->entries));
    return rf_write_printed(output, matrix->entries, ENTRY_SIZE, print_entries, output);
}

static rf_status write_kept(rf_output *output) {
    if (!rf_is_array(output->options.form)) {
        RF_TRY(write_header(output, output->written));
        return rf_write_printed(output, output->written, ENTRY_SIZE, print_lines, output);
    }
    if (output->written && output->sparse)
        return RF_OK;
    RF_TRY(write_header(output, -1));
    return rf_write_printed(output, output->written, RF_PRINTED_SIZE, print_columns, output);
}

static rf_status begin_mtx(rf_output *output) {
    const double numbers = output->options.sparse ? 0 : rf_least_numbers(output);
    return rf_need_room(output, RF_LEAST_PRINTED_SIZE * numbers,
                        numbers * (double)rf_type_size(output->options.type));
}

const rf_writer rf_mtx_writer = {.begin = begin_mtx,
                                 .values = rf_keep_values,
                                 .lines = rf_keep_lines,
                                 .sparse = write_sparse,
                                 .end = write_kept};
