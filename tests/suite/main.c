/* Chooses and runs the cases. */
#include <inttypes.h>
#include <stdarg.h>

#include "core/clock.h"
#include "suite.h"

static const char USAGE[] =
    "usage: rowfold-suite [OPTION...] [PART-OF-A-CASE-NAME...]\n"
    "  --device cpu|cuda  what to test; with no GPU, cuda is skipped\n"
    "  --isa NAME         one CPU path, not all\n"
    "  --engine NAME      the all-pairs engine to take wherever it can run\n"
    "  --seed N\n"
    "  --small            fewer and smaller problems, for emulators and sanitizers\n"
    "  --except PART      all cases but those with this in their names\n"
    "  --shard I/N        every Nth case, from the Ith (counted from 0)\n"
    "  --soak N           random problems instead, until N results have been compared\n"
    "  --only NAME        soak one operation, by its name in the totals\n"
    "  --jobs N           threads that share a soak, each with its own contexts\n";

enum { MOST_CASES = 512, MOST_REPORTS = 5, EXIT_USAGE = 2, EXIT_SKIPPED = 77 };

static struct {
    const char *name;
    void (*run)(void);
    bool needs_gpu;
} cases[MOST_CASES];
static int case_count;
static _Atomic int failures; /* of the running case */
static const char *skipped;  /* why, or NULL */

typedef enum outcome { PASSED, FAILED, SKIPPED, OUTCOMES } outcome;

bool small_run;

void register_case(const char *name, void (*run)(void), bool needs_gpu) {
    if (case_count == MOST_CASES)
        give_up("too many cases");
    cases[case_count].name = name;
    cases[case_count].needs_gpu = needs_gpu;
    cases[case_count++].run = run;
}

void fail(const char *format, ...) {
    if (++failures > MOST_REPORTS)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("  %s\n", text);
}

bool skip_if(bool cannot_run, const char *why) {
    if (cannot_run)
        skipped = why;
    return cannot_run;
}

bool has_failed(void) {
    return failures > 0;
}

void give_up(const char *why) {
    printf("the suite cannot go on: %s\n", why);
    exit(EXIT_FAILURE);
}

void *allocate(int64_t count, size_t size) {
    void *memory = calloc((size_t)count + 1, size);
    if (!memory)
        give_up("no memory");
    return memory;
}

typedef struct settings {
    bool cuda;
    const char *isa, *only, *except;
    uint64_t seed;
    int64_t soak;
    long shard, shards, jobs;
    char **names;
    int name_count;
} settings;

static bool read_option(const char *name, const char *value, settings *to) {
    char *rest = NULL;
    if (strcmp(name, "--device") == 0) {
        to->cuda = strcmp(value, "cuda") == 0;
        return to->cuda || strcmp(value, "cpu") == 0;
    }
    if (strcmp(name, "--isa") == 0 || strcmp(name, "--only") == 0) {
        *(name[2] == 'i' ? &to->isa : &to->only) = value;
        return true;
    }
    if (strcmp(name, "--except") == 0) {
        to->except = value;
        return true;
    }
    if (strcmp(name, "--engine") == 0) {
        forced_engine = value;
        return true;
    }
    if (strcmp(name, "--seed") == 0) {
        to->seed = strtoull(value, &rest, 10);
    } else if (strcmp(name, "--soak") == 0) {
        to->soak = (int64_t)strtod(value, &rest);
    } else if (strcmp(name, "--jobs") == 0) {
        to->jobs = strtol(value, &rest, 10);
    } else if (strcmp(name, "--shard") == 0) {
        to->shard = strtol(value, &rest, 10);
        to->shards = *rest == '/' ? strtol(rest + 1, &rest, 10) : 0;
    }
    return rest && !*rest && to->shards > 0 && to->jobs > 0;
}

static bool read_arguments(int argc, char **argv, settings *to) {
    *to = (settings){.shards = 1, .jobs = 1, .names = argv};
    for (int k = 1; k < argc; k++) {
        if (strcmp(argv[k], "--small") == 0)
            small_run = true;
        else if (argv[k][0] != '-')
            to->names[to->name_count++] = argv[k];
        else if (k + 1 < argc && read_option(argv[k], argv[k + 1], to))
            k++;
        else
            return false;
    }
    return true;
}

static bool is_chosen(const settings *chosen, int index) {
    bool named = chosen->name_count == 0;
    for (int k = 0; k < chosen->name_count; k++)
        named |= strstr(cases[index].name, chosen->names[k]) != NULL;
    named &= !chosen->except || !strstr(cases[index].name, chosen->except);
    return named && index % chosen->shards == chosen->shard;
}

static outcome run_case(int index, uint64_t seed) {
    for (const char *letter = cases[index].name; *letter; letter++)
        seed = seed * 131 + (unsigned char)*letter;
    seed_random(seed);
    failures = 0;
    skipped = aimed_gpu_engine = NULL;
    const double start = rf_now();
    if (!skip_if(cases[index].needs_gpu && !on_gpu(), "it needs --device cuda"))
        cases[index].run();
    if (skipped && !failures) {
        printf("skip %s (%s)\n", cases[index].name, skipped);
        return SKIPPED;
    }
    printf("%s %s (%.1f s)\n", failures ? "FAIL" : "ok  ", cases[index].name, rf_now() - start);
    return failures ? FAILED : PASSED;
}

/* Gives the exit status. */
static int run_cases(const settings *chosen) {
    int outcomes[OUTCOMES] = {0};
    open_targets(chosen->cuda, chosen->isa, 0);
    for (int index = 0; index < case_count; index++)
        if (is_chosen(chosen, index))
            outcomes[run_case(index, chosen->seed)]++;
    close_targets();
    printf("%d passed, %d failed, %d skipped\n", outcomes[PASSED], outcomes[FAILED],
           outcomes[SKIPPED]);
    if (outcomes[FAILED] || !outcomes[PASSED])
        return outcomes[SKIPPED] && !outcomes[FAILED] ? EXIT_SKIPPED : EXIT_FAILURE;
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    settings chosen;
    if (!read_arguments(argc, argv, &chosen)) {
        (void)fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    rf_gpu_info gpu;
    if (chosen.cuda && rf_get_gpu_info(0, &gpu) != RF_OK) {
        printf("skipped: %s\n", rf_message());
        return EXIT_SKIPPED;
    }
    if (chosen.cuda)
        printf("on %s\n", gpu.name);
    if (!chosen.soak)
        return run_cases(&chosen);
    soak(chosen.cuda, chosen.isa, chosen.only, chosen.seed, chosen.soak, (int)chosen.jobs);
    puts(has_failed() ? "FAIL" : "no bit differed");
    return has_failed() ? EXIT_FAILURE : EXIT_SUCCESS;
}
