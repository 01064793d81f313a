/* Running the parts. A large one has the whole context. On the CPU the others are shared out, and
 * each thread searches its own with a context of one thread. */
#include <stdio.h>

#include "parts/division.h"

enum {
    PARTS_PER_THREAD = 2,         /* a part with more of the work than this allows is large */
    LEAST_THREAD_BYTES = 4 << 20, /* under a limit */
    PROGRESS_STEPS = 1 << 30
};

typedef struct schedule {
    const rf_division *division;
    rf_part_fn search;
    void *argument;
    double total, largest_shared; /* work */
    double most_shared_bytes;

    rf_context *workers;
    _Atomic rf_status status; /* the first failure on a worker */
    char message[RF_MESSAGE_BYTES];
} schedule;

static double work_of(rf_part part) {
    enum { QUERY_PAIRS = 256 };
    return (double)part.a_count * ((double)part.b_count + QUERY_PAIRS);
}

static bool is_shared(const schedule *plan, rf_part part) {
    return work_of(part) <= plan->largest_shared &&
           rf_part_bytes(plan->division, part) <= plan->most_shared_bytes;
}

static rf_status run_part(rf_context *context, const schedule *plan, rf_part part) {
    rf_part_job opened;
    rf_status status = rf_open_part(context, plan->division, part, &opened);
    if (status == RF_OK)
        status = plan->search(context, part, &opened, plan->argument);
    rf_close_part(context, plan->division, &opened);
    return status;
}

/* ---- Parts that are shared out ---- */

static int is_interrupted(void *context, double fraction) {
    (void)fraction;
    return rf_interrupted(context);
}

static void run_shared_part(void *argument, int64_t task, int worker) {
    schedule *plan = argument;
    const rf_part part = plan->division->parts[task];
    if (plan->status != RF_OK || !is_shared(plan, part))
        return;
    rf_status none = RF_OK;
    const rf_status status = run_part(&plan->workers[worker], plan, part);
    if (status != RF_OK && atomic_compare_exchange_strong(&plan->status, &none, status))
        (void)snprintf(plan->message, sizeof plan->message, "%s", rf_message());
    rf_progress_add(plan->division->context,
                    (int64_t)(work_of(part) / plan->total * PROGRESS_STEPS));
}

static rf_status run_shared(schedule *plan, int threads) {
    rf_context *context = plan->division->context;
    RF_RELEASED rf_context *workers =
        rf_allocate(context, threads, sizeof *workers, "the parts of a search");
    if (!workers)
        return RF_ERROR_MEMORY;
    const rf_budget *all = &context->host_memory;
    const rf_budget each = {.limit = all->limit ? (all->limit - all->held) / (uint64_t)threads : 0,
                            .aim = all->aim / (uint64_t)threads};
    for (int n = 0; n < threads; n++)
        workers[n] = (rf_context){.device = RF_CPU,
                                  .threads = 1,
                                  .pool = context->pool,
                                  .host_memory = each,
                                  .host_backend = context->host_backend,
                                  .isa = context->isa,
                                  .progress = context->progress ? is_interrupted : NULL,
                                  .progress_user = context};
    plan->workers = workers;
    rf_progress_begin(context, PROGRESS_STEPS);
    const rf_status status =
        rf_parallel(context, threads, plan->division->count, run_shared_part, plan);
    uint64_t peak = all->held;
    for (int n = 0; n < threads; n++) {
        peak += workers[n].host_memory.peak;
        context->fallbacks += workers[n].fallbacks;
        context->engine = workers[n].engine ? workers[n].engine : context->engine;
    }
    context->host_memory.peak = peak > all->peak ? peak : all->peak;
    return status || !plan->status ? status : rf_fail(plan->status, "%s", plan->message);
}

/* ---- All parts ---- */

rf_status rf_run_parts(rf_division *division, double from, double to, rf_part_fn search,
                       void *argument) {
    schedule *plan = &(schedule){division, search, .argument = argument};
    rf_scaled_progress *progress = &division->progress;
    rf_context *context = division->context;
    const int64_t room = rf_budget_room(&context->host_memory, INT64_MAX);
    const int threads = (int)rf_min(context->threads, room / LEAST_THREAD_BYTES);
    for (int64_t n = 0; n < division->count; n++)
        plan->total += work_of(division->parts[n]);
    if (division->searcher->runs_on_any_thread && threads > 1) {
        plan->largest_shared = plan->total / (PARTS_PER_THREAD * threads);
        plan->most_shared_bytes = (double)room / threads / 3;
    }
    bool any_shared = false;
    progress->from = from;
    for (const rf_part *part = division->parts; part < division->parts + division->count; part++) {
        if (is_shared(plan, *part)) {
            any_shared = true;
            continue;
        }
        progress->span = (to - from) * work_of(*part) / plan->total;
        rf_progress_begin(context, 0);
        RF_TRY(run_part(context, plan, *part));
        progress->from += progress->span;
    }
    progress->span = any_shared ? to - from : 0;
    return any_shared ? run_shared(plan, threads) : RF_OK;
}
