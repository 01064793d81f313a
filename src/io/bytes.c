#include "io/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/cgroup.h"

enum {
    /* A run of unknown length leaves the heap at this size, and then grows by as much. */
    GROWTH_STEP = 16 << 20,
    /* From here on it pays to ask how much memory there is, and for huge pages. */
    LARGE = 4 << 20
};

/* Gives advice on the whole pages within a range. */
static void advise(const char *start, const char *end, int advice) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    const char *first = start + (-(uintptr_t)start & (page - 1));
    if (first < end)
        (void)madvise((void *)first, (size_t)(end - first) & ~(page - 1), advice);
}

/* /tmp is often held in memory, which would defeat the purpose. */
static const char *scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    if (folder && *folder)
        return folder;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static int open_scratch(void) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/rowfold-XXXXXX", scratch_folder());
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        (void)unlink(path);
    return descriptor;
}

rf_status rf_memory_file(const void *data, size_t size, int *descriptor) {
    *descriptor = memfd_create("rowfold", MFD_CLOEXEC);
    if (*descriptor < 0 || (size && pwrite(*descriptor, data, size, 0) != (ssize_t)size))
        return rf_fail(RF_ERROR_MEMORY, "cannot make a file in memory: %s", strerror(errno));
    return RF_OK;
}

void rf_close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        (void)close(*descriptor);
    *descriptor = -1;
}

/* The blocks are claimed first, since a full disk under a mapping would end the process. */
static rf_status move_to_scratch(rf_bytes *bytes, size_t capacity) {
    const bool fresh = bytes->backing == RF_ON_HEAP;
    const int scratch = fresh ? open_scratch() : bytes->scratch;
    const size_t claimed = fresh ? 0 : bytes->capacity;
    char *data = MAP_FAILED;
    int error =
        scratch < 0 ? errno : posix_fallocate(scratch, (off_t)claimed, (off_t)(capacity - claimed));
    if (!error) {
        data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, scratch, 0);
        error = errno;
    }
    if (data == MAP_FAILED) {
        if (fresh && scratch >= 0)
            (void)close(scratch);
        return rf_fail(RF_ERROR_MEMORY,
                       "no room for %zu bytes in memory or in %s (%s); TMPDIR can name another "
                       "folder",
                       capacity, scratch_folder(), strerror(error));
    }
    if (fresh) {
        if (bytes->data)
            memcpy(data, bytes->data, bytes->size);
        free(bytes->data);
    } else {
        (void)munmap(bytes->data, bytes->capacity);
    }
    *bytes = (rf_bytes){data, bytes->size, capacity, RF_IN_SCRATCH_FILE, scratch};
    return RF_OK;
}

/* Where there is no room in the preferred place, the other is tried. */
static rf_status grow(rf_bytes *bytes, size_t capacity, bool on_heap) {
    if (!on_heap) {
        const rf_status status = move_to_scratch(bytes, capacity);
        if (!status || bytes->backing != RF_ON_HEAP)
            return status;
    }
    char *data = realloc(bytes->data, capacity);
    if (!data)
        return move_to_scratch(bytes, capacity);
    bytes->data = data;
    bytes->capacity = capacity;
    return RF_OK;
}

bool rf_bytes_map(rf_bytes *bytes, int descriptor, size_t size) {
    char *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return false;
    *bytes = (rf_bytes){data, size, size, RF_IN_INPUT_FILE, -1};
    return true;
}

rf_status rf_bytes_allocate(rf_bytes *bytes, int64_t count, int64_t width) {
    int64_t product;
    if (__builtin_mul_overflow(count, width, &product))
        return rf_fail(RF_ERROR_MEMORY, "%lld items of %lld bytes are too many to hold",
                       (long long)count, (long long)width);
    const size_t size = (size_t)product;
    RF_TRY(grow(bytes, size ? size : 1, size < LARGE || size < rf_usable_memory() / 2));
    bytes->size = size;
    if (size >= LARGE && bytes->backing == RF_ON_HEAP)
        advise(bytes->data, bytes->data + size, MADV_HUGEPAGE);
    return RF_OK;
}

rf_status rf_bytes_extend(rf_bytes *bytes, size_t size) {
    if (size > bytes->capacity) {
        const bool on_heap = bytes->backing == RF_ON_HEAP && size < rf_usable_memory() / 2;
        RF_TRY(grow(bytes, size + (on_heap ? bytes->size : GROWTH_STEP), on_heap));
        /* Advice on a part of the block would split its mapping, which realloc must then copy. */
        const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
        if (size >= LARGE && bytes->backing == RF_ON_HEAP)
            advise(bytes->data - (uintptr_t)bytes->data % page,
                   bytes->data + malloc_usable_size(bytes->data) + page - 1, MADV_HUGEPAGE);
    }
    bytes->size = size > bytes->size ? size : bytes->size;
    return RF_OK;
}

rf_status rf_bytes_reserve(rf_bytes *bytes, size_t more) {
    if (bytes->data && more <= bytes->capacity - bytes->size)
        return RF_OK;
    const size_t needed = bytes->size + more, doubled = needed + bytes->size + 1;
    if (bytes->backing != RF_ON_HEAP || needed > GROWTH_STEP)
        return grow(bytes, needed + GROWTH_STEP, false);
    return grow(bytes, doubled < GROWTH_STEP ? doubled : GROWTH_STEP, true);
}

rf_status rf_bytes_append(rf_bytes *bytes, const void *data, size_t size) {
    RF_TRY(rf_bytes_reserve(bytes, size));
    if (size)
        memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
    return RF_OK;
}

rf_status rf_bytes_need_room(double size) {
    struct statvfs disk;
    if (size < GROWTH_STEP || size < (double)rf_usable_memory() ||
        statvfs(scratch_folder(), &disk) != 0 || disk.f_blocks == 0 ||
        size <= (double)disk.f_bavail * (double)disk.f_frsize)
        return RF_OK;
    return rf_fail(RF_ERROR_MEMORY,
                   "no room for %.0f bytes in memory or in %s; TMPDIR can name another folder",
                   size, scratch_folder());
}

void rf_bytes_evict(const rf_bytes *bytes, const char *start, const char *end) {
    if (bytes->backing != RF_ON_HEAP && bytes->size >= GROWTH_STEP)
        advise(start, end, MADV_DONTNEED);
}

rf_bytes rf_bytes_take(rf_bytes *bytes) {
    const rf_bytes taken = *bytes;
    *bytes = (rf_bytes){0};
    return taken;
}

void rf_bytes_swap(rf_bytes *a, rf_bytes *b) {
    const rf_bytes first = *a;
    *a = *b;
    *b = first;
}

void rf_bytes_free(rf_bytes *bytes) {
    if (bytes->backing == RF_ON_HEAP)
        free(bytes->data);
    else
        (void)munmap(bytes->data, bytes->capacity);
    if (bytes->backing == RF_IN_SCRATCH_FILE)
        (void)close(bytes->scratch);
    *bytes = (rf_bytes){0};
}
