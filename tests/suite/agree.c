/* Comparing answers, and saying what differed. */
#include <inttypes.h>

#include "core/context.h"
#include "suite.h"

const char *const OPERATION_NAMES[OPERATIONS] = {
    "reduce", "mask", "paired", "fill", "accumulate", "pairs", "matches", "groups", "nearest"};

_Atomic int64_t results_compared[OPERATIONS];

static void report(const target *where, const problem *task, const char *what) {
    static const char *const REDUCTIONS[] = {"sum", "mean", "var",    "std",   "norm",
                                             "min", "max",  "argmin", "argmax"};
    static const char *const OVER[] = {"whole", "rows", "columns", "blocks", "segments"};
    const rf_reduce_options *reduce = &task->reduce;
    const rf_pairs_options *pairs = &task->pairs;
    const rf_filters filters = pairs->filters ? *pairs->filters : (rf_filters){0};
    char options[384];
    if (task->op <= MASK)
        (void)snprintf(options, sizeof options,
                       "%s of %s, block %" PRId64 ", %" PRId64
                       " segments, skip_nan %d, ddof %" PRId64 ", axes 0x%" PRIx64
                       ", type %d, weights %s",
                       REDUCTIONS[task->reduction], OVER[reduce->over], reduce->block,
                       reduce->segments, reduce->skip_nan, reduce->ddof, task->axes,
                       (int)reduce->type, task->weights ? task->weights->store.name : "none");
    else if (task->op == FILL)
        (void)snprintf(options, sizeof options, "%a + c %a + (%" PRId64 " + r) %a, stride %" PRId64,
                       task->start, task->step, pairs->first_row, task->row_step,
                       pairs->out_stride);
    else
        (void)snprintf(options, sizeof options,
                       "%s, k %" PRId64 ", cut-off %a, %" PRId64 " rows %s %" PRId64
                       ", stride %" PRId64 "%s%s%s%s%s%s",
                       rf_metric_name(task->metric), task->k,
                       pairs->has_cutoff ? pairs->cutoff : rf_nan(), pairs->row_count,
                       pairs->rows ? "listed, not from" : "from", pairs->first_row,
                       pairs->out_stride, pairs->has_diagonal ? ", diagonal" : "",
                       task->prepared ? ", prepared" : "", filters.allow ? ", allow" : "",
                       filters.within.a ? ", within" : "", filters.across.a ? ", across" : "",
                       filters.cutoffs ? ", cut-offs" : "");
    fail("[%s] %s (%s) a: %s; b: %s\n    %s", where->name, OPERATION_NAMES[task->op], options,
         task->a->name, task->b ? task->b->name : "none", what);
}

/* The first item that differs, or -1. */
static int64_t first_difference(const char *got, size_t got_size, const char *want,
                                size_t want_size, int64_t item) {
    const size_t size = got_size < want_size ? got_size : want_size;
    if (size == 0 || memcmp(got, want, size) == 0)
        return -1;
    int64_t byte = 0;
    while (got[byte] == want[byte])
        byte++;
    return byte / item;
}

bool same_answer(const target *where, const problem *task, const answer *got, const answer *want) {
    const rf_type type = result_type_of(task);
    const int64_t index =
        first_difference(got->indices, got->index_bytes, want->indices, want->index_bytes, 8);
    const int64_t value = first_difference(got->values, got->value_bytes, want->values,
                                           want->value_bytes, rf_type_size(type));
    char what[320];
    if (got->status == RF_ERROR_OVERFLOW && want->status == RF_ERROR_OVERFLOW)
        return true; /* the outputs then mean nothing */
    if (got->status != want->status)
        (void)snprintf(what, sizeof what, "status %d, not %d: %s", got->status, want->status,
                       rf_message());
    else if (index >= 0)
        (void)snprintf(what, sizeof what, "index %" PRId64 " is %" PRId64 ", not %" PRId64, index,
                       rf_index_at(got->indices, RF_CSR64, index),
                       rf_index_at(want->indices, RF_CSR64, index));
    else if (value >= 0)
        (void)snprintf(what, sizeof what, "value %" PRId64 " is %a, not %a", value,
                       rf_load(got->values, type, value), rf_load(want->values, type, value));
    else if (got->value_bytes != want->value_bytes)
        (void)snprintf(what, sizeof what, "%zu bytes of values, not %zu", got->value_bytes,
                       want->value_bytes);
    else
        return true;
    report(where, task, what);
    return false;
}

static void agree_with(const target *where, const problem *task, const answer *want) {
    rf_statistics before, after;
    CHECK(rf_get_statistics(where->context, &before) == RF_OK);
    answer got = solve(where, task);
    /* A prepared base is working memory, so a large one may be refused under a limit. */
    const bool refused = task->prepared && where->config.memory && got.status == RF_ERROR_MEMORY;
    if (!refused)
        same_answer(where, task, &got, want);
    free_answer(&got);
    CHECK(rf_get_statistics(where->context, &after) == RF_OK);
    if (task->must_fall_back && after.fallbacks == before.fallbacks)
        report(where, task, "the fallback did not run");
}

void agree(const problem *task) {
    answer want = solve(&reference, task);
    if (want.status != RF_OK && want.status != RF_ERROR_OVERFLOW)
        report(&reference, task, rf_message());
    for (int t = 0; t < target_count; t++)
        agree_with(&targets[t], task, &want);
    /* A mask is mostly zeros, and an accumulator is one number. */
    if (task->op == MASK || task->op == GROUPS)
        results_compared[task->op] += (int64_t)want.index_bytes / 8;
    else
        results_compared[task->op] +=
            task->op == ACCUMULATE ? 1
                                   : (int64_t)want.value_bytes / rf_type_size(result_type_of(task));
    free_answer(&want);
}

void agree_forced(const char *engine, const problem *task) {
    for (int t = 0; t < target_count; t++)
        targets[t].context->forced_engine = engine;
    agree(task);
    for (int t = 0; t < target_count; t++)
        targets[t].context->forced_engine = forced_engine;
}

static int64_t count_fallbacks(void) {
    int64_t count = 0;
    for (int t = 0; t < target_count; t++) {
        rf_statistics statistics;
        CHECK(rf_get_statistics(targets[t].context, &statistics) == RF_OK);
        count += statistics.fallbacks;
    }
    return count;
}

void agree_without_fallback(const problem *task) {
    const int64_t before = count_fallbacks();
    agree(task);
    if (count_fallbacks() != before)
        report(&targets[0], task, "some target took the fallback");
}

double cutoff_among_scores(const problem *task) {
    const int64_t rows = task->a->view.rows, others = (task->b ? task->b : task->a)->view.rows;
    if (rows == 0)
        return 0;
    const problem one_row = {.op = NEAREST,
                             .a = task->a,
                             .b = task->b,
                             .metric = task->metric,
                             .k = random_between(1, one_in(4) ? others + 1 : 4),
                             .pairs = {.first_row = random_between(0, rows - 1), .row_count = 1}};
    answer nearest = solve(&reference, &one_row);
    const double score = rf_load(nearest.values, result_type_of(task), one_row.k - 1);
    free_answer(&nearest);
    return rf_is_nan(score) ? 0 : score;
}
