/* Callers with a floating-point environment, threads, forks and callbacks of their own. */
#include <fenv.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host_calls.h"
#include "workload.h"

/* The control register: its rounding mode and flush-to-zero bits among them. */
#if defined(__x86_64__)
enum { FLUSH_TO_ZERO = 0x8040, STATUS_FLAGS = 0x3f };

static uint64_t control_register(void) {
    return __builtin_ia32_stmxcsr() & ~(unsigned)STATUS_FLAGS;
}

static void flush_to_zero(void) {
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_TO_ZERO);
}
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24 };

static uint64_t control_register(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}

static void flush_to_zero(void) {
    __asm__ volatile("msr fpcr, %0" : : "r"(control_register() | FLUSH_TO_ZERO));
}
#else
static uint64_t control_register(void) {
    return (uint64_t)fegetround();
}

static void flush_to_zero(void) {}
#endif

/* The modes share out the targets and the reference. Where the processor can trap, it does. */
CASE(caller_environment) {
    static const int MODES[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    static const data_kind KINDS[] = {NORMAL, SUBNORMAL, TINY};
    for (int k = 0; k < COUNT_OF(MODES); k++) {
        workload *work = make_workload(KINDS[k], scaled(100, 9), scaled(200, 20));
        for (int t = k; t <= target_count; t += COUNT_OF(MODES)) {
            const target *model = t < target_count ? &targets[t] : &reference;
            host_calls others = make_host_calls(model);
            (void)fesetround(MODES[k]);
            (void)feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
            flush_to_zero();
            const uint64_t before = control_register();
            /* A new context, so that its threads start in this environment. */
            target fresh = fresh_target(model);
            check_workload(work, &fresh);
            rf_destroy(fresh.context);
            CHECK(run_host_calls(&others) == RF_OK);
            CHECK(control_register() == before);
            (void)fesetenv(FE_DFL_ENV);
            free_host_calls(&others);
        }
        free_workload(work);
    }
}

typedef struct caller {
    pthread_t thread;
    const workload *work;
    const target *model;
} caller;

static void *call_alone(void *argument) {
    const caller *self = argument;
    target own = fresh_target(self->model);
    check_workload(self->work, &own);
    rf_destroy(own.context);
    return NULL;
}

CASE(caller_threads) {
    workload *work = make_workload(NORMAL, scaled(120, 9), scaled(200, 20));
    caller callers[6];
    const int count = (int)scaled(COUNT_OF(callers), 2);
    for (int k = 0; k < count; k++) {
        callers[k] = (caller){.work = work, .model = &targets[k % target_count]};
        if (pthread_create(&callers[k].thread, NULL, call_alone, &callers[k]) != 0)
            give_up("a thread did not start");
    }
    for (int k = 0; k < count; k++)
        pthread_join(callers[k].thread, NULL);
    free_workload(work);
}

/* The parent's threads are running when it forks. CUDA does not survive a fork, so on a GPU this
 * tests the reference's threads. Emulators and sanitizers cannot start threads in such a child. */
CASE(caller_forks) {
    const target *where = targets[0].config.device == RF_CPU ? &targets[0] : &reference;
    sample x = make_sample(NORMAL, RF_F32, scaled(4000, 4), 1000, PACKED);
    const problem task = {REDUCE, &x, .reduce.over = RF_ROWS};
    answer want = solve(where, &task);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        answer got = solve(where, &task);
        const bool same = same_answer(where, &task, &got, &want);
        rf_destroy(where->context);
        _exit(same ? 0 : 1);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    free_answer(&want);
    free_sample(&x);
}

static int stop_now(void *calls, double fraction) {
    CHECK(fraction >= 0 && fraction <= 1);
    ++*(int *)calls;
    return 1;
}

static int stop_receiving(void *calls, int64_t count, const int64_t *i, const int64_t *j,
                          const void *values) {
    (void)count, (void)i, (void)j, (void)values;
    return ++*(int *)calls;
}

CASE(caller_cancels) {
    workload *work = make_workload(NORMAL, scaled(300, 40), 20);
    for (const target *where = targets; where < targets + target_count; where++) {
        for (int k = 0; k < WORKLOAD_PROBLEMS; k++) {
            int calls = 0;
            CHECK(rf_set_progress(where->context, stop_now, &calls) == RF_OK);
            answer got = solve(where, &work->problems[k]);
            CHECK(got.status == (calls ? RF_CANCELLED : RF_OK) && calls <= 1);
            CHECK(calls == 1 || work->problems[k].op < PAIRS);
            free_answer(&got);
            CHECK(rf_set_progress(where->context, NULL, NULL) == RF_OK);
            check_problem(work, k, where);
        }
        int calls = 0;
        placed x = place_sample(where->space, &work->samples[0]);
        const rf_pairs_options all = {.has_cutoff = 1, .cutoff = -1};
        CHECK(rf_matches(where->context, RF_COSINE, &x.view, NULL, &all, stop_receiving, &calls) ==
              RF_CANCELLED);
        CHECK(calls == 1);
        unplace_sample(&x);
    }
    free_workload(work);
}
