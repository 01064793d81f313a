/* Starting the helper, and passing messages: a tag and a size as two int64, then the content. */
#include "io/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/matrix.h"

/* A zip archive, which Python runs as a program. */
__asm__(".pushsection .rodata\nrf_helper_archive:\n.incbin \"" RF_HELPER_ARCHIVE
        "\"\nrf_helper_archive_end:\n.popsection");
extern const char rf_helper_archive[] __attribute__((visibility("hidden")));
extern const char rf_helper_archive_end[] __attribute__((visibility("hidden")));

/* It gets the socket, the log twice, the archive and the file. */
enum { DESCRIPTORS = 5 };

/* ---- Starting ---- */

/* Beside the command, pip puts a script that runs the Python it installed into, and `make test` an
 * environment. */
static const char *find_python(char path[PATH_MAX]) {
    static const char *const beside[] = {"rowfold-python", "venv/bin/python3"};
    const char *chosen = getenv("ROWFOLD_PYTHON");
    if (chosen && *chosen)
        return chosen;
    const ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof "venv/bin/python3");
    char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;
    for (size_t k = 0; slash && k < sizeof beside / sizeof *beside; k++) {
        (void)stpcpy(slash + 1, beside[k]);
        if (access(path, X_OK) == 0)
            return path;
    }
    return "python3";
}

/* Ours, but an empty or relative entry of PYTHONPATH would import from the current folder. */
static rf_status make_environment(rf_bytes *search_path, rf_bytes *list) {
    static const char name[] = "PYTHONPATH=";
    RF_TRY(rf_bytes_append(search_path, name, strlen(name)));
    for (const char *at = getenv("PYTHONPATH"), *end; at && *at; at = end + (*end == ':')) {
        end = strchrnul(at, ':');
        if (*at != '/')
            continue;
        RF_TRY(rf_bytes_append(search_path, ":", search_path->size > strlen(name)));
        RF_TRY(rf_bytes_append(search_path, at, (size_t)(end - at)));
    }
    RF_TRY(rf_bytes_append(search_path, "", 1));
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, name, strlen(name)) != 0)
            RF_TRY(rf_bytes_append(list, (const void *)entry, sizeof *entry));
    return rf_bytes_append(list, (const void *)(char *[]){search_path->data, NULL},
                           2 * sizeof(char *));
}

/* Gives the child descriptors[n] as its descriptor n. Returns an error number. */
static int spawn(pid_t *process, const char *python, const int descriptors[DESCRIPTORS],
                 char **environment) {
    posix_spawn_file_actions_t actions;
    int copies[DESCRIPTORS], error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    /* The copies lie above the numbers that they will take, so that none replaces another. */
    for (int n = 0; n < DESCRIPTORS; n++) {
        copies[n] = fcntl(descriptors[n], F_DUPFD_CLOEXEC, DESCRIPTORS);
        if (!error)
            error =
                copies[n] < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, copies[n], n);
    }
    char *const arguments[] = {(char *)python, "/proc/self/fd/3", NULL};
    if (!error)
        error = posix_spawnp(process, python, &actions, NULL, arguments, environment);
    for (int n = 0; n < DESCRIPTORS; n++)
        rf_close_descriptor(&copies[n]);
    (void)posix_spawn_file_actions_destroy(&actions);
    return error;
}

rf_status rf_helper_start(rf_helper *helper, const char *purpose, const rf_bytes *settings,
                          int file) {
    RF_LOCAL_BYTES search_path = {0};
    RF_LOCAL_BYTES environment = {0};
    RF_LOCAL_DESCRIPTOR archive = -1;
    *helper = (rf_helper){.purpose = purpose, .socket = -1, .log = -1};
    RF_TRY(make_environment(&search_path, &environment));
    RF_TRY(rf_memory_file(rf_helper_archive,
                          (uintptr_t)rf_helper_archive_end - (uintptr_t)rf_helper_archive,
                          &archive));
    RF_TRY(rf_memory_file(NULL, 0, &helper->log));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return rf_refuse("cannot start Python: %s", strerror(errno));
    helper->socket = ends[0];
    (void)setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){1 << 20}, sizeof(int));
    char path[PATH_MAX];
    const char *python = find_python(path);
    const int descriptors[DESCRIPTORS] = {ends[1], helper->log, helper->log, archive, file};
    const int error = spawn(&helper->process, python, descriptors, (char **)environment.data);
    (void)close(ends[1]);
    if (!error)
        return rf_helper_send(helper, RF_TAG_DATA, settings->data, settings->size);
    helper->process = 0;
    return rf_fail(RF_ERROR_UNAVAILABLE,
                   "%s need Python, but %s cannot be run (%s): install Python 3.10 or later with "
                   "pyarrow and h5py, or name one in ROWFOLD_PYTHON",
                   purpose, python, strerror(error));
}

/* Returns its wait status. */
static int end_process(rf_helper *helper) {
    int status = 0;
    if (helper->process > 0) {
        (void)kill(helper->process, SIGKILL);
        while (waitpid(helper->process, &status, 0) < 0 && errno == EINTR)
            continue;
    }
    helper->process = 0;
    return status;
}

void rf_helper_stop(rf_helper *helper) {
    if (!helper->purpose)
        return;
    (void)end_process(helper);
    rf_close_descriptor(&helper->socket);
    rf_close_descriptor(&helper->log);
    *helper = (rf_helper){0};
}

/* ---- Messages ---- */

rf_status rf_add_string(rf_bytes *list, const char *string) {
    return rf_bytes_append(list, string, strlen(string) + 1);
}

rf_status rf_add_setting(rf_bytes *list, const char *name, const char *value) {
    if (!value)
        return RF_OK;
    RF_TRY(rf_add_string(list, name));
    return rf_add_string(list, value);
}

/* It ended without a message, so the last line that it printed must tell why. */
static rf_status explain_end(rf_helper *helper) {
    const int status = end_process(helper);
    char tail[512] = "";
    const off_t from = rf_max(lseek(helper->log, 0, SEEK_END) - (off_t)sizeof tail + 1, 0);
    for (ssize_t end = pread(helper->log, tail, sizeof tail - 1, from);
         end > 0 && tail[end - 1] == '\n';)
        tail[--end] = '\0';
    const char *line = strrchr(tail, '\n') ? strrchr(tail, '\n') + 1 : tail;
    return rf_refuse("the Python that handles %s ended early: %s", helper->purpose,
                     *line                 ? line
                     : WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                                           : "it gave no cause");
}

/* False if the other end is gone. */
static bool transfer(int socket, char *data, size_t size, bool sending) {
    while (size > 0) {
        const ssize_t count =
            sending ? send(socket, data, size, MSG_NOSIGNAL) : recv(socket, data, size, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        data += rf_max(count, 0);
        size -= (size_t)rf_max(count, 0);
    }
    return true;
}

rf_status rf_helper_receive_bytes(rf_helper *helper, char *data, size_t size) {
    return transfer(helper->socket, data, size, false) ? RF_OK : explain_end(helper);
}

rf_status rf_helper_receive(rf_helper *helper, rf_tag *tag, rf_bytes *content) {
    int64_t head[2] = {0};
    rf_bytes_free(content);
    RF_TRY(rf_helper_receive_bytes(helper, (char *)head, sizeof head));
    RF_TRY(rf_bytes_allocate(content, head[1] + 1, 1));
    content->data[--content->size] = '\0';
    RF_TRY(rf_helper_receive_bytes(helper, content->data, content->size));
    *tag = (rf_tag)head[0];
    const rf_status status = *tag == RF_TAG_REFUSED       ? RF_ERROR_DATA
                             : *tag == RF_TAG_UNAVAILABLE ? RF_ERROR_UNAVAILABLE
                             : *tag == RF_TAG_NO_MEMORY   ? RF_ERROR_MEMORY
                                                          : RF_OK;
    return status ? rf_fail(status, "%s", content->data) : RF_OK;
}

rf_status rf_helper_send(rf_helper *helper, rf_tag tag, const void *data, size_t size) {
    int64_t head[] = {tag, (int64_t)size};
    if (transfer(helper->socket, (char *)head, sizeof head, true) &&
        transfer(helper->socket, (char *)data, size, true))
        return RF_OK;
    RF_LOCAL_BYTES content = {0};
    RF_TRY(rf_helper_receive(helper, &tag, &content));
    return explain_end(helper);
}
