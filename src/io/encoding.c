/* Bytes to text. It is used where it lies, unless it has other line ends or is said to have
 * another encoding than UTF-8. Numbers are ASCII in nearly any, so none is ever guessed. */
#include <errno.h>
#include <iconv.h>

#include "io/read.h"

enum { BLOCK = 256 << 10 };

typedef struct encoding {
    const char *mark; /* the bytes that a file starts with */
    size_t mark_size;
    const char *name;
} encoding;

static const encoding marked[] = {{"\xef\xbb\xbf", 3, NULL /* UTF-8 */},
                                  {"\xff\xfe\0\0", 4, "UTF-32LE"},
                                  {"\0\0\xfe\xff", 4, "UTF-32BE"},
                                  {"\xff\xfe", 2, "UTF-16LE"},
                                  {"\xfe\xff", 2, "UTF-16BE"}};

/* The encoding to convert from, or NULL. */
static const char *encoding_of(const rf_reading *reading) {
    const rf_bytes *bytes = &reading->source.bytes;
    for (size_t e = 0; e < sizeof marked / sizeof *marked; e++)
        if (bytes->size >= marked[e].mark_size &&
            memcmp(bytes->data, marked[e].mark, marked[e].mark_size) == 0)
            return marked[e].name;
    return reading->options.encoding;
}

rf_status rf_check_encoding(const char *name) {
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter == -1)
        return rf_fail(RF_ERROR_ARGUMENT,
                       "--encoding takes a name that `iconv -l` lists, such as windows-1252, not "
                       "\"%s\"",
                       name);
    (void)iconv_close(converter);
    return RF_OK;
}

static rf_status run_converter(iconv_t converter, const char *name, const rf_bytes *from,
                               rf_bytes *to) {
    char *in = from->data;
    for (size_t left = from->size; left > 0;) {
        RF_TRY(rf_bytes_reserve(to, BLOCK));
        const char *start = in;
        char *out = to->data + to->size;
        size_t room = BLOCK;
        const bool stopped = iconv(converter, &in, &left, &out, &room) == (size_t)-1;
        to->size += BLOCK - room;
        if (stopped && errno != E2BIG)
            return rf_refuse("line %" PRId64 " is not valid %s",
                             rf_count_line_feeds((rf_span){to->data, out}) + 1, name);
        rf_bytes_evict(from, start, in);
    }
    return RF_OK;
}

rf_status rf_convert_encoding(rf_source *source, const char *name) {
    RF_TRY(rf_source_fill(source, SIZE_MAX));
    iconv_t converter = iconv_open("UTF-8", name);
    if ((intptr_t)converter == -1)
        return rf_refuse("this system cannot convert %s text; save the file as UTF-8", name);
    RF_LOCAL_BYTES converted = {0};
    const rf_status status = run_converter(converter, name, &source->bytes, &converted);
    (void)iconv_close(converter);
    rf_bytes_swap(&converted, &source->bytes);
    return status;
}

typedef struct text_scan {
    bool lone_returns;
    size_t line_start; /* of the last line so far */
} text_scan;

/* Looks at bytes `from` up to `to`. */
static void scan_block(const rf_bytes *bytes, size_t from, size_t to, text_scan *found) {
    const char *data = bytes->data;
    if (memchr(data + from, '\r', to - from)) {
        unsigned char lone = data[to - 1] == '\r' && to < bytes->size && data[to] != '\n';
        for (size_t k = from; k < to - 1; k++)
            lone |= (data[k] == '\r') & (data[k + 1] != '\n');
        found->lone_returns |= lone;
    }
    const char *last = memrchr(data + from, '\n', to - from);
    last = last ? last : memrchr(data + from, '\r', to - from);
    found->line_start = last ? (size_t)(last + 1 - data) : found->line_start;
}

static int64_t line_of(const rf_bytes *bytes, size_t offset) {
    return rf_count_line_feeds((rf_span){bytes->data, bytes->data + offset}) + 1;
}

/* Gathers the source, and stops at the first sign that it is not text. */
static rf_status scan_source(rf_reading *reading, text_scan *found) {
    rf_source *source = &reading->source;
    const rf_bytes *bytes = &source->bytes;
    *found = (text_scan){0};
    reading->blocks.size = 0;
    for (size_t from = 0;;) {
        RF_TRY(rf_source_fill(source, from + RF_TEXT_BLOCK + 1));
        const size_t to = (size_t)rf_min((int64_t)bytes->size, (int64_t)from + RF_TEXT_BLOCK);
        if (from == to)
            return RF_OK;
        const rf_text_block block = {
            rf_count_line_feeds((rf_span){bytes->data + from, bytes->data + to}),
            memchr(bytes->data + from, '"', to - from) != NULL};
        RF_TRY(rf_bytes_append(&reading->blocks, &block, sizeof block));
        const char *zero = memchr(bytes->data + from, 0, to - from);
        if (zero)
            return rf_refuse("line %" PRId64 " holds a zero byte, so this is no known format; "
                             "for text such as UTF-16LE give --encoding, and for raw binary --raw "
                             "TYPE --shape RxC",
                             line_of(bytes, (size_t)(zero - bytes->data)));
        scan_block(bytes, from, to, found);
        if (to - found->line_start > RF_LINE_LIMIT)
            return rf_refuse("line %" PRId64 " is longer than the limit of %d MiB",
                             line_of(bytes, found->line_start), RF_LINE_LIMIT >> 20);
        rf_bytes_evict(bytes, bytes->data + from, bytes->data + to);
        from = to;
    }
}

/* CR CR LF, which text mode on Windows makes of CR LF, stays one line end. */
static rf_status replace_lone_returns(rf_bytes *bytes) {
    RF_LOCAL_BYTES copy = {0};
    RF_TRY(rf_bytes_allocate(&copy, (int64_t)bytes->size, 1));
    bool before_feed = false;
    for (size_t k = bytes->size; k-- > 0;) {
        const char c = bytes->data[k];
        before_feed = c == '\n' || (c == '\r' && before_feed);
        copy.data[k] = (char)(c == '\r' && !before_feed ? '\n' : c);
    }
    rf_bytes_swap(bytes, &copy);
    return RF_OK;
}

rf_status rf_decode_text(rf_reading *reading, rf_span *text) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    rf_source *source = &reading->source;
    RF_TRY(rf_source_fill(source, BLOCK));
    const char *name = encoding_of(reading);
    if (name)
        RF_TRY(rf_convert_encoding(source, name));
    if (name && name != reading->options.encoding)
        rf_note(reading, "read as %s", name);
    text_scan found;
    RF_TRY(scan_source(reading, &found));
    const size_t skip = rf_source_starts_with(source, byte_order_mark) ? 3 : 0;
    if (found.lone_returns) {
        RF_TRY(replace_lone_returns(&source->bytes));
        RF_TRY(scan_source(reading, &found));
    }
    *text = (rf_span){source->bytes.data + skip, source->bytes.data + source->bytes.size};
    if (text->start < text->end && text->end[-1] == '\x1a')
        text->end--; /* the end-of-file mark of DOS */
    return RF_OK;
}

rf_span rf_trim_span(rf_span span) {
    static const char no_break[2] = "\xc2\xa0";
    for (;;) {
        const int64_t size = span.end - span.start;
        if (size >= 1 && rf_is_blank(*span.start))
            span.start++;
        else if (size >= 1 && rf_is_blank(span.end[-1]))
            span.end--;
        else if (size >= 2 && memcmp(span.start, no_break, 2) == 0)
            span.start += 2;
        else if (size >= 2 && memcmp(span.end - 2, no_break, 2) == 0)
            span.end -= 2;
        else
            return span;
    }
}
