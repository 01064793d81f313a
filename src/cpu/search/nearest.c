/* The sink for the k nearest. Each row's part of the caller's output is a heap with the farthest
 * neighbour on top, so no k needs working memory. */
#include <sched.h>

#include "cpu/search/drift.h"
#include "cpu/search/heap.h"
#include "cpu/search/pairs.h"
#include "cpu/search/search.h"

/* A lock is held for one walk down a heap. A packed heap has its own, where its values will go.
 * Others share these, with neighbouring rows in different cache lines. */
enum { LOCKS = 4096 };

/* With fewer rows than this for each neighbour, their order costs little. */
enum { ROWS_PER_KEPT = 12 };

typedef struct neighbours {
    rf_cpu_sink sink;
    rf_context *context;
    rf_drift drift;
    atomic_bool locked[LOCKS];
} neighbours;

RF_INLINE atomic_bool *lock_of(neighbours *all, rf_heap heap, int64_t i) {
    const uint64_t row = (uint64_t)i;
    return heap.packed ? heap.values
                       : &all->locked[(row * RF_CACHE_LINE + row / RF_CACHE_LINE) % LOCKS];
}

RF_INLINE double offer_to(neighbours *all, int64_t i, int64_t j, double value, int64_t from,
                          bool packed) {
    const rf_pairs_job *job = all->sink.job;
    const rf_heap heap = rf_heap_of(job, i, packed);
    const rf_neighbour entry = rf_heap_encode(heap, (rf_neighbour){value, (uint64_t)j});
    atomic_bool *lock = lock_of(all, heap, i);

    while (atomic_exchange_explicit(lock, true, memory_order_acquire))
        sched_yield();
    if (!rf_is_nan(value) && !(job->self && i == j) &&
        rf_is_farther(heap, rf_heap_get(heap, 0), entry) && rf_is_selected(&job->filters, i, j))
        rf_replace_farthest(heap, all->sink.keeps, entry);
    const rf_neighbour last = rf_heap_decode(heap, rf_heap_get(heap, 0));
    atomic_store_explicit(lock, false, memory_order_release);

    return last.index < (uint64_t)from ? rf_next_nearer(job->metric, job->type, last.value)
                                       : last.value;
}

static double offer(rf_cpu_sink *sink, int worker, int64_t i, int64_t j, double value,
                    int64_t from) {
    (void)worker;
    return rf_can_pack(sink->job) ? offer_to((neighbours *)sink, i, j, value, from, true)
                                  : offer_to((neighbours *)sink, i, j, value, from, false);
}

static double threshold(rf_cpu_sink *sink, int64_t i, int64_t from) {
    return offer(sink, 0, i, 0, rf_nan(), from);
}

static void vacate_rows(void *argument, rf_range rows) {
    const neighbours *all = argument;
    const rf_pairs_job *job = all->sink.job;
    const rf_cpu_plan plan = rf_refining_plan(all->context, job);
    for (int64_t i = rows.first; i < rows.end; i++) {
        const rf_heap heap = rf_heap_of(job, i, rf_can_pack(job));
        double first = rf_cutoff_of(job, i);
        if (all->drift == RF_NEAR_BESIDE)
            first = rf_threshold_beside(&plan, i, all->sink.keeps, first);
        rf_vacate_heap(heap, all->sink.keeps, first);
        if (heap.packed)
            atomic_init((atomic_bool *)heap.values, false);
    }
}

static rf_status start(rf_cpu_sink *sink) {
    neighbours *all = (neighbours *)sink;
    const double cycles =
        all->drift == RF_NEAR_BESIDE
            ? (double)sink->keeps * (100 + (double)rf_min(sink->job->b.cols, 1 << 16))
            : 2 * (double)rf_min(sink->keeps, RF_LONGEST_SORTED);
    return rf_for_rows(all->context, rf_window(sink->job), cycles, vacate_rows, all);
}

RF_INLINE void finish_row(const neighbours *all, int64_t i, bool packed) {
    const rf_pairs_job *job = all->sink.job;
    const rf_heap heap = rf_heap_of(job, i, packed), result = rf_heap_of(job, i, false);
    const rf_neighbour padding = {rf_nan(), UINT64_MAX};
    const int64_t first = rf_sort_heap(all->context, heap, all->sink.keeps);
    for (int64_t place = 0; place < job->stride && !rf_interrupted_at(all->context, place);
         place++) {
        const rf_neighbour entry = first + place < all->sink.keeps
                                       ? rf_heap_decode(heap, rf_heap_get(heap, first + place))
                                       : padding;
        rf_heap_put(result, place, entry.index >= heap.vacant ? padding : entry);
    }
}

static void finish_rows(void *argument, rf_range rows) {
    const neighbours *all = argument;
    for (int64_t i = rows.first; i < rows.end; i++)
        if (rf_can_pack(all->sink.job))
            finish_row(all, i, true);
        else
            finish_row(all, i, false);
}

static void find_drift(void *argument, int64_t task, int worker) {
    (void)task, (void)worker;
    neighbours *all = argument;
    const rf_cpu_plan plan = rf_refining_plan(all->context, all->sink.job);
    all->drift = rf_find_drift(&plan);
    /* Rows that a selection may leave out give no threshold. */
    if (all->drift == RF_NEAR_BESIDE && rf_has_selection(&all->sink.job->filters))
        all->drift = RF_ALIKE_BESIDE;
    if (all->drift == RF_ALIKE_BESIDE)
        all->sink.symmetry = RF_ALL_PAIRS;
}

static rf_status nearest_by(__typeof__(rf_cpu_search_all) *search, rf_context *context,
                            const rf_pairs_job *job) {
    neighbours all = {.sink = {.job = job,
                               .symmetry = rf_is_square(job) ? RF_EITHER_WAY : RF_ALL_PAIRS,
                               .keeps = rf_min(job->stride, job->b.rows),
                               .may_stage = true,
                               .start = start,
                               .open_rows = vacate_rows,
                               .close_rows = finish_rows,
                               .threshold = threshold,
                               .offer = offer},
                      .context = context};
    if (all.sink.symmetry == RF_EITHER_WAY && job->b.rows > ROWS_PER_KEPT * (all.sink.keeps + 4))
        RF_TRY(rf_parallel(context, 1, 1, find_drift, &all));
    RF_TRY(search(context, &all.sink));
    if (all.sink.ranked)
        return RF_OK;
    return rf_for_rows(context, rf_window(job), 100 * (double)job->stride, finish_rows, &all);
}

rf_status rf_cpu_nearest_undivided(rf_context *context, const rf_pairs_job *job) {
    /* A selection may tell equal rows apart. */
    return nearest_by(rf_has_selection(&job->filters) ? rf_cpu_search_all : rf_search_repeats,
                      context, job);
}

rf_status rf_cpu_nearest_of_all(rf_context *context, const rf_pairs_job *job) {
    return nearest_by(rf_cpu_search_all, context, job);
}
