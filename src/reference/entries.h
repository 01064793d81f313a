/* The functions of the reference's table. */
#ifndef RF_REFERENCE_ENTRIES_H
#define RF_REFERENCE_ENTRIES_H

#include "reference/reference.h"

rf_status rf_reference_reduce(rf_context *context, const rf_reduce_job *job);
rf_status rf_reference_fill(rf_context *context, const rf_fill_job *job);
rf_status rf_reference_accumulate(rf_context *context, const rf_matrix *a, const rf_matrix *b,
                                  rf_superacc *superacc);
rf_status rf_reference_paired(rf_context *context, const rf_paired_job *job);
rf_status rf_reference_pairs(rf_context *context, const rf_pairs_job *job);
rf_status rf_reference_matches(rf_context *context, const rf_pairs_job *job, rf_match_fn receive,
                               void *user);
rf_status rf_reference_nearest(rf_context *context, const rf_pairs_job *job);

/* Calls `item` for each k below `count`, on the context's threads. `cost` is roughly the
 * elements that one item reads; it sets how many items make a task. A long item should poll
 * rf_interrupted. */
typedef void (*rf_item_fn)(rf_context *context, const void *argument, int64_t k);
rf_status rf_reference_each(rf_context *context, int64_t count, int64_t cost, rf_item_fn item,
                            const void *argument);

#endif
