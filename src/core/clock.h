/* Seconds on a clock that never goes back. */
#ifndef RF_CORE_CLOCK_H
#define RF_CORE_CLOCK_H

#include <time.h>

static inline double rf_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif
