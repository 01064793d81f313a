/* The engine that rounds every pair. It is for a few rows of b, for matrices of short rows, for
 * searches that keep a large share of their pairs, and for rows that f32 bounds cannot tell apart.
 *
 * Each lane holds a query, and nothing is prepared. Short rows are added up column by column, with
 * the sums and the rounding of refine.c. Longer ones take the plain f64 sums of spans.h, where the
 * sizes of a dot product's terms add up to at most |a| |b|. CSR rows find their products in an
 * index of b, or of the queries if those are few. A pair that does not round is refined only if it
 * may be wanted. If a task has all of b, the lanes also rank their neighbours. */
#include "cpu/search/lifted.h"
#include "cpu/search/spans.h"

#include "cpu/search/index.h"

enum {
    SHORT_ROW = 12,        /* columns up to which adding up the lanes costs more than spans save */
    BAND = 96,             /* queries that are added up together */
    FEWEST_FOR_TILES = 24, /* queries that repay their summaries */
    PAIRS_PER_REFINE = 8,  /* refining one pair in this many costs as much as they do */
    FEWEST_LIFTED = 5,     /* columns */
    VECTORS_PER_MISS = 8,  /* refining in one of so many costs what lifting saves */
    LARGE_SIDE = 1000,
    MOST_RANKED = 64,
    FOUND = 96,   /* against a few rows of b, so many vectors of values are found in one go */
    NARROW = 8,   /* rows of b up to which a matrix is written value by value */
    LISTED = 256, /* matches that go to the sink together */
    /* Sums of so many squares of differences of 16-bit integers stay below 2^53. */
    MOST_WHOLE_COLS = 1 << 19
};

typedef enum precision { PLAIN, WHOLE, DOUBLED } precision;

/* How the sums are found. */
typedef enum method { BY_COLUMNS, BY_SPANS, BY_INDEX } method;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    precision precision;
    method method;
    rf_side looked_up; /* BY_INDEX: the side that has no index */
    bool lifts;        /* its doubled sums by columns are lifted ones */
    double depth;      /* of the sums */
    rf_spans spans;
    rf_combined *sums;         /* without spans: of the current group */
    rf_lane *queries, *others; /* without spans: as rf_fetch_columns gives them */
    rf_lane *squares;          /* but for BY_COLUMNS: of the task's columns */
    rf_ball *scales;           /* for a cosine: the inverse norms of the task's columns */
    double *column_thresholds; /* if mirrored */
    rf_lane *grains;           /* of the task's columns, or 0 until they are needed */

    /* The current group of queries. Its columns count from the start of the task's. */
    rf_range rows, cols;
    rf_lane *values;    /* of an open pair: one that it cannot be nearer than */
    uint8_t *open;      /* a bit for each lane */
    bool has_open;      /* here, or in a group that was found together with this one */
    rf_lane own_grains; /* as for the columns */

    rf_match *matches;
    int64_t listed;
    int64_t refined, unsettled; /* pairs, and vectors of them, so far in the task */
} workspace;

/* Groups of queries whose values are found together. */
typedef struct groups {
    rf_range rows;
    int64_t first; /* the number of the first in its band */
    rf_combined *sums;
    rf_lane *values;
    uint8_t *open;
} groups;

static precision precision_of(const rf_problem *problem) {
    const bool whole = problem->bytes_only || (problem->integer_size && problem->floats_hold &&
                                               problem->cols <= MOST_WHOLE_COLS);
    return problem->type == RF_F32 ? PLAIN : whole ? WHOLE : DOUBLED;
}

static method method_of(const rf_problem *problem) {
    if (problem->b_csr)
        return BY_INDEX;
    return problem->cols > SHORT_ROW && problem->floats_hold && precision_of(problem) != DOUBLED &&
                   rf_follows_from_dot(problem->metric)
               ? BY_SPANS
               : BY_COLUMNS;
}

static bool lifts(const rf_problem *problem) {
    return problem->cols >= FEWEST_LIFTED && rf_can_lift(rf_traits(problem->metric));
}

/* What each pair of CSR rows pays for the index of one side, and for looking up the other in it. */
static double index_cycles(const rf_problem *problem, rf_side indexed) {
    const bool of_a = indexed == RF_SIDE_A;
    const double rows = (double)(of_a ? problem->a_rows : problem->b_rows);
    const double others = (double)(of_a ? problem->b_rows : problem->a_rows);
    return rf_indexing_cycles(problem) / others +
           (40 + 15 * problem->sparsity.a_terms) / fmin(rows, of_a ? RF_LANES : RF_MOST_OTHERS);
}

/* A task then has one group of them. */
static bool indexes_queries(const rf_problem *problem) {
    return problem->b_csr && problem->a_rows <= BAND &&
           index_cycles(problem, RF_SIDE_A) < index_cycles(problem, RF_SIDE_B);
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t width = plan->shape.width, cols = plan->b.cols;
    const int64_t band = rf_min(plan->shape.height, BAND);
    const int64_t found = rf_max(width, rf_min(rf_lanes_for(band) * width, FOUND));
    work->precision = precision_of(&plan->chosen.problem);
    work->method = method_of(&plan->chosen.problem);
    work->looked_up = indexes_queries(&plan->chosen.problem) ? RF_SIDE_B : RF_SIDE_A;
    work->lifts = lifts(&plan->chosen.problem);
    work->depth = (double)(work->method == BY_SPANS ? rf_spans_depth(RF_F64, cols) : cols) + 2;
    if (work->method == BY_SPANS) {
        work->spans = rf_lay_out_spans(arena, RF_F64, RF_SIDE_A, cols, band, width);
        work->squares = work->spans.other_squares;
    } else {
        work->sums = rf_place(arena, found, sizeof(rf_combined));
        work->squares = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
    }
    if (work->method == BY_COLUMNS) {
        work->queries = rf_place(arena, rf_lanes_for(band) * cols, sizeof(rf_lane));
        work->others = rf_place(arena, rf_lanes_for(width) * cols, sizeof(rf_lane));
    }
    work->scales = rf_place(arena, rf_lanes_for(width), sizeof(rf_ball));
    work->column_thresholds = rf_place(arena, width, sizeof(double));
    work->grains = rf_place(arena, rf_lanes_for(width), sizeof(rf_lane));
    work->values = rf_place(arena, found, sizeof(rf_lane));
    work->open = rf_place(arena, found, 1);
    work->matches = rf_place(arena, LISTED + RF_LANES * width, sizeof(rf_match));
}

/* ---- The values of a group ---- */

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

/* The elements of column c's row of b, RF_LANES apart. */
RF_INLINE const double *others_at(const workspace *work, int64_t c) {
    return (const double *)(work->others + (c & -RF_LANES) / RF_LANES * work->plan->b.cols) +
           (c & (RF_LANES - 1));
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
 * grain, and rounds only if its square alone is too large. */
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
    const rf_lane lesser = rf_smaller(work->own_grains, other);
    const rf_lane grain = plan->traits.grows_apart ? lesser * lesser : work->own_grains * other;
    const rf_lane radius = rf_dot_radius(sizes * RF_HIGHER_ORDER, grain, work->depth, false);
    return rf_ball_round(rf_ball_of(sum, rf_splat(0), radius), false);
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
        } else {
            result = sums == WHOLE ? rf_round_whole_sums(plan, all, kind)
                                   : rf_round_sums(plan, all, depth, kind, sums == DOUBLED);
        }
        if (how == BY_COLUMNS && sums == PLAIN && !normalises && rf_any(~result.settled))
            result = round_doubled(work, queries, c);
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

RF_INLINE void enter_group(workspace *work, const groups *all, int64_t n) {
    const int64_t first = all->rows.first + n * RF_LANES;
    work->rows = (rf_range){first, rf_min(first + RF_LANES, all->rows.end)};
    work->values = all->values + n * work->cols.end;
    work->open = all->open + n * work->cols.end;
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

static __attribute__((noinline)) bool find_values(workspace *work, const groups *all) {
    RF_RETURN_WITH_KIND(work->plan->traits, find_values_of, work, all);
}

/* ---- Delivering them. A key is a value, with its sign changed if higher is nearer. ---- */

RF_INLINE rf_lane flipped(const workspace *work, rf_lane x) {
    return x * (work->plan->traits.lower_is_nearer ? 1.0 : -1.0);
}

static __attribute__((noinline)) void refine_lanes(workspace *work, int64_t c, unsigned lanes) {
    const int64_t j = work->task->block.cols.first + c;
    for (; lanes; lanes &= lanes - 1, work->refined++) {
        const int lane = __builtin_ctz(lanes);
        work->values[c][lane] = rf_pair_counts(work->plan, work->rows.first + lane, j)
                                    ? rf_refine_doubled(work->plan, work->rows.first + lane, j)
                                    : rf_nan();
    }
}

/* The keys of a column. Those that are within their limits are of rounded values. */
RF_INLINE rf_lane keys_within(workspace *work, int64_t c, rf_lane limits) {
    const rf_lane keys = flipped(work, work->values[c]);
    if (__builtin_expect(!work->open[c], true))
        return keys;
    refine_lanes(work, c, work->open[c] & rf_mask_bits(keys <= limits));
    return flipped(work, work->values[c]);
}

/* Makes NaN, which passes nothing, of pairs outside the triangle and of a row as its own neighbour.
 */
static void drop_diagonal(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    for (int64_t i = work->rows.first; i < work->rows.end; i++) {
        for (int64_t c = work->cols.first; c < rf_first_column(plan, i, cols); c++)
            work->values[c][i - work->rows.first] = rf_nan();
        if (plan->sink->keeps && i >= cols.first && i < cols.end)
            work->values[i - cols.first][i - work->rows.first] = rf_nan();
    }
}

/* Spare lanes get NaN. */
RF_INLINE rf_lane limits_of(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    rf_lane thresholds = rf_splat(rf_cutoff_of(plan->sink->job, work->rows.first));
    if (plan->selection || (plan->sink->keeps && !plan->sink->ranked))
        for (int64_t i = work->rows.first; i < work->rows.end; i++)
            thresholds[i - work->rows.first] =
                plan->sink->threshold(plan->sink, i, work->task->block.cols.first);
    return rf_select(rf_leading_as(RF_F64, rf_length(work->rows)), flipped(work, thresholds),
                     rf_splat(rf_nan()));
}

static void offer_values(workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    rf_cpu_sink *sink = plan->sink;
    const int worker = work->task->worker;
    rf_lane limits = limits_of(work);
    for (int64_t c = work->cols.first; c < work->cols.end; c++) {
        const int64_t j = work->task->block.cols.first + c;
        double *theirs = &work->column_thresholds[c];
        const rf_lane either =
            plan->mirrored ? rf_larger(flipped(work, rf_splat(*theirs)), limits) : limits;
        const rf_lane keys = keys_within(work, c, either);
        for (unsigned lanes = rf_mask_bits(keys <= either); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            const int64_t i = work->rows.first + lane;
            const double value = work->values[c][lane];
            if (keys[lane] <= limits[lane])
                limits[lane] =
                    flipped(work, rf_splat(sink->offer(sink, worker, i, j, value, j + 1)))[0];
            if (plan->mirrored && rf_passes(plan->metric, value, *theirs))
                *theirs = sink->offer(sink, worker, j, i, value, i + 1);
        }
    }
}

/* Lists the matches in order, with no branch that depends on one. */
static void list_matches(workspace *work) {
    const rf_lane limits = limits_of(work);
    const int64_t left = work->task->block.cols.first;
    struct {
        uint16_t column, lanes;
    } hits[RF_MOST_OTHERS];
    int64_t count = 0;
    for (int64_t c = work->cols.first; c < work->cols.end; c++) {
        const unsigned lanes = rf_mask_bits(keys_within(work, c, limits) <= limits);
        hits[count].column = (uint16_t)c;
        hits[count].lanes = (uint16_t)lanes;
        count += lanes != 0;
    }
    rf_match *next = work->matches + work->listed;
    const int64_t top = work->rows.first;
    const double *values = (const double *)work->values;
    for (int64_t lane = 0; count && lane < RF_LANES; lane++)
        for (int64_t h = 0; h < count; h++) {
            *next = (rf_match){top + lane, left + hits[h].column,
                               values[(int64_t)hits[h].column * RF_LANES + lane]};
            next += hits[h].lanes >> lane & 1;
        }
    work->listed = next - work->matches;
}

/* Writes the group's part of the matrix: whole squares by vectors, and what is left one by one. A
 * pair that fails a cut-off may get any value that fails it too. */
RF_INLINE void write_values(rf_type type, workspace *work) {
    const rf_pairs_job *job = work->plan->sink->job;
    const rf_range rows = work->rows, cols = work->task->block.cols;
    const int64_t height = rf_length(rows), stride = job->stride, end = work->cols.end;
    const int64_t start = (rows.first - job->first_row) * stride + cols.first;
    rf_lane *values = work->values;
    void *out = job->values;
    for (int64_t c = work->cols.first; work->has_open && c < end; c++)
        if (work->open[c]) {
            keys_within(work, c, limits_of(work));
            values[c] = rf_select(rf_nan_as(RF_F64, values[c]), rf_splat(rf_nan()), values[c]);
        }
    const int64_t whole = rf_first_column(work->plan, rows.end - 1, cols);
    for (int64_t r = 0; work->cols.first < whole && r < height; r++)
        for (int64_t c = rf_first_column(work->plan, rows.first + r, cols); c < whole; c++)
            rf_store(out, type, start + r * stride + c, values[c][r]);
    int64_t c = whole;
    for (; c + RF_LANES <= end; c += RF_LANES) {
        rf_lane square[RF_LANES];
        RF_UNROLL
        for (int n = 0; n < RF_LANES; n++)
            square[n] = values[c + n];
        rf_transpose_square(RF_F64, square);
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            if (r < height)
                rf_store_lane(out, type, start + r * stride + c, square[r]);
    }
    for (; c < end; c++)
        for (int64_t r = 0; r < height; r++)
            rf_store(out, type, start + r * stride + c, values[c][r]);
}

/* The same for several groups with a few columns, all of whose values are rounded. */
RF_INLINE void write_narrow(rf_type type, const workspace *work, const groups *all) {
    const rf_pairs_job *job = work->plan->sink->job;
    const int64_t height = rf_length(all->rows), width = work->cols.end, stride = job->stride;
    const int64_t start =
        (all->rows.first - job->first_row) * stride + work->task->block.cols.first;
    const rf_lane *values = all->values;
    void *out = job->values;
    int64_t top = 0;
    for (; stride == 1 && top + RF_LANES <= height; top += RF_LANES)
        rf_store_lane(out, type, start + top, *values++);
    for (; top < height; top += RF_LANES, values += width)
        for (int64_t r = 0; r < rf_min(height - top, RF_LANES); r++)
            for (int64_t c = 0; c < width; c++)
                rf_store(out, type, start + (top + r) * stride + c, values[c][r]);
}

/* An insertion sort in each lane. A vacant place has the key NaN and the index -1. */
RF_INLINE void rank(workspace *work, int64_t k) {
    const rf_pairs_job *job = work->plan->sink->job;
    const rf_lane limits = limits_of(work);
    rf_lane keys[MOST_RANKED], indices[MOST_RANKED];
    for (int64_t place = 0; place < k; place++) {
        keys[place] = rf_splat(rf_nan());
        indices[place] = rf_splat(-1);
    }
    /* Up to this column, a branch that skips one would often be mispredicted. Sparse rows mostly
     * tie. */
    const int64_t crowded =
        work->method == BY_INDEX && work->plan->traits.term == RF_TERM_PRODUCT ? k : 8 * k;
    rf_lane column = rf_splat(0);
    for (int64_t c = 0; c < work->cols.end; c++, column += 1) {
        const rf_lane key = keys_within(work, c, rf_smaller(keys[k - 1], limits));
        const rf_lane_mask wanted = key <= limits;
        if (c > crowded && k > 1 && !rf_any(wanted & ~(key >= keys[k - 1])))
            continue;
        rf_lane carried = key, index = column;
        for (int64_t place = 0; place < (k == 1 ? 1 : rf_min(c + 1, k)); place++) {
            const rf_lane old = keys[place], old_index = indices[place];
            const rf_lane_mask moves = wanted & ~(key >= old);
            keys[place] = rf_select(moves, carried, old);
            indices[place] = rf_select(moves, index, old_index);
            carried = rf_select(moves, old, carried);
            index = rf_select(moves, old_index, index);
        }
    }
    const int64_t start = (work->rows.first - job->first_row) * k, height = rf_length(work->rows);
    const rf_type type = job->type;
    int64_t *found = job->indices + start;
    void *values = job->values;
    for (int64_t place = 0; place < k; place++) {
        const rf_lane value = flipped(work, keys[place]);
        for (int64_t lane = 0; lane < height; lane++) {
            found[lane * k + place] = (int64_t)indices[place][lane];
            rf_store(values, type, start + lane * k + place, value[lane]);
        }
    }
}

/* ---- A task ---- */

static void flush(workspace *work) {
    rf_cpu_sink *sink = work->plan->sink;
    if (work->listed)
        sink->offer_all(sink, work->task->worker, work->matches, work->listed);
    work->listed = 0;
}

static void deliver(workspace *work, const groups *all) {
    rf_cpu_sink *sink = work->plan->sink;
    if (sink->every_value && work->cols.end <= NARROW && !work->plan->triangle && !work->has_open) {
        RF_AS(sink->job->type, write_narrow, work, all);
        return;
    }
    for (int64_t n = 0; n < rf_lanes_for(rf_length(all->rows)); n++) {
        enter_group(work, all, n);
        if (sink->job->self && !sink->every_value)
            drop_diagonal(work);
        if (sink->every_value)
            RF_AS(sink->job->type, write_values, work);
        else if (sink->ranked && sink->job->stride == 1)
            rank(work, 1);
        else if (sink->ranked)
            rank(work, sink->job->stride);
        else if (!sink->offer_all)
            offer_values(work);
        else
            list_matches(work);
        if (work->listed >= LISTED)
            flush(work);
    }
}

/* Sets the columns' scales, and turns the spans' squares into norms. */
static void measure_others(workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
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

/* The tiles have sums of more words for products that cancel, as those of orthogonal rows do. */
static bool may_hand_over(const rf_cpu_plan *plan) {
    const rf_problem *problem = &plan->chosen.problem;
    const bool doubled =
        plan->every_value && precision_of(problem) == DOUBLED && problem->cols > SHORT_ROW;
    return (method_of(problem) == BY_SPANS || doubled) && plan->traits.term == RF_TERM_PRODUCT &&
           plan->shape.height > FEWEST_FOR_TILES;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    workspace work = {.plan = plan, .task = task, .cols.end = rf_length(cols)};
    if (!task->scratch)
        __builtin_unreachable();
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    for (int64_t c = 0; plan->mirrored && c < rf_length(cols); c++)
        work.column_thresholds[c] = plan->sink->threshold(plan->sink, cols.first + c, rows.first);
    if (work.method == BY_COLUMNS)
        rf_fetch_columns(&plan->b, cols, work.others);
    if (work.method != BY_SPANS && !needs_no_sums(&work))
        measure_others(&work);
    if (work.method == BY_SPANS)
        memset(work.grains, 0, (size_t)rf_lanes_for(rf_length(cols)) * sizeof *work.grains);
    const int64_t step = RF_LANES * (plan->triangle ? 1 : rf_max(FOUND / rf_length(cols), 1));
    groups found = {.sums = work.sums, .values = work.values, .open = work.open};
    for (int64_t top = rows.first; top < rows.end && !plan->sink->full; top += BAND) {
        const rf_range band = {top, rf_min(top + BAND, rows.end)};
        if (work.method == BY_SPANS) {
            rf_add_spans(plan, &work.spans, (rf_pair_block){band, cols},
                         plan->traits.term == RF_TERM_PRODUCT);
            measure_others(&work);
        } else if (work.method == BY_COLUMNS) {
            rf_fetch_columns(&plan->a, band, work.queries);
        }
        for (int64_t i = top; i < band.end; i += step) {
            if (plan->context->cancelling)
                return;
            if (work.refined * PAIRS_PER_REFINE > (i - rows.first + RF_LANES) * rf_length(cols) &&
                rows.end - i > FEWEST_FOR_TILES && may_hand_over(plan) && !plan->sink->ranked) {
                flush(&work);
                rf_hand_over(&rf_tiles_engine, plan, task, (rf_range){i, rows.end});
                return;
            }
            found.rows = (rf_range){i, rf_min(i + step, band.end)};
            found.first = (i - top) / RF_LANES;
            work.cols.first = rf_first_column(plan, i, cols);
            /* Lifted sums settle neither a tie nor a 0. */
            work.lifts &= work.unsettled * VECTORS_PER_MISS * RF_LANES <=
                          (i - rows.first + BAND) * rf_length(cols);
            work.has_open = false;
            if (needs_no_sums(&work))
                compare_elements(&work, &found);
            else
                find_values(&work, &found);
            deliver(&work, &found);
        }
    }
    flush(&work);
}

/* ---- The engine ---- */

static int64_t best_width(const rf_problem *problem) {
    const int64_t length = rf_span_length(RF_F64, problem->b_csr ? 1 : problem->cols);
    return rf_min(RF_SPANS_BYTES / (length * (int64_t)sizeof(double)), RF_MOST_OTHERS);
}

static bool could_rank(const rf_problem *problem) {
    return problem->goal == RF_GOAL_NEAREST && !problem->selected && problem->k <= MOST_RANKED &&
           problem->b_rows <= best_width(problem);
}

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    /* A width that is far from its best is the last to shrink. */
    const rf_problem *problem = &plan->chosen.problem;
    return (rf_block_shape){indexes_queries(problem) ? RF_LANES : (int64_t)128 * BAND,
                            could_rank(problem) ? INT32_MAX : best_width(problem)};
}

static double sum_cycles(const rf_problem *problem) {
    const rf_metric_traits traits = rf_traits(problem->metric);
    if (problem->b_csr)
        return 2 + 8 * problem->sparsity.overlap;
    const double doubled = traits.combine == RF_COMBINE_MAX ? 4
                           : traits.grows_apart             ? (lifts(problem) ? 10 : 16)
                                                            : (lifts(problem) ? 4 : 8);
    const double term = method_of(problem) == BY_SPANS     ? (traits.grows_apart ? 0.8 : 0.6)
                        : precision_of(problem) == DOUBLED ? doubled
                        : traits.term == RF_TERM_OWN       ? 2.5
                                                           : 1.5;
    /* By columns, a last few rows of b wait for each addition. */
    const double waiting = method_of(problem) == BY_COLUMNS ? 5 / (double)problem->b_rows : 0;
    return (double)problem->cols * (term + waiting) * (RF_HAS_FMA ? 1 : 2) / RF_LANES;
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double rounding = rf_traits(problem->metric).last_step == RF_STEP_NONE ? 16
                            : problem->type == RF_F32                            ? 26
                                                                                 : 60;
    const rf_metric_traits traits = rf_traits(problem->metric);
    const bool ties =
        traits.term == RF_TERM_OWN && traits.combine == RF_COMBINE_SUM && problem->type == RF_F32;
    const double other = method_of(problem) == BY_SPANS ? 10
                         : ties                         ? 10 + 50 / (double)problem->cols
                                                        : 0;
    return sum_cycles(problem) + (rounding + other) / RF_LANES;
}

static bool mirrors(const rf_cpu_plan *plan) {
    return !could_rank(&plan->chosen.problem) || sum_cycles(&plan->chosen.problem) > 80;
}

static bool ranks(const rf_cpu_plan *plan) {
    return could_rank(&plan->chosen.problem) && !plan->mirrored &&
           plan->sink->job->stride <= MOST_RANKED && plan->shape.width >= plan->b.rows;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double queries = (double)problem->a_rows, rows = (double)problem->b_rows;
    const double k = (double)problem->k, cols = (double)problem->cols;
    const double filled = (double)rf_round_up(problem->a_rows, RF_LANES) / queries;
    const double reading =
        problem->b_csr
            ? index_cycles(problem, indexes_queries(problem) ? RF_SIDE_A : RF_SIDE_B)
            : (4 + 0.45 * cols) / fmin(queries, BAND) + (16 + 0.3 * cols) / fmin(rows, 64);
    const double displaced = k * (1 + log(rows / fmax(k, 1))) / rows;
    const double keeping =
        could_rank(problem) ? fmin(4 * displaced, 1) * k * 4 / RF_LANES
                            : 60 * displaced + rf_ordering_share(problem) + 10 * problem->matching;
    const bool halved = rf_meets_itself(problem) && (problem->k == 0 || sum_cycles(problem) > 80);
    plan->cycles =
        (pair_cycles(plan) * filled + reading) * (halved ? fmin(0.55 + RF_LANES / rows, 1) : 1) +
        keeping + 1000 / (queries * rows);
    /* A large matrix repays other engines' summaries, which also settle ties and exact zeros. */
    const bool large = problem->goal == RF_GOAL_MATRIX && method_of(problem) != BY_COLUMNS &&
                       rf_shorter_side(problem) >= LARGE_SIDE;
    return large ? RF_ONLY_IF_FORCED : RF_IF_FASTER;
}

static bool fits(const rf_plan *plan) {
    return plan->problem.cols <= (method_of(&plan->problem) == BY_SPANS ? 1 << 24 : RF_SPAN);
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return rf_max(size.bytes, may_hand_over(plan) ? rf_hand_over_bytes(&rf_tiles_engine, plan) : 0);
}

const rf_cpu_engine rf_blocked_engine = {
    .base = {.name = "blocked",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .mirrors = mirrors,
    .ranks = ranks,
    .least = {RF_LANES, 1},
    .short_side = 64,
    .best_shape = best_shape,
    .scratch_bytes = scratch_bytes,
    .compare = compare,
};

/* ---- The same for CSR. A piece of one side is an index, and then its arrays. ---- */

static bool is_indexed(const rf_cpu_plan *plan, rf_side side) {
    return indexes_queries(&plan->chosen.problem) == (side == RF_SIDE_A);
}

static rf_index lay_out_piece(rf_arena *arena, const rf_matrix *x, rf_range rows) {
    rf_place(arena, 1, sizeof(rf_index));
    return rf_lay_out_index(arena, x, rows);
}

static int64_t index_bytes(const rf_matrix *x, rf_range rows) {
    rf_arena size = {0};
    lay_out_piece(&size, x, rows);
    return size.bytes;
}

/* A batch of matches may start and end at any query, so their pieces have room for any group. */
static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    if (!is_indexed(plan, side))
        return 0;
    if (side == RF_SIDE_B)
        return index_bytes(&plan->b, rows);
    const rf_range queries = rf_window(plan->sink->job);
    int64_t most = 0;
    for (int64_t first = queries.first; first < queries.end; first++)
        for (int64_t end = first + 1; end <= rf_min(first + RF_LANES, queries.end); end++)
            most = rf_max(most, index_bytes(&plan->a, (rf_range){first, end}));
    return most;
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    (void)scratch;
    if (!is_indexed(plan, side))
        return;
    rf_index *index = memory;
    *index = lay_out_piece(&(rf_arena){memory, 0}, rf_side_of(plan, side), rows);
    rf_build_index(plan->context, index, rf_side_of(plan, side), rows);
}

static bool fits_csr(const rf_plan *plan) {
    return plan->problem.floats_hold;
}

const rf_cpu_engine rf_blocked_csr_engine = {
    .base = {.name = "blocked",
             .goals = RF_ALL_GOALS & ~RF_GOAL_PREPARE,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS,
             .csr_only = true,
             .floats_only = RF_ALL_FAMILIES,
             .most_cols = 1 << 24, /* no loop over a row polls for cancelling */
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits_csr},
    .needs_csr = true,
    .mirrors = mirrors,
    .ranks = ranks,
    .least = {RF_LANES, 1},
    .short_side = 64,
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
