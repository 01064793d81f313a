/* Device memory, from the caller's allocator or else from the driver.
 *
 * An allocator gets each block back as soon as it is freed. The driver takes longer to allocate
 * than most calls take to run, so its blocks stay with the context. Such a context's work is on one
 * stream at a time, so a block can be handed out again while its last kernel is still queued. Idle
 * blocks count as held, and go back to the driver when the limit or the GPU has no room for more;
 * but not those that a captured graph uses, since it may be replayed for as long as the context
 * lives.
 */
#include <stdlib.h>

#include "cuda/runtime/device.h"
#include "cuda/runtime/driver.h"

/* The list runs from the most recently freed block to the least. */
typedef struct rf_device_block {
    struct rf_device_block *next;
    void *address;
    uint64_t bytes;
    bool idle, in_graph;
    bool stored; /* by rf_cuda_allocate_stored, so it is not counted, and never idle */
    /* Of a borrowed block: its stream, and that stream's id once it has outlived its first call. */
    void *stream;
    uint64_t stream_id;
} rf_device_block;

enum {
    MOST_IDLE_BLOCKS = 64,
    IDLE_SHARE = 16,         /* idle blocks are cut down to this fraction of the GPU's memory */
    DRIVER_SLACK = 32 << 20, /* the driver maps memory in 2 MiB pages, and needs some itself */
    /* An allocator may hold idle memory that the driver counts as used. Plans assume this fraction
     * of the GPU's memory until a request is refused. */
    ASSUMED_SHARE = 8,
    ARENA_BYTES = 8 << 20,
    LEAST_RETRY_BYTES = 64 << 10
};

static bool is_spare(const rf_device_block *block) {
    return block->idle && !block->in_graph;
}

static void drop(rf_context *context, rf_device_block **link) {
    rf_device_block *block = *link;
    *link = block->next;
    if (rf_has_allocator(context))
        context->allocator.deallocate(context->allocator.user, block->address, block->bytes,
                                      block->stream);
    else
        rf_cu.cuMemFree(rf_address(block->address)); /* fails only after an earlier error */
    rf_budget_return(&context->device_memory, block->stored ? 0 : block->bytes);
    free(block);
}

rf_status rf_cuda_trim_blocks(rf_context *context, uint64_t bytes) {
    int kept = 0;
    for (rf_device_block **link = &context->cuda->blocks; *link;) {
        rf_device_block *block = *link;
        const bool spare = is_spare(block);
        if (spare && (block->bytes > bytes || kept == MOST_IDLE_BLOCKS)) {
            RF_TRY(rf_cuda_await(context));
            drop(context, link);
            continue;
        }
        bytes -= spare ? block->bytes : 0;
        kept += spare;
        link = &block->next;
    }
    return RF_OK;
}

static uint64_t idle_bytes(const rf_cuda *cuda) {
    uint64_t bytes = 0;
    for (const rf_device_block *block = cuda->blocks; block; block = block->next)
        bytes += is_spare(block) ? block->bytes : 0;
    return bytes;
}

/* What the limit would leave if no block were idle. */
static uint64_t room_in_limit(const rf_context *context) {
    const rf_budget *budget = &context->device_memory;
    return budget->limit ? budget->limit - budget->held + idle_bytes(context->cuda) : UINT64_MAX;
}

/* Under a limit only the very size will do: a larger block would take room that the caller has
 * planned for something else. */
static rf_device_block *best_idle(const rf_context *context, uint64_t bytes) {
    const uint64_t most = context->device_memory.limit ? bytes : bytes + bytes / 8;
    rf_device_block *best = NULL;
    for (rf_device_block *block = context->cuda->blocks; block; block = block->next)
        if (block->idle && block->bytes >= bytes && block->bytes <= most &&
            (!best || block->bytes < best->bytes))
            best = block;
    return best;
}

static rf_status ask_driver(rf_context *context, rf_device_block *block) {
    const rf_status status = rf_driver_allocate(&block->address, block->bytes);
    if (status != RF_ERROR_MEMORY || idle_bytes(context->cuda) == 0)
        return status;
    RF_TRY(rf_cuda_trim_blocks(context, 0));
    return rf_driver_allocate(&block->address, block->bytes);
}

static rf_status ask_allocator(rf_context *context, rf_device_block *block) {
    const rf_allocator *allocator = &context->allocator;
    block->stream = context->stream;
    block->address = allocator->allocate(allocator->user, block->bytes, block->stream);
    if (!block->address)
        return rf_fail(RF_ERROR_MEMORY, "the allocator has none");
    if ((uintptr_t)block->address % RF_DEVICE_ALIGNMENT == 0)
        return RF_OK;
    allocator->deallocate(allocator->user, block->address, block->bytes, block->stream);
    return rf_fail(RF_ERROR_ARGUMENT, "the allocator's memory is not aligned to %d bytes",
                   RF_DEVICE_ALIGNMENT);
}

static rf_status add_block(rf_context *context, uint64_t bytes, bool stored, const char *purpose) {
    rf_cuda *cuda = context->cuda;
    const uint64_t room = room_in_limit(context), share = cuda->info.memory / IDLE_SHARE;
    const uint64_t counted = stored ? 0 : bytes, spare = room > counted ? room - counted : 0;
    RF_TRY(rf_cuda_trim_blocks(context, spare < share ? spare : share));
    RF_TRY(rf_budget_take(&context->device_memory, counted, purpose));

    rf_device_block *block = calloc(1, sizeof *block);
    if (!block) {
        rf_budget_return(&context->device_memory, counted);
        return rf_fail(RF_ERROR_MEMORY, "no memory for %s", purpose);
    }
    block->bytes = bytes;
    block->stored = stored;
    const rf_status status =
        rf_has_allocator(context) ? ask_allocator(context, block) : ask_driver(context, block);
    if (status == RF_ERROR_MEMORY && !stored)
        cuda->refused = context->device_memory.held;
    if (status) {
        free(block);
        rf_budget_return(&context->device_memory, counted);
        return rf_fail(status, "no GPU memory for %s (%" PRIu64 " bytes): %s", purpose, bytes,
                       rf_message());
    }
    block->next = cuda->blocks;
    cuda->blocks = block;
    return RF_OK;
}

rf_status rf_cuda_allocate(rf_context *context, void *pointer, int64_t count, size_t size,
                           const char *purpose) {
    memset(pointer, 0, sizeof(void *));
    int64_t wanted;
    if (count < 0 || __builtin_mul_overflow(count, size, &wanted) || wanted > INT64_MAX / 2)
        return rf_fail(RF_ERROR_MEMORY, "no GPU memory for %s: its size overflows", purpose);
    const uint64_t bytes =
        (uint64_t)rf_divide_up(rf_max(wanted, 1), RF_DEVICE_ALIGNMENT) * RF_DEVICE_ALIGNMENT;

    rf_cuda *cuda = context->cuda;
    if ((int64_t)bytes <= rf_min(cuda->arena_left, ARENA_BYTES / 2)) {
        cuda->arena_left -= (int64_t)bytes;
        /* No piece starts where the arena does, so freeing one finds no block. */
        const char *piece = cuda->arena + RF_DEVICE_ALIGNMENT + cuda->arena_left;
        memcpy(pointer, &piece, sizeof piece);
        return RF_OK;
    }
    bool running = true;
    if (!rf_has_allocator(context))
        RF_TRY(rf_cuda_may_wait(context, &running));
    rf_device_block *block = best_idle(context, bytes);
    if (!block) {
        RF_TRY(add_block(context, bytes, false, purpose));
        block = context->cuda->blocks;
    }
    block->idle = false;
    block->in_graph |= !running;
    memcpy(pointer, &block->address, sizeof(void *));
    return RF_OK;
}

void rf_cuda_free(rf_context *context, const void *memory) {
    rf_device_block **first = &context->cuda->blocks, **link = first;
    while (*link && (*link)->address != memory)
        link = &(*link)->next;
    rf_device_block *block = *link;
    if (!block)
        return;
    if (rf_has_allocator(context) || block->stored) {
        drop(context, link);
        return;
    }
    *link = block->next;
    block->next = *first;
    block->idle = true;
    *first = block;
}

rf_status rf_cuda_allocate_stored(rf_context *context, void **memory, int64_t bytes) {
    *memory = NULL;
    RF_TRY(rf_cuda_require_no_capture(context));
    RF_TRY(add_block(context, (uint64_t)bytes, true, "a copy of some rows"));
    *memory = context->cuda->blocks->address;
    return RF_OK;
}

void rf_cuda_free_stored(rf_context *context, const void *memory) {
    if (!rf_has_gpu(context) || rf_cuda_enter(context) != RF_OK)
        return;
    if (context->cuda->busy && !rf_has_allocator(context))
        rf_cu.cuCtxSynchronize(); /* the caller may have destroyed its stream by now */
    rf_cuda_free(context, memory);
    rf_cuda_leave(context);
}

rf_status rf_cuda_open_arena(rf_context *context, bool *opened) {
    rf_cuda *cuda = context->cuda;
    *opened = rf_has_allocator(context) && !context->device_memory.limit && !cuda->ceiling &&
              !cuda->arena;
    if (!*opened)
        return RF_OK;
    RF_TRY(rf_cuda_allocate(context, &cuda->arena, ARENA_BYTES, 1, "small arrays"));
    cuda->arena_left = ARENA_BYTES - RF_DEVICE_ALIGNMENT;
    return RF_OK;
}

void rf_cuda_close_arena(rf_context *context) {
    rf_cuda_free(context, context->cuda->arena);
    context->cuda->arena = NULL;
    context->cuda->arena_left = 0;
}

static uint64_t bytes_in_use(const rf_context *context) {
    return context->device_memory.held - idle_bytes(context->cuda);
}

int64_t rf_cuda_room(rf_context *context, int64_t wanted) {
    const rf_cuda *cuda = context->cuda;
    const uint64_t allowed = room_in_limit(context);
    int64_t room = (uint64_t)wanted < allowed ? wanted : (int64_t)allowed;
    if (cuda->ceiling)
        room = rf_min(room, rf_max((int64_t)cuda->ceiling - (int64_t)bytes_in_use(context), 0));
    const int64_t idle = (int64_t)idle_bytes(cuda);
    const int64_t sure =
        rf_has_allocator(context) ? (int64_t)cuda->info.memory / ASSUMED_SHARE : idle;
    size_t unused, total;
    /* If the driver fails here, the allocation that follows says why. */
    if (room <= sure || rf_cu.cuMemGetInfo(&unused, &total) != CUDA_SUCCESS)
        return room;
    const int64_t usable = (int64_t)unused - rf_min(DRIVER_SLACK, (int64_t)unused / 2);
    return rf_min(room, rf_max(idle + usable, sure));
}

bool rf_cuda_plan_for_less(rf_context *context) {
    rf_cuda *cuda = context->cuda;
    const uint64_t kept = bytes_in_use(context);
    const uint64_t tried =
        cuda->ceiling && cuda->ceiling < cuda->refused ? cuda->ceiling : cuda->refused;
    cuda->refused = 0;
    if (tried < kept + LEAST_RETRY_BYTES)
        return false;
    cuda->ceiling = kept + (tried - kept) / 2;
    return true;
}

rf_status rf_cuda_blocks_need_wait(rf_context *context, bool *wait) {
    uint64_t id = 0;
    if (context->cuda->blocks)
        RF_TRY(rf_cuda_stream_id(context, &id));
    *wait = false;
    for (rf_device_block *block = context->cuda->blocks; block; block = block->next) {
        *wait |= id == 0 || block->stream_id != id;
        if (block->stream_id == 0)
            block->stream_id = id;
    }
    return RF_OK;
}

void rf_cuda_free_all(rf_context *context) {
    while (context->cuda->blocks)
        drop(context, &context->cuda->blocks);
}

rf_status rf_cuda_memset(rf_context *context, void *device, int byte, size_t bytes) {
    if (bytes == 0)
        return RF_OK;
    context->cuda->busy = true;
    return RF_CU(cuMemsetD8Async, rf_address(device), (unsigned char)byte, bytes, context->stream);
}
