/* The search engine for dense rows: an int8 product bounds each pair, as exact/filter.h proves, and
 * only pairs whose bound reaches the threshold are refined.
 *
 * A task runs each strip of queries along the panels of its piece of b, with one tile of sums in
 * registers. The whole tile is tested with the strip's largest margin, and its few hits again with
 * their own. A candidate's row is prefetched, and refined one tile later. If so many are refined
 * that f64 tiles would be faster, as among clustered or tied rows, those take the rest of the task.
 */
#include "cpu/search/quantise.h"

enum {
    /* A tile's sums, a row of a panel, a quad and some temporaries fill the registers. */
    STRIP = RF_REGISTERS == 32 ? 6 : 4,
    TILE = STRIP * RF_PANEL_ROWS,
    /* A piece of b stays in the second-level cache. */
    PIECE_BYTES = 320 << 10,
    /* Refining one pair in this many costs as much as f64 tiles for all. */
    PAIRS_PER_REFINE = 10,
    /* Finding the best bound takes a pass over them all, which for more neighbours does not pay. */
    MOST_BEST_FIRST = 32
};

typedef struct candidate {
    int32_t row, column; /* within the strip and the block */
    float upper;
} candidate;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    rf_floats *column_min_scores; /* if mirrored */
    int64_t refined;

    /* The current strip. */
    rf_range rows;
    const rf_query *queries[STRIP];
    float min_scores[STRIP];
    float length, residual; /* the largest */
    rf_quads products[STRIP][RF_PANEL_VECTORS];
    candidate waiting[2 * TILE];
    int64_t waiting_count;
} workspace;

RF_INLINE float min_score_of(const rf_cpu_plan *plan, double threshold) {
    return rf_filter_min_score(&plan->centring.frame, plan->type, threshold);
}

/* ---- A tile ---- */

#define EACH_ROW(height) RF_UNROLL for (int r = 0; r < (height); r++)
#define EACH_VECTOR RF_UNROLL for (int v = 0; v < RF_PANEL_VECTORS; v++)

RF_INLINE void multiply(workspace *work, const rf_int8_panel *panel, int height) {
    rf_quads sums[STRIP][RF_PANEL_VECTORS];
    const int32_t *quads[STRIP];
    EACH_ROW(height) {
        quads[r] = work->queries[r]->quads;
        EACH_VECTOR sums[r][v] = work->queries[r]->start + (rf_quads){0};
    }
    const int64_t count = rf_quad_count(work->plan);
    int64_t q = 0;
    do {
        EACH_ROW(height) {
            const rf_quads a = quads[r][q] + (rf_quads){0};
            EACH_VECTOR sums[r][v] = rf_add_quads(sums[r][v], panel->quads[q][v], a);
        }
    } while (++q < count);
    EACH_ROW(height) EACH_VECTOR work->products[r][v] = sums[r][v];
}

/* Inlined, it would lose registers to its caller, and its sums would spill. */
static __attribute__((noinline)) void multiply_strip(workspace *work, const rf_int8_panel *panel) {
    multiply(work, panel, STRIP);
}

/* Gives a bit for each row that may have a candidate in the panel. It ANDs the sign bits of bound -
 * minimum score, which are set where the bound falls short. */
RF_INLINE unsigned test_tile(workspace *work, const rf_int8_panel *panel, const rf_floats *columns,
                             int height) {
    if (height == STRIP)
        multiply_strip(work, panel);
    else
        multiply(work, panel, 1);
    rf_floats rest[RF_PANEL_VECTORS];
    EACH_VECTOR rest[v] = rf_multiply_add_floats(
        panel->length[v], rf_splat_floats(work->residual),
        rf_multiply_add_floats(panel->residual[v], rf_splat_floats(work->length), panel->bias[v]));
    unsigned hits = 0;
    EACH_ROW(height) {
        const rf_filter_row *row = &work->queries[r]->bounds;
        const rf_floats min_score = rf_splat_floats(work->min_scores[r]);
        rf_float_mask signs = ~(rf_float_mask){0};
        EACH_VECTOR {
            const rf_floats needed =
                (columns ? rf_smaller_floats(columns[v], min_score) : min_score) - row->bias;
            const rf_floats product = __builtin_convertvector(work->products[r][v], rf_floats);
            signs &= (rf_float_mask)rf_multiply_add_floats(
                product * panel->scale[v], rf_splat_floats(row->scale), rest[v] - needed);
        }
        hits |= (unsigned)(rf_float_mask_bits(~signs >> 31) != 0) << r;
    }
    return hits;
}

RF_INLINE rf_floats upper_bounds(const workspace *work, int r, rf_filter_row row,
                                 const rf_int8_panel *panel, int64_t v) {
    const rf_floats product = __builtin_convertvector(work->products[r][v], rf_floats);
    return product * panel->scale[v] * row.scale + panel->length[v] * row.residual +
           panel->residual[v] * row.length + panel->bias[v] + row.bias;
}

/* Tests one row of a tile by its own margin, and queues its candidates. */
static void queue_candidates(workspace *work, int r, const rf_int8_panel *panel,
                             int64_t first_column) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    const rf_filter_row row = work->queries[r]->bounds;
    const int64_t start = rf_first_column(plan, work->rows.first + r, cols);
    for (int64_t v = 0; v < RF_PANEL_VECTORS; v++) {
        const int64_t left = first_column + v * RF_FLOAT_LANES;
        const rf_floats upper = upper_bounds(work, r, row, panel, v);
        rf_floats needed = rf_splat_floats(work->min_scores[r]);
        if (plan->mirrored)
            needed = rf_smaller_floats(work->column_min_scores[left / RF_FLOAT_LANES], needed);
        for (unsigned lanes = rf_float_mask_bits(upper >= needed); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            if (left + lane < start)
                continue;
            work->waiting[work->waiting_count++] =
                (candidate){r, (int32_t)left + lane, upper[lane]};
            rf_fetch_ahead(&plan->b, cols.first + left + lane, 0, rf_min(plan->b.cols, RF_SPAN));
        }
    }
}

/* Refines the first `count` candidates, but for those that a threshold has since risen above. */
static void refine_waiting(workspace *work, int64_t count) {
    const rf_cpu_plan *plan = work->plan;
    rf_cpu_sink *sink = plan->sink;
    const int worker = work->task->worker;
    float *columns = (float *)work->column_min_scores;
    for (const candidate *next = work->waiting; next < work->waiting + count; next++) {
        const bool for_row = next->upper >= work->min_scores[next->row];
        const bool for_column = plan->mirrored && next->upper >= columns[next->column];
        if (!for_row && !for_column)
            continue;
        const int64_t i = work->rows.first + next->row;
        const int64_t j = work->task->block.cols.first + next->column;
        const double value = rf_refine(plan, i, j);
        work->refined++;
        if (for_row)
            work->min_scores[next->row] =
                min_score_of(plan, sink->offer(sink, worker, i, j, value, j + 1));
        if (for_column)
            columns[next->column] =
                min_score_of(plan, sink->offer(sink, worker, j, i, value, i + 1));
    }
    work->waiting_count -= count;
    memmove(work->waiting, work->waiting + count, (size_t)work->waiting_count * sizeof(candidate));
}

/* ---- A strip ---- */

RF_INLINE void run_panels(workspace *work, int height, bool mirrored) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    const int64_t first = rf_first_column(plan, work->rows.first, cols) / RF_PANEL_ROWS;
    for (int64_t p = first; p * RF_PANEL_ROWS < rf_length(cols); p++) {
        const rf_int8_panel *panel = rf_panel_at(plan, work->task->b, p);
        const rf_floats *columns = work->column_min_scores + p * RF_PANEL_VECTORS;
        const int64_t due = work->waiting_count;
        for (unsigned hits = test_tile(work, panel, mirrored ? columns : NULL, height); hits;
             hits &= hits - 1)
            queue_candidates(work, __builtin_ctz(hits), panel, p * RF_PANEL_ROWS);
        if (due)
            refine_waiting(work, due);
    }
    refine_waiting(work, work->waiting_count);
}

/* ---- One query that has no threshold yet ----
 *
 * In the order of the columns, about k ln(n / k) of them would be refined only to be displaced. So
 * all are bounded first, and the k with the best bounds set the threshold for the rest. */

/* Refines a column and makes its bound NaN. Those from `from` on may still be offered. */
static void take_column(workspace *work, float *uppers, int64_t column, int64_t from) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t i = work->rows.first, first = work->task->block.cols.first;
    const double value = rf_refine(plan, i, first + column);
    uppers[column] = (float)rf_nan();
    work->refined++;
    work->min_scores[0] =
        min_score_of(plan, plan->sink->offer(plan->sink, work->task->worker, i, first + column,
                                             value, first + from));
}

/* The first column from `column` on whose bound reaches `least`, or else `count`. */
RF_INLINE int64_t next_reaching(const rf_floats *uppers, int64_t column, int64_t count,
                                float least) {
    for (; column < count; column += RF_FLOAT_LANES - column % RF_FLOAT_LANES) {
        const unsigned lanes =
            rf_float_mask_bits(uppers[column / RF_FLOAT_LANES] >= least) >> column % RF_FLOAT_LANES;
        if (lanes)
            return rf_min(column + __builtin_ctz(lanes), count);
    }
    return count;
}

RF_INLINE float greatest(const rf_floats *uppers, int64_t panels) {
    rf_floats best[RF_PANEL_VECTORS];
    EACH_VECTOR best[v] = rf_splat_floats((float)-rf_infinity());
    for (int64_t p = 0; p < panels; p++)
        EACH_VECTOR best[v] = rf_larger_floats(uppers[p * RF_PANEL_VECTORS + v], best[v]);
    EACH_VECTOR best[0] = rf_larger_floats(best[v], best[0]);
    float found = best[0][0];
    for (int lane = 1; lane < RF_FLOAT_LANES; lane++)
        found = best[0][lane] > found ? best[0][lane] : found;
    return found;
}

static void run_best_first(workspace *work) {
    const int64_t count = rf_length(work->task->block.cols);
    const int64_t panels = rf_divide_up(count, RF_PANEL_ROWS);
    rf_floats *uppers = work->task->scratch;
    for (int64_t p = 0; p < panels; p++) {
        const rf_int8_panel *panel = rf_panel_at(work->plan, work->task->b, p);
        multiply(work, panel, 1);
        EACH_VECTOR uppers[p * RF_PANEL_VECTORS + v] =
            upper_bounds(work, 0, work->queries[0]->bounds, panel, v);
    }
    for (int64_t round = 0; round < work->plan->sink->keeps; round++) {
        const int64_t column = next_reaching(uppers, 0, count, greatest(uppers, panels));
        if (column < count)
            take_column(work, (float *)uppers, column, 0);
    }
    for (int64_t column = 0;
         (column = next_reaching(uppers, column, count, work->min_scores[0])) < count; column++)
        take_column(work, (float *)uppers, column, column + 1);
}

static bool suits_best_first(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    return plan->sink->keeps > 0 && plan->sink->keeps <= MOST_BEST_FIRST && !plan->triangle &&
           work->min_scores[0] == (float)-rf_infinity();
}

/* ---- A strip, by whichever way suits it ---- */

static void run_strip(workspace *work, int64_t first, bool single) {
    const int height = single ? 1 : STRIP;
    const rf_cpu_plan *plan = work->plan;
    const rf_pair_block block = work->task->block;
    work->rows = (rf_range){first, first + height};
    work->length = work->residual = 0;
    for (int r = 0; r < height; r++) {
        const int64_t i = first + r;
        const int64_t from = block.cols.first + rf_first_column(plan, i, block.cols);
        const rf_query *query = rf_query_at(plan, work->task->a, i - block.rows.first);
        work->queries[r] = query;
        work->min_scores[r] = min_score_of(plan, plan->sink->threshold(plan->sink, i, from));
        if (query->bounds.length > work->length)
            work->length = query->bounds.length;
        if (query->bounds.residual > work->residual)
            work->residual = query->bounds.residual;
    }
    if (single && suits_best_first(work))
        run_best_first(work);
    else if (single)
        run_panels(work, 1, plan->mirrored);
    else if (plan->mirrored)
        run_panels(work, STRIP, true);
    else
        run_panels(work, STRIP, false);
}

/* ---- A task ---- */

/* The f64 tiles that can take over a task, with the summaries that they need. */
typedef struct fallback {
    rf_cpu_plan plan;
    rf_task task;
} fallback;

static fallback lay_out_fallback(rf_arena *arena, const rf_cpu_plan *plan) {
    const rf_cpu_engine *tiles = &rf_tiles_engine;
    fallback other = {.plan = *plan};
    other.plan.shape.width = rf_min(plan->shape.width, tiles->best_shape(plan).width);
    const rf_range rows = {0, plan->shape.height}, cols = {0, other.plan.shape.width};
    other.task.a = rf_place(arena, tiles->piece_bytes(&other.plan, RF_SIDE_A, rows), 1);
    other.task.b = rf_place(arena, tiles->piece_bytes(&other.plan, RF_SIDE_B, cols), 1);
    other.task.scratch = rf_place(arena, tiles->scratch_bytes(&other.plan), 1);
    return other;
}

static void hand_to_tiles(const rf_cpu_plan *plan, const rf_task *task, rf_range rows) {
    const rf_cpu_engine *tiles = &rf_tiles_engine;
    const rf_range cols = task->block.cols;
    fallback other = lay_out_fallback(&(rf_arena){task->scratch, 0}, plan);
    other.task.worker = task->worker;
    other.task.expect_doubled = task->expect_doubled;
    tiles->pack(&other.plan, RF_SIDE_A, rows, other.task.a, other.task.scratch);
    const int64_t width = other.plan.shape.width;
    for (int64_t j = cols.first + rf_first_column(plan, rows.first, cols); j < cols.end;
         j += width) {
        other.task.block = (rf_pair_block){rows, {j, rf_min(j + width, cols.end)}};
        tiles->pack(&other.plan, RF_SIDE_B, other.task.block.cols, other.task.b,
                    other.task.scratch);
        tiles->compare(&other.plan, &other.task);
    }
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    workspace work;
    work.plan = plan;
    work.task = task;
    work.column_min_scores = task->scratch;
    work.refined = work.waiting_count = 0;
    if (plan->mirrored) {
        const int64_t first = rf_first_column(plan, rows.first, cols);
        float *min_scores = task->scratch;
        for (int64_t c = 0; c < rf_round_up(rf_length(cols), RF_PANEL_ROWS); c++)
            min_scores[c] =
                c >= first && c < rf_length(cols)
                    ? min_score_of(plan,
                                   plan->sink->threshold(plan->sink, cols.first + c, rows.first))
                    : FLT_MAX;
    }
    for (int64_t i = rows.first; i < rows.end; i = work.rows.end) {
        const int64_t pairs = (i - rows.first) * rf_length(cols);
        if (work.refined * PAIRS_PER_REFINE > pairs && rows.end - i >= STRIP) {
            hand_to_tiles(plan, task, (rf_range){i, rows.end});
            return;
        }
        run_strip(&work, i, rows.end - i < STRIP);
    }
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    const int64_t panels = rf_max(PIECE_BYTES / rf_panel_bytes(plan), 1);
    return (rf_block_shape){plan->b.cols > RF_SPAN ? 120 : 240,
                            rf_min(panels * RF_PANEL_ROWS, 4096)};
}

static double pair_cycles(const rf_plan *plan) {
    return (double)(rf_divide_up(plan->problem.cols, 4) * RF_QUAD_CYCLES + 8) / RF_FLOAT_LANES;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    const int64_t bytes = side == RF_SIDE_A
                              ? rf_length(rows) * rf_query_bytes(plan)
                              : rf_divide_up(rf_length(rows), RF_PANEL_ROWS) * rf_panel_bytes(plan);
    return rf_round_up(bytes, RF_CACHE_LINE);
}

/* The scratch serves packing, a float for each column, and the tiles, one after another. */
static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    rf_arena packing = {0}, min_scores = {0}, tiles = {0};
    rf_lay_out_row_space(&packing, plan);
    rf_place(&min_scores, plan->shape.width, sizeof(float));
    lay_out_fallback(&tiles, plan);
    return rf_max(rf_max(packing.bytes, min_scores.bytes), tiles.bytes);
}

const rf_cpu_engine rf_filter_engine = {
    .base = {.name = "filter", .goals = RF_ALL_GOALS & ~RF_GOAL_MATRIX, .pair_cycles = pair_cycles},
    .least = {STRIP, RF_PANEL_ROWS},
    .best_shape = best_shape,
    .centring = rf_find_frame,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = rf_quantise,
    .compare = compare,
};
