/* Load balancing of a fold among threads, by a merge-path split.
 *
 * A unit of work is one segment or, for columns, one batch. Its weight is its elements plus a fixed
 * cost for each segment. The prefix sum of the weights is cut into equal ranges, and task t finds
 * by binary search the units that begin in range t. A unit too heavy for one task is skipped;
 * afterwards all threads reduce it together, a slice each. */
#include "cpu/reduce/read.h"

enum {
    SEGMENT_WEIGHT = 8,     /* what a segment costs besides its elements, in elements */
    LONGEST_TASK = 1 << 20, /* weight; long tasks spread the cost of a cold prefetcher */
    TASKS_PER_THREAD = 8,   /* at least, so that threads finish together */
    BATCH_ALONG = 128,      /* segments in a batch: their states fit in L1 */
    LEAST_ACROSS = 256,     /* columns in a batch: fewer make the reads too short */
    AMPLE_ACROSS = 1024,    /* columns that read at nearly full speed */
    MOST_ACROSS = 4096,     /* columns whose running states fit in L2 */
};

typedef struct schedule {
    rf_fold *fold;
    int64_t unit, units; /* segments in a unit; how many there are */
    int64_t origin, total, heaviest;
} schedule;

/* The weight of the units before this one. */
static int64_t weight_before(const schedule *plan, int64_t unit) {
    const int64_t segment = rf_min(unit * plan->unit, plan->fold->segments.count);
    return rf_first_position(plan->fold, segment) - plan->origin + segment * SEGMENT_WEIGHT;
}

/* The first unit that begins at `weight` or later. */
static int64_t unit_from(const schedule *plan, int64_t weight) {
    return RF_FIRST_WHERE(unit, 0, plan->units, weight_before(plan, unit) >= weight);
}

static bool is_heavy(const schedule *plan, int64_t unit) {
    return weight_before(plan, unit + 1) - weight_before(plan, unit) > plan->heaviest;
}

/* ---- Working memory ---- */

static int64_t whole_vectors(size_t bytes) {
    return rf_divide_up((int64_t)bytes, RF_VECTOR_BYTES);
}

/* Carves the worker's arrays out of `memory`, and returns their size in vectors. With a NULL worker
 * it only measures. */
static int64_t lay_out(const rf_fold *fold, rf_worker *worker, rf_lane *memory) {
    const int64_t vectors = fold->batch_size / RF_LANES;
    const int64_t kept = vectors * whole_vectors(sizeof(rf_fold_state)), running = 2 * kept;
    const int64_t pivots = running + vectors * RF_RUNNING_VECTORS, pending = pivots + vectors;
    const int64_t results = pending + whole_vectors((size_t)vectors);
    const int64_t superaccs = results + (fold->scattered ? 2 * vectors : 0);
    if (worker) {
        worker->states = (rf_fold_state *)memory;
        worker->kept = (rf_fold_state *)(memory + kept);
        worker->running = memory + running;
        worker->pivots = memory + pivots;
        worker->pending = (uint8_t *)(memory + pending);
        worker->superaccs = (rf_counted_superacc *)(memory + superaccs);
        worker->results = (int64_t *)(memory + results);
        worker->best = rf_no_extreme();
        worker->best_rest = 0;
        worker->fallbacks = 0;
        memset(worker->guess, 0, sizeof worker->guess);
    }
    return superaccs + whole_vectors((size_t)fold->superaccs * sizeof(rf_counted_superacc));
}

static int64_t worker_bytes(const rf_fold *fold) {
    return (int64_t)sizeof(rf_worker) + lay_out(fold, NULL, NULL) * RF_VECTOR_BYTES;
}

/* The columns in a batch. If at least AMPLE_ACROSS columns are light enough for one task, it takes
 * no more than that task can, which avoids merging. It also shrinks until every thread has several
 * tasks. */
static int64_t batch_across(const rf_fold *fold, int64_t threads) {
    const int64_t slices = rf_divide_up(fold->segments.length, RF_BLOCK_DEPTH);
    const int64_t light =
        RF_HEAVIEST / (rf_min(fold->segments.length, RF_HEAVIEST) + SEGMENT_WEIGHT);
    int64_t size = MOST_ACROSS;
    while (light >= AMPLE_ACROSS && size > light)
        size /= 2;
    while (size > LEAST_ACROSS && threads > 1 &&
           rf_divide_up(fold->segments.count, size) * slices < threads * TASKS_PER_THREAD)
        size /= 2;
    return size;
}

/* Under a tight memory limit, batches shrink first, and then the number of threads. */
static rf_status allocate_workers(rf_fold *fold, int64_t weight) {
    const bool across = fold->layout == RF_ACROSS;
    const int64_t groups =
        rf_divide_up(rf_max(fold->segments.count, across ? RF_INTERLEAVED_LANES : 0), RF_GROUP);
    int64_t threads = rf_min(fold->context->threads, rf_max(1, weight / RF_TASK_WEIGHT));
    fold->batch_size =
        rf_min(across ? batch_across(fold, threads) : BATCH_ALONG, groups * RF_GROUP);
    fold->superaccs = across && !fold->extreme ? RF_MOST_SUPERACCS : 1;
    const int64_t room = rf_budget_room(&fold->context->host_memory, threads * worker_bytes(fold));
    while (threads * worker_bytes(fold) > room &&
           (fold->batch_size > RF_GROUP || fold->superaccs > 1)) {
        fold->batch_size = rf_divide_up(fold->batch_size / 2, RF_GROUP) * RF_GROUP;
        fold->superaccs = (fold->superaccs + 1) / 2;
    }
    threads = rf_max(1, rf_min(threads, room / worker_bytes(fold)));
    fold->threads = (int)threads;
    fold->workers =
        rf_allocate(fold->context, threads, (size_t)worker_bytes(fold), "a reduction's buffers");
    if (!fold->workers)
        return RF_ERROR_MEMORY;
    rf_lane *memory = (rf_lane *)(fold->workers + threads);
    for (int w = 0; w < threads; w++)
        memory += lay_out(fold, &fold->workers[w], memory);
    return RF_OK;
}

static rf_status begin(rf_fold *fold, schedule *plan) {
    *plan = (schedule){.fold = fold, .unit = 1, .origin = rf_first_position(fold, 0)};
    plan->total = weight_before(plan, fold->segments.count);
    RF_TRY(allocate_workers(fold, plan->total));
    if (fold->layout == RF_ACROSS)
        plan->unit = fold->batch_size;
    plan->units = rf_divide_up(fold->segments.count, plan->unit);
    const int64_t share = plan->total / ((int64_t)fold->threads * TASKS_PER_THREAD);
    plan->heaviest =
        fold->threads == 1 ? RF_HEAVIEST : rf_min(rf_max(share, RF_TASK_WEIGHT), RF_HEAVIEST);
    fold->task_weight = rf_min(rf_max(share / TASKS_PER_THREAD, RF_TASK_WEIGHT), LONGEST_TASK);
    rf_progress_begin(fold->context, plan->total);
    return RF_OK;
}

/* ---- Reductions and paired ---- */

static rf_status settle_batch(rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    if (fold->layout == RF_SINGLES)
        return rf_settle_singles(batch);
    if (rf_folds_integers(fold))
        return rf_settle_integers(batch);
    return fold->extreme ? rf_settle_extremes(batch) : rf_settle_sums(batch);
}

/* Copies a batch's values or indices, of `size` bytes, to their places. The results of one run of
 * segments lie far apart, but often beside those of the next. So it goes across several runs. */
RF_INLINE void scatter(size_t size, const rf_batch *batch, const char *from, char *to) {
    enum { MOST_RUNS = 16 };
    const rf_fold *fold = batch->fold;
    const rf_loop inner = fold->nest->loops[fold->nest->kept - 1];
    for (int64_t lane = 0, runs, length; from && lane < batch->end; lane += runs * length) {
        int64_t places[MOST_RUNS];
        length = rf_min(batch->end - lane, rf_neighbours_from(fold, batch->first + lane));
        runs = length < inner.length ? 1 : rf_min((batch->end - lane) / length, MOST_RUNS);
        for (int64_t run = 0; run < runs; run++)
            places[run] = rf_result_number(fold, batch->first + lane + run * length);
        for (int64_t k = 0; k < length; k++)
            for (int64_t run = 0; run < runs; run++)
                memcpy(to + (size_t)(places[run] + k * inner.place) * size,
                       from + (size_t)(lane + run * length + k) * size, size);
    }
}

static rf_status settle(const rf_fold *fold, int worker, bool shared, int64_t first, int64_t end) {
    rf_worker *owner = &fold->workers[worker];
    const int64_t size = rf_type_size(fold->result);
    rf_batch batch = {.fold = fold,
                      .owner = owner,
                      .shared = shared,
                      .first = first,
                      .end = rf_min(end, fold->segments.count) - first};
    if (fold->values && !fold->one_result)
        batch.values =
            fold->scattered ? (void *)owner->results : (char *)fold->values + first * size;
    if (fold->indices && !fold->one_result)
        batch.indices = fold->scattered ? owner->results + fold->batch_size : fold->indices + first;
    rf_batch narrowing = batch;
    RF_TRY(settle_batch(&narrowing));
    if (!fold->scattered)
        return RF_OK;
    scatter(8, &batch, (char *)batch.indices, (char *)fold->indices);
    if (size == 8)
        scatter(8, &batch, batch.values, fold->values);
    else if (size == 4)
        scatter(4, &batch, batch.values, fold->values);
    else
        scatter(2, &batch, batch.values, fold->values);
    return RF_OK;
}

static void light_task(void *argument, int64_t task, int worker) {
    const schedule *plan = argument;
    const rf_fold *fold = plan->fold;
    const int64_t first = unit_from(plan, task * fold->task_weight);
    int64_t end = unit_from(plan, (task + 1) * fold->task_weight);
    if (first < end && is_heavy(plan, end - 1)) /* only the last unit can be heavy */
        end--;
    /* Singles keep no states, so their batches have no limit. */
    const int64_t step = fold->layout == RF_SINGLES ? fold->task_weight : fold->batch_size;
    for (int64_t s = first * plan->unit; s < end * plan->unit; s += step)
        if (settle(fold, worker, false, s, rf_min(s + step, end * plan->unit)) != RF_OK)
            return;
    rf_progress_add(fold->context, weight_before(plan, end) - weight_before(plan, first));
}

static rf_status settle_all(schedule *plan) {
    const rf_fold *fold = plan->fold;
    /* No task is needed beyond the start of the last unit. */
    const int64_t tasks = weight_before(plan, plan->units - 1) / fold->task_weight + 1;
    RF_TRY(rf_parallel(fold->context, fold->threads, tasks, light_task, plan));
    /* Then the heavy units. Probing every `heaviest` of weight cannot miss one. */
    for (int64_t weight = 0; weight < plan->total;) {
        const int64_t unit = unit_from(plan, weight + 1) - 1;
        if (is_heavy(plan, unit))
            RF_TRY(settle(fold, 0, true, unit * plan->unit, (unit + 1) * plan->unit));
        weight = rf_max(weight + plan->heaviest, weight_before(plan, unit + 1));
    }
    return RF_OK;
}

static void store_one_result(const rf_fold *fold) {
    rf_worker *first = fold->workers;
    for (int w = 1; w < fold->threads; w++)
        rf_improve_best(fold, first, fold->workers[w].best, fold->workers[w].best_rest);
    *first->states = (rf_fold_state){.rest = rf_splat(first->best_rest)};
    rf_set_choice(first->states, 0, first->best);
    rf_store_choices(&(rf_batch){
        .fold = fold, .owner = first, .values = fold->values, .indices = fold->indices, .end = 1});
}

rf_status rf_fold_run(rf_fold *fold) {
    schedule plan;
    _Atomic int64_t overflow = INT64_MAX;
    RF_TRY(begin(fold, &plan));
    fold->overflow = &overflow;
    const rf_status status = settle_all(&plan);
    for (int w = 0; w < fold->threads; w++)
        fold->context->fallbacks += fold->workers[w].fallbacks;
    if (fold->one_result)
        store_one_result(fold);
    fold->overflow = NULL;
    rf_release(fold->context, fold->workers);
    return status == RF_OK && overflow != INT64_MAX ? rf_overflowed(overflow) : status;
}

/* ---- Accumulate: tasks take equal ranges of weight, which may cut a segment ---- */

static void accumulate_task(void *argument, int64_t task, int worker) {
    const schedule *plan = argument;
    const rf_fold *fold = plan->fold;
    rf_counted_superacc *into = fold->workers[worker].superaccs;
    const int64_t from = task * RF_TASK_WEIGHT, to = rf_min(from + RF_TASK_WEIGHT, plan->total);
    for (int64_t s = unit_from(plan, from + 1) - 1; weight_before(plan, s) < to; s++) {
        const int64_t start = weight_before(plan, s), skip = rf_max(from - start, 0);
        const int64_t end = rf_min(to, weight_before(plan, s + 1) - SEGMENT_WEIGHT);
        const int64_t position = rf_first_position(fold, s) + skip, count = end - start - skip;
        if (rf_folds_integers(fold))
            rf_accumulate_integers(fold, position, count, &into->superacc);
        else
            rf_add_exactly(fold, &fold->workers[worker], s, position, count, into);
    }
    rf_superacc_carry(&into->superacc, fold->formula);
    rf_progress_add(fold->context, to - from);
}

rf_status rf_fold_accumulate(rf_fold *fold, rf_superacc *superacc) {
    schedule plan;
    RF_TRY(begin(fold, &plan));
    for (int w = 0; w < fold->threads; w++)
        *fold->workers[w].superaccs = (rf_counted_superacc){0};
    const rf_status status =
        rf_parallel(fold->context, fold->threads, rf_divide_up(plan.total, RF_TASK_WEIGHT),
                    accumulate_task, &plan);
    for (int w = 0; w < fold->threads; w++)
        rf_superacc_merge(superacc, &fold->workers[w].superaccs->superacc, fold->formula);
    rf_release(fold->context, fold->workers);
    return status;
}
