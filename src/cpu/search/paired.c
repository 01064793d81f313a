/* Matching rows, refined pair by pair. */
#include "cpu/cpu.h"
#include "cpu/search/engine.h"
#include "cpu/search/pairs.h"
#include "cpu/search/threads.h"

typedef struct pairing {
    rf_cpu_plan plan;
    void *values;
} pairing;

static void refine_rows(void *argument, rf_range rows) {
    const pairing *work = argument;
    const rf_cpu_plan *plan = &work->plan;
    for (int64_t row = rows.first; row < rows.end; row++)
        rf_store(work->values, plan->type, row,
                 plan->context->isa->pairs->refine(plan, plan->a.rows == 1 ? 0 : row,
                                                   plan->b.rows == 1 ? 0 : row));
    rf_progress_add(plan->context, rf_length(rows));
}

rf_status rf_cpu_refine_paired(rf_context *context, const rf_paired_job *job) {
    const bool both_csr = rf_is_sparse(&job->a) && rf_is_sparse(&job->b);
    const int64_t terms =
        both_csr ? job->a.entries / job->a.rows + job->b.entries / job->b.rows : job->a.cols;
    pairing work = {.plan = {.context = context,
                             .chosen.problem.sparsity.a_terms = (double)terms,
                             .metric = job->metric,
                             .traits = rf_traits(job->metric),
                             .type = job->type,
                             .a = job->a,
                             .b = job->b},
                    .values = job->values};
    rf_progress_begin(context, job->rows);
    return rf_for_rows(context, (rf_range){0, job->rows}, 100 + (double)terms, refine_rows, &work);
}
