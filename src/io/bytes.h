/* A growable buffer (a "run" of bytes) that may be larger than memory: on the heap, or in a mapped
 * file. */
#ifndef RF_IO_BYTES_H
#define RF_IO_BYTES_H

#include <stdbool.h>
#include <stddef.h>

#include "core/status.h"

typedef enum rf_backing { RF_ON_HEAP = 0, RF_IN_INPUT_FILE, RF_IN_SCRATCH_FILE } rf_backing;

/* All zero is the empty run. */
typedef struct rf_bytes {
    char *data;
    size_t size, capacity;
    rf_backing backing;
    int scratch; /* the nameless file's descriptor */
} rf_bytes;

/* Maps a file for reading. False if it cannot be mapped. */
bool rf_bytes_map(rf_bytes *bytes, int descriptor, size_t size);

/* Gives an empty run `count` items of `width` bytes: in memory if they fit there with ease. */
rf_status rf_bytes_allocate(rf_bytes *bytes, int64_t count, int64_t width);

/* Lengthens a run to `size` bytes, if it is shorter. It stays in memory while it fits with ease. */
rf_status rf_bytes_extend(rf_bytes *bytes, size_t size);

/* Makes room for `more` bytes past `size`. A run that grows large moves to a scratch file. */
rf_status rf_bytes_reserve(rf_bytes *bytes, size_t more);
rf_status rf_bytes_append(rf_bytes *bytes, const void *data, size_t size);

/* Fails if a run could not grow to `size`, in memory or in a scratch file. */
rf_status rf_bytes_need_room(double size);

/* Lets the system take back the memory behind a part of a mapped file. The contents stay. */
void rf_bytes_evict(const rf_bytes *bytes, const char *start, const char *end);

/* Returns the run and leaves an empty one in its place. */
rf_bytes rf_bytes_take(rf_bytes *bytes);
void rf_bytes_swap(rf_bytes *a, rf_bytes *b);
void rf_bytes_free(rf_bytes *bytes);

/* A file with no name, in memory, that starts with `size` bytes of `data`. After a failure too,
 * the descriptor must be closed. */
rf_status rf_memory_file(const void *data, size_t size, int *descriptor);

/* Leaves -1 in its place, which is allowed too. */
void rf_close_descriptor(int *descriptor);
#define RF_LOCAL_DESCRIPTOR RF_SCOPED(rf_close_descriptor) int

/* The type of a local run, which is freed when its scope is left. */
#define RF_LOCAL_BYTES RF_SCOPED(rf_bytes_free) rf_bytes

#endif
