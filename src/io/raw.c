/* Raw binary: a buffer as fwrite left it, with the type and shape given by the user. */
#include "io/array.h"

rf_status rf_read_raw(rf_reading *reading) {
    const rf_read_options *options = &reading->options;
    const rf_scalar scalar = rf_scalar_named(options->raw);
    rf_bytes *bytes = &reading->source.bytes;
    int64_t rows = options->rows, cols = options->cols, row_size, size;
    if (options->has_shape) {
        if (__builtin_mul_overflow(cols, scalar.size, &row_size) ||
            __builtin_mul_overflow(rows, row_size, &size))
            return rf_refuse("--shape %" PRId64 "x%" PRId64 " is too large for any file", rows,
                             cols);
        RF_TRY(rf_source_fill(&reading->source, (size_t)size + 1));
        if (bytes->size != (size_t)size)
            return rf_refuse("--raw %s --shape %" PRId64 "x%" PRId64 " needs %" PRId64
                             " bytes, but it holds %s%zu",
                             options->raw, rows, cols, size,
                             reading->source.pull ? "at least " : "", bytes->size);
    } else {
        RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
        row_size = (int64_t)bytes->size;
        if (row_size % scalar.size)
            return rf_refuse("its %zu bytes are not a whole number of %s values", bytes->size,
                             options->raw);
        rows = 1;
        cols = row_size / scalar.size;
    }
    reading->input->format = RF_RAW_FILE;
    const rf_stored_array array = rf_array_of_rows(scalar, bytes->data, rows, cols, row_size);
    return rf_adopt_array(reading, &array, bytes);
}
