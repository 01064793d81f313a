/* Planning and scheduling reductions by key.
 *
 * The results are cut into tiles, each a bucket of keys by a window of columns, whose tables fit a
 * cache. If there are several buckets, the places are first sorted into them. A tile is one task,
 * unless it has much of the work: then every thread adds some of its members to a table of its own,
 * and those are merged. */
#include "cpu/cpu.h"
#include "cpu/keyed/keyed.h"
#include "keyed/keys.h"
#include "keyed/redo.h"
#include "keyed/table.h"

enum {
    UNCACHED_CELLS = 1 << 22, /* for narrow rows, missing the cache costs less than sorting */
    PLACES_PER_CELL = 4,      /* if so many pay for clearing and merging each thread's */
    LEAST_VECTOR_COLUMNS = 6,
    RUN_COLUMNS = 16, /* streams that the processor still fetches ahead */
    TASK_ELEMENTS = 1 << 17,
    TASK_CELLS = 1 << 12
};

typedef struct work {
    rf_context *context;
    const rf_keyed_job *job;
    const rf_keyed_kernels *kernels;
    bool by_vectors;
    int threads;
    int64_t columns, windows, pitch, plane; /* of the largest table */
    int64_t place_cost;                     /* the elements of a place, in one window */
    double *tables;                         /* one for each thread */
    rf_keyed_table census;
    rf_buckets buckets;
    /* The tile that all threads are sharing. */
    rf_member_range shared;
    int64_t shared_window;
    atomic_bool saw_bad_key;
    rf_keyed_outcomes outcomes;
} work;

static int64_t round_to_lanes(int64_t count) {
    return rf_divide_up(count, RF_MOST_LANES) * RF_MOST_LANES;
}

static void plan(work *w) {
    const rf_keyed_job *job = w->job;
    const rf_matrix *x = &job->x.matrix;
    const bool by_entry = rf_visit_of(job) == RF_ENTRIES;
    const int64_t elements = by_entry ? x->entries + job->length : job->length * job->width;
    const int64_t tasks = 1 + (elements + job->groups * job->width) / TASK_ELEMENTS;
    const int64_t cell_bytes = rf_cell_words(job) * (int64_t)sizeof(double);
    const int64_t room = rf_budget_room(&w->context->host_memory, INT64_MAX) / 2 / cell_bytes;
    w->threads = (int)rf_max(rf_min(rf_min(w->context->threads, tasks), room / RF_MEMBER_BATCH), 1);
    const int64_t most_cells = rf_max(room / w->threads - RF_MOST_LANES, RF_MOST_LANES);
    const int64_t cached = rf_min(RF_CACHED_CELLS, most_cells);

    const int64_t widest = job->transposed            ? rf_max(cached / job->groups, 1)
                           : by_entry                 ? cached
                           : rf_columns_are_runs(job) ? RUN_COLUMNS
                                                      : RF_WIDEST_WINDOW;
    w->windows = rf_divide_up(job->width, rf_min(widest, cached));
    w->columns = rf_divide_up(job->width, w->windows);
    w->windows = rf_divide_up(job->width, w->columns);
    w->place_cost = 1 + elements / rf_max(job->length, 1) / w->windows;
    w->by_vectors = w->columns >= LEAST_VECTOR_COLUMNS && !by_entry && !job->transposed &&
                    !rf_columns_are_runs(job) && !rf_is_extreme(job->reduction) &&
                    !rf_is_long_integer(x->type) && !rf_is_long_integer(job->weights.matrix.type);
    w->pitch = w->by_vectors ? round_to_lanes(w->columns) : w->columns;

    const int64_t cells = job->groups * w->pitch;
    const bool unsorted = !w->by_vectors && cells <= rf_min(UNCACHED_CELLS, most_cells) &&
                          job->length / w->threads >= PLACES_PER_CELL * job->groups;
    const bool one_bucket = unsorted || cells <= cached;
    while (one_bucket ? job->groups > (int64_t)1 << w->buckets.shift
                      : w->pitch << (w->buckets.shift + 1) <= cached)
        w->buckets.shift++;
    w->plane = round_to_lanes(rf_min(cells, w->pitch << w->buckets.shift));
}

/* ---- The steps of a tile ---- */

static rf_keyed_table table_for(const work *w, const rf_member_range *range, int64_t window,
                                int64_t worker) {
    const int64_t first_column = window * w->columns;
    return (rf_keyed_table){.first_group = range->first_group,
                            .groups = range->groups,
                            .first_column = first_column,
                            .columns = rf_min(w->columns, w->job->width - first_column),
                            .pitch = w->pitch,
                            .plane = w->plane,
                            .words = w->tables + worker * w->plane * rf_cell_words(w->job)};
}

static void clear(const rf_keyed_job *job, const rf_keyed_table *table) {
    memset(table->words, 0, (size_t)(table->plane * rf_cell_words(job)) * sizeof(double));
}

static void add_members(work *w, const rf_keyed_table *table, rf_member_range range) {
    const rf_keyed_job *job = w->job;
    int64_t done = 0;
    for (rf_members batch; rf_next_members(job, &range, &batch);) {
        if (w->by_vectors)
            w->kernels->add_rows(job, table, &batch);
        else if (rf_visit_of(job) == RF_ENTRIES)
            rf_add_entries(job, table, &batch);
        else
            rf_add_columns(job, table, &batch, false);
        const int64_t before = done;
        done += batch.count;
        if (rf_interrupted_between(w->context, before * w->place_cost, done * w->place_cost))
            break;
    }
    rf_progress_add(w->context, done);
    if (range.saw_bad_key)
        w->saw_bad_key = true;
}

/* Its rows hold all of a window's entries, whatever their keys. */
static bool walks_windows(const work *w) {
    return w->job->transposed && rf_visit_of(w->job) == RF_ENTRIES;
}

static bool is_shared(const work *w, const rf_member_range *range) {
    const int64_t places = range->end - range->at;
    return w->threads > 1 && !walks_windows(w) && places * w->place_cost > TASK_ELEMENTS &&
           places * 2 * w->threads > w->job->length * w->windows;
}

static void do_tile(void *argument, int64_t task, int worker) {
    work *w = argument;
    const rf_member_range range = rf_bucket_members(&w->buckets, task / w->windows);
    if (is_shared(w, &range))
        return;
    const rf_keyed_table table = table_for(w, &range, task % w->windows, worker);
    clear(w->job, &table);
    if (walks_windows(w))
        rf_add_transposed_entries(w->job, &table);
    else
        add_members(w, &table, range);
    rf_store_table(w->kernels, w->job, &table, &w->census, 0, table.groups * table.pitch,
                   &w->outcomes);
}

/* ---- A tile that the threads share ---- */

static int64_t places_per_task(const work *w) {
    return rf_divide_up(TASK_ELEMENTS, w->place_cost);
}

static void clear_one(void *argument, int64_t task, int worker) {
    (void)worker;
    const work *w = argument;
    const rf_keyed_table table = table_for(w, &w->shared, w->shared_window, task);
    clear(w->job, &table);
}

static void add_some(void *argument, int64_t task, int worker) {
    work *w = argument;
    rf_member_range part = w->shared;
    part.at += task * places_per_task(w);
    part.end = rf_min(part.at + places_per_task(w), part.end);
    const rf_keyed_table table = table_for(w, &part, w->shared_window, worker);
    add_members(w, &table, part);
}

static void merge_some(void *argument, int64_t task, int worker) {
    (void)worker;
    work *w = argument;
    const rf_keyed_table table = table_for(w, &w->shared, w->shared_window, 0);
    const int64_t first = task * TASK_CELLS,
                  end = rf_min(first + TASK_CELLS, table.groups * w->pitch);
    for (int other = 1; other < w->threads; other++) {
        const rf_keyed_table from = table_for(w, &w->shared, w->shared_window, other);
        rf_merge_tables(w->job, &table, &from, first, end);
    }
    rf_store_table(w->kernels, w->job, &table, &w->census, first, end, &w->outcomes);
}

static rf_status share_bucket(work *w) {
    const int64_t parts = rf_divide_up(w->shared.end - w->shared.at, places_per_task(w));
    const int64_t merges = rf_divide_up(w->shared.groups * w->pitch, TASK_CELLS);
    for (w->shared_window = 0; w->shared_window < w->windows; w->shared_window++) {
        RF_TRY(rf_parallel(w->context, w->threads, w->threads, clear_one, w));
        RF_TRY(rf_parallel(w->context, w->threads, parts, add_some, w));
        RF_TRY(rf_parallel(w->context, w->threads, merges, merge_some, w));
    }
    return RF_OK;
}

/* ---- The whole call ---- */

static rf_status take_census(work *w) {
    const rf_keyed_job *job = w->job;
    w->census =
        (rf_keyed_table){.groups = job->groups, .columns = 1, .pitch = 1, .plane = job->groups};
    w->census.words = rf_allocate(w->context, job->groups * rf_cell_words(job), sizeof(double),
                                  "the size of each group");
    if (!w->census.words)
        return RF_ERROR_MEMORY;
    clear(job, &w->census);
    rf_member_range all = {.groups = job->groups, .end = job->length};
    for (rf_members batch; rf_next_members(job, &all, &batch);) {
        rf_add_columns(job, &w->census, &batch, true);
        RF_TRY(rf_progress_poll_at(w->context, all.at - 1));
    }
    return RF_OK;
}

static rf_status do_fast_pass(work *w) {
    const rf_keyed_job *job = w->job;
    if (rf_needs_census(job))
        RF_TRY(take_census(w));
    plan(w);
    w->tables = rf_allocate(w->context, w->threads * w->plane * rf_cell_words(job), sizeof(double),
                            "the partial results of each key");
    if (!w->tables)
        return RF_ERROR_MEMORY;
    if (walks_windows(w))
        RF_TRY(rf_check_keys(w->context, job));
    rf_progress_begin(w->context, job->length * w->windows);
    for (;;) {
        RF_TRY(rf_next_buckets(&w->buckets));
        if (w->buckets.count == 0)
            return w->saw_bad_key ? rf_check_keys(w->context, job) : RF_OK;
        RF_TRY(rf_parallel(w->context, w->threads, w->buckets.count * w->windows, do_tile, w));
        for (int64_t k = 0; k < w->buckets.count; k++) {
            w->shared = rf_bucket_members(&w->buckets, k);
            if (is_shared(w, &w->shared))
                RF_TRY(share_bucket(w));
        }
    }
}

rf_status rf_cpu_reduce_by_key(rf_context *context, const rf_keyed_job *job) {
    work w = {.context = context,
              .job = job,
              .kernels = context->isa->keyed,
              .buckets = {.context = context, .job = job},
              .outcomes = {.overflow = INT64_MAX}};
    const rf_status status = do_fast_pass(&w);
    rf_close_buckets(&w.buckets);
    rf_release(context, w.tables);
    rf_release(context, w.census.words);
    RF_TRY(status);
    if (w.outcomes.overflow != INT64_MAX)
        return rf_overflowed(w.outcomes.overflow);
    context->fallbacks += w.outcomes.unsettled;
    return w.outcomes.unsettled ? rf_redo_marked(context, job) : RF_OK;
}
