/* Random problems for as long as asked. The jobs are threads, because processes that share a GPU
 * spend most of their time waiting for their turn. */
#include <inttypes.h>
#include <pthread.h>

#include "core/clock.h"
#include "suite.h"

enum { REPORT_SECONDS = 20 };

typedef struct job {
    pthread_t thread;
    bool cuda, reports;
    const char *isa;
    uint64_t seed;
    int64_t results;
    int threads;
} job;

static _Atomic int64_t problems[OPERATIONS];

static int64_t sum_of(_Atomic int64_t counts[OPERATIONS]) {
    int64_t sum = 0;
    for (int op = 0; op < OPERATIONS; op++)
        sum += counts[op];
    return sum;
}

static void print_row(const char *name, int64_t solved, int64_t results) {
    printf("%-10s %8" PRId64 " problems %12" PRId64 " results on each target\n", name, solved,
           results);
}

static void *run_job(void *argument) {
    const job *self = argument;
    seed_random(self->seed);
    open_targets(self->cuda, self->isa, self->threads);
    double reported = rf_now();
    while (sum_of(results_compared) < self->results && !has_failed()) {
        const operation op = (operation)random_between(0, OPERATIONS - 1);
        /* Every element of a fill is a result, so large ones would make up most of the count. */
        agree_on_random(op, (int64_t)1 << random_between(4, scaled(op == FILL ? 20 : 22, 14)));
        problems[op]++;
        if (self->reports && rf_now() > reported + REPORT_SECONDS) {
            print_row("so far", sum_of(problems), sum_of(results_compared));
            reported = rf_now();
        }
    }
    close_targets();
    return NULL;
}

void soak(bool cuda, const char *isa, uint64_t seed, int64_t results, int jobs) {
    job *all = allocate(jobs, sizeof *all);
    for (int j = 0; j < jobs; j++) {
        all[j] = (job){.cuda = cuda,
                       .reports = j == 0,
                       .isa = isa,
                       .seed = seed + (uint64_t)j,
                       .results = results,
                       .threads = jobs > 1 ? 1 : 0};
        if (pthread_create(&all[j].thread, NULL, run_job, &all[j]) != 0)
            give_up("cannot start a thread");
    }
    for (int j = 0; j < jobs; j++)
        pthread_join(all[j].thread, NULL);
    free(all);
    for (int op = 0; op < OPERATIONS; op++)
        print_row(OPERATION_NAMES[op], problems[op], results_compared[op]);
    print_row("all", sum_of(problems), sum_of(results_compared));
}
