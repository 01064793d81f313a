/* A small pool of threads. They start when first needed, and again in a forked child. */
#ifndef RF_CORE_POOL_H
#define RF_CORE_POOL_H

#include <stdbool.h>
#include <stdint.h>

typedef struct rf_pool rf_pool;

/* `worker` is below the pool's thread count, and no two running tasks share it. */
typedef void (*rf_task_fn)(void *argument, int64_t task, int worker);

/* Called on the calling thread between its tasks, and while it waits for the others' last. False
 * stops the handing out of tasks. */
typedef bool (*rf_poll_fn)(void *user);

/* The cores that this process may use, or its cgroup's CPU quota if that is less. */
int rf_core_count(void);

/* 0 threads means rf_core_count(). NULL if there is no memory. */
rf_pool *rf_pool_create(int threads);
void rf_pool_destroy(rf_pool *pool);

/* Runs tasks 0 .. tasks - 1, handed out in order to at most `threads` workers, of which the caller
 * is worker 0. Threads that cannot be started leave their share to the rest. Workers have the
 * default floating-point environment. False if `poll`, which may be NULL, stopped it. */
bool rf_pool_run(rf_pool *pool, int threads, int64_t tasks, rf_task_fn task, void *argument,
                 rf_poll_fn poll, void *user);

/* The same on all its threads, to the end. */
void rf_pool_run_all(rf_pool *pool, int64_t tasks, rf_task_fn task, void *argument);

#endif
