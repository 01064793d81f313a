/* What a context lends to the back ends: threads, working memory and progress. */
#ifndef RF_PLAN_CONTEXT_H
#define RF_PLAN_CONTEXT_H

#include <stdatomic.h>

#include "plan/backend.h"
#include "plan/pool.h"
#include "plan/status.h"

/* Working memory in one space, counted against the context's limit. */
typedef struct rf_budget {
    uint64_t limit; /* 0: none */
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

    /* Results that the exact layer had to settle on the host. Any thread may add to it. */
    _Atomic int64_t fallbacks;

    rf_progress_fn progress;
    void *progress_user;
    int64_t work_total;
    _Atomic int64_t work_done;
    double next_report;
};

/* ---- Working memory: for the calling thread only ---- */

static inline bool rf_has_allocator(const rf_context *context) {
    return context->allocator.allocate != NULL;
}

/* Counts `bytes` as held, or fails with a message that names `purpose` and the limit. */
rf_status rf_budget_take(rf_budget *budget, uint64_t bytes, const char *purpose);
void rf_budget_return(rf_budget *budget, uint64_t bytes);

/* `wanted`, or what is left within the limit if that is less. */
int64_t rf_budget_room(const rf_budget *budget, int64_t wanted);

/* `count` items of `size` bytes on the host, uninitialised and aligned to 64. NULL means
 * RF_ERROR_MEMORY, with the message set. `purpose` completes "no memory for ...". */
void *rf_allocate(rf_context *context, int64_t count, size_t size, const char *purpose);
void rf_release(rf_context *context, void *memory);

/* ---- Progress ---- */

/* Declares the current call's work, in any unit. */
void rf_progress_begin(rf_context *context, int64_t total);

/* From any thread. */
static inline void rf_progress_add(rf_context *context, int64_t done) {
    atomic_fetch_add_explicit(&context->work_done, done, memory_order_relaxed);
}

/* From the calling thread: reports if it is time to, and gives RF_CANCELLED if asked to stop. */
rf_status rf_progress_poll(rf_context *context);

/* Runs tasks on at most `threads` of the context's threads, polling between them. A single task or
 * thread wakes nobody. Keep a task below about 50 ms, so that cancelling is prompt. */
rf_status rf_parallel(rf_context *context, int threads, int64_t tasks, rf_task_fn task,
                      void *argument);

#endif
