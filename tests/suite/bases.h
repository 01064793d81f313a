/* Prepared bases for problems. Most come to their rows by way of changes, so that every case with a
 * base tests those too. */
#ifndef SUITE_BASES_H
#define SUITE_BASES_H

#include "suite.h"

/* Makes a base of `x`, which has been placed at `view`. Destroy it even after a failure. */
rf_status make_base(rf_context *context, rf_metric metric, const sample *x, const rf_matrix *view,
                    rf_base **base);

/* Turns the ids of such a base back into positions, in every `step`-th place from `first` on. */
void ids_to_positions(const rf_context *context, const sample *x, answer *result, int first,
                      int step);

#endif
