#include "io/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/message.h"

enum { PULL_SIZE = 256 << 10, EVICTION_STEP = 4 << 20 };

static rf_status pull_descriptor(rf_source *source, char *into, size_t room, size_t *got) {
    ssize_t count;
    do
        count = read(source->descriptor, into, room);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return rf_refuse("cannot read it: %s", strerror(errno));
    *got = (size_t)count;
    return RF_OK;
}

static void close_descriptor(rf_source *source) {
    (void)close(source->descriptor);
}

rf_status rf_source_open(rf_source *source, const char *path) {
    *source = (rf_source){.pull = pull_descriptor, .descriptor = STDIN_FILENO};
    if (strcmp(path, "-") != 0) {
        source->descriptor = open(path, O_RDONLY | O_CLOEXEC);
        if (source->descriptor < 0)
            return rf_refuse("cannot open it: %s", strerror(errno));
        source->close = close_descriptor;
    }
    struct stat file;
    if (fstat(source->descriptor, &file) == 0 && S_ISREG(file.st_mode) &&
        lseek(source->descriptor, 0, SEEK_CUR) == 0 &&
        rf_bytes_map(&source->bytes, source->descriptor, (size_t)file.st_size))
        source->pull = NULL;
    return RF_OK;
}

static rf_status check_inflation(size_t size, size_t compressed) {
    if (compressed && size > RF_INFLATED_ALLOWANCE && size / RF_INFLATED_RATIO > compressed)
        return rf_refuse("%zu bytes would inflate to %zu, past the limit of 1 GiB or %d times the "
                         "compressed size; if the file is sound, unpack it first",
                         compressed, size, RF_INFLATED_RATIO);
    return RF_OK;
}

/* Puts the next piece after the bytes so far. */
static rf_status pull_piece(rf_source *source, size_t *got) {
    rf_bytes *bytes = &source->bytes;
    RF_TRY(rf_bytes_reserve(bytes, PULL_SIZE));
    RF_TRY(source->pull(source, bytes->data + bytes->size, PULL_SIZE, got));
    if (*got == 0)
        source->pull = NULL;
    return RF_OK;
}

rf_status rf_source_fill(rf_source *source, size_t size) {
    rf_bytes *bytes = &source->bytes;
    if (source->pull && size != SIZE_MAX && !source->streamed)
        RF_TRY(check_inflation(size, source->compressed));
    for (size_t evicted = bytes->size; source->pull && bytes->size < size;) {
        size_t got;
        RF_TRY(pull_piece(source, &got));
        bytes->size += got;
        if (bytes->size - evicted > EVICTION_STEP) {
            rf_bytes_evict(bytes, bytes->data + evicted, bytes->data + bytes->size);
            evicted = bytes->size;
        }
        RF_TRY(check_inflation(bytes->size, source->compressed - source->unused));
    }
    return RF_OK;
}

rf_status rf_source_verify(rf_source *source) {
    for (size_t size = source->bytes.size, got; source->pull && source->compressed; size += got) {
        RF_TRY(check_inflation(size, source->compressed - source->unused));
        RF_TRY(pull_piece(source, &got));
    }
    return RF_OK;
}

rf_status rf_source_as_file(rf_source *source, int *descriptor) {
    const rf_bytes *bytes = &source->bytes;
    RF_TRY(rf_source_fill(source, SIZE_MAX));
    if (bytes->backing == RF_ON_HEAP) {
        RF_TRY(rf_memory_file(bytes->data, bytes->size, descriptor));
    } else {
        const bool scratch = bytes->backing == RF_IN_SCRATCH_FILE;
        *descriptor = fcntl(scratch ? bytes->scratch : source->descriptor, F_DUPFD_CLOEXEC, 0);
        if (*descriptor < 0 || (scratch && ftruncate(*descriptor, (off_t)bytes->size) != 0))
            return rf_refuse("cannot read it: %s", strerror(errno));
    }
    rf_source_close(source);
    return RF_OK;
}

void rf_source_close(rf_source *source) {
    if (source->close)
        source->close(source);
    rf_bytes_free(&source->bytes);
    *source = (rf_source){0};
}

bool rf_source_starts_with(const rf_source *source, const char *magic) {
    const size_t length = strlen(magic);
    return source->bytes.size >= length && memcmp(source->bytes.data, magic, length) == 0;
}
