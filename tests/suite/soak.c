/* Random problems for as long as asked. The jobs are threads, because processes that share a GPU
 * spend most of their time waiting for their turn. */
#include <inttypes.h>
#include <pthread.h>

#include "core/clock.h"
#include "keyed.h"
#include "kmeans.h"
#include "matmul.h"

enum { REPORT_SECONDS = 20 };

typedef struct job {
    pthread_t thread;
    bool cuda, reports;
    const char *isa, *only;
    uint64_t seed;
    int64_t results;
    int threads;
} job;

/* Operations that have problems of their own. Each gives how many results it compared. */
static const struct {
    const char *name;
    int64_t (*agree)(int64_t size);
    int size_bits; /* every element of a prefix sum is a result, so large ones would be most of them
                    */
} OTHERS[] = {{"keys", agree_on_random_keys, 20},
              {"cumsum", agree_on_random_cumsum, 18},
              {"matmul", agree_on_random_product, 22},
              {"kmeans", agree_on_random_kmeans, 18}};

enum { KINDS = OPERATIONS + COUNT_OF(OTHERS) };

static _Atomic int64_t problems[KINDS], other_results[COUNT_OF(OTHERS)];

static const char *name_of(int kind) {
    return kind < OPERATIONS ? OPERATION_NAMES[kind] : OTHERS[kind - OPERATIONS].name;
}

static int64_t results_of(int kind) {
    return kind < OPERATIONS ? results_compared[kind] : other_results[kind - OPERATIONS];
}

static int64_t problems_of(int kind) {
    return problems[kind];
}

static int64_t sum_of(int64_t (*count_of)(int kind)) {
    int64_t sum = 0;
    for (int kind = 0; kind < KINDS; kind++)
        sum += count_of(kind);
    return sum;
}

static int choose_kind(const char *only) {
    for (int kind = 0; only; kind++) {
        if (kind == KINDS)
            give_up("there is no such operation");
        if (strcmp(name_of(kind), only) == 0)
            return kind;
    }
    return (int)random_between(0, KINDS - 1);
}

static void solve_one(int kind) {
    /* Likewise every element of a fill. */
    const int other = kind - OPERATIONS, bits = other >= 0     ? OTHERS[other].size_bits
                                                : kind == FILL ? 20
                                                               : 22;
    const int64_t size = (int64_t)1 << random_between(4, scaled(bits, 14));
    if (other >= 0)
        other_results[other] += OTHERS[other].agree(size);
    else
        agree_on_random((operation)kind, size);
    problems[kind]++;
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
    while (sum_of(results_of) < self->results && !has_failed()) {
        solve_one(choose_kind(self->only));
        if (self->reports && rf_now() > reported + REPORT_SECONDS) {
            print_row("so far", sum_of(problems_of), sum_of(results_of));
            reported = rf_now();
        }
    }
    close_targets();
    return NULL;
}

void soak(bool cuda, const char *isa, const char *only, uint64_t seed, int64_t results, int jobs) {
    job *all = allocate(jobs, sizeof *all);
    for (int j = 0; j < jobs; j++) {
        all[j] = (job){.cuda = cuda,
                       .reports = j == 0,
                       .isa = isa,
                       .only = only,
                       .seed = seed + (uint64_t)j,
                       .results = results,
                       .threads = jobs > 1 ? 1 : 0};
        if (pthread_create(&all[j].thread, NULL, run_job, &all[j]) != 0)
            give_up("cannot start a thread");
    }
    for (int j = 0; j < jobs; j++)
        pthread_join(all[j].thread, NULL);
    free(all);
    for (int kind = 0; kind < KINDS; kind++)
        if (problems[kind])
            print_row(name_of(kind), problems[kind], results_of(kind));
    print_row("all", sum_of(problems_of), sum_of(results_of));
}
