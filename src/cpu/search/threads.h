/* Sharing plain loops over rows among threads. */
#ifndef RF_CPU_SEARCH_THREADS_H
#define RF_CPU_SEARCH_THREADS_H

#include "cpu/search/sink.h"

/* The cycles of work that are worth handing to another thread. */
#define RF_SHARE_OF_WORK 2e5

RF_INLINE int rf_threads_for(const rf_context *context, double cycles) {
    const double shares = cycles / RF_SHARE_OF_WORK;
    return shares < context->threads ? (int)rf_max((int64_t)shares, 1) : context->threads;
}

/* Calls `task` on ranges that make up `rows`. A row takes about `cycles`. */
typedef void (*rf_rows_fn)(void *argument, rf_range rows);
rf_status rf_for_rows(rf_context *context, rf_range rows, double cycles, rf_rows_fn task,
                      void *argument);

#endif
