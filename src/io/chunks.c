/* Cutting text into chunks that threads parse side by side, each straight into the result. */
#include "io/read.h"

enum { CHUNK_SIZE = RF_FUZZING ? 32 : 256 << 10 };

int64_t rf_count_line_feeds(rf_span text) {
    enum { BLOCK = 240 }; /* a byte holds the count, so the loop vectorises well */
    int64_t count = 0;
    const char *at = text.start;
    for (; text.end - at >= BLOCK; at += BLOCK) {
        unsigned char in_block = 0;
        for (int k = 0; k < BLOCK; k++)
            in_block = (unsigned char)(in_block + (at[k] == '\n'));
        count += in_block;
    }
    for (; at < text.end; at++)
        count += *at == '\n';
    return count;
}

static const char *chunk_end(rf_span rest, rf_record_fn next_record, const void *format) {
    const char *aim = rest.start + rf_min(rest.end - rest.start, CHUNK_SIZE);
    const char *end = rf_next_line(aim, rest.end);
    if (!next_record || !memchr(rest.start, '"', (size_t)(end - rest.start)))
        return end;
    const char *at = rest.start;
    while (at < end)
        at = next_record(format, at, rest.end);
    return at;
}

rf_status rf_cut_chunks(const rf_reading *reading, rf_span text, int64_t line, int64_t least_size,
                        rf_record_fn next_record, const void *format, rf_chunks *chunks) {
    *chunks = (rf_chunks){0};
    while (text.start < text.end) {
        rf_chunk chunk = {.text = {text.start, chunk_end(text, next_record, format)},
                          .line = line,
                          .first = chunks->room};
        const int64_t feeds = rf_count_line_feeds(chunk.text);
        /* One more than can be whole, for the item that is being read when a fault shows. */
        const int64_t by_size = (chunk.text.end - chunk.text.start + 1) / least_size + 1;
        chunk.room = rf_min(feeds + (chunk.text.end[-1] != '\n'), by_size);
        RF_TRY(rf_bytes_append(&chunks->list, &chunk, sizeof chunk));
        rf_bytes_rest(&reading->source.bytes, chunk.text.start, chunk.text.end);
        chunks->count++;
        chunks->room += chunk.room;
        line += feeds;
        text.start = chunk.text.end;
    }
    return RF_OK;
}

void rf_tell_progress(const rf_reading *reading, const rf_chunks *chunks, int64_t chunk,
                      int worker) {
    const rf_listener *listener = &reading->options.listener;
    if (listener->advance && worker == 0)
        listener->advance(listener->user, (double)chunk / (double)chunks->count);
}

void rf_close_gap(const rf_chunk *chunk, int64_t count, int64_t to, rf_bytes *items, int64_t size) {
    if (items->data && to < chunk->first)
        memmove(items->data + to * size, items->data + chunk->first * size, (size_t)(count * size));
}
