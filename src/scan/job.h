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

/* Steps from `first` up to `end`. */
typedef struct rf_steps {
    int64_t first, end;
} rf_steps;

/* The segment that holds a step. Its first step is a head: there the sum starts again. */
RF_INLINE rf_steps rf_segment_around(const rf_segments *segments, int64_t step) {
    const int64_t s = segments->offsets ? RF_FIRST_WHERE(k, 0, segments->count - 1,
                                                         segments->offsets[k + 1] > step)
                                        : step / segments->length;
    const rf_steps around = {rf_segment_start(segments, s), rf_segment_start(segments, s + 1)};
    return around;
}

/* The heads from some step on. */
typedef struct rf_heads {
    int64_t next, segment; /* the step, and with offsets a segment that starts there */
} rf_heads;

RF_INLINE rf_heads rf_heads_from(const rf_segments *segments, int64_t step) {
    const int64_t s = segments->offsets
                          ? RF_FIRST_WHERE(k, 0, segments->count, segments->offsets[k] >= step)
                          : rf_divide_up(step, segments->length);
    const rf_heads heads = {rf_segment_start(segments, s), s};
    return heads;
}

/* Moves on from a head that is below the total. */
RF_INLINE void rf_pass_head(const rf_segments *segments, rf_heads *heads) {
    if (!segments->offsets) {
        heads->next += segments->length;
        return;
    }
    const int64_t passed = heads->next;
    while (heads->next == passed)
        heads->next = segments->offsets[++heads->segment];
}

#endif
