/* Reductions, those by key and prefix sums, by their definitions. */
#include "exact/result.h"
#include "keyed/keys.h"
#include "reference/loop.h"
#include "reference/reference.h"
#include "scan/job.h"

/* All that any reduction keeps of the elements so far. */
typedef struct state {
    rf_reduction reduction;
    rf_formula formula;
    bool skip_nan;
    int64_t count;
    rf_superacc sums;
    rf_extreme best;
    double best_rest;
} state;

static void start(state *kept, rf_reduction reduction, bool weighted, bool skip_nan) {
    kept->reduction = reduction;
    kept->formula = weighted                   ? RF_FORMULA_WEIGHTED_MEAN
                    : rf_is_extreme(reduction) ? RF_FORMULA_SUM
                                               : rf_reduction_formula(reduction);
    kept->skip_nan = skip_nan;
    kept->count = 0;
    kept->best = rf_no_extreme();
    kept->best_rest = 0;
    rf_superacc_clear(&kept->sums, kept->formula);
}

static void add(state *kept, rf_term x, rf_term weight, int64_t index) {
    if (kept->skip_nan && rf_is_nan(x.value))
        return;
    if (rf_is_extreme(kept->reduction)) {
        kept->best = rf_choose_rounded(kept->best, (rf_extreme){x.value, index},
                                       kept->best_rest - x.rest, rf_seeks_maximum(kept->reduction));
        kept->best_rest = kept->best.index == index ? x.rest : kept->best_rest;
        return;
    }
    rf_superacc_add_term(&kept->sums, kept->formula, x, weight);
    if (++kept->count % RF_CARRY_INTERVAL == 0)
        rf_superacc_carry(&kept->sums, kept->formula);
}

/* Where results go, and the first that RF_I64 does not hold. */
typedef struct results {
    rf_type type;
    int64_t ddof;
    void *values;
    int64_t *indices;
    _Atomic int64_t overflow;
} results;

static void store(const state *kept, results *to, int64_t place) {
    rf_scratch scratch;
    bool fits = true;
    if (!rf_is_extreme(kept->reduction))
        fits = rf_superacc_store(&kept->sums, kept->formula, to->type, kept->count, to->ddof,
                                 &scratch, to->values, place);
    else if (to->values)
        fits = rf_store_term(to->values, to->type, place,
                             (rf_term){kept->best.value, kept->best_rest});
    if (to->indices)
        to->indices[place] = kept->best.index;
    if (!fits)
        rf_atomic_min(&to->overflow, place);
}

typedef struct call {
    const void *job;
    results *to;
    const int64_t *first, *next; /* by key: a list of each group's places, which -1 ends */
} call;

static rf_status run(rf_context *context, int64_t count, int64_t cost, rf_item_fn item,
                     const call *work) {
    work->to->overflow = INT64_MAX;
    rf_progress_begin(context, count);
    RF_TRY(rf_for_each(context, count, cost, item, work));
    return work->to->overflow == INT64_MAX ? RF_OK : rf_overflowed(work->to->overflow);
}

static void reduce_segment(rf_context *context, const void *argument, int64_t s) {
    const call *work = argument;
    const rf_reduce_job *job = work->job;
    const rf_unfolding x = job->array ? *job->array : rf_unfolding_of(&job->x);
    const int64_t first = rf_segment_start(&job->segments, s);
    state kept;
    start(&kept, job->reduction, job->weights != NULL, job->skip_nan);
    for (int64_t place = first; place < rf_segment_start(&job->segments, s + 1); place++) {
        if (rf_interrupted_at(context, place))
            return;
        const int64_t row = job->by_column ? place % job->x.rows : place / job->x.cols;
        const int64_t col = job->by_column ? place / job->x.rows : place % job->x.cols;
        add(&kept, rf_term_at(&x, row, col),
            job->weights ? rf_term_at(job->weights, row, col) : (rf_term){0}, place - first);
    }
    store(&kept, work->to, s);
}

rf_status rf_reference_reduce(rf_context *context, const rf_reduce_job *job) {
    results to = {job->type, job->ddof, job->values, job->indices, 0};
    return run(context, job->segments.count, job->segments.total / job->segments.count,
               reduce_segment, &(call){.job = job, .to = &to});
}

static void reduce_group(rf_context *context, const void *argument, int64_t k) {
    const call *work = argument;
    const rf_keyed_job *job = work->job;
    const int64_t group = k / job->width, column = k % job->width;
    state kept;
    start(&kept, job->reduction, rf_is_weighted(job), job->skip_nan);
    for (int64_t place = work->first[group], step = 0; place >= 0; place = work->next[place]) {
        if (rf_interrupted_at(context, step++))
            return;
        add(&kept, rf_keyed_term(job, place, column), rf_keyed_weight(job, place, column), place);
    }
    store(&kept, work->to, rf_result_place(job, group, column));
}

rf_status rf_reference_reduce_by_key(rf_context *context, const rf_keyed_job *job) {
    RF_TRY(rf_check_keys(context, job));
    RF_RELEASED int64_t *first = rf_allocate(context, job->groups + job->length, sizeof *first,
                                             "the lists of each key's rows");
    if (!first)
        return RF_ERROR_MEMORY;
    int64_t *next = first + job->groups;
    memset(first, -1, (size_t)job->groups * sizeof *first);
    for (int64_t place = job->length - 1; place >= 0; place--) {
        const int64_t key = rf_key_at(job, place);
        if (key >= 0) {
            next[place] = first[key];
            first[key] = place;
        }
    }
    results to = {job->type, job->ddof, job->values, job->indices, 0};
    return run(context, job->groups * job->width, job->length / job->groups, reduce_group,
               &(call){job, &to, first, next});
}

static void scan_segment(rf_context *context, const void *argument, int64_t k) {
    const call *work = argument;
    const rf_scan_job *job = work->job;
    const int64_t s = k / job->width, end = rf_segment_start(&job->segments, s + 1);
    state kept;
    start(&kept, RF_SUM, false, false);
    for (int64_t step = rf_segment_start(&job->segments, s); step < end; step++) {
        if (rf_interrupted_at(context, step))
            return;
        const int64_t place = step * job->width + k % job->width;
        if (job->exclusive)
            store(&kept, work->to, place);
        add(&kept, rf_scan_term(job, place), (rf_term){0}, step);
        if (!job->exclusive)
            store(&kept, work->to, place);
    }
}

rf_status rf_reference_cumsum(rf_context *context, const rf_scan_job *job) {
    results to = {job->type, 0, job->out, NULL, 0};
    return run(context, job->segments.count * job->width, job->segments.total / job->segments.count,
               scan_segment, &(call){.job = job, .to = &to});
}
