/* /proc/self/cgroup names the process's group in each hierarchy, and /proc/self/mountinfo says
 * where each hierarchy is mounted. Version 1 has one for each controller, and version 2 one for
 * all. */
#include "core/cgroup.h"

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_BYTES = 1024 };

/* Version 1 writes "no limit" as a number just below 2^63. */
static const uint64_t UNLIMITED = (uint64_t)1 << 62;

typedef enum hierarchy { V1_CPU, V1_MEMORY, V2, HIERARCHIES } hierarchy;

static const char *const CONTROLLERS[HIERARCHIES] = {"cpu", "memory", ""};

typedef struct reading {
    const char *root;
    char group[HIERARCHIES][LINE_BYTES]; /* "" if it has none, or once it has been read */
    rf_cgroup_limits limits;
} reading;

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Without its line feed. A line that is too long comes back empty. */
static bool read_line(FILE *file, char line[LINE_BYTES]) {
    bool whole = true;
    while (fgets(line, LINE_BYTES, file)) {
        char *feed = strchr(line, '\n');
        if (feed || feof(file)) {
            line[whole ? strcspn(line, "\n") : 0] = '\0';
            return true;
        }
        whole = false;
    }
    return false;
}

/* Whether a list with commas holds the word. An empty list holds the empty word. */
static bool is_listed(const char *list, const char *word) {
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
        if (!list[length])
            return false;
    }
}

/* ---- One group ---- */

/* The first two words of a file. Any that is not a positive number, such as "max" or -1, is 0. */
static void read_numbers(const char *folder, const char *name, uint64_t numbers[2]) {
    char line[LINE_BYTES], *rest = line;
    FILE *file = open_in(folder, name);
    const bool read = file && read_line(file, line);
    for (int k = 0; k < 2; k++) {
        const long long number = read ? strtoll(rest, &rest, 10) : 0;
        numbers[k] = number > 0 && (uint64_t)number < UNLIMITED ? (uint64_t)number : 0;
    }
    if (file)
        (void)fclose(file);
}

static uint64_t tighter(uint64_t a, uint64_t b) {
    return a && (!b || a < b) ? a : b;
}

static void read_group(reading *found, hierarchy kind, const char *folder) {
    uint64_t quota[2] = {0}, period[2] = {0}, bytes[2] = {0};
    if (kind != V1_CPU)
        read_numbers(folder, kind == V2 ? "memory.max" : "memory.limit_in_bytes", bytes);
    if (kind != V1_MEMORY)
        read_numbers(folder, kind == V2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (kind == V1_CPU && quota[0])
        read_numbers(folder, "cpu.cfs_period_us", period);
    const uint64_t span = kind == V2 ? quota[1] : period[0];
    const uint64_t cores = span ? (quota[0] + span - 1) / span : 0;
    found->limits.cores = (int)tighter((uint64_t)found->limits.cores, cores <= INT_MAX ? cores : 0);
    found->limits.memory = tighter(found->limits.memory, bytes[0]);
}

/* ---- One hierarchy ---- */

/* A mount shows the hierarchy from the group `top` down, as it does in a container. */
static void read_mount(reading *found, hierarchy kind, const char *top, const char *mount_point) {
    char folder[PATH_MAX], *group = found->group[kind];
    const size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (!*group || strncmp(group, top, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return;
    const char *below = strcmp(group + hidden, "/") == 0 ? "" : group + hidden;
    const int length = snprintf(folder, sizeof folder, "%s%s%s", found->root, mount_point, below);
    if (length >= (int)sizeof folder || strstr(below, "/.."))
        return;
    for (char *inside = folder + length - strlen(below), *end = folder + length; end;
         end = strrchr(inside, '/')) {
        *end = '\0';
        read_group(found, kind, folder);
    }
    *group = '\0';
}

/* A line is "ID PARENT DEVICE TOP MOUNT-POINT OPTIONS ... - TYPE SOURCE CONTROLLERS". */
static void read_mount_line(reading *found, char *line) {
    enum { TOP = 3, MOUNT_POINT, WORDS };
    char *words[WORDS], *rest = strstr(line, " - cgroup");
    if (!rest)
        return;
    *rest = '\0';
    rest += strlen(" - ");
    const char *type = strsep(&rest, " "), *controllers = rest ? strchr(rest, ' ') : NULL;
    for (int k = 0; k < WORDS; k++)
        words[k] = strsep(&line, " ");
    if (!words[MOUNT_POINT] || !controllers)
        return;
    for (hierarchy kind = 0; kind < HIERARCHIES; kind++)
        if (kind == V2 ? strcmp(type, "cgroup2") == 0
                       : is_listed(controllers + 1, CONTROLLERS[kind]))
            read_mount(found, kind, words[TOP], words[MOUNT_POINT]);
}

/* A line is "ID:CONTROLLERS:GROUP". */
static void read_group_line(reading *found, char *line) {
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    for (hierarchy kind = 0; line && kind < HIERARCHIES; kind++)
        if (is_listed(controllers, CONTROLLERS[kind]))
            memcpy(found->group[kind], line, strlen(line) + 1);
}

static void read_lines(reading *found, const char *name, void (*take)(reading *, char *)) {
    char line[LINE_BYTES];
    FILE *file = open_in(found->root, name);
    if (!file)
        return;
    while (read_line(file, line))
        take(found, line);
    (void)fclose(file);
}

rf_cgroup_limits rf_read_cgroup_limits(const char *root) {
    reading found = {.root = root};
    read_lines(&found, "proc/self/cgroup", read_group_line);
    read_lines(&found, "proc/self/mountinfo", read_mount_line);
    return found.limits;
}

/* ---- This process ---- */

static rf_cgroup_limits own_limits;

static void read_own_limits(void) {
    own_limits = rf_read_cgroup_limits("");
}

rf_cgroup_limits rf_process_limits(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_limits);
    return own_limits;
}

uint64_t rf_usable_memory(void) {
    return tighter(rf_process_limits().memory,
                   (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}
