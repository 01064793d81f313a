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

enum { WORD_BYTES = 1024 };
#define WORD "%1023s"

/* Version 1 writes "no limit" as a number just below 2^63. */
static const uint64_t UNLIMITED = (uint64_t)1 << 62;

typedef enum hierarchy { V1_CPU, V1_MEMORY, V2, HIERARCHIES } hierarchy;

static const char *const CONTROLLERS[HIERARCHIES] = {"cpu", "memory", ""};

typedef struct reading {
    const char *root;
    char group[HIERARCHIES][WORD_BYTES]; /* "" if it has none, or once it has been read */
    rf_cgroup_limits limits;
} reading;

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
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

/* A word of a file. One that is not a positive number, such as "max" or -1, is 0. */
static uint64_t read_number(const char *folder, const char *name, bool second) {
    char word[WORD_BYTES];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    const long long number =
        fscanf(file, second ? "%*s" WORD : WORD, word) == 1 ? strtoll(word, NULL, 10) : 0;
    (void)fclose(file);
    return number > 0 && (uint64_t)number < UNLIMITED ? (uint64_t)number : 0;
}

static uint64_t tighter(uint64_t a, uint64_t b) {
    return a && (!b || a < b) ? a : b;
}

/* A group has no files for the controllers of other hierarchies. */
static void read_group(reading *found, bool v2, const char *folder) {
    const uint64_t bytes = read_number(folder, v2 ? "memory.max" : "memory.limit_in_bytes", false);
    const uint64_t quota = read_number(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    const uint64_t span = quota ? read_number(folder, v2 ? "cpu.max" : "cpu.cfs_period_us", v2) : 0;
    const uint64_t cores = span ? (quota + span - 1) / span : 0;
    found->limits.cores = (int)tighter((uint64_t)found->limits.cores, cores <= INT_MAX ? cores : 0);
    found->limits.memory = tighter(found->limits.memory, bytes);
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
        read_group(found, kind == V2, folder);
    }
    *group = '\0';
}

/* A line is "ID PARENT DEVICE TOP MOUNT-POINT OPTIONS ... - TYPE SOURCE CONTROLLERS". */
static void read_mount_line(reading *found, char *line) {
    char top[WORD_BYTES], mount_point[WORD_BYTES], type[WORD_BYTES], controllers[WORD_BYTES];
    const char *rest = strstr(line, " - cgroup");
    if (!rest || sscanf(line, "%*s %*s %*s" WORD WORD, top, mount_point) != 2 ||
        sscanf(rest, " -" WORD "%*s" WORD, type, controllers) != 2)
        return;
    for (hierarchy kind = 0; kind < HIERARCHIES; kind++)
        if (kind == V2 ? strcmp(type, "cgroup2") == 0 : is_listed(controllers, CONTROLLERS[kind]))
            read_mount(found, kind, top, mount_point);
}

/* A line is "ID:CONTROLLERS:GROUP". */
static void read_group_line(reading *found, char *line) {
    (void)strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    for (hierarchy kind = 0; line && kind < HIERARCHIES; kind++)
        if (is_listed(controllers, CONTROLLERS[kind]))
            (void)sscanf(line, "%1023[^\n]", found->group[kind]);
}

static void read_lines(reading *found, const char *name, void (*take)(reading *, char *)) {
    FILE *file = open_in(found->root, name);
    if (!file)
        return;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;)
        take(found, line);
    free(line);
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
