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

/* ---- Row names, as NumPy's strings: UTF-32, padded with zeros to the longest ---- */

static const char *name_at(const rf_output *output, int column, int64_t line) {
    return rf_names_for(output, column)->name[((const int64_t *)output->kept[column].data)[line]];
}

static int64_t longest_name(const rf_output *output, int column) {
    int64_t longest = 1;
    for (int64_t line = 0; line < output->written; line++) {
        int64_t characters = 0;
        for (const char *at = name_at(output, column, line); *at; at++)
            characters += (*at & 0xc0) != 0x80;
        longest = rf_max(longest, characters);
    }
    return longest;
}

static rf_status widen_names(const rf_output *output, int column, int64_t width, rf_bytes *wide) {
    RF_TRY(rf_bytes_allocate(wide, output->written, width));
    memset(wide->data, 0, wide->size);
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    if ((intptr_t)converter == -1)
        return rf_refuse("this system cannot convert the names to UTF-32");
    for (int64_t line = 0; line < output->written; line++) {
        char *in = (char *)name_at(output, column, line), *out = wide->data + line * width;
        size_t left = strlen(in), room = (size_t)width;
        (void)iconv(converter, &in, &left, &out, &room); /* they are valid, and fit */
    }
    (void)iconv_close(converter);
    return RF_OK;
}

/* ---- The archive ---- */

/* One array. libzip reads it only when the archive is closed. */
typedef struct member {
    char name[32], header[RF_NPY_HEADER_SIZE];
    const rf_bytes *data;
} member;

typedef struct contents {
    member member[RF_MOST_COLUMNS + RF_NAME_COLUMNS];
    int count;
} contents;

static void list_member(const rf_output *output, contents *all, int column, const char *suffix,
                        const char *type, const rf_bytes *data) {
    member *next = &all->member[all->count++];
    (void)snprintf(next->name, sizeof next->name, "%s%s.npy", output->columns.name[column], suffix);
    rf_npy_header(next->header, type, 1, output->written, 1);
    next->data = data;
}

static rf_status list_members(rf_output *output, contents *all) {
    const rf_columns *columns = &output->columns;
    for (int c = 0; c < columns->indices + columns->has_values; c++)
        list_member(output, all, c, "",
                    c < columns->indices ? "<i8" : rf_npy_type(output->options.type),
                    &output->kept[c]);
    for (int c = 0; c < RF_NAME_COLUMNS; c++) {
        if (!rf_names_for(output, c))
            continue;
        const int64_t longest = longest_name(output, c);
        char type[RF_NUMBER_ROOM];
        (void)snprintf(type, sizeof type, "<U%" PRId64, longest);
        rf_bytes *wide = &output->kept[all->count];
        RF_TRY(widen_names(output, c, longest * (int64_t)sizeof(uint32_t), wide));
        list_member(output, all, c, "_name", type, wide);
    }
    return RF_OK;
}

static bool add_member(zip_t *zip, member *array) {
    const rf_bytes *kept = array->data;
    const zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)array->header, RF_NPY_HEADER_SIZE},
                                           {(zip_uint8_t *)kept->data, kept->size}};
    zip_source_t *source = rf_zip.source_buffer_fragment(zip, parts, kept->size ? 2 : 1, 0);
    const zip_int64_t index = source ? rf_zip.file_add(zip, array->name, source, 0) : -1;
    if (index < 0) {
        rf_zip.source_free(source);
        return false;
    }
    /* A fixed date, so that equal results are equal files. It is the format's first in any zone. */
    const zip_uint16_t first_day = 1 << 5 | 1;
    return rf_zip.set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           rf_zip.file_set_dostime(zip, (zip_uint64_t)index, 0, first_day, 0) == 0;
}

static rf_status write_archive(rf_output *output) {
    contents all = {0};
    RF_TRY(list_members(output, &all));
    sink to = {.file = &output->file};
    zip_error_t error;
    rf_zip.error_init(&error);
    zip_source_t *source = rf_zip.source_function_create(serve, &to, &error);
    zip_t *zip = source ? rf_zip.open_from_source(source, ZIP_CREATE | ZIP_TRUNCATE, &error) : NULL;
    if (!zip) {
        rf_zip.source_free(source);
        return rf_fail(RF_ERROR_MEMORY, "cannot start it: %s", rf_zip.error_strerror(&error));
    }
    bool added = true;
    for (int c = 0; c < all.count && added; c++)
        added = add_member(zip, &all.member[c]);
    if (added && rf_zip.close(zip) == 0)
        return RF_OK;
    if (!to.failed)
        rf_set_message("cannot write it: %s", rf_zip.strerror(zip));
    rf_zip.discard(zip);
    return RF_ERROR_DATA;
}

static rf_status begin_archive(rf_output *output) {
    const rf_columns *columns = &output->columns;
    const int64_t line_size = columns->indices * (int64_t)sizeof(int64_t) +
                              columns->has_values * rf_type_size(output->options.type);
    const double size = (double)output->options.least_lines * (double)line_size;
    return rf_need_room(output, size, size);
}

const rf_writer rf_npz_writer = {.has_names = true,
                                 .load = rf_load_libzip,
                                 .begin = begin_archive,
                                 .lines = rf_keep_lines,
                                 .end = write_archive};
#else
const rf_writer rf_npz_writer = {.load = rf_load_libzip};
#endif
