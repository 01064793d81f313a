/* The few small buffers that every context on a GPU needs, whatever its allocator.
 *
 * They are never freed, but pass from a destroyed context to the next new one. So destroying a
 * context waits for nothing, and queued work or a graph that still counts its fallbacks in the
 * status block writes to valid memory. */
#ifndef RF_CUDA_RUNTIME_FIXTURES_H
#define RF_CUDA_RUNTIME_FIXTURES_H

#include "cuda/runtime/kernels/status.h"

enum { RF_MAILBOX_BYTES = 4096, RF_STREAMS_WITH_COUNTERS = 4 };

/* Counters that the reductions leave at zero, which saves clearing them in every call. Only one
 * stream ever uses them, so no two calls can overlap on them. */
typedef struct rf_stream_counters {
    uint64_t stream_id; /* 0 until a stream has taken them */
    void *memory;
} rf_stream_counters;

typedef struct rf_fixtures {
    struct rf_fixtures *next;
    int ordinal;
    rf_device_status *status; /* on the device */
    void *mailbox;            /* pinned, for small downloads */
    rf_stream_counters counters[RF_STREAMS_WITH_COUNTERS];
} rf_fixtures;

/* The GPU's context is current. The status is cleared without using any stream of the caller's. */
rf_status rf_fixtures_acquire(int ordinal, rf_fixtures **fixtures);

/* NULL is allowed. */
void rf_fixtures_release(rf_fixtures *fixtures);

#endif
