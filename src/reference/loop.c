#include "reference/loop.h"

/* In elements read: a task of about a millisecond, and one rounding. */
enum { TASK_COST = 1 << 17, ROUNDING_COST = 64 };

typedef struct loop {
    rf_context *context;
    int64_t count, per_task;
    rf_item_fn item;
    const void *argument;
} loop;

static void run_items(void *argument, int64_t task, int worker) {
    (void)worker;
    const loop *items = argument;
    const int64_t first = task * items->per_task,
                  end = rf_min(first + items->per_task, items->count);
    for (int64_t k = first; k < end && !items->context->cancelling; k++)
        items->item(items->context, items->argument, k);
    rf_progress_add(items->context, end - first);
}

rf_status rf_for_each(rf_context *context, int64_t count, int64_t cost, rf_item_fn item,
                      const void *argument) {
    loop items = {context, count, 1 + TASK_COST / (cost + ROUNDING_COST), item, argument};
    return rf_parallel(context, context->threads, rf_divide_up(count, items.per_task), run_items,
                       &items);
}
