/* The steps of k-means for data on the host. */
#include "cpu/kmeans/labeller.h"
#include "kmeans/kmeans.h"

enum { TASK_ITEMS = 1 << 16 };

static rf_status allocate(rf_context *context, void *pointer, int64_t count, size_t size,
                          const char *purpose) {
    void *memory = rf_allocate(context, count, size, purpose);
    memcpy(pointer, (const void *)&memory, sizeof memory);
    return memory ? RF_OK : RF_ERROR_MEMORY;
}

static void release(rf_context *context, const void *memory) {
    rf_release(context, (void *)memory);
}

static int64_t room(rf_context *context, int64_t wanted) {
    return rf_budget_room(&context->host_memory, wanted);
}

static rf_status copy(rf_context *context, void *to, const void *from, size_t bytes) {
    (void)context;
    memcpy(to, from, bytes);
    return RF_OK;
}

static rf_status set(rf_context *context, void *memory, int byte, size_t bytes) {
    return rf_set_bytes(context, memory, byte, (int64_t)bytes);
}

typedef struct shared_task {
    const rf_kmeans_task *task;
    _Atomic int64_t changes, not_finite;
} shared_task;

RF_INLINE void do_items(shared_task *work, rf_kmeans_op op, int64_t first) {
    const rf_kmeans_task task = *work->task;
    int64_t changes = 0;
    for (int64_t item = first, end = rf_min(first + TASK_ITEMS, task.items); item < end; item++) {
        const rf_finding found = rf_do_item(&task, op, item);
        changes += found == RF_FOUND_CHANGE;
        if (found == RF_FOUND_NOT_FINITE)
            rf_atomic_min(&work->not_finite, item);
    }
    work->changes += changes;
}

static void do_part(void *argument, int64_t part, int worker) {
    (void)worker;
    shared_task *work = argument;
    if (work->task->op == RF_RELABEL)
        do_items(work, RF_RELABEL, part * TASK_ITEMS);
    else if (work->task->op == RF_KEY_CHANGED)
        do_items(work, RF_KEY_CHANGED, part * TASK_ITEMS);
    else
        do_items(work, work->task->op, part * TASK_ITEMS);
}

static rf_status run(rf_context *context, const rf_kmeans_task *task, rf_findings *findings) {
    shared_task work = {task, 0, task->items};
    RF_TRY(rf_parallel(context, context->threads, rf_divide_up(task->items, TASK_ITEMS), do_part,
                       &work));
    if (findings)
        *findings =
            (rf_findings){(uint64_t)work.changes, (uint64_t)(task->items - work.not_finite)};
    return RF_OK;
}

const rf_kmeans_steps rf_host_kmeans_steps = {.allocate = allocate,
                                              .release = release,
                                              .room = room,
                                              .fetch = copy,
                                              .put = copy,
                                              .set = set,
                                              .run = run,
                                              .open_labeller = rf_cpu_open_labeller,
                                              .label = rf_cpu_label,
                                              .move = rf_cpu_move_centres,
                                              .close_labeller = rf_cpu_close_labeller};
