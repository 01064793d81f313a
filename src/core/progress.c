/* Reporting progress and checking for cancellation, between a context's tasks. */

#include "core/clock.h"
#include "core/context.h"

static const double REPORT_SECONDS = 0.05;

void rf_progress_begin(rf_context *context, int64_t total) {
    context->work_total = total;
    atomic_store_explicit(&context->work_done, 0, memory_order_relaxed);
}

rf_status rf_progress_poll(rf_context *context) {
    if (!context->progress)
        return RF_OK;
    const double time = rf_now();
    if (time < context->next_report)
        return RF_OK;
    context->next_report = time + REPORT_SECONDS;
    const int64_t total = context->work_total, done = rf_min(context->work_done, total);
    const double fraction = total > 0 ? (double)done / (double)total : 0;
    return context->progress(context->progress_user, fraction) ? rf_cancelled() : RF_OK;
}

bool rf_interrupted(rf_context *context) {
    if (context->progress && !context->cancelling && pthread_equal(pthread_self(), context->caller))
        context->cancelling = rf_progress_poll(context) != RF_OK;
    return context->cancelling;
}

static bool goes_on(void *context) {
    return !rf_interrupted(context);
}

rf_status rf_parallel(rf_context *context, int threads, int64_t tasks, rf_task_fn task,
                      void *argument) {
    context->caller = pthread_self();
    if (rf_pool_run(context->pool, threads, tasks, task, argument,
                    context->progress ? goes_on : NULL, context))
        return RF_OK;
    context->cancelling = false;
    return RF_CANCELLED;
}
