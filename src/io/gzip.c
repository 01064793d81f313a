/* Gzipped input, through zlib. Members that follow one another are one stream. */
#include <stdlib.h>

#include "exact/portable.h"
#include "io/message.h"
#include "io/source.h"

#ifdef RF_HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>

enum { FEED_SIZE = 256 << 10, GZIP_ONLY = 16 };

typedef struct inflater {
    rf_source packed;
    size_t used; /* of packed.bytes */
    z_stream stream;
    bool between_members;
} inflater;

static rf_status pull_inflated(rf_source *source, char *into, size_t room, size_t *got) {
    inflater *state = source->state;
    const rf_bytes *packed = &state->packed.bytes;
    z_stream *stream = &state->stream;
    stream->next_out = (Bytef *)into;
    stream->avail_out = (uInt)room;
    while (stream->avail_out == room) {
        RF_TRY(rf_source_fill(&state->packed, state->used + FEED_SIZE));
        source->compressed = packed->size;
        source->streamed = state->packed.pull;
        if (state->between_members && state->used == packed->size)
            break;
        if (state->between_members && packed->data[state->used] == 0) {
            state->used++; /* padding, as tape and block devices leave */
            continue;
        }
        const char *start = packed->data + state->used;
        stream->next_in = (const Bytef *)start;
        stream->avail_in = (uInt)rf_min((int64_t)(packed->size - state->used), FEED_SIZE);
        const int result = inflate(stream, Z_NO_FLUSH);
        state->used = (size_t)((const char *)stream->next_in - packed->data);
        source->unused = packed->size - state->used;
        rf_bytes_evict(packed, start, packed->data + state->used);
        state->between_members = result == Z_STREAM_END;
        if (result == Z_BUF_ERROR)
            return rf_refuse("the gzip data is cut short after %zu bytes", state->used);
        if (result != Z_OK && (result != Z_STREAM_END || inflateReset(stream) != Z_OK))
            return rf_refuse("the gzip data is damaged near byte %zu: %s", state->used,
                             stream->msg ? stream->msg : zError(result));
    }
    *got = room - stream->avail_out;
    return RF_OK;
}

static void close_inflater(rf_source *source) {
    inflater *state = source->state;
    (void)inflateEnd(&state->stream);
    rf_source_close(&state->packed);
    free(state);
}

static rf_status start_inflater(rf_source *source) {
    inflater *state = calloc(1, sizeof *state);
    if (!state || inflateInit2(&state->stream, MAX_WBITS + GZIP_ONLY) != Z_OK) {
        free(state);
        return rf_fail(RF_ERROR_MEMORY, "no memory to inflate it");
    }
    state->packed = *source;
    *source = (rf_source){.pull = pull_inflated, .close = close_inflater, .state = state};
    return RF_OK;
}
#else
static rf_status start_inflater(rf_source *source) {
    (void)source;
    return rf_lacks("read gzipped files", "zlib", "zlib1g-dev");
}
#endif

rf_status rf_source_inflate(rf_source *source) {
    static const char magic[] = "\x1f\x8b\x08";
    RF_TRY(rf_source_fill(source, sizeof magic));
    return rf_source_starts_with(source, magic) ? start_inflater(source) : RF_OK;
}
