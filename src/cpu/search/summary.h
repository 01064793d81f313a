/* What is known of each row of a piece before any pair is computed. */
#ifndef RF_CPU_SEARCH_SUMMARY_H
#define RF_CPU_SEARCH_SUMMARY_H

#include "cpu/search/kernels.h"

#define rf_summarise_rows RF_ISA(rf_summarise_rows)

/* Summaries are padded with rows of zeros to a multiple of this many vectors. */
enum { RF_SUMMARY_STEP = 3 };

/* Row r is lane r % RF_LANES of group r / RF_LANES. */
typedef struct rf_summaries {
    rf_row_summary *groups;
    rf_lane *keys; /* the one number that rf_prefilter_upper needs; NaN for a row that it must let
                      through */
} rf_summaries;

RF_INLINE int64_t rf_summary_groups(int64_t rows) {
    return rf_round_up(rf_lanes_for(rows), RF_SUMMARY_STEP);
}

RF_INLINE rf_summaries rf_lay_out_summaries(rf_arena *arena, int64_t rows) {
    rf_summaries summaries;
    summaries.groups = rf_place(arena, rf_summary_groups(rows), sizeof(rf_row_summary));
    summaries.keys = rf_place(arena, rf_summary_groups(rows), sizeof(rf_lane));
    return summaries;
}

/* Of the rows less the plan's origin, if it has one. */
void rf_summarise_rows(const rf_cpu_plan *plan, const rf_matrix *x, rf_range rows,
                       rf_summaries into);

/* ---- The prefilter: a cheap bound that spares a search from finishing most pairs ---- */

/* Any engine's high word is within 6 (cols + 1) u |a| |b| of the dot product. 8 u for each column
 * and 16 more also covers the keys, the prefilter's own steps, and the rounding of a level. */
RF_INLINE double rf_prefilter_slack(const rf_cpu_plan *plan) {
    return (fmin((double)plan->b.cols, 0x1p32) + 16) * 8 * RF_UNIT;
}

/* At least the pair's score on the scale of rf_score_level, or NaN. A key is the row's norm (dot),
 * its inverse (cosine), or a little less than half its square (distances). */
RF_INLINE rf_lane rf_prefilter_upper(rf_metric_traits metric, rf_lane dot, double key, rf_lane keys,
                                     double slack) {
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE)
        return dot - keys - key;
    if (metric.last_step == RF_STEP_NORMALISE)
        return rf_multiply_add(dot * keys, rf_splat(key), rf_splat(slack));
    return rf_multiply_add(keys, rf_splat(key * slack), dot);
}

/* At most the pair's score, or NaN. For distances, (1 + 3 slack) (1 - slack) > 1 + slack. */
RF_INLINE double rf_prefilter_lower(rf_metric_traits metric, double dot, double key, double other,
                                    double slack) {
    if (metric.term == RF_TERM_SQUARED_DIFFERENCE)
        return dot - (other + key) * (1 + 3 * slack);
    if (metric.last_step == RF_STEP_NORMALISE)
        return dot * other * key - slack;
    return dot - other * (key * slack);
}

#endif
