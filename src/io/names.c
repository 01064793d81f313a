/* Lists of row names. A list is one allocation: its pointers, their text, then any fault. */
#include <stdlib.h>

#include "io/read.h"

static char *copy_name(char *out, rf_span span, bool unquote) {
    const bool quoted =
        unquote && span.end - span.start >= 2 && *span.start == '"' && span.end[-1] == '"';
    for (const char *at = span.start + quoted; at < span.end - quoted; at++) {
        *out++ = *at;
        at += quoted && at[0] == '"' && at[1] == '"';
    }
    *out++ = '\0';
    return out;
}

/* Most commands print no names, so one that is not UTF-8 is no error yet. */
static rf_sentence find_fault(const rf_reading *reading, const rf_span *spans, int64_t count) {
    for (int64_t k = 0; k < count; k++)
        if (!rf_is_utf8(spans[k]))
            return rf_format(
                "%.400s: line %" PRId64 ": the name %s is not UTF-8; give the file's --encoding, "
                "such as --encoding windows-1252",
                reading->name,
                rf_count_line_feeds((rf_span){reading->source.bytes.data, spans[k].start}) + 1,
                rf_quote(spans[k]).text);
    return (rf_sentence){0};
}

rf_status rf_make_names(const rf_reading *reading, const rf_span *spans, int64_t count,
                        bool unquote, rf_names *names) {
    const rf_sentence fault = find_fault(reading, spans, count);
    size_t size = strlen(fault.text) + 1;
    for (int64_t k = 0; k < count; k++)
        size += sizeof(char *) + (size_t)(spans[k].end - spans[k].start) + 1;
    char **name = (char **)malloc(size);
    if (!name)
        return rf_fail(RF_ERROR_MEMORY, "no memory for %" PRId64 " names", count);
    char *out = (char *)(name + count);
    for (int64_t k = 0; k < count; k++) {
        name[k] = out;
        out = copy_name(out, spans[k], unquote);
    }
    (void)stpcpy(out, fault.text);
    *names = (rf_names){count, name, *out ? out : NULL};
    return RF_OK;
}

/* A blank line is an empty name, so that the later ones keep their rows; but not at the end. */
rf_status rf_name_lines(rf_reading *reading, rf_span text, bool unquote, rf_names *names) {
    RF_LOCAL_BYTES spans = {0};
    int64_t lines = 0, count = 0;
    for (const char *at = text.start; at < text.end; at = rf_next_line(at, text.end)) {
        const rf_span name = rf_line_at(at, text.end);
        lines++;
        if (name.end - name.start > RF_CELL_LIMIT)
            return rf_refuse("line %" PRId64 ": the name %s is longer than the limit of 1 MiB",
                             lines, rf_quote(name).text);
        RF_TRY(rf_bytes_append(&spans, &name, sizeof name));
        count = name.start < name.end ? lines : count;
    }
    return rf_make_names(reading, (const rf_span *)spans.data, count, unquote, names);
}

static rf_status read_lines(rf_reading *reading, const char *path, rf_names *names) {
    rf_span text;
    RF_TRY(rf_source_open(&reading->source, path));
    RF_TRY(rf_source_inflate(&reading->source));
    RF_TRY(rf_decode_text(reading, &text));
    return rf_name_lines(reading, text, false, names);
}

rf_status rf_read_names(const char *path, const rf_read_options *options, rf_names *names) {
    rf_reading reading = {.name = rf_input_name(path), .options = *options};
    *names = (rf_names){0};
    return rf_end_reading(&reading, read_lines(&reading, path, names));
}

void rf_names_free(rf_names *names) {
    free((void *)names->name);
    *names = (rf_names){0};
}
