/* Binary search over anything that can be numbered. */
#ifndef RF_CORE_BISECT_H
#define RF_CORE_BISECT_H

#include <stdint.h>

/* The key of item k. Keys must not decrease as k rises. */
typedef int64_t (*rf_key_fn)(const void *subject, int64_t k);

/* The first k below `count` whose key is at least `wanted`; `count` if there is none. */
static inline int64_t rf_lower_bound(rf_key_fn key, const void *subject, int64_t count,
                                     int64_t wanted) {
    int64_t low = 0, high = count;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (key(subject, middle) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
