/* Refining a batch of pairs of f64 rows, which may share rows: a sampled dense matrix product. */
#ifndef RF_CPU_SEARCH_GATHERED_H
#define RF_CPU_SEARCH_GATHERED_H

#include "cpu/search/kernels.h"

#define rf_refine_gathered RF_ISA(rf_refine_gathered)
#define rf_refine_ungathered RF_ISA(rf_refine_ungathered)

enum { RF_FEWEST_GATHERED_COLS = 4 * RF_LANES, RF_MOST_GATHERED = 4096 };

/* The scratch for so many pairs, which are a multiple of RF_WIDEST_LANES. */
#define RF_GATHERING_BYTES(pairs) ((int64_t)144 * (pairs) + 16 * (int64_t)RF_CACHE_LINE)

/* Whether a problem's pairs are refined so, if the elements of its rows are adjacent. */
static inline bool rf_suits_gathering(const rf_problem *problem) {
    return RF_HAS_FMA && rf_can_narrow(problem) && !problem->a_csr && !problem->b_csr &&
           rf_follows_from_dot(problem->metric) && !rf_subtracts_means(problem->metric) &&
           problem->cols >= RF_FEWEST_GATHERED_COLS;
}

/* What a row costs beside a pair. */
static inline double rf_gathered_row_cost(rf_metric metric) {
    const rf_metric_traits traits = rf_traits(metric);
    return traits.term == RF_TERM_PRODUCT && traits.last_step == RF_STEP_NONE ? 0.4 : 1.3;
}

/* rf_refining_cycles, in batches that have so many distinct rows for each pair. */
static inline double rf_batched_cycles(const rf_problem *problem, double rows) {
    const double alone = rf_refining_cycles(problem);
    const double steps = 1 + rows * rf_gathered_row_cost(problem->metric);
    return rf_suits_gathering(problem)
               ? fmin(70 + steps * (25 + 2.3 * (double)problem->cols / RF_LANES), alone)
               : alone;
}

RF_INLINE bool rf_gathers(const rf_cpu_plan *plan) {
    return plan->a.type == RF_F64 && !rf_is_sparse(&plan->a) && !rf_is_sparse(&plan->b) &&
           plan->a.col_stride == 1 && plan->b.col_stride == 1 &&
           rf_suits_gathering(&plan->chosen.problem);
}

/* rf_refine_pairs, for a plan that gathers and at most RF_MOST_GATHERED pairs. */
void rf_refine_gathered(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                        double *values, void *scratch);

/* The same for any plan, with no sums shared among pairs. That is faster if few rows are. */
void rf_refine_ungathered(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                          double *values);

#endif
