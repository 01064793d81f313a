/* Checks of arrays of any rank, and their unfolding into matrices. */
#ifndef RF_API_ARRAY_H
#define RF_API_ARRAY_H

#include "api/validate.h"
#include "core/unfolding.h"

/* Checks an array, and unfolds it so that the axes in `axes` number the columns. If these may be
 * read in `any_order`, they are put in that of memory, where more of them merge. */
rf_status rf_unfold(const rf_array *x, const char *name, uint64_t axes, bool any_order,
                    rf_unfolding *unfolding);

/* The product of the lengths of the axes after the last of `axes`, in a checked array. */
int64_t rf_length_after(const rf_array *x, uint64_t axes);

/* rf_validate_apart_from, for an unfolding. */
rf_status rf_validate_clear_of(rf_extent output, const rf_unfolding *x, const char *name);

#endif
