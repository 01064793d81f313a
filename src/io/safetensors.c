/* Reading a safetensors file: one tensor of it, or the base that it holds. */
#include "io/safetensors.h"

#include <ctype.h>

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100000000 /* the format's own limit */ };

bool rf_starts_as_safetensors(const rf_source *source) {
    return source->bytes.size >= LENGTH_BYTES + 2 &&
           memcmp(source->bytes.data + LENGTH_BYTES / 2, "\0\0\0\0{\"", LENGTH_BYTES / 2 + 2) == 0;
}

#ifdef RF_HAVE_SAFETENSORS
rf_status rf_need_safetensors(void) {
    return RF_OK;
}

static rf_scalar scalar_of(const char *dtype) {
    rf_sentence name = rf_format("%s", dtype);
    for (char *letter = name.text; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return strcmp(dtype, "BOOL") == 0 ? (rf_scalar){'b', 1, false} : rf_scalar_named(name.text);
}

/* Sets the shape, strides and count of a row-major array, and gives its bytes. -1 if they are no
 * sizes, or would overflow with any zeros left out. */
static int64_t lay_out(const json_t *shape, rf_stored_array *array) {
    if (!json_is_array(shape) || json_array_size(shape) > RF_MOST_STORED_AXES)
        return -1;
    int64_t span = array->scalar.size;
    array->axes = (int)json_array_size(shape);
    array->count = 1;
    for (int axis = array->axes - 1; axis >= 0; axis--) {
        const json_t *length = json_array_get(shape, (size_t)axis);
        array->shape[axis] = json_integer_value(length);
        array->stride[axis] = span;
        if (!json_is_integer(length) || array->shape[axis] < 0 ||
            __builtin_mul_overflow(span, rf_max(array->shape[axis], 1), &span))
            return -1;
        array->count *= array->shape[axis];
    }
    return array->count * array->scalar.size;
}

rf_status rf_find_tensor(const rf_safetensors *file, const char *name, rf_stored_array *array,
                         const char **dtype) {
    const rf_excerpt shown = rf_quote(rf_span_of(name));
    json_t *entry = json_object_get(file->header, name), *shape;
    json_int_t begin, end;
    if (!entry || json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", dtype, "shape", &shape,
                              "data_offsets", &begin, &end))
        return rf_refuse("its header does not describe a tensor %s", shown.text);
    *array = (rf_stored_array){.scalar = scalar_of(*dtype)};
    if (!array->scalar.size)
        return rf_refuse("the tensor %s has the type %s, which cannot be read", shown.text,
                         rf_quote(rf_span_of(*dtype)).text);
    if (begin < 0 || end < begin || lay_out(shape, array) != end - begin)
        return rf_refuse("it is damaged: the place of %s does not fit its shape", shown.text);
    if (end > file->size)
        return rf_refuse("it is cut short: %s ends at byte %lld of the data, which has %" PRId64,
                         shown.text, end, file->size);
    array->data = file->data + begin;
    return RF_OK;
}

/* Gives the tensors' names, and how many there are. */
static rf_status survey(const rf_safetensors *file, rf_sentence *names, const char **last,
                        int64_t *count) {
    const char *name;
    json_t *entry;
    int64_t end = 0;
    json_object_foreach(file->header, name, entry) {
        if (strcmp(name, RF_METADATA) == 0)
            continue;
        rf_add_clause(names, ", ", "%s", rf_quote(rf_span_of(name)).text);
        end = rf_max(end,
                     json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 1)));
        *last = name;
        ++*count;
    }
    if (end != file->size)
        return rf_refuse("it is %s: its tensors take %" PRId64 " bytes, but it has %" PRId64,
                         end > file->size ? "cut short" : "damaged, or something was appended", end,
                         file->size);
    return RF_OK;
}

static rf_status read_content(rf_reading *reading, const rf_safetensors *file) {
    rf_sentence names = {0};
    const char *name = NULL, *dtype;
    int64_t count = 0;
    RF_TRY(survey(file, &names, &name, &count));
    if (rf_holds_base(file) && !reading->member)
        return rf_read_base(reading, file);
    if (count == 0)
        return rf_refuse("it holds no tensor");
    if (reading->member ? !json_object_get(file->header, reading->member) : count > 1)
        return rf_refuse("choose one of its tensors, as FILE.safetensors:NAME: %s", names.text);
    rf_stored_array array;
    RF_TRY(rf_find_tensor(file, reading->member ? reading->member : name, &array, &dtype));
    return rf_adopt_array(reading, &array, &reading->source.bytes);
}

rf_status rf_read_safetensors(rf_reading *reading) {
    const rf_bytes *bytes = &reading->source.bytes;
    uint64_t length = 0;
    memcpy(&length, bytes->data, (size_t)rf_min((int64_t)bytes->size, LENGTH_BYTES));
    if (length <= LONGEST_HEADER)
        RF_TRY(rf_source_fill(&reading->source, LENGTH_BYTES + length));
    if (length > LONGEST_HEADER || LENGTH_BYTES + length > bytes->size)
        return rf_refuse("it is not a safetensors file, or is cut short in its header");
    json_error_t error;
    json_auto_t *header =
        json_loadb(bytes->data + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return rf_refuse("it is damaged: its header is not JSON at byte %d",
                         LENGTH_BYTES + error.position);
    RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
    const int64_t start = LENGTH_BYTES + (int64_t)length;
    return read_content(
        reading, &(rf_safetensors){header, bytes->data + start, (int64_t)bytes->size - start});
}
#else
rf_status rf_need_safetensors(void) {
    return rf_lacks("read or write safetensors files", "Jansson and zlib",
                    "libjansson-dev and zlib1g-dev");
}

rf_status rf_read_safetensors(rf_reading *reading) {
    (void)reading;
    return rf_need_safetensors();
}
#endif
