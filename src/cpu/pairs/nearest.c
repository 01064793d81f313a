/* The sink for the k nearest. Each row's part of the caller's output is a heap with the farthest
 * neighbour on top, so no k needs working memory. A vacant place holds the first bar and an index
 * that compares above all others: any pair that passes the cut-off displaces it. */
#include <sched.h>

#include "cpu/pairs/pairs.h"
#include "cpu/pairs/sweep.h"

/* Rows share locks. A lock is held for one walk down a heap. */
enum { LOCKS = 4096 };

#define VACANT UINT64_MAX

typedef struct neighbours {
    rf_sink sink;
    int64_t size; /* of each heap */
    atomic_bool locked[LOCKS];
} neighbours;

typedef struct neighbour {
    double value;
    uint64_t index;
} neighbour;

typedef struct heap {
    void *values;
    int64_t *indices;
    rf_type type;
    double sign; /* makes farther values larger */
} heap;

RF_INLINE heap heap_of(const rf_pairs_job *job, int64_t i) {
    const int64_t start = (i - job->first_row) * job->stride;
    return (heap){(char *)job->values + start * rf_type_size(job->type), job->indices + start,
                  job->type == RF_F64 ? RF_F64 : RF_F32, rf_is_distance(job->metric) ? 1 : -1};
}

RF_INLINE neighbour get(heap list, int64_t place) {
    return (neighbour){rf_load(list.values, list.type, place), (uint64_t)list.indices[place]};
}

RF_INLINE void put(heap list, int64_t place, neighbour entry) {
    rf_store(list.values, list.type, place, entry.value);
    list.indices[place] = (int64_t)entry.index;
}

RF_INLINE bool is_farther(heap list, neighbour x, neighbour y) {
    const double left = x.value * list.sign, right = y.value * list.sign;
    return (left > right) | ((left == right) & (x.index > y.index)); /* no branch to mispredict */
}

static void replace_top(heap list, int64_t size, neighbour entry) {
    int64_t place = 0;
    for (int64_t child = 1; child < size; place = child, child = 2 * place + 1) {
        child += is_farther(list, get(list, rf_min(child + 1, size - 1)), get(list, child));
        if (!is_farther(list, get(list, child), entry))
            break;
        put(list, place, get(list, child));
    }
    put(list, place, entry);
}

/* ---- The sink ---- */

static double offer(rf_sink *sink, int worker, int64_t i, int64_t j, double value, int64_t from) {
    (void)worker;
    neighbours *all = (neighbours *)sink;
    const rf_pairs_job *job = sink->job;
    const heap list = heap_of(job, i);
    const neighbour entry = {value, (uint64_t)j};
    atomic_bool *lock = &all->locked[(uint64_t)i % LOCKS];

    while (atomic_exchange_explicit(lock, true, memory_order_acquire))
        sched_yield();
    if (!rf_is_nan(value) && !(job->self && i == j) && is_farther(list, get(list, 0), entry))
        replace_top(list, all->size, entry);
    const neighbour last = get(list, 0);
    atomic_store_explicit(lock, false, memory_order_release);

    return last.index < (uint64_t)from ? rf_next_nearer(job->metric, job->type, last.value)
                                       : last.value;
}

static double bar(rf_sink *sink, int64_t i, int64_t from) {
    return offer(sink, 0, i, 0, rf_nan(), from);
}

static void vacate_rows(void *argument, rf_range rows) {
    const neighbours *all = argument;
    const neighbour vacancy = {rf_first_bar(all->sink.job), VACANT};
    for (int64_t i = rows.first; i < rows.end; i++)
        for (int64_t place = 0; place < all->size; place++)
            put(heap_of(all->sink.job, i), place, vacancy);
}

static void sort_rows(void *argument, rf_range rows) {
    const neighbours *all = argument;
    const rf_pairs_job *job = all->sink.job;
    for (int64_t i = rows.first; i < rows.end; i++) {
        const heap list = heap_of(job, i);
        for (int64_t size = all->size - 1; size > 0; size--) {
            const neighbour farthest = get(list, 0);
            replace_top(list, size, get(list, size));
            put(list, size, farthest);
        }
        for (int64_t place = 0; place < job->stride; place++)
            if (place >= all->size || get(list, place).index == VACANT)
                put(list, place, (neighbour){rf_nan(), VACANT});
    }
}

rf_status rf_cpu_nearest(rf_context *context, const rf_pairs_job *job) {
    neighbours all = {.sink = {.job = job,
                               .symmetry = rf_is_square(job) ? RF_EITHER_WAY : RF_ALL_PAIRS,
                               .bar = bar,
                               .offer = offer},
                      .size = rf_min(job->stride, job->b.rows)};
    RF_TRY(rf_for_rows(context, rf_window(job), 2 * (double)all.size, vacate_rows, &all));
    RF_TRY(rf_sweep_all(context, &all.sink));
    return rf_for_rows(context, rf_window(job), 100 * (double)job->stride, sort_rows, &all);
}
