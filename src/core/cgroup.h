/* The limits that Linux control groups, of either version, put on this process. */
#ifndef RF_CORE_CGROUP_H
#define RF_CORE_CGROUP_H

#include <stdint.h>

/* The tightest of the process's own group and those above it. 0 means none, or not known. */
typedef struct rf_cgroup_limits {
    int cores; /* the CPU quota, rounded up */
    uint64_t memory;
} rf_cgroup_limits;

/* Reads /proc and the mounts that it names, all under the folder `root`. */
rf_cgroup_limits rf_read_cgroup_limits(const char *root);

/* The real ones, read at the first call. */
rf_cgroup_limits rf_process_limits(void);

/* The bytes that the machine has, or the limit if that is less. */
uint64_t rf_usable_memory(void);

#endif
