/* Checking a call's rf_filters. */
#ifndef RF_API_FILTERS_H
#define RF_API_FILTERS_H

#include "api/validate.h"

/* Puts them in a job that has its matrices and its cut-off. `filters` may be NULL. */
rf_status rf_validate_filters(const rf_filters *filters, rf_pairs_job *job);

/* Checks that an output shares no address with the job's filters. */
rf_status rf_validate_apart_from_filters(rf_extent output, const rf_pairs_job *job);

#endif
