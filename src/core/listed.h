/* Nearest for a list of rows, on any back end. */
#ifndef RF_CORE_LISTED_H
#define RF_CORE_LISTED_H

#include "core/context.h"

/* `rows` is a host array of job->row_count rows of `a`. */
rf_status rf_nearest_listed(rf_context *context, const rf_backend *backend, const rf_pairs_job *job,
                            const int64_t *rows);

#endif
