/* Reductions, masks and fills, one element at a time. */
#include "reference/entries.h"

static double element_at(const rf_reduce_job *job, int64_t place) {
    const rf_matrix *x = &job->x;
    return job->by_column ? rf_element(x, place % x->rows, place / x->rows)
                          : rf_element(x, place / x->cols, place % x->cols);
}

static void choose_in_segment(rf_context *context, const void *argument, int64_t s) {
    const rf_reduce_job *job = argument;
    const int64_t start = rf_segment_start(&job->segments, s);
    rf_extreme best = rf_no_extreme();
    for (int64_t place = start; place < rf_segment_start(&job->segments, s + 1); place++) {
        if (rf_interrupted_at(context, place))
            return;
        const rf_extreme next = {element_at(job, place), place - start};
        if (!job->skip_nan || !rf_is_nan(next.value))
            best = rf_choose_element(&job->x, job->by_column, start, best, next,
                                     rf_seeks_maximum(job->reduction));
    }
    if (job->values)
        rf_store(job->values, job->type, s, best.value);
    if (job->indices)
        job->indices[s] = best.index;
}

static void accumulate_segment(rf_context *context, const void *argument, int64_t s) {
    const rf_reduce_job *job = argument;
    const rf_formula formula = rf_reduction_formula(job->reduction);
    const int64_t end = rf_segment_start(&job->segments, s + 1);
    rf_superacc superacc;
    rf_scratch scratch;
    rf_superacc_clear(&superacc, formula);
    int64_t count = 0;
    for (int64_t place = rf_segment_start(&job->segments, s); place < end; place++) {
        if (rf_interrupted_at(context, place))
            return;
        const double x = element_at(job, place);
        if (job->skip_nan && rf_is_nan(x))
            continue;
        rf_superacc_add(&superacc, formula, x);
        if (rf_is_integer(job->x.type))
            rf_superacc_add_remainder(&superacc, formula, x,
                                      rf_remainder_at(&job->x, job->by_column, place));
        if (++count % RF_CARRY_INTERVAL == 0)
            rf_superacc_carry(&superacc, formula);
    }
    rf_store(job->values, job->type, s,
             rf_superacc_round(&superacc, formula, job->type, count, job->ddof, &scratch));
}

rf_status rf_reference_reduce(rf_context *context, const rf_reduce_job *job) {
    const int64_t count = job->segments.count;
    rf_progress_begin(context, count);
    return rf_reference_each(context, count, job->segments.total / count,
                             rf_is_extreme(job->reduction) ? choose_in_segment : accumulate_segment,
                             job);
}

rf_status rf_reference_mask(rf_context *context, const rf_mask_job *job) {
    RF_TRY(rf_set_bytes(context, job->out, 0, job->segments.total * rf_type_size(job->type)));
    for (int64_t s = 0; s < job->segments.count; s++) {
        rf_mask_place(job, s);
        RF_TRY(rf_progress_poll_at(context, s));
    }
    return RF_OK;
}

static void fill_element(rf_context *context, const void *argument, int64_t place) {
    (void)context;
    const rf_fill_job *job = argument;
    const int64_t row = place / job->cols, col = place % job->cols;
    rf_superacc superacc;
    rf_scratch scratch;
    rf_store(job->out, job->type, row * job->stride + col,
             rf_superacc_fill(&superacc, job->type, job->start, job->step, job->row_step,
                              (double)(job->first_row + row), (double)col, &scratch));
}

rf_status rf_reference_fill(rf_context *context, const rf_fill_job *job) {
    rf_progress_begin(context, job->rows * job->cols);
    return rf_reference_each(context, job->rows * job->cols, 0, fill_element, job);
}
