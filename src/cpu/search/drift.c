#include "cpu/search/drift.h"

#include "cpu/cpu.h"
#include "cpu/search/pairs.h"

/* Shuffled rows pass either test about once in 30,000 times. */
enum { SAMPLES = 24, MOST_MISSES = 2 };

static double value_of(const rf_cpu_plan *plan, int64_t i, int64_t j) {
    return plan->context->isa->pairs->refine(plan, i, j);
}

rf_cpu_plan rf_refining_plan(rf_context *context, const rf_pairs_job *job) {
    const int64_t terms = rf_is_sparse(&job->b) ? job->b.entries / job->b.rows : job->b.cols;
    return (rf_cpu_plan){.context = context,
                         .chosen.problem.sparsity.a_terms = (double)terms,
                         .metric = job->metric,
                         .traits = rf_traits(job->metric),
                         .type = job->type,
                         .a = job->a,
                         .b = job->b};
}

rf_drift rf_find_drift(const rf_cpu_plan *plan) {
    const int64_t rows = plan->b.rows;
    int not_near = 0, not_alike = 0;
    for (int64_t s = 0; s < SAMPLES && rf_min(not_near, not_alike) <= MOST_MISSES; s++) {
        const int64_t i = (rows - 2) / SAMPLES * s, far = (i + rows / 2) % rows;
        const double beside = value_of(plan, i, i + 1), away = value_of(plan, i, far);
        not_near += rf_passes(plan->metric, away, beside);
        const double next = value_of(plan, i, i + 2);
        not_alike += !(fabs(next - beside) < fabs(away - beside));
    }
    return not_near <= MOST_MISSES    ? RF_NEAR_BESIDE
           : not_alike <= MOST_MISSES ? RF_ALIKE_BESIDE
                                      : RF_NO_DRIFT;
}

double rf_threshold_beside(const rf_cpu_plan *plan, int64_t i, int64_t k, double first) {
    const int64_t start = rf_min(rf_max(i - k / 2, 0), plan->b.rows - k - 1);
    double farthest = -rf_farthest_value(plan->metric);
    for (int64_t j = start; j <= start + k; j++) {
        const double value = j == i ? farthest : value_of(plan, i, j);
        if (!rf_passes(plan->metric, value, first))
            return first;
        farthest = rf_passes(plan->metric, value, farthest) ? farthest : value;
    }
    return farthest;
}
