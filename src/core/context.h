/* What a context gives the back ends: threads, working memory and progress reports. */
#ifndef RF_CORE_CONTEXT_H
#define RF_CORE_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/backend.h"
#include "core/pool.h"
#include "core/status.h"

/* Working memory in one space, counted against the context's limit. */
typedef struct rf_budget {
    uint64_t limit; /* 0: none */
    uint64_t aim;   /* without a limit, plans keep within this as far as they can; 0: none */
    uint64_t held, peak;
} rf_budget;

struct rf_context {
    rf_device device;
    int ordinal, threads;
    rf_pool *pool;
    rf_budget host_memory, device_memory;

    const rf_backend *host_backend; /* the CPU's or the reference */
    const struct rf_isa *isa;       /* the CPU back end's instruction set */
    struct rf_cuda *cuda;           /* NULL until the GPU is started */
    rf_allocator allocator;         /* zeroed if the caller gave none */
    void *stream;
    bool ran_on_gpu;
    bool host_data_stays; /* on the CPU: a path was forced, or there is no GPU to start */
    double seconds_lost;  /* by calls that a started GPU would have finished sooner */

    const char *engine;        /* the all-pairs engine of the latest call, or NULL */
    const char *forced_engine; /* set only by tests: see rf_problem */

    /* Results that the exact layer had to settle on the host. Any thread may add to it. */
    _Atomic int64_t fallbacks;

    rf_progress_fn progress;
    void *progress_user;
    int64_t work_total;
    _Atomic int64_t work_done;
    double next_report;
    pthread_t caller;       /* of the rf_parallel that is running */
    atomic_bool cancelling; /* its tasks should end */
};

/* ---- Working memory: for the calling thread only ---- */

static inline bool rf_has_allocator(const rf_context *context) {
    return context->allocator.allocate != NULL;
}

/* Counts `bytes` as held, or fails with a message that names `purpose` and the limit. */
rf_status rf_budget_take(rf_budget *budget, uint64_t bytes, const char *purpose);
void rf_budget_return(rf_budget *budget, uint64_t bytes);

/* `wanted`, or what is left within the limit or the aim if that is less. */
int64_t rf_budget_room(const rf_budget *budget, int64_t wanted);

/* `count` items of `size` bytes on the host, uninitialised and aligned to 64. NULL means
 * RF_ERROR_MEMORY, with the message set. `purpose` completes "no memory for ...". */
void *rf_allocate(rf_context *context, int64_t count, size_t size, const char *purpose);
void rf_release(rf_context *context, void *memory);

/* Before a pointer from rf_allocate, which is then released when its scope is left. */
#define RF_RELEASED RF_SCOPED(rf_release_variable)
void rf_release_variable(void *variable);

/* Memory outside any budget, for the caller to free. NULL if there is none. */
void *rf_allocate_pages(size_t bytes);

/* ---- Progress ---- */

/* Declares the current call's work, in any unit. */
void rf_progress_begin(rf_context *context, int64_t total);

/* From any thread. */
static inline void rf_progress_add(rf_context *context, int64_t done) {
    atomic_fetch_add_explicit(&context->work_done, done, memory_order_relaxed);
}

/* From the calling thread: reports if it is time to, and gives RF_CANCELLED if asked to stop. */
rf_status rf_progress_poll(rf_context *context);

/* Runs tasks on at most `threads` of the context's threads, polling between them and while it waits
 * for the last. A single task or thread wakes nobody. A task that can take more than about 50 ms
 * must ask rf_interrupted as it goes. */
rf_status rf_parallel(rf_context *context, int threads, int64_t tasks, rf_task_fn task,
                      void *argument);

/* From a task on any thread: whether it should end now, because rf_parallel will give RF_CANCELLED.
 * What it leaves unfinished need only be safe to free. On the calling thread this polls. */
bool rf_interrupted(rf_context *context);

/* Steps of a plain loop between two polls: a millisecond or so. A power of two. */
enum { RF_POLL_STEPS = 1 << 16 };

/* rf_interrupted, but only at every RF_POLL_STEPS-th step of a loop. */
static inline bool rf_interrupted_at(rf_context *context, int64_t step) {
    return __builtin_expect((~step & (RF_POLL_STEPS - 1)) == 0, false) && rf_interrupted(context);
}

/* The same for a loop whose count of work has just gone from `before` to `after`. */
static inline bool rf_interrupted_between(rf_context *context, int64_t before, int64_t after) {
    return __builtin_expect((before ^ after) >= RF_POLL_STEPS, false) && rf_interrupted(context);
}

/* Likewise rf_progress_poll, for a loop that the calling thread runs outside any task. */
static inline rf_status rf_progress_poll_at(rf_context *context, int64_t step) {
    return __builtin_expect((~step & (RF_POLL_STEPS - 1)) == 0, false) ? rf_progress_poll(context)
                                                                       : RF_OK;
}

/* memset on the context's threads: touching fresh pages takes long. */
rf_status rf_set_bytes(rf_context *context, void *memory, int byte, int64_t bytes);

/* For tasks that look for the first place with some property. */
static inline void rf_atomic_min(_Atomic int64_t *least, int64_t value) {
    int64_t known = *least;
    while (value < known && !atomic_compare_exchange_weak(least, &known, value))
        continue;
}

#endif
