/* Weighted means of CSR. exact/weighted.h has the terms and their bounds. */
#ifndef RF_CPU_REDUCE_SPARSE_WEIGHTS_H
#define RF_CPU_REDUCE_SPARSE_WEIGHTS_H

#include "cpu/reduce/fold.h"

#include "exact/weighted.h"

/* The sums of the segments' weights. One that they all share is added up once, and exactly only if
 * some segment needs that. Any thread may ask for either. */
typedef struct rf_denominators {
    rf_context *context;
    const rf_segments *segments;
    rf_matrix weights; /* with the segments in its row-major order */
    bool shared, is_exact;
    rf_weighted_sums sums;
    rf_superacc exact;
    pthread_mutex_t lock; /* of `exact` */
} rf_denominators;

void rf_open_denominators(rf_context *context, const rf_reduce_job *job, rf_denominators *all);
void rf_close_denominators(rf_denominators *all);

rf_weighted_sums rf_denominator_of(const rf_denominators *all, int64_t segment);

/* Adds the same to a superaccumulator, and leaves out the weights that are not finite. */
void rf_add_denominator(rf_denominators *all, int64_t segment, rf_superacc *into);

#endif
