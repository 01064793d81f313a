/* Cutting text into chunks that threads parse side by side, each straight into the result. */
#include "io/read.h"

int64_t rf_count_line_feeds(rf_span text) {
    enum { BLOCK = 240 }; /* a byte holds the count, so the loop vectorises well */
    int64_t count = 0;
    const char *at = text.start;
    for (; text.end - at >= BLOCK; at += BLOCK) {
        unsigned char in_block = 0;
        for (int k = 0; k < BLOCK; k += 64)
            __builtin_prefetch(at + k + RF_READ_AHEAD);
        for (int k = 0; k < BLOCK; k++)
            in_block = (unsigned char)(in_block + (at[k] == '\n'));
        count += in_block;
    }
    for (; at < text.end; at++)
        count += *at == '\n';
    return count;
}

/* A chunk runs to the end of the block that it starts in, and on to the end of that record. */
static rf_span next_chunk(const rf_reading *reading, rf_span rest, rf_record_fn next_record,
                          const void *format, int64_t *feeds) {
    const char *source = reading->source.bytes.data;
    const int64_t number = (rest.start - source) / RF_TEXT_BLOCK;
    const rf_text_block *block = (const rf_text_block *)reading->blocks.data + number;
    const char *top = source + number * RF_TEXT_BLOCK;
    const char *aim = top + rf_min(RF_TEXT_BLOCK, rest.end - top);
    const char *end = rf_next_line(aim, rest.end);
    if (next_record && (block->has_quote || memchr(aim, '"', (size_t)(end - aim)))) {
        const char *least = end;
        for (end = rest.start; end < least;)
            end = next_record(format, end, rest.end);
    }
    *feeds = aim == rest.end ? rf_count_line_feeds(rest)
                             : block->line_feeds - rf_count_line_feeds((rf_span){top, rest.start}) +
                                   rf_count_line_feeds((rf_span){aim, end});
    rf_bytes_evict(&reading->source.bytes, top, end);
    return (rf_span){rest.start, end};
}

rf_status rf_cut_chunks(const rf_reading *reading, rf_span text, int64_t line, int64_t least_size,
                        rf_record_fn next_record, const void *format, rf_chunks *chunks) {
    *chunks = (rf_chunks){0};
    while (text.start < text.end) {
        int64_t feeds;
        rf_chunk chunk = {.text = next_chunk(reading, text, next_record, format, &feeds),
                          .line = line,
                          .first = chunks->room};
        /* One more than can be whole, for the item that is being read when a fault shows. */
        const int64_t by_size = (chunk.text.end - chunk.text.start + 1) / least_size + 1;
        chunk.room = rf_min(feeds + (chunk.text.end[-1] != '\n'), by_size);
        RF_TRY(rf_bytes_append(&chunks->list, &chunk, sizeof chunk));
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
