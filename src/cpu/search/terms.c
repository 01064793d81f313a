/* The matrix of a metric with an own term, in tiles held in registers. exact/term_tiles.h has the
 * bounds. A task widens its rows of b into panels, and runs each strip of a along them. A tile
 * takes lifted sums only if it has a pair that needs them. */
#include "cpu/search/summary.h"
#include "exact/term_tiles.h"

enum {
    /* A tile's sums, a row of a panel and two temporaries fill the registers. */
    STRIP = RF_REGISTERS / 4,
    PANEL_LANES = 2,
    PANEL = PANEL_LANES * RF_LANES,
    PANELS_BYTES = 256 << 10, /* a task's panels stay in the second-level cache */
    MOST_COLS = 1 << 14
};

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    int64_t lanes; /* in a row */
    rf_lane *strip, *panels;
    rf_term_scale *others; /* for each vector of columns */
    rf_term_scale own[STRIP];
    bool totals; /* lifted sums may take the greater elements alone, and need the rows' totals */
    rf_ball *other_totals, own_totals[STRIP];
} workspace;

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t width = rf_round_up(plan->shape.width, PANEL);
    work->lanes = rf_lanes_for(plan->b.cols);
    work->strip = rf_place(arena, STRIP * work->lanes, sizeof(rf_lane));
    work->panels = rf_place(arena, width * work->lanes, sizeof(rf_lane));
    work->others = rf_place(arena, width / RF_LANES, sizeof(rf_term_scale));
    work->other_totals = rf_place(arena, width / RF_LANES, sizeof(rf_ball));
}

/* The last of `rows` stands in for any beyond them. */
static void fetch_strip(const workspace *work, const rf_matrix *x, rf_range rows, int count) {
    for (int64_t r = 0; r < count; r++)
        rf_fetch(x, rf_min(rows.first + r, rows.end - 1), 0, x->cols,
                 work->strip + r * work->lanes);
}

/* Each lane's total over `count` vectors that lie `step` apart. */
static rf_ball add_up(const rf_lane *x, int64_t count, int64_t step, rf_term_scale scale,
                      int64_t cols) {
    rf_lane hi = scale.lift, lo = rf_splat(0);
    for (int64_t k = 0; k < count; k++)
        rf_add_lifted_element(&hi, &lo, x[k * step], rf_splat(1));
    return rf_lifted_ball(scale, hi, lo, cols);
}

/* The total of a row of the strip, in every lane. */
static rf_ball total_of(const workspace *work, int64_t r) {
    rf_ball sum =
        add_up(work->strip + r * work->lanes, work->lanes, 1, work->own[r], work->plan->a.cols);
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        sum = rf_ball_add(sum,
                          rf_ball_of(rf_exchange(RF_F64, sum.hi, distance),
                                     rf_exchange(RF_F64, sum.lo, distance),
                                     rf_exchange(RF_F64, sum.radius, distance)),
                          true);
    return sum;
}

/* A panel holds, for each column in turn, that element of its rows. */
static void fetch_panels(const workspace *work) {
    const rf_range cols = work->task->block.cols;
    const rf_summaries summaries =
        rf_lay_out_summaries(&(rf_arena){work->task->b, 0}, rf_length(cols));
    const int64_t groups = rf_lanes_for(rf_length(cols));
    for (int64_t g = 0; g < rf_round_up(groups, PANEL_LANES); g++) {
        fetch_strip(work, &work->plan->b, (rf_range){cols.first + g * RF_LANES, cols.end},
                    RF_LANES);
        work->others[g] =
            rf_term_scale_of(&summaries.groups[rf_min(g, groups - 1)], work->plan->b.cols);
        rf_lane *panel =
            work->panels + (g - g % PANEL_LANES) * work->lanes * RF_LANES + g % PANEL_LANES;
        for (int64_t v = 0; v < work->lanes; v++) {
            rf_lane square[RF_LANES];
            for (int64_t r = 0; r < RF_LANES; r++)
                square[r] = work->strip[r * work->lanes + v];
            rf_transpose_square(RF_F64, square);
            for (int64_t k = 0; k < RF_LANES; k++)
                panel[(v * RF_LANES + k) * PANEL_LANES] = square[k];
        }
        if (work->totals)
            work->other_totals[g] =
                add_up(panel, work->plan->b.cols, PANEL_LANES, work->others[g], work->plan->b.cols);
    }
}

/* Writes row i's values for a vector of columns, and refines those that are not settled. */
RF_INLINE void write_row(const workspace *work, int64_t i, int64_t column, rf_rounded result) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    const int64_t first = rf_first_column(plan, i, cols);
    for (unsigned open = rf_mask_bits(~result.settled); open; open &= open - 1) {
        const int lane = __builtin_ctz(open);
        if (column + lane >= first && column + lane < rf_length(cols))
            result.value[lane] = rf_refine_doubled(plan, i, cols.first + column + lane);
    }
    rf_write_values(plan->sink->job, i, cols, first, column, result.value);
}

#define EACH_SUM(rows)                                                                             \
    RF_UNROLL for (int64_t r = 0; r < (rows); r++)                                                 \
        RF_UNROLL for (int64_t v = 0; v < PANEL_LANES; v++)

/* Lifted sums have two words, so they take half a strip: that from its row `top` on. */
RF_INLINE void run_tile(const workspace *work, rf_range rows, int64_t top, int64_t g, bool lifted,
                        rf_metric_traits kind) {
    const int64_t height = lifted ? STRIP / 2 : STRIP, cols = work->plan->b.cols,
                  stride = work->lanes * RF_LANES;
    static const volatile double ONE = 1;
    const rf_lane one = rf_splat(ONE);
    const bool greater = lifted && kind.grows_apart;
    rf_lane hi[STRIP][PANEL_LANES], lo[STRIP][PANEL_LANES];
    EACH_SUM(height) {
        hi[r][v] = lifted ? work->own[top + r].lift + work->others[g + v].lift : rf_splat(0);
        lo[r][v] = rf_splat(0);
    }
    const double *x = (const double *)work->strip + top * stride;
    const rf_lane *y = work->panels + g * stride;
    for (int64_t k = 0; k < cols; k++, y += PANEL_LANES)
        EACH_SUM(height) {
            if (greater)
                rf_add_lifted_element(&hi[r][v], &lo[r][v],
                                      rf_larger(rf_splat(x[r * stride + k]), y[v]), one);
            else if (lifted)
                rf_add_lifted(kind, &hi[r][v], &lo[r][v], rf_splat(x[r * stride + k]), y[v]);
            else
                hi[r][v] = rf_box_add_points(kind, hi[r][v], rf_splat(x[r * stride + k]), y[v]);
        }
    rf_lane words[STRIP * PANEL_LANES][2]; /* indexing the sums themselves would spill them */
    EACH_SUM(height) {
        words[r * PANEL_LANES + v][0] = hi[r][v];
        words[r * PANEL_LANES + v][1] = lo[r][v];
    }
    for (int64_t n = 0; n < rf_min(height, rf_length(rows) - top) * PANEL_LANES; n++) {
        const int64_t r = top + n / PANEL_LANES, v = g + n % PANEL_LANES;
        const rf_term_scale pair = rf_join_term_scales(work->own[r], work->others[v]);
        write_row(work, rows.first + r, v * RF_LANES,
                  greater ? rf_round_greater_elements(
                                pair, words[n][0], words[n][1],
                                rf_ball_add(work->own_totals[r], work->other_totals[v], true), cols)
                          : rf_round_terms(kind, pair, words[n][0], words[n][1], cols, lifted,
                                           work->plan->type == RF_F64));
    }
}

RF_INLINE bool run_strip_as(const workspace *work, rf_range rows, rf_metric_traits kind) {
    const rf_range cols = work->task->block.cols;
    for (int64_t g = rf_first_column(work->plan, rows.first, cols) / PANEL * PANEL_LANES;
         g * RF_LANES < rf_length(cols); g += PANEL_LANES) {
        rf_lane_mask lifts = {0};
        if (rf_may_lift(kind, work->plan->type == RF_F64))
            EACH_SUM(STRIP)
        lifts |= rf_needs_lift(rf_join_term_scales(work->own[r], work->others[g + v]));
        if (rf_may_lift(kind, true) && rf_any(lifts))
            for (int64_t top = 0; top < STRIP; top += STRIP / 2)
                run_tile(work, rows, top, g, true, kind);
        else
            run_tile(work, rows, 0, g, false, kind);
    }
    return true;
}

static __attribute__((noinline)) bool run_strip(const workspace *work, rf_range rows) {
    RF_RETURN_WITH_OWN_TRAITS(work->plan->metric, run_strip_as, work, rows)
    return false;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows;
    const rf_summaries summaries = rf_lay_out_summaries(&(rf_arena){task->a, 0}, rf_length(rows));
    workspace work = {.plan = plan,
                      .task = task,
                      .totals = plan->traits.grows_apart &&
                                rf_may_lift(plan->traits, plan->type == RF_F64)};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    fetch_panels(&work);
    for (int64_t i = rows.first; i < rows.end && !plan->context->cancelling; i += STRIP) {
        fetch_strip(&work, &plan->a, (rf_range){i, rows.end}, STRIP);
        for (int64_t r = 0; r < STRIP; r++) {
            const int64_t place = rf_min(i + r, rows.end - 1) - rows.first;
            const rf_term_scale group =
                rf_term_scale_of(&summaries.groups[place / RF_LANES], plan->a.cols);
            work.own[r] = (rf_term_scale){rf_splat(group.lift[place % RF_LANES]),
                                          rf_splat(group.grain[place % RF_LANES])};
            if (work.totals)
                work.own_totals[r] = total_of(&work, r);
        }
        run_strip(&work, (rf_range){i, rows.end});
    }
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    const int64_t fitting = PANELS_BYTES / (plan->b.cols * (int64_t)sizeof(double));
    return (rf_block_shape){256, rf_round_up(rf_min(fitting, 256), PANEL)};
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const bool lifted = rf_may_lift(rf_traits(problem->metric), !problem->floats_hold);
    return 4 + (double)problem->cols * (lifted ? 2 : 1) / RF_LANES;
}

/* A short side leaves tiles partly empty, and does not repay the summaries. */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double packing = 100 + 16 * (double)problem->cols / RF_LANES;
    plan->cycles =
        (pair_cycles(plan) * 1.2 + 5) * rf_tiled_share(problem) + rf_packing_share(plan, packing);
    return RF_IF_FASTER;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_terms_engine = {
    .base = {.name = "terms",
             .goals = RF_GOAL_MATRIX,
             .families = RF_OWN_TERMS,
             .most_cols = MOST_COLS,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .least = {STRIP, PANEL},
    .best_shape = best_shape,
    .piece_bytes = rf_summaries_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = rf_pack_summaries,
    .compare = compare,
};
