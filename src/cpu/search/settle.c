#include "cpu/search/settle.h"

RF_INLINE double level_of(const rf_cpu_plan *plan, double threshold) {
    return rf_score_level(plan->metric, plan->type, threshold, 1);
}

RF_INLINE void set_column_threshold(rf_settler *settler, int64_t column, double threshold) {
    ((double *)settler->column_thresholds)[column] = threshold;
    ((double *)settler->column_levels)[column] = level_of(settler->plan, threshold);
}

RF_INLINE void set_row_threshold(rf_settler *settler, double threshold) {
    const rf_cpu_plan *plan = settler->plan;
    settler->threshold = rf_passes(plan->metric, threshold, settler->known_threshold)
                             ? threshold
                             : settler->known_threshold;
    settler->level = level_of(plan, settler->threshold);
}

__attribute__((nonnull)) static rf_summaries summaries_in(void *piece, rf_range rows) {
    return rf_lay_out_summaries(&(rf_arena){piece, 0}, rf_length(rows));
}

void rf_settle_block(rf_settler *settler, const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    settler->plan = plan;
    settler->task = task;
    settler->a = summaries_in(task->a, rows);
    settler->b = summaries_in(task->b, cols);
    rf_lane largest = rf_splat(0);
    for (int64_t g = 0; plan->traits.less_means && g < rf_lanes_for(rf_length(cols)); g++)
        largest = rf_larger(rf_abs(settler->b.offsets[g]), largest);
    settler->block_slack =
        rf_slack_with_offset(rf_prefilter_slack(plan->b.cols), rf_lane_greatest(largest)[0]);
    settler->refined = 0;
    if (!plan->mirrored)
        return;
    const int64_t first = rf_first_column(plan, rows.first, cols) / RF_LANES * RF_LANES;
    for (int64_t c = first; c < rf_round_up(rf_length(cols), RF_LANES); c++) {
        const int64_t j = rf_min(cols.first + c, cols.end - 1);
        set_column_threshold(settler, c, plan->sink->threshold(plan->sink, j, rows.first));
    }
}

void rf_settle_row(rf_settler *settler, int64_t i) {
    enum { PARTS = sizeof(rf_row_summary) / sizeof(rf_lane) };
    const rf_cpu_plan *plan = settler->plan;
    const rf_pair_block block = settler->task->block;
    const int64_t r = i - block.rows.first;
    const double *group = (const double *)&settler->a.groups[r / RF_LANES];
    for (int64_t p = 0; p < PARTS; p++)
        ((rf_lane *)&settler->summary)[p] = rf_splat(group[p * RF_LANES + r % RF_LANES]);
    settler->i = i;
    settler->first_column = rf_first_column(plan, i, block.cols);
    settler->key = ((const double *)settler->a.keys)[r];
    settler->offset = ((const double *)settler->a.offsets)[r];
    settler->slack = rf_slack_with_offset(settler->block_slack, settler->offset);
    settler->known_threshold = rf_farthest_value(plan->metric);
    set_row_threshold(
        settler, plan->sink->threshold(plan->sink, i, block.cols.first + settler->first_column));
}

/* Rounding is monotonic, and the prefilter's slack covers that of the root. */
void rf_settle_lower_bound(rf_settler *settler, double score) {
    const rf_metric metric = settler->plan->metric;
    const double value = rf_takes_root(metric)            ? sqrt(-2 * score)
                         : rf_squares_differences(metric) ? -2 * score
                         : rf_is_complement(metric)       ? 1 - score
                                                          : score;
    settler->known_threshold = rf_round_to(settler->plan->type, value);
    set_row_threshold(settler, settler->threshold);
}

/* ---- Finishing a group ---- */

/* Without negative elements no error is taken back, so a doubled sum of 0 had only terms of 0. */
RF_INLINE rf_ball doubled_ball(const rf_dots *dots, int64_t g, const rf_row_summary *a,
                               const rf_row_summary *b) {
    const rf_lane hi = dots->hi[g], lo = dots->lo[g];
    const rf_lane_mask empty = (a->least + b->least == 0.0) & (hi == 0.0) & (lo == 0.0);
    const rf_lane magnitude = rf_only_if(empty == 0, a->norm * b->norm * dots->spread * RF_OUTWARD);
    const rf_lane radius = rf_dot_radius(magnitude, a->grain * b->grain, dots->depth, true);
    return rf_ball_normalise(rf_ball_of(hi, lo, radius));
}

RF_INLINE rf_rounded finish(const rf_settler *settler, const rf_dots *dots, int64_t g) {
    const rf_row_summary *a = &settler->summary, *b = &settler->b.groups[g];
    const bool wide = settler->plan->type == RF_F64;
    rf_ball dot = dots->radius ? rf_ball_of(dots->hi[g], dots->lo[g], dots->radius[g])
                  : dots->lo   ? doubled_ball(dots, g, a, b)
                               : rf_pair_dot(rf_exactly(dots->hi[g]), a, b, dots->depth, false);
    if (dots->lo && !wide)
        dot = rf_ball_flatten(dot);
    /* A product that underflows could leave -0 too, but not if the grains' product does not. */
    const rf_lane_mask untouched =
        ((rf_lane_mask)dots->hi[g] == INT64_MIN) & (a->grain * b->grain > 0.0);
    dot.radius = rf_only_if(untouched == 0, dot.radius);
    return wide ? rf_pair_finish(settler->plan->traits, true, dot, a, b)
                : rf_pair_finish(settler->plan->traits, false, dot, a, b);
}

/* The lanes of a group that are pairs of the current row. */
RF_INLINE unsigned lanes_in_row(const rf_settler *settler, int64_t g) {
    const int64_t first = rf_max(settler->first_column - g * RF_LANES, 0);
    const int64_t end = rf_min(rf_length(settler->task->block.cols) - g * RF_LANES, RF_LANES);
    return first < end ? (1U << end) - (1U << first) : 0;
}

/* A distance may only have cancelled, and plain sums of differences do not. An f64 result may only
 * have lacked doubled sums. */
RF_INLINE double refine(rf_settler *settler, const rf_dots *dots, int64_t j) {
    const rf_cpu_plan *plan = settler->plan;
    settler->refined++;
    return plan->traits.lower_is_nearer || (plan->type == RF_F64 && !dots->lo)
               ? rf_refine(plan, settler->i, j)
               : rf_refine_doubled(plan, settler->i, j);
}

/* ---- For the whole matrix ---- */

static void write_groups(rf_settler *settler, const rf_dots *dots, rf_range groups) {
    const rf_pairs_job *job = settler->plan->sink->job;
    const int64_t start = (settler->i - job->first_row) * job->stride;
    for (int64_t g = groups.first; g < groups.end; g++) {
        const rf_rounded result = finish(settler, dots, g);
        const int64_t j = settler->task->block.cols.first + g * RF_LANES;
        const unsigned settled = rf_mask_bits(result.settled);
        unsigned left = lanes_in_row(settler, g);
        if (left == RF_ALL_LANES) {
            rf_store_lane(job->values, job->type, start + j, result.value);
            left &= ~settled;
        }
        for (; left; left &= left - 1) {
            const int lane = __builtin_ctz(left);
            rf_store(job->values, job->type, start + j + lane,
                     settled >> lane & 1 ? result.value[lane] : refine(settler, dots, j + lane));
        }
    }
}

/* ---- For a search ---- */

RF_INLINE rf_lane_mask pass(rf_metric metric, rf_lane values, rf_lane thresholds) {
    return rf_lower_is_nearer(metric) ? values <= thresholds : values >= thresholds;
}

/* Offers what the prefilter let through, unless its value shows that it is not wanted either. */
static __attribute__((noinline)) void offer_group(rf_settler *settler, const rf_dots *dots,
                                                  int64_t g, rf_lane upper, int64_t later) {
    const rf_cpu_plan *plan = settler->plan;
    rf_cpu_sink *sink = plan->sink;
    const int64_t i = settler->i, left = settler->task->block.cols.first;
    const rf_rounded result = finish(settler, dots, g);
    rf_lane_mask wanted =
        ~result.settled | pass(plan->metric, result.value, rf_splat(settler->threshold));
    if (plan->mirrored)
        wanted |= pass(plan->metric, result.value, settler->column_thresholds[g]);

    for (unsigned lanes = rf_mask_bits(wanted) & lanes_in_row(settler, g); lanes;
         lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const int64_t column = g * RF_LANES + lane, j = left + column;
        const bool for_row = !(upper[lane] < settler->level);
        const bool for_column = plan->mirrored && !(upper[lane] < settler->column_levels[g][lane]);
        if ((!for_row && !for_column) || !rf_pair_counts(plan, i, j))
            continue;
        const double value = result.settled[lane] ? result.value[lane] : refine(settler, dots, j);
        if (for_row && rf_passes(plan->metric, value, settler->threshold)) {
            const int64_t from = left + rf_min(column + 1, later);
            set_row_threshold(settler, sink->offer(sink, settler->task->worker, i, j, value, from));
        }
        if (for_column && rf_passes(plan->metric, value, settler->column_thresholds[g][lane]))
            set_column_threshold(settler, column,
                                 sink->offer(sink, settler->task->worker, j, i, value, i + 1));
    }
}

RF_INLINE void prefilter_groups(rf_settler *settler, const rf_dots *dots, rf_range groups,
                                int64_t later, rf_metric_traits metric) {
    const rf_lane *hi = dots->hi, *keys = settler->b.keys, *offsets = settler->b.offsets;
    const rf_lane *levels = settler->plan->mirrored ? settler->column_levels : NULL;
    const double key = settler->key, offset = settler->offset, slack = settler->slack;
#define UPPER(g)                                                                                   \
    (rf_prefilter_upper(metric, hi[g], key, keys[g], slack) -                                      \
     (metric.less_means ? offsets[g] * offset : rf_splat(0)))
#define FALLS_SHORT(g) (UPPER(g) < (levels ? rf_smaller(levels[g], level) : level))
    for (int64_t g = groups.first; g < groups.end; g++) {
        const rf_lane level = rf_splat(settler->level);
        while (g + 1 < groups.end &&
               rf_mask_bits(FALLS_SHORT(g) & FALLS_SHORT(g + 1)) == RF_ALL_LANES)
            g += 2;
        if (g < groups.end && rf_mask_bits(FALLS_SHORT(g)) != RF_ALL_LANES)
            offer_group(settler, dots, g, UPPER(g), later);
    }
#undef FALLS_SHORT
#undef UPPER
}

void rf_settle(rf_settler *settler, const rf_dots *dots, rf_range groups, int64_t later) {
    const rf_cpu_plan *plan = settler->plan;
    if (plan->every_value)
        write_groups(settler, dots, groups);
    else
        RF_WITH_PREFILTER_OF(plan->traits, prefilter_groups, settler, dots, groups, later);
}
