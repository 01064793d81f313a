/* Long loops poll as they go. The tests count polls, by lifting the pause between reports. */
#include <sched.h>

#include "core/context.h"
#include "suite.h"

/* No more elements than this may pass between two polls, on average. */
enum { ELEMENTS_PER_POLL = 2 * RF_POLL_STEPS };

typedef struct listener {
    rf_context *context;
    int64_t calls, cancel_at;
} listener;

static int count_call(void *user, double fraction) {
    listener *heard = user;
    CHECK(fraction >= 0 && fraction <= 1);
    heard->context->next_report = 0;
    return ++heard->calls == heard->cancel_at;
}

typedef rf_status (*work_fn)(rf_context *context, const void *argument);

/* The work polls at least once for so many elements, and the middle poll can end it at once. */
static void check_polls(const char *name, const char *isa, int64_t elements, work_fn work,
                        const void *argument) {
    listener heard = {0};
    if (rf_create(&(rf_config){.device = RF_CPU, .threads = 1, .isa = isa}, &heard.context))
        give_up(rf_message());
    CHECK(rf_set_progress(heard.context, count_call, &heard) == RF_OK);
    CHECK(work(heard.context, argument) == RF_OK);
    const int64_t calls = heard.calls;
    heard = (listener){heard.context, 0, calls / 2 + 1};
    const rf_status status = work(heard.context, argument);
    if (calls < elements / ELEMENTS_PER_POLL || status != RF_CANCELLED ||
        heard.calls != heard.cancel_at)
        fail("%s on %s: %d polls; a cancel at %d gave status %d after %d", name, isa, (int)calls,
             (int)heard.cancel_at, status, (int)heard.calls);
    CHECK(!heard.context->cancelling && heard.context->host_memory.held == 0);
    rf_destroy(heard.context);
}

static rf_status solve_problem_on(const target *where, const problem *task) {
    answer result = solve(where, task);
    free_answer(&result);
    return result.status;
}

static rf_status solve_problem(rf_context *context, const void *task) {
    return solve_problem_on(&(target){.context = context}, task);
}

/* Each element is followed by its negative, over the whole range of f64, so no bound settles a sum.
 */
static sample make_cancelling(int64_t rows, int64_t cols) {
    double *values = make_values(WIDE_EXPONENTS, RF_F64, rows, cols);
    for (int64_t k = 1; k < rows * cols; k += 2)
        values[k] = -values[k - 1];
    const sample x = sample_of(values, RF_F64, rows, cols, PACKED);
    free(values);
    return x;
}

CASE(cancelling_is_heard_in_the_exact_fallback) {
    if (skip_if(on_gpu(), "it is about the CPU's loops"))
        return;
    const int64_t size = scaled(8, 4) * ELEMENTS_PER_POLL;
    sample line = make_cancelling(1, size), square = make_cancelling(24, 64);
    const char *const paths[] = {targets[0].config.isa, "exact"};
    for (int p = 0; p < COUNT_OF(paths); p++) {
        check_polls("sum", paths[p], size, solve_problem, &(problem){REDUCE, &line, .k = 0});
        check_polls("paired", paths[p], size, solve_problem,
                    &(problem){PAIRED, &line, &line, .k = 0});
        check_polls("one pair", paths[p], size, solve_problem, &(problem){PAIRS, &line, .k = 0});
        check_polls("products", paths[p], size, solve_problem,
                    &(problem){ACCUMULATE, &line, &line, .k = 0});
        /* These pairs overflow, and each one that falls back polls. */
        for (operation op = PAIRS; op <= NEAREST; op++)
            check_polls(OPERATION_NAMES[op], paths[p], (int64_t)100 * ELEMENTS_PER_POLL,
                        solve_problem,
                        &(problem){op, &square, .metric = RF_COSINE, .k = 23,
                                   .pairs = {.has_cutoff = op != PAIRS, .cutoff = -1}});
    }
    check_polls("argmax", "exact", size, solve_problem,
                &(problem){REDUCE, &line, .reduction = RF_ARGMAX});
    free_sample(&line);
    free_sample(&square);
}

/* One long row, and room for what is made of it. */
typedef struct long_row {
    rf_matrix dense, csr;
    rf_coo list;
    void *out[3];
} long_row;

static rf_status convert_row(rf_context *context, const void *argument) {
    const long_row *x = argument;
    return rf_convert(context, &x->dense, NULL, x->out[0], NULL);
}

static rf_status weigh_row(rf_context *context, const void *argument) {
    const long_row *x = argument;
    return rf_tfidf_weights(context, &x->csr, x->out[0]);
}

static rf_status transpose_row(rf_context *context, const void *argument) {
    const long_row *x = argument;
    return rf_transpose(context, &x->csr, x->out[0], x->out[1], x->out[2]);
}

static rf_status coalesce_row(rf_context *context, const void *argument) {
    const long_row *x = argument;
    rf_matrix csr;
    return rf_coalesce(context, &x->list, x->out[0], x->out[1], x->out[2], &csr);
}

static rf_status check_row(rf_context *context, const void *argument) {
    const long_row *x = argument;
    rf_report report;
    const rf_matrix one = rf_dense(x->dense.data, RF_F32, 1, 1);
    return rf_check_reduce(context, RF_VAR, &x->dense, NULL, &one, &report);
}

CASE(cancelling_is_heard_within_one_row) {
    if (skip_if(on_gpu(), "it is about the CPU's loops"))
        return;
    const int64_t size = scaled(8, 4) * ELEMENTS_PER_POLL;
    sample row = make_sample(FAR_FROM_ORIGIN, RF_F32, 1, size, CSR32);
    int32_t *zeros = allocate(size, sizeof *zeros), *cols = allocate(size, sizeof *cols);
    for (int64_t k = 0; k < size; k++)
        cols[k] = (int32_t)random_between(0, size - 1);
    long_row x = {rf_dense(row.view.data, RF_F32, 1, size),
                  row.view,
                  {RF_F32, RF_HOST, RF_CSR32, 0, 1, size, size, row.view.data, zeros, cols, {0}},
                  {allocate(size, 8), allocate(size + 1, 4), allocate(size, 4)}};
    const char *isa = targets[0].config.isa;
    check_polls("convert", isa, size, convert_row, &x);
    check_polls("tf-idf", isa, 2 * size, weigh_row, &x);
    check_polls("transpose", isa, 3 * size, transpose_row, &x);
    check_polls("coalesce", isa, 8 * size, coalesce_row, &x);
    check_polls("check", isa, 4 * size, check_row, &x);
    for (int k = 0; k < 3; k++)
        free(x.out[k]);
    free(zeros);
    free(cols);
    free_sample(&row);
}

CASE(cancelling_is_heard_in_searches_of_long_rows) {
    if (on_gpu())
        return;
    const int64_t cols = 2 * (int64_t)ELEMENTS_PER_POLL, rows = 6;
    for (int sparse = 0; sparse < 2; sparse++) {
        sample x = make_sample(FAR_FROM_ORIGIN, RF_F32, rows, cols, sparse ? CSR32 : PACKED);
        check_polls("nearest", targets[0].config.isa, 2 * rows * cols, solve_problem,
                    &(problem){NEAREST, &x, .metric = RF_EUCLIDEAN, .k = 1, .prepared = sparse});
        free_sample(&x);
    }
}

/* The direct engine leaves every pair open: more than are refined between two polls. */
CASE(cancelling_a_gpu_list_that_is_refined_in_parts) {
    if (!on_gpu())
        return;
    sample x = make_sample(NORMAL, RF_F32, scaled(2600, 400), 2, PACKED);
    const problem task = {MATCHES, &x, &x, .metric = RF_DOT,
                          .pairs = {.has_cutoff = 1, .cutoff = -99}};
    answer want = solve(&reference, &task);
    target where = targets[0];
    const char *const engine = where.context->forced_engine;
    where.context->forced_engine = "direct";
    listener heard = {where.context, 0, 0};
    CHECK(rf_set_progress(where.context, count_call, &heard) == RF_OK);
    answer got = solve(&where, &task);
    same_answer(&where, &task, &got, &want);
    CHECK(heard.calls >= 3);
    heard = (listener){where.context, 0, 1};
    CHECK(solve_problem_on(&where, &task) == RF_CANCELLED && heard.calls == 1);
    CHECK(rf_set_progress(where.context, NULL, NULL) == RF_OK);
    where.context->forced_engine = engine;
    free_answer(&got);
    free_answer(&want);
    free_sample(&x);
}

typedef struct standoff {
    rf_context *context;
    atomic_bool worker_busy;
} standoff;

/* The worker's task ends only by a cancel, which comes only once the caller has no task left. */
static void outlast_the_caller(void *argument, int64_t task, int worker) {
    (void)task;
    standoff *both = argument;
    if (worker > 0)
        both->worker_busy = true;
    while (worker > 0 ? !rf_interrupted(both->context) : !both->worker_busy)
        sched_yield();
}

CASE(cancelling_is_heard_while_the_caller_waits) {
    listener heard = {.cancel_at = 4};
    if (rf_create(&(rf_config){.device = RF_CPU, .threads = 2}, &heard.context))
        give_up(rf_message());
    standoff both = {.context = heard.context};
    CHECK(rf_set_progress(heard.context, count_call, &heard) == RF_OK);
    CHECK(rf_parallel(heard.context, 2, 2, outlast_the_caller, &both) == RF_CANCELLED);
    CHECK(heard.calls == heard.cancel_at);
    rf_destroy(heard.context);
}
