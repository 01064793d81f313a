/* The file is written without a name where the system allows (so even SIGKILL leaves nothing), else
 * under a hidden one, and is renamed over its target at the end. */
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/message.h"

enum { MOST_LINKS = 40, MOST_DRAFTS = 1000 };

static _Atomic(const char *) unfinished;

void rf_output_remove_unfinished(void) {
    const char *draft = unfinished;
    if (draft)
        (void)unlink(draft);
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

/* Gives the file a hidden name beside its target, creating it if it is not open yet. */
static bool name_draft(rf_file *file) {
    char name[64], self[64];
    (void)snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    for (int attempt = 0; attempt < MOST_DRAFTS; attempt++) {
        (void)snprintf(name, sizeof name, ".rowfold-%d-%d.part", (int)getpid(), attempt);
        if (!beside(file->draft, file->target, name))
            break;
        bool named;
        if (file->descriptor < 0) {
            file->descriptor = open(file->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            named = file->descriptor >= 0;
        } else {
            named = linkat(AT_FDCWD, self, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW) == 0;
        }
        if (named) {
            unfinished = file->draft;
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
    file->buffered = 0;
    file->draft[0] = '\0';
    file->descriptor = -1;
    file->direct = !path || (exists && !S_ISREG(older.st_mode));
    file->replaces = exists && !file->direct;
    if (file->direct) {
        file->descriptor = path ? open(path, O_WRONLY | O_CLOEXEC) : dup(STDOUT_FILENO);
        return file->descriptor < 0 ? cannot("write") : RF_OK;
    }
    char folder[PATH_MAX];
    if ((exists && access(path, W_OK) != 0) || !follow_links(file, path) ||
        !beside(folder, file->target, "."))
        return cannot("write");
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (file->descriptor < 0 && !name_draft(file))
        return cannot("create");
    if (exists)
        (void)fchmod(file->descriptor, older.st_mode & 0777);
    return RF_OK;
}

double rf_file_room(const rf_file *file) {
    struct stat kind;
    struct statvfs disk;
    if (fstat(file->descriptor, &kind) != 0 || !S_ISREG(kind.st_mode) ||
        fstatvfs(file->descriptor, &disk) != 0 || disk.f_blocks == 0)
        return INFINITY;
    return (double)disk.f_bavail * (double)disk.f_frsize;
}

static rf_status write_all(const rf_file *file, const char *data, size_t size) {
    while (size > 0) {
        const ssize_t count = write(file->descriptor, data, size);
        if (count < 0 && errno != EINTR)
            return cannot("write");
        if (count > 0) {
            data += count;
            size -= (size_t)count;
        }
    }
    return RF_OK;
}

rf_status rf_file_flush(rf_file *file) {
    const size_t size = file->buffered;
    file->buffered = 0;
    return write_all(file, file->buffer, size);
}

rf_status rf_file_write(rf_file *file, const void *data, size_t size) {
    if (size > RF_FILE_BUFFER - file->buffered)
        RF_TRY(rf_file_flush(file));
    if (size >= RF_FILE_BUFFER || size == 0)
        return write_all(file, data, size);
    memcpy(file->buffer + file->buffered, data, size);
    file->buffered += size;
    return RF_OK;
}

rf_status rf_file_commit(rf_file *file) {
    RF_TRY(rf_file_flush(file));
    if (file->direct)
        return RF_OK;
    /* An older file is given up only for data that would outlast a power cut. */
    if (file->replaces && fdatasync(file->descriptor) != 0 && errno != EINVAL)
        return cannot("write");
    if (!file->draft[0] && !name_draft(file))
        return cannot("create");
    const int closed = close(file->descriptor);
    file->descriptor = -1;
    if (closed != 0)
        return cannot("write");
    if (rename(file->draft, file->target) != 0)
        return cannot("create");
    unfinished = NULL;
    file->draft[0] = '\0';
    return RF_OK;
}

void rf_file_close(rf_file *file) {
    if (file->descriptor >= 0)
        (void)close(file->descriptor);
    if (file->draft[0]) {
        (void)unlink(file->draft);
        unfinished = NULL;
    }
}
