/* The workload on a GPU whose driver fails, or whose memory is nearly all taken. These need the
 * simulator, except that ROWFOLD_TEST_FILL_GPU lets the second take a real GPU's memory. */
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/context.h"
#include "search/cost.h"
#include "workload.h"

enum { SMALL_LIMIT = 2 << 20, SPARE_BYTES = 32 << 20, MOST_BALLAST = 64 };

static struct {
    long (*fail)(const char *prefix, long n);
    size_t (*bytes_held)(void);
    int (*allocate)(void **device, size_t size);
} driver;

/* Whether it is the simulator. */
static bool find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    *(void **)&driver.fail = dlsym(library, "simulator_fail");
    *(void **)&driver.bytes_held = dlsym(library, "simulator_bytes_held");
    *(void **)&driver.allocate = dlsym(library, "cuMemAlloc_v2");
    /* A context's fixtures stay for the next one, and are no leak. */
    rf_destroy(fresh_target(&targets[0]).context);
    return driver.fail != NULL;
}

/* The nth call of the driver fails. That gives an error or does no harm, the context works
 * afterwards, and it keeps no more in use than `*held`, which is set if the failure never came. */
static bool survives(const workload *work, int index, target where, long nth, uint64_t *held) {
    const size_t before = driver.bytes_held();
    where = fresh_target(&where);
    where.context->forced_engine = forced_engine;
    driver.fail("cu", nth);
    answer got = solve(&where, &work->problems[index]);
    const bool struck = nth > 0 && driver.fail("", 0) == 0;
    if (got.status == RF_OK || !struck || !strstr(rf_message(), "CUDA_ERROR_"))
        same_answer(&where, &work->problems[index], &got, &work->answers[index]);
    if (got.status != RF_OK)
        check_problem(work, index, &where);
    CHECK(rf_trim(where.context, 0) == RF_OK);
    if (struck)
        CHECK(where.context->device_memory.held <= *held);
    else
        *held = where.context->device_memory.held;
    free_answer(&got);
    rf_destroy(where.context);
    CHECK(driver.bytes_held() == before);
    return struck;
}

/* A small run takes each kind of problem on one sample only. */
GPU_CASE(driver_calls_fail) {
    if (skip_if(!find_driver(), "it needs the simulator"))
        return;
    enum { PER_SAMPLE = WORKLOAD_PROBLEMS / WORKLOAD_SAMPLES };
    workload *work = make_workload(NORMAL, 9, 12);
    for (int k = 0; k < WORKLOAD_PROBLEMS; k++) {
        if (small_run && k % PER_SAMPLE % WORKLOAD_SAMPLES != k / PER_SAMPLE % WORKLOAD_SAMPLES)
            continue;
        target where = targets[k / 2 % target_count];
        where.config.memory = SMALL_LIMIT;
        uint64_t held = 0;
        long nth = 0;
        survives(work, k, where, nth, &held);
        while (survives(work, k, where, ++nth, &held))
            continue;
        CHECK(nth > 3);
    }
    free_workload(work);
}

/* Searches this small would all take one engine. Repeated rows leave the assign engine undecided.
 */
GPU_CASE(driver_calls_fail_in_each_engine) {
    static const char *const ENGINES[] = {"filter",    "f16-filter", "assign",       "ranked",
                                          "blocked",   "argmin",     "tree",         "dots",
                                          "f16-cells", "staged",     "doubled-dots", "sparse-dots"};
    if (skip_if(!find_driver(), "it needs the simulator"))
        return;
    sample x = make_sample(FEW_DISTINCT_ROWS, RF_F32, 24, 5, PACKED);
    workload work = {.problems = {{NEAREST, &x, &x, .metric = RF_SQEUCLIDEAN, .k = 1}}};
    const char *const usual = forced_engine;
    work.answers[0] = solve(&reference, &work.problems[0]);
    for (int n = 0; n < COUNT_OF(ENGINES); n++) {
        /* After a refusal, a call may plan for so little that it takes another engine. */
        work.problems[0].gpu_engine = forced_engine = ENGINES[n];
        target where = targets[n % target_count];
        where.config.memory = 4 << 20;
        uint64_t held = 0;
        long nth = 0;
        survives(&work, 0, where, nth, &held);
        work.problems[0].gpu_engine = NULL;
        while (survives(&work, 0, where, ++nth, &held))
            continue;
        CHECK(nth > 3);
    }
    forced_engine = usual;
    free_answer(&work.answers[0]);
    free_sample(&x);
}

GPU_CASE(driver_start_fails) {
    if (skip_if(!find_driver(), "it needs the simulator"))
        return;
    const size_t before = driver.bytes_held();
    bool struck = true;
    for (long nth = 1; struck; nth++) {
        rf_context *context;
        driver.fail("cu", nth);
        const rf_status status = rf_create(&targets[0].config, &context);
        struck = driver.fail("", 0) == 0;
        CHECK(struck ? status != RF_OK && strstr(rf_message(), "CUDA_ERROR_") : status == RF_OK);
        rf_destroy(context);
        CHECK(driver.bytes_held() == before);
    }
}

/* As on a GPU that the build has no kernels for. The context has waited long enough to start it. */
GPU_CASE(driver_lacks_kernels) {
    if (skip_if(!find_driver(), "it needs the simulator"))
        return;
    target where = {.name = "auto", .config = {.device = RF_AUTO, .threads = 1}};
    where = fresh_target(&where);
    where.context->seconds_lost = RF_GPU_START_SECONDS;
    sample x = make_sample(NORMAL, RF_F32, 2000, 2, CSR32);
    const problem task = {MATCHES, &x, .metric = RF_DOT, .pairs = {.has_cutoff = 1, .cutoff = 9}};
    driver.fail("cuLibraryGetModule", 1);
    answer got = solve(&where, &task);
    CHECK(driver.fail("", 0) == 0 && got.status == RF_OK && !where.context->ran_on_gpu);
    free_answer(&got);
    free_sample(&x);
    rf_destroy(where.context);
}

/* A context for RF_AUTO that has started the GPU, and would send `task` there. */
static target started_auto(const problem *task, answer *first) {
    target where = {.name = "auto", .config = {.device = RF_AUTO, .threads = 1, .memory = 4 << 20}};
    where = fresh_target(&where);
    where.context->seconds_lost = RF_GPU_START_SECONDS;
    where.context->forced_engine = "tiles"; /* a filter's launches depend on its blocks' order */
    *first = solve(&where, task);
    CHECK(first->status == RF_OK && where.context->ran_on_gpu);
    return where;
}

static void check_on_cpu(const target *where, const problem *task, const answer *wanted) {
    answer got = solve(where, task);
    same_answer(where, task, &got, wanted);
    CHECK(!where->context->ran_on_gpu);
    free_answer(&got);
}

/* The last launch fails when most matches have been delivered, and none may come twice. */
GPU_CASE(auto_goes_on_without_the_gpu) {
    if (skip_if(!find_driver(), "it needs the simulator"))
        return;
    enum { NEVER = 1000000 };
    sample x = make_sample(NORMAL, RF_F32, 2000, 2, CSR32);
    const problem task = {MATCHES, &x, .metric = RF_DOT, .pairs = {.has_cutoff = 1, .cutoff = 1}};
    answer wanted;
    driver.fail("cuLaunchKernel", NEVER);
    const target where = started_auto(&task, &wanted);
    driver.fail("cuLaunchKernel", NEVER - driver.fail("", 0));
    check_on_cpu(&where, &task, &wanted);
    CHECK(driver.fail("", 0) == 0);

    const pid_t child = fork();
    if (child == 0) {
        rf_context *context;
        const answer got = solve(&where, &task);
        const bool on_cpu = got.status == RF_OK && !where.context->ran_on_gpu;
        rf_destroy(where.context);
        const bool refused = rf_create(&targets[0].config, &context) == RF_ERROR_UNAVAILABLE;
        _exit(!(on_cpu && refused && strstr(rf_message(), "forked")));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    free_answer(&wanted);
    free_sample(&x);
    rf_destroy(where.context);
}

/* The first pass loads the kernels, which takes memory that is not the library's to save. */
GPU_CASE(driver_is_nearly_full) {
    if (skip_if(!find_driver() && !getenv("ROWFOLD_TEST_FILL_GPU"),
                "it needs ROWFOLD_TEST_FILL_GPU"))
        return;
    workload *work = make_workload(NORMAL, scaled(300, 12), scaled(100, 24));
    check_workload(work, &targets[0]);
    void *spare = device_zeros(SPARE_BYTES), *ballast[MOST_BALLAST];
    int count = 0;
    for (size_t size = (size_t)1 << 40; size >= SPARE_BYTES / 64; size /= 2)
        while (count < MOST_BALLAST && driver.allocate(&ballast[count], size) == 0)
            count++;
    free_placed(RF_DEVICE, spare);
    for (int t = 0; t < target_count; t++) {
        target where = targets[t];
        where.config.memory = 0;
        where = fresh_target(&where);
        check_workload(work, &where);
        rf_destroy(where.context);
    }
    while (count > 0)
        free_placed(RF_DEVICE, ballast[--count]);
    free_workload(work);
}
