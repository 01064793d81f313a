/* Groups from any source of matches. */
#ifndef RF_API_GROUPS_H
#define RF_API_GROUPS_H

#include "rowfold.h"

/* rf_groups, with `search` in the place of rf_matches. */
rf_status rf_groups_by(__typeof__(rf_matches) *search, rf_context *context, rf_metric metric,
                       const rf_matrix *a, const rf_pairs_options *options, int64_t *groups);

#endif
