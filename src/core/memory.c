/* Working memory, counted against the context's limit. */
#include <stdlib.h>
#include <sys/mman.h>

#include "core/context.h"

enum { LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20 };

/* The cache line before a block. */
typedef struct header {
    _Alignas(LINE_BYTES) rf_context *context;
    size_t bytes;
} header;

/* Faulting in a large block 4 KiB at a time can cost more than the work that fills it. */
void *rf_allocate_pages(size_t bytes) {
    const bool huge = bytes >= (size_t)2 * HUGE_PAGE_BYTES;
    void *block;
    if (posix_memalign(&block, huge ? HUGE_PAGE_BYTES : LINE_BYTES, bytes) != 0)
        return NULL;
    if (huge)
        (void)madvise(block, bytes, MADV_HUGEPAGE); /* only advice */
    return block;
}

rf_status rf_budget_take(rf_budget *budget, uint64_t bytes, const char *purpose) {
    if (budget->limit && bytes > budget->limit - budget->held)
        return rf_fail(RF_ERROR_MEMORY,
                       "no memory for %s: it needs %" PRIu64 " bytes, and %" PRIu64
                       " of the memory limit of %" PRIu64 " are left",
                       purpose, bytes, budget->limit - budget->held, budget->limit);
    budget->held += bytes;
    if (budget->held > budget->peak)
        budget->peak = budget->held;
    return RF_OK;
}

void rf_budget_return(rf_budget *budget, uint64_t bytes) {
    budget->held -= bytes;
}

/* Once the aim is used up, a fraction of it is still granted: a tiny plan would be very slow and
 * save almost nothing. */
int64_t rf_budget_room(const rf_budget *budget, int64_t wanted) {
    enum { LEAST_SHARE = 8 };
    const int64_t aim = (int64_t)budget->aim;
    if (!budget->limit)
        return aim ? rf_min(wanted, rf_max(aim - (int64_t)budget->held, aim / LEAST_SHARE))
                   : wanted;
    const uint64_t left = budget->limit - budget->held;
    return left < (uint64_t)wanted ? (int64_t)left : wanted;
}

void *rf_allocate(rf_context *context, int64_t count, size_t size, const char *purpose) {
    size_t bytes;
    if (count < 0 || __builtin_mul_overflow((size_t)count, size, &bytes) || bytes > SIZE_MAX / 2) {
        rf_set_message("no memory for %s: its size overflows", purpose);
        return NULL;
    }
    if (rf_budget_take(&context->host_memory, bytes, purpose) != RF_OK)
        return NULL;
    header *block = rf_allocate_pages(sizeof *block + bytes);
    if (!block) {
        rf_budget_return(&context->host_memory, bytes);
        rf_set_message("no memory for %s: it needs %zu bytes", purpose, bytes);
        return NULL;
    }
    *block = (header){context, bytes};
    return block + 1;
}

void rf_release(rf_context *context, void *memory) {
    if (!memory)
        return;
    rf_budget_return(&context->host_memory, ((header *)memory)[-1].bytes);
    free((header *)memory - 1);
}

void rf_release_variable(void *variable) {
    header *memory;
    memcpy(&memory, variable, sizeof(void *));
    rf_release(memory ? memory[-1].context : NULL, memory);
}

enum { SET_TASK_BYTES = 4 << 20 };

typedef struct setting {
    char *memory;
    int byte;
    int64_t bytes;
} setting;

static void set_some(void *argument, int64_t task, int worker) {
    (void)worker;
    const setting *work = argument;
    const int64_t first = task * SET_TASK_BYTES;
    memset(work->memory + first, work->byte, (size_t)rf_min(SET_TASK_BYTES, work->bytes - first));
}

rf_status rf_set_bytes(rf_context *context, void *memory, int byte, int64_t bytes) {
    return rf_parallel(context, context->threads, rf_divide_up(bytes, SET_TASK_BYTES), set_some,
                       &(setting){memory, byte, bytes});
}
