/* The bytes of an input. A plain file is mapped; a pipe or a compressed stream is gathered only as
 * far as its reader asks, so that a bad start is refused before the rest is looked at. */
#ifndef RF_IO_SOURCE_H
#define RF_IO_SOURCE_H

#include "io/bytes.h"

enum {
    /* Data may inflate to this size, or to this many times the compressed bytes so far if that is
       more. */
    RF_INFLATED_ALLOWANCE = 1 << 30,
    RF_INFLATED_RATIO = 256
};

typedef struct rf_source rf_source;

/* Gives up to `room` more bytes, and none only at the end. */
typedef rf_status (*rf_pull_fn)(rf_source *source, char *into, size_t room, size_t *got);

struct rf_source {
    rf_bytes bytes;  /* what there is so far; it moves as it grows */
    rf_pull_fn pull; /* NULL once `bytes` holds everything */
    void (*close)(rf_source *source);
    void *state;
    int descriptor;
    size_t compressed; /* how many bytes it inflates from; else 0 */
    size_t unused;     /* those of them that have not been inflated yet */
    bool streamed;     /* more may come */
};

/* "-" is standard input. After a failure too, the source must be closed. */
rf_status rf_source_open(rf_source *source, const char *path);

/* If the source is gzipped, replaces it with its contents. */
rf_status rf_source_inflate(rf_source *source);

/* Gathers until there are `size` bytes, or no more. SIZE_MAX asks for everything. */
rf_status rf_source_fill(rf_source *source, size_t size);

/* Inflates what is left of compressed data without keeping it, since the checksum comes last.
 * Like filling, it may move the bytes. */
rf_status rf_source_verify(rf_source *source);

/* Gathers everything, and closes the source for a file that holds just those bytes. After a failure
 * too, the descriptor must be closed. */
rf_status rf_source_as_file(rf_source *source, int *descriptor);

void rf_source_close(rf_source *source);

bool rf_source_starts_with(const rf_source *source, const char *magic);

#endif
