/* The values of groups of queries, for the blocked engine. */
#include "cpu/search/blocked.h"

#include "cpu/search/index.h"

/* Whole sums are exact: see rf_round_whole_sums. */
RF_INLINE rf_ball closed(rf_ball sum, double depth, precision sums) {
    if (sums == WHOLE)
        return rf_exactly(sum.hi);
    sum = rf_close_sum(sum, depth, sums == DOUBLED, sums == DOUBLED);
    return sums == DOUBLED ? rf_ball_normalise(sum) : sum;
}

/* The inverse norms of a group of rows, from their columns or else their plain squares. */
static rf_ball scale_of(const workspace *work, const rf_lane *columns, rf_lane squares) {
    rf_ball sum = rf_exactly(squares);
    const int64_t cols = columns ? work->plan->b.cols : 0;
    if (work->precision == DOUBLED) {
        for (int64_t k = 0; k < cols; k++)
            rf_add_product(&sum, columns[k], columns[k], true);
        return rf_ball_inverse_sqrt(closed(sum, work->depth, DOUBLED), true);
    }
    for (int64_t k = 0; k < cols; k++)
        rf_add_product(&sum, columns[k], columns[k], false);
    sum.radius = sum.hi;
    return work->precision == WHOLE ? rf_ball_inverse_sqrt(closed(sum, 0, WHOLE), true)
                                    : rf_ball_inverse_sqrt(closed(sum, work->depth, PLAIN), false);
}

#define EACH_COLUMN RF_UNROLL for (int n = 0; n < count; n++)

/* The sums of `count` columns from c on, which is a multiple of that. One alone would wait for each
 * addition. */
RF_INLINE void add_columns(const workspace *work, const rf_lane *queries, int64_t c, int count,
                           rf_metric_traits kind, bool doubled) {
    const int64_t cols = work->plan->b.cols;
    const double *y = others_at(work, c);
    rf_combined sums[RF_LANES];
    EACH_COLUMN sums[n] = (rf_combined){rf_exactly(rf_splat(0)), rf_splat(0)};
    int64_t k = 0;
    do
        EACH_COLUMN {
            const rf_lane other = rf_splat(y[k * RF_LANES + n]);
            if (kind.term != RF_TERM_OWN && doubled)
                rf_add_term(&sums[n].total, kind.term, queries[k], other, true);
            else if (kind.term != RF_TERM_OWN)
                rf_add_fused_term(&sums[n].total, kind.term, queries[k], other);
            else if (doubled)
                rf_combine(kind, &sums[n], queries[k], other, true);
            else
                rf_add_plain_own_term(&sums[n].total.hi, &sums[n].poison, queries[k], other, kind);
        }
    while (++k < cols);
    EACH_COLUMN work->sums[c + n] = (rf_combined){sums[n].total, sums[n].poison * 0.0};
}

/* The same by lifted sums. */
RF_INLINE void lift_columns(const workspace *work, const rf_lane *queries, int64_t c, int count,
                            rf_metric_traits kind) {
    const int64_t cols = work->plan->b.cols;
    const double *y = others_at(work, c);
    rf_lifted sums[RF_LANES];
    rf_lane sizes[RF_LANES];
    kind.last_step = RF_STEP_NONE; /* the norms have sums of their own */
    EACH_COLUMN sums[n].hi[0] = sums[n].lo[0] = sums[n].crossed = rf_splat(0);
    for (int64_t k = 0; k < cols; k++)
        EACH_COLUMN rf_lift_terms(&sums[n], queries[k], rf_splat(y[k * RF_LANES + n]), kind, true);
    EACH_COLUMN {
        sizes[n] = sums[n].hi[0];
        sums[n].hi[0] = sizes[n] * RF_LIFT;
    }
    for (int64_t k = 0; k < cols; k++)
        EACH_COLUMN rf_lift_terms(&sums[n], queries[k], rf_splat(y[k * RF_LANES + n]), kind, false);
    EACH_COLUMN {
        const rf_ball sum =
            rf_ball_of(sums[n].hi[0] - sizes[n] * RF_LIFT, sums[n].lo[0] + 2.0 * sums[n].crossed,
                       rf_lifted_radius(sizes[n], cols));
        work->sums[c + n] = (rf_combined){
            .total = kind.term == RF_TERM_OWN ? rf_close_sum(sum, work->depth, true, true) : sum};
    }
}

RF_INLINE void add_or_lift(const workspace *work, const rf_lane *queries, int64_t c, int count,
                           rf_metric_traits kind, precision sums) {
    if (sums == DOUBLED && rf_can_lift(kind) && work->lifts)
        lift_columns(work, queries, c, count, kind);
    else
        add_columns(work, queries, c, count, kind, sums == DOUBLED);
}

RF_INLINE void add_group(const workspace *work, const rf_lane *queries, rf_metric_traits kind,
                         precision sums) {
    const int step = (sums == DOUBLED && kind.term != RF_TERM_PRODUCT) || RF_LANES < 4 ? 2 : 4;
    const rf_range cols = work->cols;
    int64_t done = cols.first & -step;
    for (; done + step <= cols.end; done += step)
        add_or_lift(work, queries, done, step, kind, sums);
    for (; done < cols.end; done++)
        add_or_lift(work, queries, done, 1, kind, sums);
}

RF_INLINE rf_pair_sums sums_at(const workspace *work, int64_t c) {
    rf_pair_sums sums = {0};
    rf_set_own_terms(&sums, work->sums[c]);
    return sums;
}

RF_INLINE rf_rounded round_doubled_as(const workspace *work, const rf_lane *queries, int64_t c,
                                      rf_metric_traits kind) {
    add_columns(work, queries, c, 1, kind, true);
    return rf_round_sums(work->plan, sums_at(work, c), work->depth, kind, true);
}

/* Sums of floats often tie in a few columns, and doubled sums settle that. */
static __attribute__((noinline)) rf_rounded round_doubled(const workspace *work,
                                                          const rf_lane *queries, int64_t c) {
    RF_RETURN_WITH_OWN_TRAITS(work->plan->metric, round_doubled_as, work, queries, c)
    if (work->plan->traits.term == RF_TERM_PRODUCT)
        return round_doubled_as(work, queries, c, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE));
    return round_doubled_as(work, queries, c,
                            rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE));
}

/* Sums of floats with few bits, such as counts, often tie. They are exact if their terms' `sizes`
 * are small beside the rows' grains: see rf_dot_radius. A difference is a multiple of the lesser
 * grain, and rounds only if its term alone is too large. */
RF_INLINE rf_rounded round_with_grains(const workspace *work, rf_lane sum, rf_lane sizes,
                                       rf_lane other, rf_metric_traits kind) {
    const rf_lane lesser = rf_smaller(work->own_grains, other);
    const rf_lane grain = kind.term == RF_TERM_PRODUCT ? work->own_grains * other
                          : kind.term == RF_TERM_OWN   ? lesser
                                                       : lesser * lesser;
    const rf_lane radius = rf_dot_radius(sizes * RF_HIGHER_ORDER, grain, work->depth, false);
    return rf_ball_round(rf_ball_of(sum, rf_splat(0), radius), false);
}

/* For spans, whose rows have to be read again. */
static __attribute__((noinline)) rf_rounded round_by_grains(workspace *work, int64_t c, rf_lane sum,
                                                            rf_lane sizes, rf_rounded result) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    rf_lane *others = &work->grains[c / RF_LANES];
    if ((*others)[0] == 0)
        *others = rf_grains(&plan->b, (rf_range){cols.first + (c & -RF_LANES), cols.end});
    const rf_lane other = rf_splat((*others)[c % RF_LANES]);
    if (!rf_any(sizes < other * other * 0x1p53)) /* the queries' grains are seldom coarser */
        return result;
    if (work->own_grains[0] == 0)
        work->own_grains = rf_grains(&plan->a, work->rows);
    return round_with_grains(work, sum, sizes, other, plan->traits);
}

/* By columns. Once ties are common, finding the grains first costs less than adding up again. */
static void watch_ties(workspace *work) {
    enum { VECTORS_PER_TIE = 16, FEWEST_TIES = 16 };
    const rf_task *task = work->task;
    const int64_t cols = work->plan->b.cols;
    const int64_t vectors = (work->rows.first - task->block.rows.first) / RF_LANES * work->cols.end;
    if (work->ties || ++work->tied < FEWEST_TIES || work->tied * VECTORS_PER_TIE < vectors ||
        work->plan->traits.last_step != RF_STEP_NONE)
        return;
    for (int64_t g = 0; g < rf_lanes_for(work->cols.end); g++)
        work->grains[g] = rf_least_grains(work->others + g * cols, cols);
    work->ties = true;
}

RF_INLINE double entry_of(const rf_matrix *x, int64_t entry) {
    return x->type == RF_F32 ? rf_load(x->data, RF_F32, entry) : rf_load(x->data, x->type, entry);
}

/* The plain squares of a group of CSR rows. No sum of theirs is deeper than they are long. */
RF_INLINE rf_lane add_squares(workspace *work, const rf_matrix *x, rf_range rows) {
    rf_lane squares = rf_splat(0);
    RF_UNROLL
    for (int lane = 0; lane < RF_LANES; lane++) {
        const int64_t row = rf_min(rows.first + lane, rows.end - 1);
        const int64_t first = rf_row_start(x, row), end = rf_row_start(x, row + 1);
        double sum = 0;
        for (int64_t entry = first; entry < end; entry++)
            sum += entry_of(x, entry) * entry_of(x, entry);
        squares[lane] = sum;
        work->depth = (double)(end - first) > work->depth ? (double)(end - first) : work->depth;
    }
    return squares;
}

/* Looks up each entry of the rows of one side in the index of the other. */
RF_INLINE void add_products(const workspace *work, rf_side side) {
    const bool of_a = side == RF_SIDE_A;
    const rf_matrix x = *rf_side_of(work->plan, side);
    const rf_index index = *(const rf_index *)(of_a ? work->task->b : work->task->a);
    const rf_range rows = of_a ? work->rows : work->task->block.cols;
    const int64_t indexed = of_a ? work->cols.end : rf_length(work->rows);
    for (int64_t r = 0, entry = rf_row_start(&x, rows.first); r < rf_length(rows); r++)
        for (const int64_t end = rf_row_start(&x, rows.first + r + 1); entry < end; entry++) {
            const rf_posting_list term = *rf_find_postings(&index, rf_entry_column(&x, entry));
            const bool common = term.count == RF_COMMON;
            for (int64_t p = 0; p < (common ? indexed : term.count); p++) {
                const int64_t other = common ? p : index.rows[term.start + p];
                rf_ball *sum = &work->sums[of_a ? other : r].total;
                const double product =
                    entry_of(&x, entry) *
                    rf_load(common ? index.common : index.values, RF_F32, term.start + p);
                sum->hi[of_a ? r : other] += product;
                sum->radius[of_a ? r : other] += fabs(product);
            }
        }
}

/* Gives the queries' squares. A sum starts as NaN if one of its rows is not finite. */
static __attribute__((noinline)) rf_lane add_entries(workspace *work) {
    const rf_lane squares = add_squares(work, &work->plan->a, work->rows);
    for (int64_t c = 0; c < work->cols.end; c++)
        work->sums[c].total = rf_exactly((squares + ((const double *)work->squares)[c]) * 0.0);
    if (work->looked_up == RF_SIDE_B)
        add_products(work, RF_SIDE_B);
    else
        add_products(work, RF_SIDE_A);
    return squares;
}

/* A distance's sum is a gap, as box.h has them. A value that did not round is the upper end of its
 * ball, which for products of floats neither overflows nor underflows. */
static __attribute__((noinline)) void leave_open(const workspace *work, int64_t c, rf_lane sum) {
    const rf_cpu_plan *plan = work->plan;
    sum = rf_select(rf_abs(sum) < rf_infinity(), sum, rf_splat(RF_LEAST_OVERFLOWING));
    for (unsigned lanes = work->open[c]; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (plan->traits.grows_apart)
            work->values[c][lane] =
                rf_box_least_value(plan->traits, sum[lane], plan->b.cols, plan->type == RF_F64);
        else if (plan->traits.term != RF_TERM_PRODUCT || !plan->chosen.problem.floats_hold ||
                 !rf_is_finite(work->values[c][lane]))
            work->values[c][lane] = -rf_farthest_value(plan->metric);
    }
}

RF_INLINE void round_group(workspace *work, int64_t g, method how, precision sums,
                           rf_metric_traits kind) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->cols;
    const bool by_spans = how == BY_SPANS;
    const rf_lane *queries = how == BY_COLUMNS ? work->queries + g * plan->b.cols : NULL;
    const rf_lane *totals = by_spans ? work->spans.totals + g * cols.end : NULL;
    const rf_lane squares = by_spans          ? work->spans.squares[g]
                            : how == BY_INDEX ? add_entries(work)
                                              : rf_splat(0);
    const bool normalises = kind.last_step == RF_STEP_NORMALISE;
    const rf_ball scale = normalises ? scale_of(work, queries, squares) : rf_exactly(squares);
    const rf_lane norm = by_spans && kind.term == RF_TERM_PRODUCT ? rf_sqrt(squares) : squares;
    const double depth = work->depth;
    const bool ties = how == BY_COLUMNS && sums == PLAIN && !normalises &&
                      kind.combine == RF_COMBINE_SUM && !kind.counts && work->ties;
    if (ties)
        work->own_grains = rf_least_grains(queries, plan->b.cols);
    for (int64_t c = cols.first; c < cols.end; c++) {
        rf_pair_sums all = {0};
        if (by_spans)
            all.of[0] =
                rf_ball_of(totals[c], rf_splat(0), norm * ((const double *)work->squares)[c]);
        else
            all = sums_at(work, c);
        /* Finite rows with no column in common. */
        if (how == BY_INDEX && kind.term == RF_TERM_PRODUCT &&
            !rf_any(rf_ball_is_zero(all.of[0]) == 0)) {
            work->values[c] = rf_splat(0);
            work->open[c] = 0;
            continue;
        }
        rf_rounded result;
        if (normalises) {
            const double *parts =
                (const double *)&work->scales[(c & -RF_LANES) / RF_LANES] + (c & (RF_LANES - 1));
            const rf_ball other = rf_ball_of(rf_splat(parts[0]), rf_splat(parts[RF_LANES]),
                                             rf_splat(parts[2 * (size_t)RF_LANES]));
            const rf_ball part =
                rf_ball_multiply(closed(all.of[0], depth, sums), scale, sums != PLAIN);
            result = rf_ball_round(rf_ball_multiply(part, other, sums != PLAIN), sums != PLAIN);
        } else if (how == BY_INDEX && kind.term != RF_TERM_PRODUCT) {
            /* The terms of |a|^2 + |b|^2 - 2 a . b meet two more additions. What the error leaves
             * of it stands for the gap. */
            const rf_lane both = squares + ((const double *)work->squares)[c];
            const rf_ball sum = closed(
                rf_ball_of(both - 2.0 * all.of[0].hi, rf_splat(0), both + 2.0 * all.of[0].radius),
                depth + 2, PLAIN);
            all.of[0].hi = sum.hi - 2.0 * sum.radius;
            result = rf_ball_round(
                plan->traits.last_step == RF_STEP_ROOT ? rf_ball_sqrt(sum, false) : sum, false);
        } else if (ties) {
            const rf_ball sum = all.of[0];
            result = round_with_grains(work, sum.hi + all.poison,
                                       kind.term == RF_TERM_PRODUCT ? sum.radius : sum.hi,
                                       rf_splat(((const double *)work->grains)[c]), kind);
        } else {
            result = sums == WHOLE ? rf_round_whole_sums(plan, all, kind)
                                   : rf_round_sums(plan, all, depth, kind, sums == DOUBLED);
        }
        if (how == BY_COLUMNS && sums == PLAIN && !normalises && rf_any(~result.settled)) {
            result = round_doubled(work, queries, c);
            watch_ties(work);
        }
        if (by_spans && sums == PLAIN && rf_any(~result.settled) &&
            plan->traits.last_step == RF_STEP_NONE && plan->b.cols <= RF_POLL_STEPS)
            result = round_by_grains(work, c, totals[c],
                                     kind.term == RF_TERM_PRODUCT ? all.of[0].radius : totals[c],
                                     result);
        work->values[c] = result.value;
        const unsigned open = rf_mask_bits(result.settled) ^ RF_ALL_LANES;
        work->open[c] = (uint8_t)open;
        if (open) {
            leave_open(work, c, sums == DOUBLED ? all.of[0].hi + all.of[0].lo : all.of[0].hi);
            work->unsettled++;
            work->has_open = true;
        }
    }
}

/* In one column a cosine is a product of signs, and a root is a difference, which rounds as in
 * rf_refine_doubled. Neither needs a sum. */
RF_INLINE bool needs_no_sums(const workspace *work) {
    return work->method == BY_COLUMNS && work->plan->b.cols == 1 &&
           work->plan->traits.last_step != RF_STEP_NONE;
}

RF_INLINE rf_lane sign_of(rf_lane x) {
    return rf_only_if(x > 0.0, rf_splat(1)) - rf_only_if(x < 0.0, rf_splat(1));
}

static void compare_elements(workspace *work, const groups *all) {
    const bool distance = work->plan->traits.grows_apart, narrows = work->plan->type == RF_F32;
    for (int64_t n = 0; n < rf_lanes_for(rf_length(all->rows)); n++) {
        enter_group(work, all, n);
        const rf_lane x = work->queries[all->first + n];
        for (int64_t c = work->cols.first; c < work->cols.end; c++) {
            const rf_lane y = rf_splat(*others_at(work, c));
            const rf_lane value = distance ? rf_abs(x - y) : sign_of(x) * sign_of(y) + 0.0;
            work->values[c] = rf_select(x * 0.0 + y * 0.0 == 0.0,
                                        narrows ? rf_narrow(value) : value, rf_splat(rf_nan()));
            work->open[c] = 0;
        }
    }
}

/* Adding up and rounding have a loop each, so that the steps of several groups overlap. */
RF_INLINE bool find_values_as(workspace *work, const groups *all, method how, precision sums,
                              rf_metric_traits kind) {
    const int64_t count = rf_lanes_for(rf_length(all->rows)), width = work->cols.end;
    for (int64_t n = 0; how == BY_COLUMNS && n < count; n++) {
        work->sums = all->sums + n * width;
        add_group(work, work->queries + (all->first + n) * work->plan->b.cols, kind, sums);
    }
    for (int64_t n = 0; n < count; n++) {
        enter_group(work, all, n);
        if (how == BY_SPANS)
            work->own_grains = rf_splat(0);
        else
            work->sums = all->sums + n * width;
        round_group(work, all->first + n, how, sums, kind);
    }
    return true;
}

RF_INLINE bool find_values_of(workspace *work, const groups *all, rf_metric_traits kind) {
    if (kind.term != RF_TERM_OWN && work->method == BY_INDEX)
        return find_values_as(work, all, BY_INDEX, PLAIN, kind);
    if (kind.term != RF_TERM_OWN && work->method == BY_SPANS)
        return work->precision == PLAIN ? find_values_as(work, all, BY_SPANS, PLAIN, kind)
                                        : find_values_as(work, all, BY_SPANS, WHOLE, kind);
    return work->precision == PLAIN   ? find_values_as(work, all, BY_COLUMNS, PLAIN, kind)
           : work->precision == WHOLE ? find_values_as(work, all, BY_COLUMNS, WHOLE, kind)
                                      : find_values_as(work, all, BY_COLUMNS, DOUBLED, kind);
}

static bool find_by_sums(workspace *work, const groups *all) {
    RF_RETURN_WITH_KIND(work->plan->traits, find_values_of, work, all);
}

/* A failure loses as much time as a success saves. */
static bool rounds_quickly(workspace *work, const groups *all) {
    enum { MOST_CREDIT = 8 };
    if (work->credit <= 0)
        return false;
    const bool rounded = rf_round_quickly(work, all);
    work->credit = (int)rf_min(work->credit + (rounded ? 1 : -1), MOST_CREDIT);
    return rounded;
}

void rf_find_values(workspace *work, const groups *all) {
    work->has_open = false;
    if (needs_no_sums(work))
        compare_elements(work, all);
    else if (!rounds_quickly(work, all))
        find_by_sums(work, all);
}

void rf_measure_others(workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    if (needs_no_sums(work))
        return;
    if (work->method == BY_COLUMNS && work->precision == PLAIN &&
        plan->traits.term != RF_TERM_OWN) {
        rf_measure_quickly(work);
        work->credit = 2;
    }
    if (work->method == BY_INDEX)
        work->depth = 0;
    for (int64_t g = 0; g < rf_lanes_for(work->cols.end); g++) {
        const rf_lane *columns =
            work->method == BY_COLUMNS ? work->others + g * plan->b.cols : NULL;
        if (work->method == BY_INDEX)
            work->squares[g] =
                add_squares(work, &plan->b, (rf_range){cols.first + g * RF_LANES, cols.end});
        if (plan->traits.last_step == RF_STEP_NORMALISE)
            work->scales[g] = scale_of(work, columns, columns ? rf_splat(0) : work->squares[g]);
        if (work->method == BY_SPANS)
            work->squares[g] = rf_sqrt(work->squares[g]);
    }
}
