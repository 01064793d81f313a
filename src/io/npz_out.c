/* A table as .npz, through libzip: one .npy file for each column, stored as numpy.savez does. */
#include "io/libzip.h"
#include "io/write.h"

#ifdef RF_HAVE_LIBZIP
#include <errno.h>
#include <unistd.h>

/* libzip's way into the output file. It goes back to fill in each member's checksum. */
typedef struct sink {
    rf_file *file;
    zip_error_t error;
    bool failed; /* with its cause in rf_message() */
} sink;

static zip_int64_t seek(sink *to, zip_int64_t offset, int whence) {
    to->failed = rf_file_flush(to->file) != RF_OK;
    const off_t place = to->failed ? -1 : lseek(to->file->descriptor, offset, whence);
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

static bool add_column(const rf_output *output, zip_t *zip, int column, char *header) {
    const rf_bytes *kept = &output->kept[column];
    rf_npy_header(header,
                  column < output->columns.indices ? "<i8" : rf_npy_type(output->options.type), 1,
                  output->written, 1);
    const zip_buffer_fragment_t parts[] = {{(zip_uint8_t *)header, RF_NPY_HEADER_SIZE},
                                           {(zip_uint8_t *)kept->data, kept->size}};
    zip_source_t *source = rf_zip.source_buffer_fragment(zip, parts, kept->size ? 2 : 1, 0);
    rf_sentence name = {0};
    rf_add_clause(&name, "", "%s.npy", output->columns.name[column]);
    const zip_int64_t index = source ? rf_zip.file_add(zip, name.text, source, 0) : -1;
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
    char headers[RF_MOST_COLUMNS][RF_NPY_HEADER_SIZE];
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
    for (int c = 0; c < output->columns.indices + output->columns.has_values && added; c++)
        added = add_column(output, zip, c, headers[c]);
    if (added && rf_zip.close(zip) == 0)
        return RF_OK;
    if (!to.failed)
        rf_set_message("cannot write it: %s", rf_zip.strerror(zip));
    rf_zip.discard(zip);
    return RF_ERROR_DATA;
}

const rf_writer rf_npz_writer = {
    .load = rf_load_libzip, .lines = rf_keep_lines, .end = write_archive};
#else
const rf_writer rf_npz_writer = {.load = rf_load_libzip};
#endif
