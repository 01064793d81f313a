/* A prefix sum after validation, as a back end receives it. Both C and CUDA compile this.
 *
 * The output has the row-major order of `x`, and at least one element. That order is
 * `segments.total` steps of `width` neighbours each. Every segment of the steps is summed from its
 * own start, for each of the neighbours apart. With a width above 1, steps are the rows of `x` and
 * there are no offsets. */
#ifndef RF_SCAN_JOB_H
#define RF_SCAN_JOB_H

#include "core/job.h"
#include "core/unfolding.h"

typedef struct rf_scan_job {
    rf_type type;
    rf_unfolding x;
    rf_segments segments;
    int64_t width;
    bool skip_nan, exclusive;
    void *out;
} rf_scan_job;

/* The element that goes with a place of the output; zero for a NaN that is left out. */
RF_INLINE rf_term rf_scan_term(const rf_scan_job *job, int64_t place) {
    const rf_matrix *x = &job->x.matrix;
    rf_term term = rf_is_plain(&job->x) && rf_is_flat(x)
                       ? rf_load_term(x->data, x->type, place)
                       : rf_term_at(&job->x, place / x->cols, place % x->cols);
    term.value = job->skip_nan && rf_is_nan(term.value) ? 0 : term.value;
    return term;
}

/* The segment that holds a step. */
RF_INLINE int64_t rf_segment_of(const rf_segments *segments, int64_t step) {
    if (!segments->offsets)
        return step / segments->length;
    return RF_FIRST_WHERE(s, 0, segments->count - 1, segments->offsets[s + 1] > step);
}

#endif
