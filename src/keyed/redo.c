/* The places are sorted by key, so a marked result costs only its own group's elements. */
#include "keyed/redo.h"

#include "keyed/extremes.h"
#include "keyed/members.h"

enum { TASK_ELEMENTS = 1 << 16 };

typedef struct pass {
    rf_buckets buckets;
    int64_t per_task;
    _Atomic int64_t overflow;
} pass;

static void find_first_zero(const rf_keyed_job *job, rf_member_range range, int64_t column,
                            int64_t place) {
    for (rf_members batch; rf_next_members(job, &range, &batch);)
        for (int k = 0; k < batch.count; k++) {
            const rf_term x = rf_keyed_term(job, batch.place[k], column);
            if (x.value == 0) {
                rf_store_choice(job, place, x, batch.place[k]);
                return;
            }
        }
}

static void sum_exactly(pass *work, rf_member_range range, int64_t column, int64_t place) {
    const rf_keyed_job *job = work->buckets.job;
    rf_superacc sums;
    rf_superacc_clear(&sums, job->formula);
    int64_t count = 0, batches = 0;
    for (rf_members batch; rf_next_members(job, &range, &batch);) {
        /* Loaded apart from the long additions, so that their cache misses overlap. */
        rf_term terms[RF_MEMBER_BATCH];
        for (int k = 0; k < batch.count; k++)
            terms[k] = rf_keyed_term(job, batch.place[k], column);
        for (int k = 0; k < batch.count; k++) {
            if (job->skip_nan && rf_is_nan(terms[k].value))
                continue;
            rf_superacc_add_term(&sums, job->formula, terms[k],
                                 rf_keyed_weight(job, batch.place[k], column));
            if (++count % RF_CARRY_INTERVAL == 0)
                rf_superacc_carry(&sums, job->formula);
        }
        if (++batches % RF_MEMBER_BATCH == 0 && rf_interrupted(work->buckets.context))
            return;
    }
    rf_scratch scratch;
    if (!rf_superacc_store(&sums, job->formula, job->type, count, job->ddof, &scratch, job->values,
                           place))
        rf_atomic_min(&work->overflow, place);
}

static void redo_some(void *argument, int64_t task, int worker) {
    (void)worker;
    pass *work = argument;
    const rf_buckets *buckets = &work->buckets;
    const rf_keyed_job *job = buckets->job;
    const int64_t end = rf_min((task + 1) * work->per_task, buckets->count * job->width);
    for (int64_t k = task * work->per_task; k < end && !buckets->context->cancelling; k++) {
        const int64_t bucket = k / job->width, column = k % job->width;
        const int64_t place = rf_result_place(job, buckets->first + bucket, column);
        if (!rf_is_marked(job, place))
            continue;
        if (rf_is_extreme(job->reduction))
            find_first_zero(job, rf_bucket_members(buckets, bucket), column, place);
        else
            sum_exactly(work, rf_bucket_members(buckets, bucket), column, place);
    }
}

static rf_status redo_all(rf_context *context, pass *work) {
    const rf_keyed_job *job = work->buckets.job;
    for (;;) {
        RF_TRY(rf_next_buckets(&work->buckets));
        if (work->buckets.count == 0)
            return work->overflow == INT64_MAX ? RF_OK : rf_overflowed(work->overflow);
        const int64_t tasks = rf_divide_up(work->buckets.count * job->width, work->per_task);
        RF_TRY(rf_parallel(context, context->threads, tasks, redo_some, work));
    }
}

rf_status rf_redo_marked(rf_context *context, const rf_keyed_job *job) {
    enum { ROUNDING_ELEMENTS = 64 };
    pass work = {.buckets = {.context = context, .job = job},
                 .per_task = 1 + TASK_ELEMENTS / (job->length / job->groups + ROUNDING_ELEMENTS),
                 .overflow = INT64_MAX};
    const rf_status status = redo_all(context, &work);
    rf_close_buckets(&work.buckets);
    return status;
}
