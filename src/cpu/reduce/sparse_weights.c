/* The denominators of weighted means of CSR, and those means for any segments but columns. */
#include "cpu/reduce/sparse_weights.h"

enum { TASK_TERMS = 1 << 16 };

/* Where terms go: to the superaccumulator if there is one. */
typedef struct sink {
    rf_weighted_sums sums;
    rf_superacc *superacc;
    int64_t added;
} sink;

/* False if the call is being cancelled. */
RF_INLINE bool add_term(rf_context *context, sink *into, rf_weighted_term term) {
    if (into->superacc)
        (void)rf_superacc_add_weighted(into->superacc, term);
    else
        rf_add_weighted(&into->sums, term);
    if (++into->added % RF_CARRY_INTERVAL == 0 && into->superacc)
        rf_superacc_carry(into->superacc, RF_FORMULA_WEIGHTED_MEAN);
    return !context || !rf_interrupted_at(context, into->added);
}

/* ---- Denominators ---- */

/* Only a task may pass a context, to be interrupted. */
static rf_weighted_sums add_weights(rf_context *context, const rf_denominators *all,
                                    int64_t segment, rf_superacc *superacc) {
    const int64_t start = rf_segment_start(all->segments, segment);
    const int64_t length = rf_segment_start(all->segments, segment + 1) - start;
    const int64_t count = rf_denominator_terms(&all->weights, start, length);
    sink into = {.superacc = superacc};
    for (int64_t k = 0; k < count; k++)
        if (!add_term(context, &into, rf_denominator_term(&all->weights, start, length, k)))
            break;
    return into.sums;
}

void rf_open_denominators(rf_context *context, const rf_reduce_job *job, rf_denominators *all) {
    all->context = context;
    all->segments = &job->segments;
    all->weights = job->by_column ? rf_transposed(&job->weights->matrix) : job->weights->matrix;
    all->shared = rf_share_weights(&all->weights, all->segments);
    all->is_exact = false;
    if (all->shared)
        all->sums = add_weights(NULL, all, 0, NULL);
    pthread_mutex_init(&all->lock, NULL);
}

void rf_close_denominators(rf_denominators *all) {
    pthread_mutex_destroy(&all->lock);
}

rf_weighted_sums rf_denominator_of(const rf_denominators *all, int64_t segment) {
    return all->shared ? all->sums : add_weights(all->context, all, segment, NULL);
}

void rf_add_denominator(rf_denominators *all, int64_t segment, rf_superacc *into) {
    rf_superacc_carry(into, RF_FORMULA_WEIGHTED_MEAN);
    if (!all->shared) {
        (void)add_weights(NULL, all, segment, into);
        return;
    }
    pthread_mutex_lock(&all->lock);
    if (!all->is_exact) {
        rf_superacc_clear(&all->exact, RF_FORMULA_WEIGHTED_MEAN);
        (void)add_weights(NULL, all, 0, &all->exact);
        all->is_exact = true;
    }
    pthread_mutex_unlock(&all->lock);
    rf_superacc_merge(into, &all->exact, RF_FORMULA_WEIGHTED_MEAN);
}

/* ---- Segments ---- */

typedef struct weighing {
    const rf_reduce_job *job;
    rf_denominators denominators;
    int64_t each; /* segments in a task */
} weighing;

/* `x` and `weights` have their types as constants, if those are the usual ones. */
RF_INLINE rf_weighted_sums add_entries_of(const weighing *work, rf_matrix x, rf_matrix weights,
                                          int64_t segment, rf_superacc *superacc) {
    const rf_reduce_job *job = work->job;
    const int64_t start = rf_segment_start(&job->segments, segment),
                  end = rf_segment_start(&job->segments, segment + 1);
    sink into = {.superacc = superacc};
    for (int64_t row = start < end ? start / x.cols : x.rows; start < end && row * x.cols < end;
         row++) {
        const rf_row_cursor in = rf_walk_row(&x, row, rf_max(start - row * x.cols, 0),
                                             rf_min(end - row * x.cols, x.cols));
        for (int64_t entry = in.at; entry < in.end; entry++) {
            const rf_term weight = rf_weight_at(&weights, row, rf_entry_column(&x, entry));
            if (!add_term(
                    work->denominators.context, &into,
                    rf_weigh(rf_load_term(x.data, x.type, entry), weight, job->skip_nan, true)))
                return into.sums;
        }
    }
    return into.sums;
}

static rf_weighted_sums add_entries(const weighing *work, int64_t segment, rf_superacc *superacc) {
    rf_matrix x = work->job->x, weights = work->denominators.weights;
    if (superacc || x.type != RF_F64 || weights.type != RF_F64)
        return add_entries_of(work, x, weights, segment, superacc);
    x.type = weights.type = RF_F64;
    return add_entries_of(work, x, weights, segment, NULL);
}

static double weigh_exactly(weighing *work, int64_t segment) {
    rf_superacc superacc;
    rf_scratch scratch;
    rf_superacc_clear(&superacc, RF_FORMULA_WEIGHTED_MEAN);
    (void)add_entries(work, segment, &superacc);
    rf_add_denominator(&work->denominators, segment, &superacc);
    work->denominators.context->fallbacks++;
    return rf_superacc_round(&superacc, RF_FORMULA_WEIGHTED_MEAN, work->job->type, 0, 0, &scratch);
}

static void weigh_task(void *argument, int64_t task, int worker) {
    (void)worker;
    weighing *work = argument;
    const rf_reduce_job *job = work->job;
    rf_context *context = work->denominators.context;
    const int64_t end = rf_min((task + 1) * work->each, job->segments.count);
    for (int64_t s = task * work->each; s < end && !context->cancelling; s++) {
        const rf_rounded result = rf_round_weighted(
            job->type, rf_merge_weighted(add_entries(work, s, NULL),
                                         rf_denominator_of(&work->denominators, s)));
        rf_store_result(job->values, job->type, s,
                        result.settled ? result.value : weigh_exactly(work, s));
    }
    rf_progress_add(context, 1);
}

rf_status rf_weigh_sparse_segments(rf_context *context, const rf_reduce_job *job) {
    weighing work = {.job = job};
    rf_open_denominators(context, job, &work.denominators);
    const int64_t count = job->segments.count;
    const int64_t terms = work.denominators.shared ? job->x.entries : job->segments.total;
    work.each = rf_max(TASK_TERMS / (terms / count + 1), 1);
    const int64_t tasks = rf_divide_up(count, work.each);
    rf_progress_begin(context, tasks);
    const rf_status status = rf_parallel(context, context->threads, tasks, weigh_task, &work);
    rf_close_denominators(&work.denominators);
    return status;
}
