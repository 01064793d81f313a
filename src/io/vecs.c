/* .fvecs, .ivecs and .bvecs: each row is its length as an int32, then its f32, i32 or u8 values. */
#include "io/array.h"
#include "io/write.h"

/* ---- Reading --------------------------------------------------------------------------------- */

enum {
    /* In a larger file only some rows' lengths are compared, so that it need not all be read. A row
     * of another length would shift every later one, so it still shows. */
    CHECKED_IN_FULL = 64 << 20,
    CHECKED_ROWS = 16
};

static int32_t length_at(const char *row) {
    int32_t length;
    memcpy(&length, row, sizeof length);
    return length;
}

/* The first of every `step`th row, counted from the last, whose length differs; or -1. */
static int64_t find_odd_row(const char *data, int64_t rows, int64_t row_size, int64_t step) {
    for (int64_t row = (rows - 1) % step; row < rows; row += step)
        if (length_at(data + row * row_size) != length_at(data))
            return row;
    return -1;
}

rf_status rf_read_vecs(rf_reading *reading, const char *type) {
    const rf_scalar scalar = rf_scalar_named(type);
    rf_bytes *bytes = &reading->source.bytes;
    if (bytes->size < sizeof(int32_t))
        return rf_refuse("it is cut short before the first row's length");
    const int64_t cols = length_at(bytes->data), prefix = sizeof(int32_t);
    if (cols <= 0)
        return rf_refuse("the first row's length is %" PRId64, cols);
    RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
    const int64_t size = (int64_t)bytes->size, row_size = prefix + cols * scalar.size;
    const int64_t rows = size / row_size, started = (size - prefix) / row_size + 1;
    const int64_t step = size > CHECKED_IN_FULL ? rf_divide_up(started, CHECKED_ROWS) : 1;
    if (find_odd_row(bytes->data, started, row_size, step) >= 0) {
        const int64_t row = find_odd_row(bytes->data, started, row_size, 1);
        return rf_refuse("row %" PRId64 " has length %" PRId32 ", but row 0 has length %" PRId64,
                         row, length_at(bytes->data + row * row_size), cols);
    }
    if (size % row_size)
        return rf_refuse("it is cut short: row %" PRId64 " promises %" PRId64 " values in %" PRId64
                         " bytes, but has %" PRId64,
                         rows, cols, row_size, size % row_size);
    const rf_stored_array array =
        rf_array_of_rows(scalar, bytes->data + prefix, rows, cols, row_size);
    return rf_adopt_array(reading, &array, bytes);
}

/* ---- Writing --------------------------------------------------------------------------------- */

static rf_status begin_vecs(rf_output *output) {
    if (output->options.k > INT32_MAX)
        return rf_fail(RF_ERROR_ARGUMENT, "a row holds at most %d neighbours; use .csv or .npz",
                       INT32_MAX);
    const double row_size = (double)(1 + output->options.k) * sizeof(int32_t);
    return rf_need_room(output, (double)output->options.queries * row_size, 0);
}

static rf_status begin_ivecs(rf_output *output) {
    if (output->options.cols - 1 > INT32_MAX)
        return rf_fail(RF_ERROR_ARGUMENT, "it holds no index past %d; use .csv or .npz", INT32_MAX);
    return begin_vecs(output);
}

/* Rounding an f64 result again could give other bits than rounding the exact value once. */
static rf_status narrow(double value, float *narrowed) {
    rf_store(narrowed, RF_F32, 0, value);
    if (*narrowed == value || rf_is_nan(value))
        return RF_OK;
    return rf_fail(RF_ERROR_ARGUMENT,
                   "it holds f32, and the f64 result %.17g is none; give --dtype f32 to convert "
                   "the inputs, or use .npz",
                   value);
}

static rf_status write_vecs(rf_output *output, int64_t count, int64_t width, const int64_t *indices,
                            const void *values) {
    const bool of_values = output->writer == &rf_fvecs_writer;
    const int32_t k = (int32_t)output->options.k;
    for (int64_t row = 0; row < count; row++) {
        RF_TRY(rf_file_write(&output->file, &k, sizeof k));
        for (int64_t place = 0, at = row * width; place < k; place++, at++) {
            union {
                int32_t index;
                float value;
            } item = {place < width ? (int32_t)rf_id_for(output, 1, indices[at]) : -1};
            if (of_values)
                RF_TRY(narrow(place < width ? rf_load(values, output->options.type, at) : rf_nan(),
                              &item.value));
            RF_TRY(rf_file_write(&output->file, &item, sizeof item));
        }
    }
    return RF_OK;
}

/* A 1-D array is one row. */
static int64_t row_length(const rf_write_options *result) {
    return result->form == RF_FORM_VECTOR ? result->rows : result->cols;
}

static rf_status begin_fvecs(rf_output *output) {
    const rf_write_options *result = &output->options;
    const int64_t length = row_length(result);
    if (!rf_is_array(result->form))
        return begin_vecs(output);
    if (rf_result_type_of(result->type) != RF_F32)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "it holds f32, and the result is %s; give --dtype f32 to convert the "
                       "inputs, or use .npy",
                       result->type == RF_F64 ? "f64" : "i64");
    if (length < 1 || length > INT32_MAX)
        return rf_fail(RF_ERROR_ARGUMENT, "a row holds 1 to %d values, not %" PRId64 "; use .npy",
                       INT32_MAX, length);
    return rf_need_room(output, rf_least_numbers(output) * (1 + 1 / (double)length) * sizeof(float),
                        0);
}

static rf_status write_rows(rf_output *output, const void *values, int64_t count) {
    enum { RUN = 1024 };
    const int32_t length = (int32_t)row_length(&output->options);
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t col = (output->written + done) % length;
        float widened[RUN];
        run = rf_min(rf_min(length - col, count - done), RUN);
        for (int64_t k = 0; k < run; k++)
            rf_store(widened, RF_F32, k, rf_load(values, output->options.type, done + k));
        RF_TRY(rf_file_write(&output->file, &length, col ? 0 : sizeof length));
        RF_TRY(rf_file_write(&output->file, widened, (size_t)run * sizeof *widened));
    }
    return RF_OK;
}

const rf_writer rf_ivecs_writer = {.begin = begin_ivecs, .neighbours = write_vecs};
const rf_writer rf_fvecs_writer = {
    .begin = begin_fvecs, .values = write_rows, .neighbours = write_vecs};
