/* The reference's one parallel loop. */
#ifndef RF_REFERENCE_LOOP_H
#define RF_REFERENCE_LOOP_H

#include "core/context.h"

typedef void (*rf_item_fn)(rf_context *context, const void *argument, int64_t k);

/* Calls `item` for each k below `count`, on the context's threads. `cost` is roughly the elements
 * that one item reads; it sets how many items make a task. A long item should poll. */
rf_status rf_for_each(rf_context *context, int64_t count, int64_t cost, rf_item_fn item,
                      const void *argument);

#endif
