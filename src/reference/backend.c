/* The reference's table. */
#include "reference/entries.h"

static rf_status prepare_nothing(rf_context *context, rf_metric metric, const rf_matrix *b,
                                 void **prepared) {
    (void)context, (void)metric, (void)b;
    *prepared = NULL;
    return RF_OK;
}

/* `release` is only ever given what `prepare` made. */
const rf_backend rf_reference_backend = {
    .reduce = rf_reference_reduce,
    .mask = rf_reference_mask,
    .paired = rf_reference_paired,
    .fill = rf_reference_fill,
    .accumulate = rf_reference_accumulate,
    .pairs = rf_reference_pairs,
    .matches = rf_reference_matches,
    .nearest = rf_reference_nearest,
    .prepare = prepare_nothing,
};
