/* Running out of memory, at every allocation in turn: an error or the right answer, nothing left
 * held, and a context that still works. */
#include <errno.h>
#include <pthread.h>

#include "core/context.h"
#include "host_calls.h"
#include "kmeans.h"
#include "parts/parts.h"
#include "workload.h"

/* The linker sends the library's allocations here. It takes working memory from posix_memalign and
 * handles from malloc, neither of which the suite calls. The suite does call calloc, so that fails
 * only on request. */
static _Thread_local long allocations_left = -1;
static _Thread_local bool calloc_too;

static bool strikes(void) {
    return allocations_left >= 0 && allocations_left-- == 0;
}

#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), failing_##name __asm__("__wrap_" #name)
WRAP(posix_memalign);
WRAP(malloc);
WRAP(calloc);
WRAP(pthread_create);

int failing_posix_memalign(void **block, size_t alignment, size_t size) {
    return strikes() ? 1 : real_posix_memalign(block, alignment, size);
}

void *failing_malloc(size_t size) {
    return strikes() ? NULL : real_malloc(size);
}

void *failing_calloc(size_t count, size_t size) {
    return calloc_too && strikes() ? NULL : real_calloc(count, size);
}

int failing_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*start)(void *), void *argument) {
    return strikes() ? EAGAIN : real_pthread_create(thread, attributes, start, argument);
}

static void expect_answer_or_refusal(const workload *work, int index, const target *where) {
    answer got = solve(where, &work->problems[index]);
    if (got.status != RF_ERROR_MEMORY || !strstr(rf_message(), "memory"))
        same_answer(where, &work->problems[index], &got, &work->answers[index]);
    free_answer(&got);
}

/* A GPU context keeps its pinned buffers and cached blocks; a CPU one keeps nothing. */
static void expect_nothing_held(const target *where) {
    CHECK(where->config.device == RF_CUDA || where->context->host_memory.held == 0);
}

CASE(memory_allocations_fail) {
    workload *work = make_workload(NORMAL, scaled(130, 12), 24);
    for (int t = 0; t < target_count; t += target_count - 1) { /* the first and the last */
        const target *where = &targets[t];
        for (int k = 0; k < WORKLOAD_PROBLEMS; k++) {
            bool struck = true;
            for (long nth = 0; struck; nth++) {
                allocations_left = nth;
                expect_answer_or_refusal(work, k, where);
                struck = allocations_left < 0;
                allocations_left = -1;
                expect_nothing_held(where);
            }
            check_problem(work, k, where);
        }
    }
    free_workload(work);
}

CASE(memory_for_parts_fails) {
    enum { ROWS = 12 };
    static const int64_t KEYS[ROWS] = {5000, 0, 5000, 7, 0, 7, 7, 5000, 0, 0, 9, 7};
    static const uint8_t ALLOW[ROWS] = {1, 0, 1, 0, 0, 1};
    const rf_filters filters[] = {{.within = {KEYS}, .allow = ALLOW}, {.allow = ALLOW}};
    sample x = make_sample(NORMAL, RF_F32, ROWS, 10, PACKED);
    const target *where = &targets[0];
    where->context->forced_engine = RF_FORCE_SETS;
    for (int n = 0; n < 2 * COUNT_OF(filters); n++) {
        const problem task = {n % 2 ? MATCHES : NEAREST, &x, .k = 2, .into = true,
                              .pairs = {.has_cutoff = 1, .filters = &filters[n / 2]}};
        answer want = solve(&reference, &task);
        bool struck = true;
        for (long nth = 0; struck; nth++) {
            allocations_left = nth;
            answer got = solve(where, &task);
            struck = allocations_left < 0;
            allocations_left = -1;
            if (!struck || got.status != RF_ERROR_MEMORY)
                same_answer(where, &task, &got, &want);
            expect_nothing_held(where);
            free_answer(&got);
        }
        free_answer(&want);
    }
    where->context->forced_engine = forced_engine;
    free_sample(&x);
}

CASE(memory_for_kmeans_fails) {
    sample x = make_sample(INTEGER_TIES, RF_F32, 40, 3, PACKED);
    const rf_kmeans_options options = at_most_steps(2);
    const clustering want = cluster_by_definition(&x.view, 3, NULL, options);
    const target *where = &targets[0];
    long nth = 0;
    for (bool struck = true; struck; nth++) {
        allocations_left = nth;
        const clustering got = cluster(where, &x, 3, NULL, options);
        struck = allocations_left < 0;
        allocations_left = -1;
        CHECK(got.status == RF_OK
                  ? !memcmp(got.on_host.centres, want.on_host.centres, want.centre_bytes)
                  : struck && got.status == RF_ERROR_MEMORY);
        expect_nothing_held(where);
        free_clustering(&got);
    }
    CHECK(nth > 1);
    expect_clustering(where, &x, 3, NULL, options, &want);
    free_clustering(&want);
    free_sample(&x);
}

CASE(memory_for_host_calls_fails) {
    for (int t = 0; t < target_count; t++) {
        host_calls all = make_host_calls(&targets[t]);
        long nth = 0;
        for (bool struck = true; struck; nth++) {
            calloc_too = true;
            allocations_left = nth;
            const rf_status status = run_host_calls(&all);
            struck = allocations_left < 0;
            allocations_left = -1;
            calloc_too = false;
            CHECK(status == RF_OK ||
                  (struck && status == RF_ERROR_MEMORY && strstr(rf_message(), "memory")));
        }
        CHECK(nth > 10);
        free_host_calls(&all);
    }
}

/* The calling thread then does the work of those that are missing. */
CASE(memory_for_threads_fails) {
    sample x = make_sample(NORMAL, RF_F32, 300, 1000, PACKED);
    const problem task = {REDUCE, &x, .reduce.over = RF_ROWS};
    answer want = solve(&reference, &task);
    target where = reference;
    where.config.threads = 3;
    for (long nth = 0; nth < 2; nth++) {
        where = fresh_target(&where);
        allocations_left = nth; /* the reference allocates nothing else */
        answer got = solve(&where, &task);
        CHECK(allocations_left < 0);
        allocations_left = -1;
        same_answer(&where, &task, &got, &want);
        free_answer(&got);
        rf_destroy(where.context);
    }
    free_answer(&want);
    free_sample(&x);
}

CASE(memory_limits) {
    workload *work = make_workload(NORMAL, scaled(200, 12), scaled(100, 24));
    for (uint64_t limit = 1; limit <= 1 << 24; limit *= (uint64_t)scaled(8, 256)) {
        target model = targets[limit % 3 % (uint64_t)target_count];
        model.config.memory = limit;
        if (rf_create(&model.config, &model.context) != RF_OK) {
            CHECK(model.config.device == RF_CUDA && strstr(rf_message(), "memory limit"));
            continue;
        }
        for (int k = 0; k < WORKLOAD_PROBLEMS; k++)
            expect_answer_or_refusal(work, k, &model);
        rf_statistics used;
        CHECK(rf_get_statistics(model.context, &used) == RF_OK);
        CHECK(used.host_peak <= limit && used.device_peak <= limit);
        expect_nothing_held(&model);
        rf_destroy(model.context);
    }
    free_workload(work);
}
