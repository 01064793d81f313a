/* .fbin and its kin, from the big-ann benchmarks: the rows and columns as two uint32, then the
 * elements in row-major order. */
#include "io/array.h"

rf_status rf_read_fbin(rf_reading *reading, const char *type) {
    const rf_scalar scalar = rf_scalar_named(type);
    rf_bytes *bytes = &reading->source.bytes;
    uint32_t shape[2];
    if (bytes->size < sizeof shape)
        return rf_refuse("it is cut short before the end of its shape");
    memcpy(shape, bytes->data, sizeof shape);
    const int64_t rows = shape[0], cols = shape[1], row_size = cols * scalar.size;
    if (cols == 0)
        return rf_refuse("its header gives rows of length 0");
    RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
    const int64_t size = (int64_t)(bytes->size - sizeof shape);
    if (size / row_size < rows)
        return rf_refuse("it is cut short in row %" PRId64 ": its header promises %" PRId64
                         " x %" PRId64 " of %s",
                         size / row_size, rows, cols, type);
    if (size > rows * row_size)
        return rf_refuse("%" PRId64 " bytes are left over after its %" PRId64 " x %" PRId64
                         " of %s",
                         size - rows * row_size, rows, cols, type);
    const rf_stored_array array =
        rf_array_of_rows(scalar, bytes->data + sizeof shape, rows, cols, row_size);
    return rf_adopt_array(reading, &array, bytes);
}
