/* An array as a safetensors file with one tensor, `data`. */
#include "io/safetensors.h"
#include "io/write.h"

rf_sentence rf_dtype_of(rf_type type) {
    static const char *const KINDS[] = {
        [RF_FLOATING] = "F", [RF_SIGNED] = "I", [RF_UNSIGNED] = "U"};
    return rf_format("%s%d", type == RF_BF16 ? "BF" : KINDS[rf_type_kind(type)],
                     8 * (int)rf_type_size(type));
}

static rf_status begin_tensor(rf_output *output) {
    const rf_write_options *result = &output->options;
    const double size = rf_least_numbers(output) * (double)rf_type_size(result->type);
    RF_TRY(rf_need_room(output, size, 0));
    rf_sentence shape = {0};
    if (result->form >= RF_FORM_VECTOR)
        rf_add_clause(&shape, ",", "%" PRId64, result->rows);
    if (result->form >= RF_FORM_MATRIX)
        rf_add_clause(&shape, ",", "%" PRId64, result->cols);
    /* The length takes in as many of the last blanks as align the data. */
    const rf_sentence header =
        rf_format("{\"data\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[0,%.0f]}}%7s",
                  rf_dtype_of(result->type).text, shape.text, size, "");
    const uint64_t length = strlen(header.text) / 8 * 8;
    RF_TRY(rf_file_write(&output->file, &length, sizeof length));
    return rf_file_write(&output->file, header.text, length);
}

static rf_status write_tensor(rf_output *output, const void *values, int64_t count) {
    return rf_file_write(&output->file, values,
                         (size_t)(count * rf_type_size(output->options.type)));
}

const rf_writer rf_safetensors_writer = {.begin = begin_tensor, .values = write_tensor};
