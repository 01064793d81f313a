/* The search engine for dense rows: an int8 product bounds each pair, as exact/filter.h proves, and
 * only pairs whose bound reaches the threshold are refined.
 *
 * A task runs each strip of queries along the panels of its piece of b, with one tile of sums in
 * registers. The whole tile is tested with the strip's largest margin, and its few hits again with
 * their own. A candidate's row is prefetched, and refined one tile later. A strip that has many
 * candidates, as before it has a threshold, keeps all its bounds instead, and goes best first. If
 * so many are refined that a sharper engine would be faster, that takes the rest of the task. */
#include "cpu/search/pick.h"
#include "cpu/search/quantise.h"

enum {
    /* A tile's sums, a row of a panel, a quad and some temporaries fill the registers. */
    STRIP = RF_REGISTERS == 32 ? 6 : 4,
    TILE = STRIP * RF_PANEL_ROWS,
    /* A piece of b stays in the second-level cache. */
    PIECE_BYTES = 320 << 10,
    /* Refining one pair in this many costs as much as the sharper engine takes for all. */
    PAIRS_PER_REFINE = 16
};

typedef struct candidate {
    int32_t row, column; /* within the strip and the block */
    float upper;
} candidate;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    rf_picker picker;
    float *uppers; /* for the picker */
    bool crowded;  /* the last strip had many candidates */

    /* The current strip. */
    rf_range rows;
    const rf_query *queries[STRIP];
    float min_scores[STRIP];
    float length, residual; /* the largest */
    rf_quads products[STRIP][RF_PANEL_VECTORS];
    candidate waiting[2 * TILE];
    int64_t waiting_count;
} workspace;

static inline float min_score_of(const rf_cpu_plan *plan, double threshold) {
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
            needed =
                rf_smaller_floats(*(rf_floats *)(work->picker.column_min_scores + left), needed);
        for (unsigned lanes = rf_float_mask_bits(upper >= needed); lanes; lanes &= lanes - 1) {
            const int lane = __builtin_ctz(lanes);
            if (left + lane < start ||
                !rf_pair_counts(plan, work->rows.first + r, cols.first + left + lane))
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
    float *columns = work->picker.column_min_scores;
    for (const candidate *next = work->waiting; next < work->waiting + count; next++) {
        const bool for_row = next->upper >= work->min_scores[next->row];
        const bool for_column = plan->mirrored && next->upper >= columns[next->column];
        if (!for_row && !for_column)
            continue;
        const int64_t i = work->rows.first + next->row;
        const int64_t j = work->task->block.cols.first + next->column;
        const double value = rf_refine(plan, i, j);
        work->picker.refined++;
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

/* The count of refined pairs from which a strip that starts now is crowded. */
RF_INLINE int64_t crowd_for(const workspace *work) {
    const int64_t keeps = work->plan->sink->keeps;
    return work->picker.refined + (keeps ? keeps + STRIP : RF_PANEL_ROWS);
}

/* Goes on from panel p until the strip proves crowded, and gives the next panel. */
RF_INLINE int64_t run_panels(workspace *work, int64_t p, int height, bool mirrored) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t panels = rf_divide_up(rf_length(work->task->block.cols), RF_PANEL_ROWS);
    const int64_t crowd = crowd_for(work) + TILE;
    for (; p < panels && work->picker.refined < crowd; p++) {
        const rf_int8_panel *panel = rf_panel_at(plan, work->task->b, p);
        const rf_floats *columns =
            (const rf_floats *)work->picker.column_min_scores + p * RF_PANEL_VECTORS;
        const int64_t due = work->waiting_count;
        for (unsigned hits = test_tile(work, panel, mirrored ? columns : NULL, height); hits;
             hits &= hits - 1)
            queue_candidates(work, __builtin_ctz(hits), panel, p * RF_PANEL_ROWS);
        if (due)
            refine_waiting(work, due);
    }
    refine_waiting(work, work->waiting_count);
    return p;
}

/* Does the panels from p on. */
RF_INLINE void run_best_first(workspace *work, int64_t p, int height) {
    const rf_range all = work->task->block.cols, cols = {all.first + p * RF_PANEL_ROWS, all.end};
    const int64_t stride = rf_pick_stride(rf_length(cols)) / RF_FLOAT_LANES;
    rf_floats *uppers = (rf_floats *)work->uppers;
    for (; p * RF_PANEL_ROWS < rf_length(all); p++, uppers += RF_PANEL_VECTORS) {
        const rf_int8_panel *panel = rf_panel_at(work->plan, work->task->b, p);
        if (height == STRIP)
            multiply_strip(work, panel);
        else
            multiply(work, panel, 1);
        EACH_ROW(height)
        EACH_VECTOR uppers[r * stride + v] =
            upper_bounds(work, r, work->queries[r]->bounds, panel, v);
    }
    if (rf_length(cols) > 0)
        rf_pick(&work->picker, (rf_pair_block){work->rows, cols}, work->uppers);
}

static void run_strip(workspace *work, int64_t first, bool single) {
    const int height = single ? 1 : STRIP;
    const rf_cpu_plan *plan = work->plan;
    const rf_pair_block block = work->task->block;
    const int64_t crowd = crowd_for(work);
    work->rows = (rf_range){first, first + height};
    work->length = work->residual = 0;
    for (int r = 0; r < height; r++) {
        const int64_t i = first + r;
        const int64_t from = block.cols.first + rf_first_column(plan, i, block.cols);
        const rf_query *query = rf_query_at(plan, work->task->a, i - block.rows.first);
        work->queries[r] = query;
        if (work->crowded)
            continue;
        work->min_scores[r] = min_score_of(plan, plan->sink->threshold(plan->sink, i, from));
        work->crowded = work->min_scores[r] == (float)-rf_infinity();
        if (query->bounds.length > work->length)
            work->length = query->bounds.length;
        if (query->bounds.residual > work->residual)
            work->residual = query->bounds.residual;
    }
    int64_t p = rf_first_column(plan, first, block.cols) / RF_PANEL_ROWS;
    if (!work->crowded)
        p = single           ? run_panels(work, p, 1, plan->mirrored)
            : plan->mirrored ? run_panels(work, p, STRIP, true)
                             : run_panels(work, p, STRIP, false);
    if (single)
        run_best_first(work, p, 1);
    else
        run_best_first(work, p, STRIP);
    work->crowded = work->picker.refined >= crowd;
}

/* ---- A task ---- */

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t stride = rf_pick_stride(plan->shape.width);
    work->picker.column_min_scores = rf_place(arena, stride, sizeof(float));
    work->uppers = rf_place(arena, STRIP * stride, sizeof(float));
}

/* Whether the plain engine has proved too blunt, and would only hand over to the tiles. */
static bool needs_tiles(const rf_cpu_plan *plan, const rf_task *task) {
    return task->hints->needs_rounding && rf_rounding_engine(plan) == &rf_tiles_engine;
}

static const rf_cpu_engine *sharper_engine(const rf_cpu_plan *plan, bool skips_plain) {
    return skips_plain || rf_is_sparse(&plan->a) || rf_is_sparse(&plan->b) ||
                   !rf_plain_engine.base.fits(&plan->chosen)
               ? &rf_tiles_engine
               : &rf_plain_engine;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows;
    workspace work;
    work.plan = plan;
    work.task = task;
    work.picker = (rf_picker){.plan = plan, .task = task, .min_score = min_score_of};
    work.crowded = false;
    work.waiting_count = 0;
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    rf_start_picking(&work.picker);
    /* If a sharper engine has been needed before, one row shows whether it is again. */
    const bool doubtful = task->hints->needs_sums;
    if (doubtful)
        work.picker.new_columns = 0;
    for (int64_t i = rows.first; i < rows.end; i = work.rows.end) {
        if (rows.end - i >= STRIP &&
            rf_refines_too_much(&work.picker, i - rows.first, PAIRS_PER_REFINE,
                                plan->b.cols > RF_SPAN ? 1 : RF_FEW_REFINED)) {
            task->hints->needs_sums = true;
            rf_hand_over(sharper_engine(plan, needs_tiles(plan, task)), plan, task,
                         (rf_range){i, rows.end});
            return;
        }
        run_strip(&work, i, rows.end - i < STRIP || (doubtful && i == rows.first));
        if (plan->context->cancelling)
            return;
    }
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    const int64_t panels = rf_max(PIECE_BYTES / rf_panel_bytes(plan), 1);
    return (rf_block_shape){
        plan->b.cols > RF_SPAN ? 120 : 240,
        rf_round_up(rf_pick_width(plan, panels * RF_PANEL_ROWS), RF_PANEL_ROWS)};
}

static double pair_cycles(const rf_plan *plan) {
    return (double)(rf_divide_up(plan->problem.cols, 4) * RF_QUAD_CYCLES + 8) / RF_FLOAT_LANES;
}

/* Each row is quantised once, and k pairs of each query are not the only ones refined. The bound's
 * margin stays a share of the norms, while unrelated rows' scores draw together with their length.
 */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double quantising = 190 + 8 * (double)problem->cols / RF_LANES;
    const double margin = fmax(0.027 * sqrt((double)problem->cols), rf_plain_margin(problem, 0));
    plan->cycles = pair_cycles(plan) * rf_bounded_share(problem) +
                   rf_packing_share(plan, quantising) + 2 * rf_centring_share(plan) +
                   rf_refining_share(problem, fmax(margin, 0.17)) + rf_ordering_share(problem) +
                   RF_PICKING_CYCLES / (double)problem->b_rows;
    return RF_IF_FASTER;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    const int64_t bytes = side == RF_SIDE_A
                              ? rf_length(rows) * rf_query_bytes(plan)
                              : rf_divide_up(rf_length(rows), RF_PANEL_ROWS) * rf_panel_bytes(plan);
    return rf_round_up(bytes, RF_CACHE_LINE);
}

/* The scratch serves packing, searching and the sharper engine, one after another. */
static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena packing = {0}, searching = {0};
    rf_lay_out_row_space(&packing, plan);
    lay_out(&work, &searching, plan);
    return rf_max(rf_max(packing.bytes, searching.bytes),
                  rf_max(rf_hand_over_bytes(sharper_engine(plan, false), plan),
                         rf_hand_over_bytes(&rf_tiles_engine, plan)));
}

const rf_cpu_engine rf_filter_engine = {
    .base = {.name = "filter",
             .goals = RF_ALL_GOALS & ~RF_GOAL_MATRIX,
             .selects = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .mirrors = rf_mirrors_if_faster,
    .least = {STRIP, RF_PANEL_ROWS},
    .best_shape = best_shape,
    .centring = rf_find_frame,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = rf_quantise,
    .compare = compare,
};
