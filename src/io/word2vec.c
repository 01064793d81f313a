/* Binary word2vec: a line with the numbers of rows and columns, then for each row a word, a space
 * and its f32 values. The original tool ends a row with LF, and gensim may not. */
#include "io/array.h"

/* Returns where the first row starts, or NULL if there is no such line. */
static const char *scan_shape(rf_span file, int64_t *rows, int64_t *cols) {
    const char *at = rf_scan_count(file.start, file.end, rows);
    at = at && at < file.end && *at == ' ' ? rf_scan_count(at + 1, file.end, cols) : NULL;
    at = at ? rf_skip_blanks(at, file.end) : NULL;
    return at && at < file.end && *at == '\n' && *cols > 0 ? at + 1 : NULL;
}

static rf_span span_of_source(const rf_source *source) {
    return (rf_span){source->bytes.data, source->bytes.data + source->bytes.size};
}

static bool is_control(char c) {
    return (unsigned char)c < ' ' && !strchr("\t\n\f\r\x1a", c ? c : ' ');
}

/* The text form starts with the same line. About one byte in ten of the values is a control
 * character, which text lacks. A file too short to be sure of one is told by its ending, and by a
 * first row that is not ASCII. */
bool rf_starts_as_word2vec(const rf_source *source, bool named_so) {
    rf_span file = span_of_source(source);
    file.end = file.start + rf_min(file.end - file.start, RF_FORMAT_SAMPLE);
    int64_t rows, cols;
    const char *word = scan_shape(file, &rows, &cols);
    const char *values = word ? memchr(word, ' ', (size_t)(file.end - word)) : NULL;
    if (!values)
        return false;
    const char *line_end = rf_line_end(values, file.end);
    bool binary = false, all_ascii = true;
    for (const char *at = values; at < file.end; at++) {
        binary |= is_control(*at);
        all_ascii &= at > line_end || (unsigned char)*at < 0x80;
    }
    /* Text with a stray control character still has a first row of numbers. */
    const char *number_end = rf_scan_number(values + 1, line_end, '.', &(rf_number){0});
    const bool reads_as_text = number_end && all_ascii &&
                               line_end - values >= 2 * rf_min(cols, 8) &&
                               (number_end == line_end || rf_is_blank(*number_end));
    return !reads_as_text && (binary || (named_so && !all_ascii));
}

/* Copies the rows' values into `values`, and their words, one a line, into `words`. */
static rf_status split_rows(const rf_bytes *bytes, rf_span rest, int64_t rows, int64_t row_size,
                            rf_bytes *values, rf_bytes *words) {
    enum { EVICTION_STEP = 4 << 20 };
    const char *evicted = rest.start;
    for (int64_t row = 0; row < rows; row++) {
        const char *space = memchr(rest.start, ' ', rf_size_of(rest));
        if (!space || rest.end - space - 1 < row_size)
            return rf_refuse("it is cut short in row %" PRId64 " of %" PRId64, row, rows);
        const rf_span word = {rest.start + (*rest.start == '\n'), space};
        if (rf_size_of(word) > RF_CELL_LIMIT || memchr(word.start, '\n', rf_size_of(word)) ||
            memchr(word.start, '\0', rf_size_of(word)))
            return rf_refuse("row %" PRId64
                             " starts with %s, which is no word; as binary word2vec, "
                             "the file is damaged",
                             row, rf_quote(word).text);
        RF_TRY(rf_bytes_append(words, word.start, rf_size_of(word)));
        RF_TRY(rf_bytes_append(words, "\n", 1));
        memcpy(values->data + row * row_size, space + 1, (size_t)row_size);
        rest.start = space + 1 + row_size;
        if (rest.start - evicted > EVICTION_STEP) {
            rf_bytes_evict(bytes, evicted, rest.start);
            evicted = rest.start;
        }
    }
    rest.start += rest.start < rest.end && *rest.start == '\n';
    if (rest.start < rest.end)
        return rf_refuse("%zu bytes are left over after its %" PRId64 " rows", rf_size_of(rest),
                         rows);
    return RF_OK;
}

/* The words take the source's place, below an empty line that stands for the shape. So they are
 * decoded, and their faults placed, as those of the text form are. */
static rf_status name_rows(rf_reading *reading, rf_bytes *words, int64_t rows) {
    RF_LOCAL_BYTES spans = {0};
    rf_bytes_swap(&reading->source.bytes, words);
    if (reading->options.encoding)
        RF_TRY(rf_convert_encoding(&reading->source, reading->options.encoding));
    RF_TRY(rf_bytes_allocate(&spans, rows, sizeof(rf_span)));
    const rf_span text = span_of_source(&reading->source);
    const char *at = rf_next_line(text.start, text.end);
    for (int64_t row = 0; row < rows; row++, at = rf_next_line(at, text.end))
        ((rf_span *)spans.data)[row] = (rf_span){at, rf_line_end(at, text.end)};
    return rf_make_names(reading, (const rf_span *)spans.data, rows, false, &reading->input->names);
}

rf_status rf_read_word2vec(rf_reading *reading) {
    RF_TRY(rf_source_fill(&reading->source, SIZE_MAX));
    rf_span rest = span_of_source(&reading->source);
    int64_t rows = 0, cols = 1;
    rest.start = scan_shape(rest, &rows, &cols);
    if (!rest.start)
        return rf_refuse("its first line is not word2vec's rows and columns");
    const int64_t room = (int64_t)(rf_size_of(rest) / sizeof(float));
    if (cols > room)
        return rf_refuse("it is cut short in row 0 of %" PRId64, rows);
    const int64_t row_size = cols * (int64_t)sizeof(float);
    RF_LOCAL_BYTES values = {0};
    RF_LOCAL_BYTES words = {0};
    RF_TRY(rf_bytes_allocate(&values, rf_min(rows, room / cols), row_size));
    RF_TRY(rf_bytes_append(&words, "\n", 1));
    RF_TRY(split_rows(&reading->source.bytes, rest, rows, row_size, &values, &words));
    reading->input->format = RF_OTHER_TEXT;
    if (!reading->options.transpose)
        RF_TRY(name_rows(reading, &words, rows));
    const rf_stored_array array =
        rf_array_of_rows(rf_scalar_named("f32"), values.data, rows, cols, row_size);
    return rf_adopt_array(reading, &array, &values);
}
