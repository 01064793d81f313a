/* The file is written without a name where the system allows (so even SIGKILL leaves nothing), else
 * under a hidden one, and is renamed over its target at the end. */
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/message.h"

enum { MOST_LINKS = 40, MOST_DRAFTS = 1000 };

enum { MOST_UNFINISHED = 2 };
static _Atomic(const char *) unfinished[MOST_UNFINISHED];

void rf_output_remove_unfinished(void) {
    for (int k = 0; k < MOST_UNFINISHED; k++) {
        const char *draft = unfinished[k];
        if (draft)
            (void)unlink(draft);
    }
}

/* Puts `draft` in the place that holds `old`. Either may be NULL. */
static void track(const char *old, const char *draft) {
    unfinished[unfinished[0] != old] = draft;
}

static rf_status cannot(const char *action) {
    return rf_fail(errno == EPIPE ? RF_CANCELLED : RF_ERROR_DATA, "cannot %s it: %s", action,
                   strerror(errno));
}

/* Writes the path of `name` in the folder that holds `path`. */
static bool beside(char out[PATH_MAX], const char *path, const char *name) {
    const char *slash = name[0] == '/' ? NULL : strrchr(path, '/');
    errno = ENAMETOOLONG;
    return snprintf(out, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name) <
           PATH_MAX;
}

/* A symbolic link stays, and the file that it leads to is replaced. */
static bool follow_links(rf_file *file, const char *path) {
    char link[PATH_MAX], next[PATH_MAX];
    if (!beside(file->target, "", path))
        return false;
    for (int hop = 0; hop < MOST_LINKS; hop++) {
        const ssize_t length = readlink(file->target, link, sizeof link - 1);
        if (length < 0)
            return true;
        link[length] = '\0';
        if (!beside(next, file->target, link))
            return false;
        memcpy(file->target, next, sizeof next);
    }
    errno = ELOOP;
    return false;
}

/* False, with errno set, unless the descriptor is open. */
static bool attach(rf_file *file, int descriptor) {
    file->stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    return file->stream && setvbuf(file->stream, file->buffer, _IOFBF, sizeof file->buffer) == 0;
}

/* Gives the file a hidden name beside its target, creating it if it is not open yet. */
static bool name_draft(rf_file *file) {
    char name[64], self[64];
    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", file->stream ? fileno(file->stream) : -1);
    for (int attempt = 0; attempt < MOST_DRAFTS; attempt++) {
        (void)snprintf(name, sizeof name, ".rowfold-%d-%d.part", (int)getpid(), attempt);
        if (!beside(file->draft, file->target, name))
            break;
        if (file->stream
                ? linkat(AT_FDCWD, self, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW) == 0
                : attach(file, open(file->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666))) {
            track(NULL, file->draft);
            return true;
        }
        if (errno != EEXIST)
            break;
    }
    file->draft[0] = '\0';
    return false;
}

rf_status rf_file_open(rf_file *file, const char *path) {
    struct stat older;
    const bool exists = path && stat(path, &older) == 0;
    file->direct = !path || (exists && !S_ISREG(older.st_mode));
    file->replaces = exists && !file->direct;
    if (file->direct)
        return attach(file, path ? open(path, O_WRONLY | O_CLOEXEC) : dup(STDOUT_FILENO))
                   ? RF_OK
                   : cannot("write");
    char folder[PATH_MAX];
    if ((exists && access(path, W_OK) != 0) || !follow_links(file, path) ||
        !beside(folder, file->target, "."))
        return cannot("write");
    const bool nameless = access("/proc/self/fd", X_OK) == 0 &&
                          attach(file, open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666));
    if (!nameless && !name_draft(file))
        return cannot("create");
    if (exists)
        (void)fchmod(fileno(file->stream), older.st_mode & 0777);
    return RF_OK;
}

double rf_file_room(const rf_file *file) {
    struct stat kind;
    struct statvfs disk;
    if (fstat(fileno(file->stream), &kind) != 0 || !S_ISREG(kind.st_mode) ||
        fstatvfs(fileno(file->stream), &disk) != 0 || disk.f_blocks == 0)
        return INFINITY;
    return (double)disk.f_bavail * (double)disk.f_frsize;
}

rf_status rf_file_flush(rf_file *file) {
    return fflush(file->stream) == 0 ? RF_OK : cannot("write");
}

rf_status rf_file_write(rf_file *file, const void *data, size_t size) {
    return size == 0 || fwrite_unlocked(data, size, 1, file->stream) == 1 ? RF_OK : cannot("write");
}

rf_status rf_file_commit(rf_file *file) {
    RF_TRY(rf_file_flush(file));
    if (file->direct)
        return RF_OK;
    /* An older file is given up only for data that would outlast a power cut. */
    if (file->replaces && fdatasync(fileno(file->stream)) != 0 && errno != EINVAL)
        return cannot("write");
    if (!file->draft[0] && !name_draft(file))
        return cannot("create");
    const int closed = fclose(file->stream);
    file->stream = NULL;
    if (closed != 0)
        return cannot("write");
    if (rename(file->draft, file->target) != 0)
        return cannot("create");
    track(file->draft, NULL);
    file->draft[0] = '\0';
    return RF_OK;
}

void rf_file_close(rf_file *file) {
    if (file->stream) {
        __fpurge(file->stream);
        (void)fclose(file->stream);
    }
    if (file->draft[0]) {
        (void)unlink(file->draft);
        track(file->draft, NULL);
    }
}
