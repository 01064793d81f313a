/* The limits of control groups, read from mock files. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "core/cgroup.h"
#include "core/context.h"
#include "workload.h"

static void write_file(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, 0700); /* it may be there already */
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        give_up("cannot write a mock file");
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* `files` has names and contents in turn, and ends with NULL. */
static bool limits_are(int cores, uint64_t memory, const char *const *files) {
    const char *folder = getenv("TMPDIR");
    char root[256];
    (void)snprintf(root, sizeof root, "%s/rowfold-XXXXXX", folder && *folder ? folder : "/tmp");
    if (!mkdtemp(root))
        give_up("cannot make a folder");
    for (; *files; files += 2)
        write_file(root, files[0], files[1]);
    const rf_cgroup_limits found = rf_read_cgroup_limits(root);
    CHECK(nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return found.cores == cores && found.memory == memory;
}

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define GROUP_FILE "proc/self/cgroup"
#define MOUNT_FILE "proc/self/mountinfo"

static const char V2_MOUNT[] = "22 1 8:1 / / rw - ext4 /dev/root rw\n"
                               "30 22 0:26 / /cg rw,nosuid shared:9 - cgroup2 cgroup2 rw\n";

CASE(cgroup_version_2) {
    /* The tightest along the way counts, and no neighbour does. */
    CHECK(
        limits_are(3, 1 << 30,
                   FILES(GROUP_FILE, "0::/jobs/7/step\n", MOUNT_FILE, V2_MOUNT,
                         "cg/jobs/7/step/cpu.max", "max 100000\n", "cg/jobs/7/step/memory.max",
                         "4294967296\n", "cg/jobs/7/cpu.max", "250000 100000\n",
                         "cg/jobs/7/memory.max", "max\n", "cg/jobs/cpu.max", "800000 100000\n",
                         "cg/jobs/memory.max", "1073741824\n", "cg/jobs/8/memory.max", "4096\n")));
    /* A container sees its own group as the root. */
    CHECK(limits_are(1, 1 << 28,
                     FILES(GROUP_FILE, "0::/\n", MOUNT_FILE, V2_MOUNT, "cg/cpu.max",
                           "5000 100000\n", "cg/memory.max", "268435456")));
    CHECK(limits_are(0, 0,
                     FILES(GROUP_FILE, "0::/\n", MOUNT_FILE, V2_MOUNT, "cg/cpu.max", "max 100000\n",
                           "cg/memory.max", "max\n")));
}

CASE(cgroup_version_1) {
    static const char GROUP_LINES[] = "5:cpuset:/other\n4:memory:/docker/ab/inner\n"
                                      "3:cpu,cpuacct:/docker/ab\n1:name=systemd:/x\n0::/\n";
    static const char MOUNT_LINES[] =
        "31 30 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
        "32 30 0:28 /docker/ab /cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 30 0:29 /docker/a /wrong rw - cgroup cgroup rw,memory\n"
        "34 30 0:29 /docker/ab /memory rw - cgroup cgroup rw,memory\n";
    CHECK(limits_are(2, 1 << 20,
                     FILES(GROUP_FILE, GROUP_LINES, MOUNT_FILE, MOUNT_LINES,
                           "cpu,cpuacct/cpu.cfs_quota_us", "100000\n",
                           "cpu,cpuacct/cpu.cfs_period_us", "50000\n",
                           "wrong/memory.limit_in_bytes", "4096\n", "memory/memory.limit_in_bytes",
                           "2097152\n", "memory/inner/memory.limit_in_bytes", "1048576\n")));
    CHECK(limits_are(0, 0,
                     FILES(GROUP_FILE, GROUP_LINES, MOUNT_FILE, MOUNT_LINES,
                           "cpu,cpuacct/cpu.cfs_quota_us", "-1\n", "cpu,cpuacct/cpu.cfs_period_us",
                           "100000\n", "memory/memory.limit_in_bytes", "9223372036854771712\n")));
}

CASE(cgroup_files_that_say_nothing) {
    CHECK(limits_are(0, 0, FILES("empty", "")));
    CHECK(limits_are(
        0, 0, FILES(GROUP_FILE, "nonsense\n::\n", MOUNT_FILE, " - cgroup\n1 - cgroup2 a b\n")));
    CHECK(limits_are(0, 0,
                     FILES(GROUP_FILE, "0::/\n", MOUNT_FILE, V2_MOUNT, "cg/cpu.max", "100 0\n",
                           "cg/memory.max", "")));
    /* A group outside the namespace, to which the mount's limits do not apply. */
    CHECK(limits_are(
        0, 0, FILES(GROUP_FILE, "0::/../a\n", MOUNT_FILE, V2_MOUNT, "cg/memory.max", "4096\n")));
    char long_line[4000 + sizeof V2_MOUNT];
    (void)snprintf(long_line, sizeof long_line, "%3999s\n%s", "overlay", V2_MOUNT);
    CHECK(limits_are(
        0, 4096, FILES(GROUP_FILE, "0::/\n", MOUNT_FILE, long_line, "cg/memory.max", "4096\n")));
}

/* An aim shrinks plans as a limit does, but refuses nothing. */
CASE(plans_keep_within_the_aim) {
    enum { AIM = 1 << 20 };
    sample x = make_sample(NORMAL, RF_F32, scaled(1500, 600), 64, PACKED);
    const problem task = {MATCHES, &x, .metric = RF_COSINE,
                          .pairs = {.has_cutoff = 1, .cutoff = 0.4}};
    answer results[2];
    for (int aimed = 0; aimed < 2; aimed++) {
        const target where =
            fresh_target(&(target){.name = "aimed", .config = {.device = RF_CPU, .threads = 1}});
        rf_budget *budget = &where.context->host_memory;
        budget->aim = aimed ? AIM : 0;
        results[aimed] = solve(&where, &task);
        CHECK(results[aimed].status == RF_OK && (budget->peak <= AIM) == aimed);
        same_answer(&where, &task, &results[aimed], &results[0]);
        void *beyond = rf_allocate(where.context, 2, AIM, "more than the aim");
        CHECK(beyond && rf_budget_room(budget, AIM) > 0);
        rf_release(where.context, beyond);
        rf_destroy(where.context);
    }
    free_answer(&results[0]);
    free_answer(&results[1]);
    free_sample(&x);
}
