/* NumPy's .npy: a magic string, a version, a Python dictionary as text, then the elements. */
#include <stdio.h>

#include "io/array.h"
#include "io/write.h"

enum { MAGIC_SIZE = 6, HEADER_LIMIT = 1 << 20 };
static const char magic[] = "\x93NUMPY";

/* ---- Reading --------------------------------------------------------------------------------- */

static void skip_space(rf_span *rest) {
    while (rest->start < rest->end && (rf_is_blank(*rest->start) || *rest->start == '\n'))
        rest->start++;
}

/* Steps over `word` if it comes next. */
static bool take(rf_span *rest, const char *word) {
    skip_space(rest);
    const bool found = rf_starts_with(*rest, word);
    rest->start += found ? strlen(word) : 0;
    return found;
}

static bool take_string(rf_span *rest, rf_span *string) {
    if (!take(rest, "'") && !take(rest, "\""))
        return false;
    const char *end = memchr(rest->start, rest->start[-1], (size_t)(rest->end - rest->start));
    if (!end)
        return false;
    *string = (rf_span){rest->start, end};
    rest->start = end + 1;
    return true;
}

static bool take_shape(rf_span *rest, rf_stored_array *array) {
    if (!take(rest, "("))
        return false;
    for (array->axes = 0; !take(rest, ")"); array->axes++) {
        const char *end = array->axes < RF_MOST_STORED_AXES
                              ? rf_scan_count(rest->start, rest->end, &array->shape[array->axes])
                              : NULL;
        if (!end)
            return false;
        rest->start = end;
        (void)take(rest, "L"); /* Python 2's long integers */
        (void)take(rest, ",");
    }
    return true;
}

static rf_status parse_type(rf_span name, bool allow_text, rf_scalar *scalar) {
    rf_span rest = name;
    scalar->big_endian = take(&rest, ">");
    (void)(take(&rest, "<") || take(&rest, "|") || take(&rest, "="));
    int64_t size = 0;
    if (rest.start < rest.end) {
        scalar->kind = *rest.start++;
        if (rf_scan_count(rest.start, rest.end, &size) != rest.end || size > RF_NUMBER_ROOM)
            size = 0;
    }
    scalar->size = (int)size * (scalar->kind == 'U' ? 4 : 1);
    const char kind = scalar->kind;
    const bool word = size == 1 || size == 2 || size == 4 || size == 8;
    if (((kind == 'i' || kind == 'u') && word) || (kind == 'b' && size == 1) ||
        (kind == 'f' && ((word && size > 1) || size == sizeof(long double))) ||
        ((kind == 'S' || kind == 'U') && size && allow_text))
        return RF_OK;
    if (kind == 'O')
        return rf_refuse("it holds pickled Python objects, which are never loaded; save an array "
                         "of numbers");
    return rf_refuse("its type is %s%s; only real, integer and boolean arrays can be read",
                     rf_quote(name).text, kind == 'c' ? " (complex)" : "");
}

static rf_status parse_header(rf_span header, bool allow_text, rf_stored_array *array,
                              bool *fortran) {
    rf_span rest = header, key, type = {0};
    bool has_shape = false, has_order = false, sound = take(&rest, "{");
    while (sound && !take(&rest, "}")) {
        sound = take_string(&rest, &key) && take(&rest, ":");
        if (sound && rf_spells(key, "descr")) {
            if (take(&rest, "["))
                return rf_refuse("it is a structured array; save its fields as a plain array");
            sound = take_string(&rest, &type);
        } else if (sound && rf_spells(key, "fortran_order")) {
            *fortran = take(&rest, "True");
            sound = has_order = *fortran || take(&rest, "False");
        } else {
            sound = has_shape = sound && rf_spells(key, "shape") && take_shape(&rest, array);
        }
        (void)take(&rest, ",");
    }
    if (!sound || !type.start || !has_shape || !has_order)
        return rf_refuse("the .npy header is not valid: %s", rf_quote(rf_trim_span(header)).text);
    return parse_type(type, allow_text, &array->scalar);
}

/* Sets the strides and the count. The size must fit even with its empty axes left out. */
static rf_status lay_out(rf_stored_array *array, bool fortran) {
    int64_t stride = array->scalar.size;
    array->count = 1;
    for (int k = 0; k < array->axes; k++) {
        const int axis = fortran ? k : array->axes - 1 - k;
        array->stride[axis] = stride;
        if (__builtin_mul_overflow(stride, rf_max(array->shape[axis], 1), &stride))
            return rf_refuse("the header promises a shape too large for any file");
        array->count *= array->shape[axis];
    }
    return RF_OK;
}

static rf_status find_header(rf_source *source, size_t *start, size_t *end) {
    const rf_bytes *bytes = &source->bytes;
    RF_TRY(rf_source_fill(source, MAGIC_SIZE + 6));
    if (!rf_source_starts_with(source, magic))
        return rf_refuse("it does not start as a .npy file does");
    if (bytes->size < MAGIC_SIZE + 6)
        return rf_refuse("the .npy header is cut short");
    const int version = (unsigned char)bytes->data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return rf_refuse(".npy version %d is not known; 1 to 3 are", version);
    const size_t length_size = version == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, bytes->data + MAGIC_SIZE + 2, length_size);
    if (length > HEADER_LIMIT)
        return rf_refuse("the .npy header of %" PRIu32 " bytes is past the limit of 1 MiB", length);
    *start = MAGIC_SIZE + 2 + length_size;
    *end = *start + length;
    RF_TRY(rf_source_fill(source, *end));
    return bytes->size < *end ? rf_refuse("the .npy header is cut short") : RF_OK;
}

rf_status rf_parse_npy(rf_source *source, bool allow_text, rf_stored_array *array) {
    const rf_bytes *bytes = &source->bytes;
    size_t start, end;
    bool fortran = false;
    *array = (rf_stored_array){0};
    RF_TRY(find_header(source, &start, &end));
    RF_TRY(parse_header((rf_span){bytes->data + start, bytes->data + end}, allow_text, array,
                        &fortran));
    RF_TRY(lay_out(array, fortran));
    const size_t promised = (size_t)(array->count * array->scalar.size);
    RF_TRY(rf_source_fill(source, end + promised + 1));
    if (bytes->size - end < promised)
        return rf_refuse("it is cut short: the header promises %zu bytes of data, but %zu follow",
                         promised, bytes->size - end);
    RF_TRY(rf_source_verify(source)); /* damage often makes a stream longer */
    if (bytes->size - end > promised)
        return rf_refuse("more bytes follow the array's %zu%s", promised,
                         bytes->data[end + promised] == magic[0]
                             ? ": several arrays were saved to it; join them, or save them as .npz"
                             : ", so its header is wrong or something was appended");
    array->data = bytes->data + end;
    return RF_OK;
}

rf_status rf_read_npy(rf_reading *reading) {
    rf_stored_array array;
    rf_bytes *bytes = &reading->source.bytes;
    RF_TRY(rf_parse_npy(&reading->source, false, &array));
    return rf_adopt_array(reading, &array, bytes);
}

/* ---- Writing --------------------------------------------------------------------------------- */

void rf_npy_header(char header[RF_NPY_HEADER_SIZE], const char *type, int axes, int64_t rows,
                   int64_t cols) {
    enum { PREFIX = MAGIC_SIZE + 4 };
    char shape[2 * RF_NUMBER_ROOM] = "";
    if (axes == 1)
        (void)snprintf(shape, sizeof shape, "%" PRId64 ",", rows);
    if (axes == 2)
        (void)snprintf(shape, sizeof shape, "%" PRId64 ", %" PRId64, rows, cols);
    const char version_and_length[4] = {1, 0, RF_NPY_HEADER_SIZE - PREFIX, 0};
    memcpy(mempcpy(header, magic, MAGIC_SIZE), version_and_length, sizeof version_and_length);
    const int end =
        PREFIX + snprintf(header + PREFIX, RF_NPY_HEADER_SIZE - PREFIX,
                          "{'descr': '%.9s', 'fortran_order': False, 'shape': (%.42s), }", type,
                          shape);
    memset(header + end, ' ', (size_t)(RF_NPY_HEADER_SIZE - end));
    header[RF_NPY_HEADER_SIZE - 1] = '\n';
}

static rf_status begin_npy(rf_output *output) {
    const rf_write_options *result = &output->options;
    char header[RF_NPY_HEADER_SIZE];
    RF_TRY(rf_need_room(
        output, rf_least_numbers(output) * (double)rf_type_size(rf_npy_stored(result->type)), 0));
    rf_npy_header(header, rf_npy_type(result->type), (int)rf_min(result->form - RF_FORM_SCALAR, 2),
                  result->rows, result->cols);
    return rf_file_write(&output->file, header, sizeof header);
}

void rf_npy_copy(void *to, const void *values, rf_type type, int64_t stride, int64_t count) {
    const int64_t size = rf_type_size(type);
    for (int64_t k = 0; k < count; k++)
        if (rf_npy_stored(type) == type)
            memcpy((char *)to + k * size, (const char *)values + k * stride * size, (size_t)size);
        else
            rf_store(to, rf_npy_stored(type), k, rf_load(values, type, k * stride));
}

static rf_status write_npy(rf_output *output, const void *values, int64_t count) {
    const rf_type type = output->options.type, stored = rf_npy_stored(type);
    if (stored != type) {
        RF_TRY(rf_bytes_allocate(&output->kept[0], count, rf_type_size(stored)));
        rf_npy_copy(output->kept[0].data, values, type, 1, count);
        values = output->kept[0].data;
    }
    return rf_file_write(&output->file, values, (size_t)(count * rf_type_size(stored)));
}

const rf_writer rf_npy_writer = {.begin = begin_npy, .values = write_npy};
