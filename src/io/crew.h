/* The threads that parse, convert and print. */
#ifndef RF_IO_CREW_H
#define RF_IO_CREW_H

#include "core/pool.h"

/* The pool is made when there is first more than one task. */
typedef struct rf_crew {
    int threads;
    rf_pool *pool;
} rf_crew;

static inline rf_crew rf_crew_of(int threads) {
    return (rf_crew){.threads = threads > 0 ? threads : rf_core_count()};
}

static inline void rf_crew_run(rf_crew *crew, int64_t tasks, rf_task_fn task, void *argument) {
    if (!crew->pool && tasks > 1 && crew->threads > 1)
        crew->pool = rf_pool_create(crew->threads);
    if (crew->pool)
        (void)rf_pool_run(crew->pool, crew->threads, tasks, task, argument, NULL, NULL);
    else
        for (int64_t t = 0; t < tasks; t++)
            task(argument, t, 0);
}

static inline void rf_crew_dismiss(rf_crew *crew) {
    if (crew->pool)
        rf_pool_destroy(crew->pool);
    crew->pool = NULL;
}

#endif
