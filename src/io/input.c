/* Opening an input, telling its format, and what follows for every format. */
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/libzip.h"
#include "io/safetensors.h"

const char *rf_io_libraries(void) {
    static rf_sentence list;
    list = (rf_sentence){0};
#ifdef RF_HAVE_ZLIB
    rf_add_clause(&list, " ", "zlib");
#endif
    if (rf_load_libzip() == RF_OK)
        rf_add_clause(&list, " ", "libzip");
#ifdef RF_HAVE_LIBPNG
    rf_add_clause(&list, " ", "libpng");
#endif
#ifdef RF_HAVE_JANSSON
    rf_add_clause(&list, " ", "jansson");
#endif
    return list.text[0] ? list.text : "none";
}

rf_status rf_check_read_options(const rf_read_options *options) {
    if (options->raw && !rf_scalar_named(options->raw).size)
        return rf_fail(
            RF_ERROR_ARGUMENT,
            "\"%s\" is not a raw type; those are f16, bf16, f32, f64, i8, i16, i32, i64, "
            "u8, u16, u32 and u64",
            options->raw);
    if (options->has_shape && (options->rows < 0 || options->cols < 0))
        return rf_fail(RF_ERROR_ARGUMENT, "--shape cannot be negative");
    if (options->encoding)
        RF_TRY(rf_check_encoding(options->encoding));
    return rf_check_text_options(options);
}

static bool is_named(const char *path, const char *ending) {
    return rf_ends_in(path, ending) || rf_ends_in(path, rf_format("%s.gz", ending).text);
}

/* The binary formats that the helper reads. */
static const struct {
    const char *format, *signature;
    size_t signature_size;
    const char *endings[4];
} HELPED[] = {{"Parquet", "PAR1\x15", 5, {".parquet", ".pq"}},
              {"Arrow", "ARROW1\0\0", 8, {".arrow", ".arrows", ".feather"}},
              {"HDF5", "\x89HDF", 4, {".h5", ".hdf5"}}};

static const char *helped_by_ending(const char *path) {
    for (size_t h = 0; h < sizeof HELPED / sizeof *HELPED; h++)
        for (const char *const *ending = HELPED[h].endings; *ending; ending++)
            if (is_named(path, *ending))
                return HELPED[h].format;
    return NULL;
}

/* An Arrow stream has only the mark that starts a message, and the length of its metadata: a
 * multiple of 8, far below 2^24. Raw data that starts with -1 or NaN seldom goes on so. */
static bool starts_as_arrow_stream(const rf_source *source) {
    uint32_t words[2] = {0};
    if (source->bytes.size >= sizeof words)
        memcpy(words, source->bytes.data, sizeof words);
    return words[0] == UINT32_MAX && words[1] > 0 && words[1] % 8 == 0 && words[1] < 1 << 24;
}

static const char *helped_by_signature(const rf_source *source) {
    for (size_t h = 0; h < sizeof HELPED / sizeof *HELPED; h++)
        if (source->bytes.size >= HELPED[h].signature_size &&
            memcmp(source->bytes.data, HELPED[h].signature, HELPED[h].signature_size) == 0)
            return HELPED[h].format;
    return starts_as_arrow_stream(source) ? "Arrow" : NULL;
}

static bool is_named_json(const char *path) {
    return is_named(path, ".jsonl") || is_named(path, ".ndjson");
}

/* Splits FILE:NAME, unless a file has that very name. FILE is there, or has the ending of a format
 * with named parts. Returns NAME, or NULL. */
static const char *split_member(const char *path, char file[PATH_MAX]) {
    const char *colon = strchr(path, ':');
    for (; colon && access(path, F_OK) != 0; colon = strchr(colon + 1, ':')) {
        struct stat found;
        (void)snprintf(file, PATH_MAX, "%.*s", (int)(colon - path), path);
        if (strcmp(file, "-") == 0 || (stat(file, &found) == 0 && !S_ISDIR(found.st_mode)) ||
            is_named(file, ".npz") || is_named(file, ".safetensors") || helped_by_ending(file) ||
            is_named_json(file))
            return colon + 1;
    }
    (void)snprintf(file, PATH_MAX, "%s", path);
    return NULL;
}

bool rf_input_exists(const char *path) {
    char file[PATH_MAX];
    (void)split_member(path, file);
    return access(file, F_OK) == 0;
}

bool rf_is_same_file(const char *input, const char *output) {
    char file[PATH_MAX];
    struct stat in, out;
    (void)split_member(input, file);
    return (rf_is_standard_input(input) ? fstat(STDIN_FILENO, &in) : stat(file, &in)) == 0 &&
           stat(output, &out) == 0 && S_ISREG(in.st_mode) && in.st_dev == out.st_dev &&
           in.st_ino == out.st_ino;
}

static rf_status refuse_foreign(const rf_source *source) {
    static const char *const foreign[][2] = {
        {"MATLAB 5.0 MAT", "a MATLAB file; save the matrix as CSV or Matrix Market"},
        {"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
        {"\x80\x04\x95", "a Python pickle, which is never loaded; save the array as .npy"},
        {"\x80\x05\x95", "a Python pickle, which is never loaded; save the array as .npy"},
        {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
        {"\xfd\x37\x7a\x58\x5a", "compressed with xz; unpack it first"},
        {"BZh91AY", "compressed with bzip2; unpack it first"}};
    for (size_t f = 0; f < sizeof foreign / sizeof *foreign; f++)
        if (rf_source_starts_with(source, foreign[f][0]))
            return rf_refuse("it is %s", foreign[f][1]);
    return RF_OK;
}

static rf_status refuse_member(const rf_reading *reading) {
    return reading->member ? rf_refuse("it has no parts for %s to name; :NAME is for .npz, "
                                       "safetensors, Parquet, Arrow, HDF5 and JSON Lines",
                                       rf_quote(rf_span_of(reading->member)).text)
                           : RF_OK;
}

/* An object with a key. Braces alone could be a word with a vector, or hold a row of numbers. */
static bool starts_as_json(const char *at, const char *end) {
    if (at == end || *at != '{')
        return false;
    at = rf_skip_blanks(at + 1, end);
    return at < end && *at == '"' && memchr(at, ':', (size_t)(rf_line_end(at, end) - at));
}

static rf_status read_text(rf_reading *reading, const char *path) {
    static const char banner[] = "MatrixMarket";
    rf_span text;
    RF_TRY(refuse_foreign(&reading->source));
    RF_TRY(rf_decode_text(reading, &text));
    const char *at = text.start;
    while (at < text.end && (rf_is_blank(*at) || *at == '\n'))
        at++;
    if (is_named_json(path) ||
        (starts_as_json(at, text.end) && (reading->member || !reading->keys))) {
        reading->input->format = RF_OTHER_TEXT;
        return rf_read_with_helper(reading, "JSON Lines");
    }
    RF_TRY(refuse_member(reading));
    if (is_named(path, ".svm") || is_named(path, ".svmlight") || is_named(path, ".libsvm") ||
        (!reading->keys && !reading->options.delimiter && rf_starts_as_svmlight(text)))
        return rf_read_svmlight(reading, text);
    const char *word = at;
    while (word < text.end && *word == '%')
        word++;
    if (word > at && (size_t)(text.end - word) >= strlen(banner) &&
        strncasecmp(word, banner, strlen(banner)) == 0) {
        reading->input->format = RF_MATRIX_MARKET;
        return rf_read_mtx(reading, text);
    }
    if (is_named(path, ".mtx"))
        return rf_refuse("line 1: %s is not the \"%%%%MatrixMarket\" banner of a .mtx file",
                         rf_quote(rf_line_at(text.start, text.end)).text);
    reading->input->format = RF_DELIMITED_TEXT;
    return reading->keys ? rf_name_lines(reading, text, true, &reading->input->names)
                         : rf_read_delimited(reading, text);
}

/* Raw data may start with any bytes, so a file of just the right size is never inflated. */
static bool is_plainly_raw(const rf_reading *reading) {
    const rf_read_options *options = &reading->options;
    return options->raw && options->has_shape && !reading->source.pull &&
           (double)options->rows * (double)options->cols * rf_scalar_named(options->raw).size ==
               (double)reading->source.bytes.size;
}

/* The formats that have no signature. */
static const struct {
    const char *ending, *type;
    rf_status (*read)(rf_reading *reading, const char *type);
} PLAIN[] = {{".fvecs", "f32", rf_read_vecs},  {".ivecs", "i32", rf_read_vecs},
             {".bvecs", "u8", rf_read_vecs},   {".fbin", "f32", rf_read_fbin},
             {".f16bin", "f16", rf_read_fbin}, {".ibin", "i32", rf_read_fbin},
             {".u8bin", "u8", rf_read_fbin},   {".i8bin", "i8", rf_read_fbin}};

/* The contents tell the format. Only those without a signature go by the file's ending, and files
 * whose start is damaged. */
static rf_status read_by_format(rf_reading *reading, const char *path) {
    enum { SIGNATURE_SIZE = 16 };
    rf_source *source = &reading->source;
    if (!is_plainly_raw(reading) || rf_ends_in(path, ".gz"))
        RF_TRY(rf_source_inflate(source));
    RF_TRY(rf_source_fill(source, SIGNATURE_SIZE));
    const bool npy = rf_source_starts_with(source, "\x93NUMPY");
    const bool tensors = is_named(path, ".safetensors");
    const char *named = helped_by_ending(path), *helped = helped_by_signature(source);
    if (reading->options.raw && !(npy && is_named(path, ".npy")) && !tensors && !named &&
        !reading->member)
        return rf_read_raw(reading);
    if (source->bytes.size == 0)
        return rf_refuse("it is empty");
    if (tensors)
        return rf_read_safetensors(reading);
    if (rf_source_starts_with(source, "PK\3\4") || rf_source_starts_with(source, "PK\5\6"))
        return rf_read_npz(reading);
    if (is_named(path, ".npz"))
        return rf_refuse("it does not start as a .npz archive does");
    if (npy || is_named(path, ".npy")) {
        RF_TRY(refuse_member(reading));
        return rf_read_npy(reading);
    }
    for (size_t p = 0; p < sizeof PLAIN / sizeof *PLAIN; p++)
        if (is_named(path, PLAIN[p].ending)) {
            RF_TRY(refuse_member(reading));
            return PLAIN[p].read(reading, PLAIN[p].type);
        }
    if (rf_starts_as_safetensors(source))
        return rf_read_safetensors(reading);
    RF_TRY(rf_source_fill(source, RF_FORMAT_SAMPLE));
    if (named || helped)
        return rf_read_with_helper(reading, helped ? helped : named);
    return !reading->member && rf_starts_as_word2vec(source, is_named(path, ".bin"))
               ? rf_read_word2vec(reading)
               : read_text(reading, path);
}

rf_status rf_read_source(rf_reading *reading, const char *path) {
    rf_input *input = reading->input;
    reading->pool = rf_pool_create(reading->options.threads);
    input->buffers = calloc(1, sizeof *input->buffers);
    /* Columns are chosen from a matrix that is all there. */
    reading->options.in_parts &= !rf_singles_out_columns(&reading->options);
    rf_status status = reading->pool && input->buffers ? read_by_format(reading, path)
                                                       : rf_fail(RF_ERROR_MEMORY, "no memory");
    if (!status && input->format == RF_SAVED_BASE && !reading->keys)
        return RF_OK;
    const char *id = reading->options.id;
    input->lacks_id = reading->options.may_lack_id && id && !isdigit((unsigned char)*id) &&
                      input->format != RF_DELIMITED_TEXT;
    if (input->lacks_id)
        reading->options.id = NULL;
    if (!status && rf_singles_out_columns(&reading->options) && input->format != RF_DELIMITED_TEXT)
        status = rf_select_columns(reading);
    if (!status && reading->keys && input->format != RF_DELIMITED_TEXT)
        status = rf_name_elements(reading);
    if (status) {
        rf_input_free(input);
        return status;
    }
    if (reading->options.transpose && !rf_is_sparse(&input->matrix))
        input->matrix = rf_transposed(&input->matrix);
    return RF_OK;
}

static rf_status read_input(rf_reading *reading, const char *path) {
    char file[PATH_MAX];
    *reading->input = (rf_input){0};
    RF_TRY(rf_check_read_options(&reading->options));
    reading->name = rf_input_name(path);
    reading->member = split_member(path, file);
    const rf_status status = rf_source_open(&reading->source, file);
    return rf_end_reading(reading, status ? status : rf_read_source(reading, file));
}

rf_status rf_read_matrix(const char *path, const rf_read_options *options, rf_input *input) {
    rf_reading reading = {.options = *options, .input = input};
    return read_input(&reading, path);
}

rf_status rf_read_keys(const char *path, const rf_read_options *options, rf_names *keys) {
    rf_input input;
    rf_reading reading = {.options = {.encoding = options->encoding, .listener = options->listener},
                          .keys = true,
                          .input = &input};
    RF_TRY(read_input(&reading, path));
    *keys = input.names;
    input.names = (rf_names){0};
    rf_input_free(&input);
    return RF_OK;
}

void rf_input_free(rf_input *input) {
    if (input->buffers)
        rf_free_input_buffers(input->buffers);
    free(input->buffers);
    rf_names_free(&input->names);
    rf_names_free(&input->column_names);
    rf_names_free(&input->corner);
    for (int n = 0; n < RF_MOST_ASIDES; n++)
        rf_names_free(&input->asides[n]);
    *input = (rf_input){0};
}

static rf_status copy_integers(const rf_reading *reading, int64_t *values, int64_t count) {
    if (!values)
        return rf_fail(RF_ERROR_MEMORY, "%s: no memory for its integers", reading->name);
    const rf_matrix *x = &reading->input->matrix;
    for (int64_t k = 0; k < count; k++) {
        const int64_t row = k / x->cols, col = k % x->cols;
        const double value = rf_element(x, row, col);
        bool fits = value == floor(value) && fabs(value) < 0x1p63;
        values[k] = fits ? (int64_t)value : 0;
        if (rf_is_integer(x->type) && value != 0) {
            const int64_t index = rf_is_sparse(x) ? rf_find_entry(x, row, col)
                                                  : row * x->row_stride + col * x->col_stride;
            values[k] = (int64_t)rf_load_word(x->data, x->type, index);
            fits = rf_type_kind(x->type) == RF_SIGNED || values[k] >= 0;
        }
        if (!fits)
            return rf_refuse("%s: element %" PRId64 " is not a 64-bit integer", reading->name, k);
    }
    return RF_OK;
}

rf_status rf_read_integers(const char *path, const rf_read_options *options, int64_t **values,
                           int64_t *count, rf_input_format *format) {
    rf_input input;
    rf_reading reading = {.options = *options, .integers = true, .input = &input};
    reading.options.type = 0;
    reading.options.decimal = options->decimal ? options->decimal : ".";
    *values = NULL;
    RF_TRY(read_input(&reading, path));
    if (format)
        *format = input.format;
    *count = input.matrix.rows * input.matrix.cols;
    *values = calloc((size_t)rf_max(*count, 1), sizeof **values);
    const rf_status status = copy_integers(&reading, *values, *count);
    rf_input_free(&input);
    if (status) {
        free(*values);
        *values = NULL;
    }
    return status;
}
