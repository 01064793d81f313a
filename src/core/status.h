/* Failing with a message. */
#ifndef RF_CORE_STATUS_H
#define RF_CORE_STATUS_H

#include <inttypes.h>

#include "rowfold.h"

enum { RF_MESSAGE_BYTES = 1024 };

/* Sets this thread's message. An argument may be rf_message() itself. */
void rf_set_message(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets the message and gives the status. A macro, so that analysers see which status. */
#define rf_fail(status, ...) (rf_set_message(__VA_ARGS__), (rf_status)(status))
#define rf_cancelled() rf_fail(RF_CANCELLED, "cancelled")
#define rf_overflowed(place)                                                                       \
    rf_fail(RF_ERROR_OVERFLOW,                                                                     \
            "result %" PRId64 " does not fit i64: it overflows, or is the extreme of nothing",     \
            (int64_t)(place))

/* Returns from the enclosing function if `call` fails. */
#define RF_TRY(call)                                                                               \
    do {                                                                                           \
        const rf_status rf_try_status = (call);                                                    \
        if (rf_try_status != RF_OK)                                                                \
            return rf_try_status;                                                                  \
    } while (0)

/* Before a variable: its address is given to `end` when its scope is left, by RF_TRY too. */
#define RF_SCOPED(end) __attribute__((cleanup(end)))

#endif
