/* A table as .npz, through libzip: one .npy file for each column, stored as numpy.savez does. */
#include "io/libzip.h"
#include "io/write.h"

#ifdef RF_HAVE_LIBZIP
#include <errno.h>
#include <iconv.h>

/* libzip's way into the output file. It goes back to fill in each member's checksum. */
typedef struct sink {
    rf_file *file;
    zip_error_t error;
    bool failed; /* with its cause in rf_message() */
} sink;

static zip_int64_t seek(sink *to, zip_int64_t offset, int whence) {
    to->failed = rf_file_flush(to->file) != RF_OK;
    FILE *stream = to->file->stream;
    const off_t place = to->failed || fseeko(stream, offset, whence) ? -1 : ftello(stream);
    if (place < 0)
        rf_zip.error_set(&to->error, ZIP_ER_SEEK, errno);
    return place;
}

static zip_int64_t serve(void *state, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    sink *to = state;
    const zip_source_args_seek_t *aim = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT: /* there is no archive yet */
        rf_zip.error_set(&to->error, ZIP_ER_READ, ENOENT);
        return -1;
    case ZIP_SOURCE_ERROR:
        return rf_zip.error_to_data(&to->error, data, size);
    case ZIP_SOURCE_WRITE:
        to->failed = rf_file_write(to->file, data, size) != RF_OK;
        return to->failed ? -1 : (zip_int64_t)size;
    case ZIP_SOURCE_SEEK_WRITE:
        return seek(to, aim->offset, aim->whence) < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL_WRITE:
        return seek(to, 0, SEEK_CUR);
    default:
        return 0;
    }
}

/* ---- The arrays ---- */

/* The header of one. libzip reads it, and the data, only when the archive is closed. */
typedef struct member {
    char header[RF_NPY_HEADER_SIZE];
} member;

typedef struct contents {
    zip_t *zip;
    int64_t length, count; /* of each array; of the arrays so far */
    rf_bytes members, labels;
} contents;

static void free_contents(contents *all) {
    rf_bytes_free(&all->members);
    rf_bytes_free(&all->labels);
}

static rf_status refuse_archive(const contents *all) {
    return rf_refuse("cannot write it: %s", rf_zip.strerror(all->zip));
}

static rf_status add_member(contents *all, const char *name, const char *suffix, const char *type,
                            const void *data, size_t size) {
    member *array = (member *)all->members.data + all->count++;
    rf_npy_header(array->header, type, 1, all->length, 1);
    RF_TRY(rf_bytes_reserve(&all->labels, strlen(name) + strlen(suffix) + sizeof ".npy"));
    (void)stpcpy(stpcpy(stpcpy(all->labels.data, name), suffix), ".npy");
    const zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)array->header, RF_NPY_HEADER_SIZE},
                                           {(zip_uint8_t *)data, size}};
    zip_source_t *source = rf_zip.source_buffer_fragment(all->zip, parts, size ? 2 : 1, 0);
    const zip_int64_t index = source ? rf_zip.file_add(all->zip, all->labels.data, source, 0) : -1;
    if (index < 0) {
        rf_zip.source_free(source);
        return rf_refuse("cannot write the column '%.200s': %s", name, rf_zip.strerror(all->zip));
    }
    /* A fixed date, so that equal results are equal files. It is the format's first in any zone. */
    const zip_uint16_t first_day = 1 << 5 | 1;
    if (rf_zip.set_file_compression(all->zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) ||
        rf_zip.file_set_dostime(all->zip, (zip_uint64_t)index, 0, first_day, 0))
        return refuse_archive(all);
    return RF_OK;
}

/* The names of `rows`, or with NULL all of them, as NumPy's strings: UTF-32, padded with zeros to
 * the longest. `wide` gets to hold them. */
static rf_status add_names(contents *all, const char *name, const char *suffix,
                           const rf_names *names, const int64_t *rows, rf_bytes *wide) {
    int64_t longest = 1;
    for (int64_t line = 0; line < all->length; line++) {
        int64_t characters = 0;
        for (const char *at = names->name[rows ? rows[line] : line]; *at; at++)
            characters += (*at & 0xc0) != 0x80;
        longest = rf_max(longest, characters);
    }
    const int64_t width = longest * (int64_t)sizeof(uint32_t);
    RF_TRY(rf_bytes_allocate(wide, all->length, width));
    memset(wide->data, 0, wide->size);
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    if ((intptr_t)converter == -1)
        return rf_refuse("this system cannot convert the names to UTF-32");
    for (int64_t line = 0; line < all->length; line++) {
        char *in = names->name[rows ? rows[line] : line], *out = wide->data + line * width;
        size_t left = strlen(in), room = (size_t)width;
        (void)iconv(converter, &in, &left, &out, &room); /* they are valid, and fit */
    }
    (void)iconv_close(converter);
    char type[RF_NUMBER_ROOM];
    (void)snprintf(type, sizeof type, "<U%" PRId64, longest);
    return add_member(all, name, suffix, type, wide->data, wide->size);
}

static rf_status add_table(rf_output *output, contents *all) {
    const rf_columns *columns = &output->columns;
    all->length = output->written;
    RF_TRY(rf_bytes_allocate(&all->members, RF_MOST_COLUMNS + RF_NAME_COLUMNS, sizeof(member)));
    for (int c = 0; c < columns->indices + columns->has_values; c++)
        RF_TRY(add_member(all, columns->name[c], "",
                          rf_npy_type(c < columns->indices ? RF_I64 : output->options.type),
                          output->kept[c].data, output->kept[c].size));
    for (int c = 0; c < RF_NAME_COLUMNS; c++)
        if (rf_names_for(output, c))
            RF_TRY(add_names(all, columns->name[c], "_name", rf_names_for(output, c),
                             (const int64_t *)output->kept[c].data, &output->kept[all->count]));
    /* The members are read only when the archive is closed. */
    for (int c = 0; c < columns->indices; c++) {
        int64_t *rows = (int64_t *)output->kept[c].data;
        for (int64_t line = 0; line < all->length; line++)
            rows[line] = rf_id_for(output, c, rows[line]);
    }
    return RF_OK;
}

/* Keys that are all integers stay so. */
static rf_status add_keys(const rf_output *output, contents *all, rf_bytes *data) {
    const rf_names *keys = output->options.i_names;
    char room[RF_NUMBER_ROOM];
    const char *label = rf_keyed_label(output, -1, room);
    if (!rf_are_numbers(keys, true))
        return add_names(all, label, "", keys, NULL, data);
    RF_TRY(rf_bytes_allocate(data, keys->count, sizeof(uint64_t)));
    for (int64_t k = 0; k < keys->count; k++)
        (void)rf_scan_integer(keys->name[k], strchr(keys->name[k], 0), true,
                              (uint64_t *)data->data + k);
    return add_member(all, label, "", rf_npy_type(RF_I64), data->data, data->size);
}

static rf_status add_keyed(rf_output *output, contents *all) {
    const rf_write_options *result = &output->options;
    const int64_t size = result->rows * rf_type_size(rf_npy_stored(result->type));
    rf_bytes *rows = &output->kept[0], *columns = &output->kept[1];
    all->length = result->rows;
    RF_TRY(rf_bytes_allocate(&all->members, result->cols + 1, sizeof(member)));
    RF_TRY(rf_bytes_allocate(columns, result->cols, size));
    RF_TRY(add_keys(output, all, &output->kept[2]));
    for (int64_t c = 0; c < result->cols; c++) {
        char room[RF_NUMBER_ROOM], *column = size ? columns->data + c * size : NULL;
        if (column)
            rf_npy_copy(column, rows->data + c * rf_type_size(result->type), result->type,
                        result->cols, result->rows);
        RF_TRY(add_member(all, rf_keyed_label(output, c, room), "", rf_npy_type(result->type),
                          column, (size_t)size));
    }
    return RF_OK;
}

/* ---- The archive ---- */

static rf_status write_archive(rf_output *output) {
    RF_SCOPED(free_contents) contents all = {0};
    sink to = {.file = &output->file};
    zip_error_t error;
    rf_zip.error_init(&error);
    zip_source_t *source = rf_zip.source_function_create(serve, &to, &error);
    all.zip = source ? rf_zip.open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, &error) : NULL;
    if (!all.zip) {
        rf_zip.source_free(source);
        return rf_fail(RF_ERROR_MEMORY, "cannot start it: %s", rf_zip.error_strerror(&error));
    }
    rf_status status =
        output->options.form == RF_FORM_KEYED ? add_keyed(output, &all) : add_table(output, &all);
    if (status == RF_OK && rf_zip.close(all.zip) == 0)
        return RF_OK;
    if (status == RF_OK)
        status = to.failed ? RF_ERROR_DATA : refuse_archive(&all);
    rf_zip.discard(all.zip);
    return status;
}

static rf_status begin_archive(rf_output *output) {
    const rf_columns *columns = &output->columns;
    const int64_t line_size = columns->indices * (int64_t)sizeof(int64_t) +
                              columns->has_values * rf_type_size(output->options.type);
    const double size = rf_is_array(output->options.form)
                            ? rf_least_numbers(output) * (double)rf_type_size(output->options.type)
                            : (double)output->options.least_lines * (double)line_size;
    return rf_need_room(output, size, size);
}

const rf_writer rf_npz_writer = {.has_names = true,
                                 .load = rf_load_libzip,
                                 .begin = begin_archive,
                                 .values = rf_keep_values,
                                 .lines = rf_keep_lines,
                                 .end = write_archive};
#else
const rf_writer rf_npz_writer = {.load = rf_load_libzip};
#endif
