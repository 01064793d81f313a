/* Binary search over anything that can be numbered, on the host or on a device. */
#ifndef RF_CORE_BISECT_H
#define RF_CORE_BISECT_H

/* The least k from `low` up to `high` for which `reached`, an expression in k, holds; `high` if
 * there is none. It must go on holding as k rises. */
#define RF_FIRST_WHERE(k, low, high, reached)                                                      \
    ({                                                                                             \
        int64_t k##_low = (low), k##_high = (high);                                                \
        while (k##_low < k##_high) {                                                               \
            const int64_t k = k##_low + (k##_high - k##_low) / 2;                                  \
            if (reached)                                                                           \
                k##_high = (k);                                                                    \
            else                                                                                   \
                k##_low = (k) + 1;                                                                 \
        }                                                                                          \
        k##_low;                                                                                   \
    })

#endif
