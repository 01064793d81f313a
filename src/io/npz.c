/* NumPy's .npz: a zip archive of .npy files, read through libzip. */
#include "io/array.h"
#include "io/libzip.h"

#ifdef RF_HAVE_LIBZIP

typedef struct archive {
    zip_t *zip;
    size_t size;
} archive;

static rf_status pull_member(rf_source *source, char *into, size_t room, size_t *got) {
    const zip_int64_t count = rf_zip.fread(source->state, into, room);
    if (count < 0)
        return rf_refuse("it is damaged: %s", rf_zip.file_strerror(source->state));
    *got = (size_t)count;
    return RF_OK;
}

/* An array's name is its file's, less the ending. */
static rf_span name_of(const archive *from, int64_t index) {
    const char *name = rf_zip.get_name(from->zip, (zip_uint64_t)index, 0);
    name = name ? name : "";
    return (rf_span){name, name + strlen(name) - (rf_ends_in(name, ".npy") ? strlen(".npy") : 0)};
}

/* Of several with the name, NumPy takes the last. */
static int64_t find_member(const archive *from, const char *wanted) {
    for (int64_t index = rf_zip.get_num_entries(from->zip, 0) - 1; index >= 0; index--) {
        const rf_span name = name_of(from, index);
        if (strcmp(name.start, wanted) == 0 || rf_equals(name, rf_span_of(wanted)))
            return index;
    }
    return -1;
}

static rf_status load_member(const archive *from, int64_t index, bool allow_text,
                             rf_stored_array *array, rf_bytes *bytes) {
    zip_file_t *file = rf_zip.fopen_index(from->zip, (zip_uint64_t)index, 0);
    rf_source source = {.pull = pull_member, .state = file, .compressed = from->size};
    const rf_status status = file ? rf_parse_npy(&source, allow_text, array)
                                  : rf_refuse("%s", rf_zip.strerror(from->zip));
    *bytes = source.bytes;
    if (file)
        (void)rf_zip.fclose(file);
    return status
               ? rf_fail(status, "array %s: %s", rf_quote(name_of(from, index)).text, rf_message())
               : RF_OK;
}

static rf_sentence list_members(const archive *from) {
    enum { LISTED = 6 };
    rf_sentence list = {0};
    const int64_t count = rf_zip.get_num_entries(from->zip, 0);
    for (int64_t index = 0; index < rf_min(count, LISTED); index++)
        rf_add_clause(&list, ", ", "%s", rf_quote(name_of(from, index)).text);
    if (count > LISTED || count == 0)
        rf_add_clause(&list, ", ", "%s", count ? "..." : "none");
    return list;
}

static rf_status read_sparse(rf_reading *reading, const archive *from) {
    rf_member members[RF_SCIPY_MEMBERS] = {0};
    rf_status status = RF_OK;
    for (int m = 0; m < RF_SCIPY_MEMBERS && !status; m++) {
        const int64_t index = find_member(from, rf_scipy_names[m]);
        if (index >= 0)
            status = load_member(from, index, m == RF_SCIPY_FORMAT, &members[m].array,
                                 &members[m].bytes);
    }
    if (!status)
        status = rf_read_scipy(reading, members);
    for (int m = 0; m < RF_SCIPY_MEMBERS; m++)
        rf_bytes_free(&members[m].bytes);
    return status;
}

static rf_status read_archive(rf_reading *reading, const archive *from) {
    int64_t index = 0;
    if (reading->member) {
        index = find_member(from, reading->member);
        if (index < 0)
            return rf_refuse("there is no such array; it holds %s", list_members(from).text);
    } else if (find_member(from, "format") >= 0 && find_member(from, "shape") >= 0 &&
               find_member(from, "data") >= 0) {
        return read_sparse(reading, from);
    } else if (find_member(from, "[Content_Types].xml") >= 0 ||
               find_member(from, "mimetype") >= 0) {
        return rf_refuse("it is a workbook or another office document; save the sheet as CSV");
    } else if (rf_zip.get_num_entries(from->zip, 0) != 1) {
        return rf_refuse("choose one of its arrays (%s) as %s:NAME", list_members(from).text,
                         reading->name);
    }
    rf_stored_array array;
    RF_LOCAL_BYTES bytes = {0};
    RF_TRY(load_member(from, index, false, &array, &bytes));
    return rf_adopt_array(reading, &array, &bytes);
}

/* libzip reads the last archive in a file, and passes over whatever stands before or after it. The
 * record that ends an archive says where its directory is, and that where its first member is. */
static rf_status refuse_other_bytes(const rf_bytes *bytes) {
    enum { END_SIZE = 22, DIRECTORY_PLACE = 16, ENTRY_SIZE = 46, MEMBER_PLACE = 42 };
    const char *data = bytes->data, *stop = data + bytes->size, *end = stop - END_SIZE;
    uint16_t comment;
    uint32_t directory, member = 0;
    while (end > data && memcmp(end, "PK\5\6", 4) != 0)
        end--;
    memcpy(&comment, end + END_SIZE - sizeof comment, sizeof comment);
    memcpy(&directory, end + DIRECTORY_PLACE, sizeof directory);
    if (end + END_SIZE + comment != stop)
        return rf_refuse("more bytes follow the .npz archive");
    if (directory == UINT32_MAX || directory + (size_t)ENTRY_SIZE > (size_t)(end - data))
        return RF_OK; /* it is past 4 GiB, or empty */
    memcpy(&member, data + directory + MEMBER_PLACE, sizeof member);
    if (member != 0 ||
        memmem(data + directory, (size_t)(end - data) - directory, "PK\5\6\0\0\0\0", 8))
        return rf_refuse("several archives were saved to it; save all the arrays in one call");
    return RF_OK;
}

rf_status rf_read_npz(rf_reading *reading) {
    RF_TRY(rf_load_libzip());
    RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
    const rf_bytes *bytes = &reading->source.bytes;
    const size_t outer = reading->source.compressed;
    zip_error_t error;
    rf_zip.error_init(&error);
    zip_source_t *buffer = rf_zip.source_buffer_create(bytes->data, bytes->size, 0, &error);
    const archive from = {buffer ? rf_zip.open_from_source(buffer, ZIP_RDONLY, &error) : NULL,
                          outer ? outer : bytes->size};
    rf_status status;
    if (from.zip) {
        status = refuse_other_bytes(bytes);
        if (!status)
            status = read_archive(reading, &from);
        rf_zip.discard(from.zip);
    } else {
        status = rf_refuse("the .npz archive is cut short or damaged: %s",
                           rf_zip.error_strerror(&error));
        rf_zip.source_free(buffer);
    }
    rf_zip.error_fini(&error);
    return status;
}
#else
rf_status rf_read_npz(rf_reading *reading) {
    (void)reading;
    return rf_load_libzip();
}
#endif
