#include "core/pool.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "core/cgroup.h"

/* One call of rf_pool_run. It lives on the caller's stack. */
typedef struct batch {
    rf_task_fn task;
    void *argument;
    int64_t tasks;
    _Atomic int64_t next;
    int helpers, joined, busy; /* workers wanted, arrived and not yet finished; under the lock */
} batch;

struct rf_pool {
    pid_t owner;
    pthread_mutex_t lock;
    pthread_cond_t work, finished;
    batch *open; /* what idle workers may join */
    bool closing;
    int capacity, started;
    pthread_t thread[];
};

/* Threads beyond a quota would only use it up early, and then all wait for the next period. */
int rf_core_count(void) {
    cpu_set_t allowed;
    const long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
    const int quota = rf_process_limits().cores;
    return cores < 1 ? 1 : quota && quota < cores ? quota : (int)cores;
}

/* A forked child has none of the threads, and the lock may have been held by one of them. */
static void reset(rf_pool *pool) {
    pool->owner = getpid();
    pool->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool->work = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pool->finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    pool->open = NULL;
    pool->closing = false;
    pool->started = 0;
}

rf_pool *rf_pool_create(int threads) {
    threads = threads > 0 ? threads : rf_core_count();
    rf_pool *pool = malloc(sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (pool) {
        pool->capacity = threads - 1;
        reset(pool);
    }
    return pool;
}

void rf_pool_destroy(rf_pool *pool) {
    if (pool && pool->started > 0 && pool->owner == getpid()) {
        pthread_mutex_lock(&pool->lock);
        pool->closing = true;
        pthread_cond_broadcast(&pool->work);
        pthread_mutex_unlock(&pool->lock);
        for (int t = 0; t < pool->started; t++)
            pthread_join(pool->thread[t], NULL);
    }
    free(pool);
}

static bool drain(batch *work, int worker, rf_poll_fn poll, void *user) {
    for (int64_t task; (task = atomic_fetch_add(&work->next, 1)) < work->tasks;) {
        work->task(work->argument, task, worker);
        if (poll && !poll(user)) {
            atomic_store(&work->next, work->tasks);
            return false;
        }
    }
    return true;
}

static void *serve(void *argument) {
    rf_pool *pool = argument;
    (void)fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        batch *work = pool->open;
        if (!work) {
            pthread_cond_wait(&pool->work, &pool->lock);
            continue;
        }
        const int worker = ++work->joined;
        work->busy++;
        if (work->joined == work->helpers)
            pool->open = NULL;
        pthread_mutex_unlock(&pool->lock);
        drain(work, worker, NULL, NULL);
        pthread_mutex_lock(&pool->lock);
        if (pool->open == work)
            pool->open = NULL;
        if (--work->busy == 0)
            pthread_cond_signal(&pool->finished);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Workers block the signals that are sent to a process, so the caller's handlers run on its own
 * threads. Faults stay deliverable. */
static void start_workers(rf_pool *pool, int wanted) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    while (pool->started < wanted &&
           pthread_create(&pool->thread[pool->started], NULL, serve, pool) == 0)
        pool->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Waits, under the lock, for a worker to finish or for a short while. */
static void wait_briefly(rf_pool *pool) {
    enum { WAIT_NANOSECONDS = 10000000, SECOND = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
    (void)pthread_cond_timedwait(&pool->finished, &pool->lock, &until);
}

bool rf_pool_run(rf_pool *pool, int threads, int64_t tasks, rf_task_fn task, void *argument,
                 rf_poll_fn poll, void *user) {
    batch work = {.task = task, .argument = argument, .tasks = tasks};
    work.helpers = (int)(tasks < threads ? tasks : threads) - 1;
    if (work.helpers > pool->capacity)
        work.helpers = pool->capacity;
    if (work.helpers <= 0)
        return drain(&work, 0, poll, user);

    if (pool->owner != getpid())
        reset(pool);
    if (pool->started < work.helpers)
        start_workers(pool, work.helpers);
    pthread_mutex_lock(&pool->lock);
    pool->open = &work;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->work);

    bool completed = drain(&work, 0, poll, user);

    pthread_mutex_lock(&pool->lock);
    pool->open = NULL;
    while (work.busy > 0 && poll && completed) {
        wait_briefly(pool);
        pthread_mutex_unlock(&pool->lock);
        completed = poll(user);
        pthread_mutex_lock(&pool->lock);
    }
    while (work.busy > 0)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return completed;
}

void rf_pool_run_all(rf_pool *pool, int64_t tasks, rf_task_fn task, void *argument) {
    (void)rf_pool_run(pool, pool->capacity + 1, tasks, task, argument, NULL, NULL);
}
