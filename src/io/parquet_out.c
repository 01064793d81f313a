/* A table, or a result by key, as Parquet. It streams to the helper, which writes the file;
 * helper/parquet_out.py lists the messages. */
#include "io/write.h"

static rf_status send_data(rf_output *output, const void *data, int64_t size) {
    return rf_helper_send(&output->helper, RF_TAG_DATA, data, (size_t)size);
}

/* NULL is the empty list. */
static rf_status send_names(rf_output *output, const rf_names *names) {
    RF_LOCAL_BYTES list = {0};
    for (int64_t k = 0; names && k < names->count; k++)
        RF_TRY(rf_add_string(&list, names->name[k]));
    return send_data(output, list.data, (int64_t)list.size);
}

static rf_status send_labels(rf_output *output) {
    const rf_columns *columns = &output->columns;
    RF_LOCAL_BYTES list = {0};
    char room[RF_NUMBER_ROOM];
    for (int c = 0; c < columns->indices + columns->has_values; c++)
        RF_TRY(rf_add_string(&list, columns->name[c]));
    for (int64_t c = -1; output->options.form == RF_FORM_KEYED && c < output->options.cols; c++)
        RF_TRY(rf_add_string(&list, rf_keyed_label(output, c, room)));
    return send_data(output, list.data, (int64_t)list.size);
}

static rf_status await_helper(rf_output *output) {
    RF_LOCAL_BYTES content = {0};
    return rf_helper_receive(&output->helper, &(rf_tag){0}, &content);
}

/* The helper answers once it has its library, so that a lack of it shows before the work. */
static rf_status begin_parquet(rf_output *output) {
    const rf_write_options *result = &output->options;
    const bool keyed = result->form == RF_FORM_KEYED;
    const bool whole_keys = keyed && rf_are_numbers(result->i_names, true);
    RF_LOCAL_BYTES settings = {0};
    RF_TRY(rf_add_setting(&settings, "write", keyed ? "keyed" : "table"));
    RF_TRY(rf_add_setting(&settings, "threads", rf_format("%d", result->threads).text));
    RF_TRY(rf_add_setting(&settings, "type", rf_npy_type(result->type)));
    RF_TRY(rf_add_setting(&settings, "whole keys", whole_keys ? "" : NULL));
    RF_TRY(
        rf_helper_start(&output->helper, "Parquet files", &settings, fileno(output->file.stream)));
    RF_TRY(await_helper(output));
    RF_TRY(send_labels(output));
    if (keyed)
        return send_names(output, result->i_names);
    RF_TRY(send_names(output, rf_names_for(output, 0)));
    return send_names(output, rf_names_for(output, 1));
}

static rf_status send_values(rf_output *output, const void *values, int64_t count) {
    const rf_type type = output->options.type, stored = rf_npy_stored(type);
    RF_LOCAL_BYTES widened = {0};
    if (stored != type) {
        RF_TRY(rf_bytes_allocate(&widened, count, rf_type_size(stored)));
        rf_npy_copy(widened.data, values, type, 1, count);
    }
    return send_data(output, stored == type ? values : widened.data, count * rf_type_size(stored));
}

static rf_status send_lines(rf_output *output, const rf_lines *lines) {
    RF_LOCAL_BYTES shown = {0};
    RF_TRY(rf_bytes_allocate(&shown, lines->count, sizeof(int64_t)));
    for (int c = 0; c < output->columns.indices; c++) {
        for (int64_t line = 0; line < lines->count; line++)
            ((int64_t *)shown.data)[line] = rf_id_for(output, c, lines->indices[c][line]);
        RF_TRY(send_data(output, shown.data, (int64_t)shown.size));
    }
    if (output->columns.has_values)
        RF_TRY(send_values(output, lines->values, lines->count));
    for (int c = 0; c < RF_NAME_COLUMNS; c++)
        if (rf_names_for(output, c))
            RF_TRY(send_data(output, lines->indices[c], (int64_t)shown.size));
    return RF_OK;
}

static rf_status end_parquet(rf_output *output) {
    RF_TRY(rf_helper_send(&output->helper, RF_TAG_DONE, NULL, 0));
    return await_helper(output);
}

const rf_writer rf_parquet_writer = {.has_names = true,
                                     .begin = begin_parquet,
                                     .values = send_values,
                                     .lines = send_lines,
                                     .end = end_parquet};
