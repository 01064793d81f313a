/* What a rank knows of a result whose elements several ranks hold: exact sums, or an extreme. */
#ifndef RF_MPI_PARTIAL_H
#define RF_MPI_PARTIAL_H

#include "communicator.h"

typedef struct reduction_job {
    rf_context *context;
    rf_reduction kind;
    rf_type type;
    const rf_reduce_options *options;
    char *values;
    int64_t *indices; /* NULL unless argmin or argmax */
} reduction_job;

typedef struct partial {
    rf_superacc superacc;
    int64_t count;
    rf_extreme extreme;
    double remainder; /* what its value leaves out of an integer */
} partial;

/* NULL means RF_ERROR_MEMORY. They are freed by rf_release. */
partial *partials_create(rf_context *context, int64_t count);

/* Adds a readable dense view, whose element (r, c) has index first + r * row_step + c within the
 * result's elements. */
rf_status partial_add(const reduction_job *job, partial *into, const rf_matrix *x, int64_t first,
                      int64_t row_step);

/* Collective: leaves the merged partials on the root. */
void partials_merge(const reduction_job *job, partial *partials, int64_t count);

/* Rounds a merged partial, and writes it as result number `place`. */
void partial_finish(const reduction_job *job, const partial *from, int64_t place);

#endif
