/* The threads that parse, convert and print. */
#ifndef RF_IO_THREAD_POOL_H
#define RF_IO_THREAD_POOL_H

#include "core/pool.h"

/* An rf_pool that is created only when a job first has more than one task. */
typedef struct rf_thread_pool {
    int threads;
    rf_pool *pool;
} rf_thread_pool;

static inline rf_thread_pool rf_thread_pool_of(int threads) {
    return (rf_thread_pool){.threads = threads > 0 ? threads : rf_core_count()};
}

static inline void rf_thread_pool_run(rf_thread_pool *thread_pool, int64_t tasks, rf_task_fn task,
                                      void *argument) {
    if (!thread_pool->pool && tasks > 1 && thread_pool->threads > 1)
        thread_pool->pool = rf_pool_create(thread_pool->threads);
    if (thread_pool->pool)
        (void)rf_pool_run(thread_pool->pool, thread_pool->threads, tasks, task, argument, NULL,
                          NULL);
    else
        for (int64_t t = 0; t < tasks; t++)
            task(argument, t, 0);
}

static inline void rf_thread_pool_stop(rf_thread_pool *thread_pool) {
    rf_pool_destroy(thread_pool->pool);
    thread_pool->pool = NULL;
}

#endif
