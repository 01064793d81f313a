/* A context's GPU: its properties, its status block and its memory.
 *
 * Everything here runs between rf_cuda_enter and rf_cuda_leave, and is ordered on the context's
 * stream. A device address is an ordinary pointer that the host must not follow. */
#ifndef RF_CUDA_RUNTIME_DEVICE_H
#define RF_CUDA_RUNTIME_DEVICE_H

#include "cuda/cuda_backend.h"
#include "cuda/runtime/kernels/status.h"

enum { RF_MAILBOX_BYTES = 4096, RF_STREAMS_WITH_COUNTERS = 4 };

/* Counters that the reductions leave at zero, which saves clearing them in every call. Only one
 * stream ever uses them, so no two calls can overlap on them. */
typedef struct rf_stream_counters {
    uint64_t stream_id; /* 0 until a stream has taken them */
    void *memory;
} rf_stream_counters;

/* The few small buffers that every context on a GPU needs, whatever its allocator.
 *
 * They are never freed, but pass from a destroyed context to the next new one. So destroying a
 * context waits for nothing, and queued work or a graph that still counts its fallbacks in the
 * status block writes to valid memory. */
typedef struct rf_fixtures {
    struct rf_fixtures *next;
    int ordinal;
    rf_device_status *status; /* on the device */
    void *mailbox;            /* pinned, for small downloads */
    rf_stream_counters counters[RF_STREAMS_WITH_COUNTERS];
} rf_fixtures;

typedef struct rf_cuda {
    rf_gpu_info info;
    int multiprocessors, threads_per_multiprocessor;
    int shared_per_block; /* bytes, static and dynamic together */
    int f32_per_f64;      /* how many times faster f32 arithmetic is than f64 */

    rf_device_status *status; /* on the device */
    bool unreported;          /* indices were checked, and the status has not been read since */

    /* Without an allocator, the reductions keep one workspace. NULL until they set it. */
    void *fold_workspace;
    int64_t fold_workspace_bytes;

    /* The run-time layer's own. */
    int device;
    struct CUctx_st *primary;
    struct CUevent_st *hand_over;
    struct rf_device_block *blocks;
    char *arena;
    int64_t arena_left;
    struct rf_staging *staging;
    rf_fixtures *fixtures;
    int capture_mode; /* the calling thread's, to be put back */
    int depth;        /* of rf_cuda_enter, which may nest */
    bool busy;        /* queued work may still use the context's own blocks */
    /* Within a call: how much it would have held after an allocation that the GPU refused, and the
     * most that it now plans to hold. 0 until there is a refusal. */
    uint64_t refused, ceiling;
} rf_cuda;

/* A GPU's bit in a 64-bit set. GPUs past the 64th have none. */
static inline uint64_t rf_gpu_bit(int ordinal) {
    return ordinal < 64 ? (uint64_t)1 << ordinal : 0;
}

/* ---- Working memory, counted against context->device_memory ---- */

#define RF_DEVICE_ALIGNMENT 256

/* `count` items of `size` bytes, uninitialised; the size is rounded up to RF_DEVICE_ALIGNMENT.
 * `pointer` is the address of any object pointer, which is NULL after a failure. `purpose`
 * completes "no memory for ...". It is cheap to ask again for a size that was freed. */
rf_status rf_cuda_allocate(rf_context *context, void *pointer, int64_t count, size_t size,
                           const char *purpose);

/* Does not wait: queued work may still use the memory. NULL is allowed. */
void rf_cuda_free(rf_context *context, const void *memory);

typedef struct rf_cuda_local {
    rf_context *context;
    void *memory;
} rf_cuda_local;

static inline void rf_cuda_free_local(const rf_cuda_local *local) {
    rf_cuda_free(local->context, local->memory);
}

/* Declares an rf_cuda_local that is freed when its scope is left, or returns the failure. */
#define RF_CUDA_LOCAL(name, context, count, size, purpose)                                         \
    RF_SCOPED(rf_cuda_free_local) rf_cuda_local name = {context, NULL};                            \
    RF_TRY(rf_cuda_allocate(context, &(name).memory, count, size, purpose))

/* Asking the caller's allocator takes as long as a launch. So a call that needs many small arrays,
 * and keeps none, can have them cut from one block. If `opened` is set, even by a failure, it must
 * close the arena at its end. */
rf_status rf_cuda_open_arena(rf_context *context, bool *opened);
void rf_cuda_close_arena(rf_context *context);

/* `wanted` bytes, or what the limit and the GPU's free memory allow if that is less. */
int64_t rf_cuda_room(rf_context *context, int64_t wanted);

/* Gives back every block, in use or not. The caller has waited for any work on the context's own.
 */
void rf_cuda_free_all(rf_context *context);

/* Gives idle blocks back to the driver, but for the most recent within `bytes`. */
rf_status rf_cuda_trim_blocks(rf_context *context, uint64_t bytes);

/* With an allocator: whether the call now ending must be waited for, because it leaves blocks that
 * another stream may read next, or has used blocks that belong to another stream. */
rf_status rf_cuda_blocks_need_wait(rf_context *context, bool *wait);

/* ---- The stream ---- */

/* A number that no other stream of the process ever has, unlike its handle. It is 0 while the
 * stream is captured, since the graph may run on any stream. */
rf_status rf_cuda_stream_id(const rf_context *context, uint64_t *id);

/* Whether a call on the stream may wait: it is not being captured. */
rf_status rf_cuda_may_wait(const rf_context *context, bool *may_wait);

/* Waits for the context's queued work, if it has any. */
rf_status rf_cuda_await(rf_context *context);

/* ---- Queued operations ---- */

rf_status rf_cuda_memset(rf_context *context, void *device, int byte, size_t bytes);

/* rf_cuda_check_csr for segment offsets. Segments without them cost nothing. */
rf_status rf_cuda_check_offsets(rf_context *context, const rf_segments *segments);

#endif
