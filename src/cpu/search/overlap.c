/* The engine for the share of nonzero places that sparse rows do not have in common, in time that
 * follows the products. A query walks the inverted index of a piece of b, and counts how often it
 * meets each row. The rows that it never meets are all at 1, unless both are empty. So a search
 * visits only those that it met, and looks at the others only while its threshold lets them pass.
 */
#include "cpu/search/counts.h"

#include "cpu/search/index.h"

enum { COUNTS_PER_VISIT = 8 }; /* scanning this many counts costs as much as visiting one */

typedef struct indexed_piece {
    float *counts; /* the nonzeros of each row; NaN for padding, and for a row that is not finite */
    rf_index *index; /* of b only */
} indexed_piece;

typedef struct workspace {
    const rf_index *index;
    int32_t *common, *touched; /* the second has a column once for each time that it was met */
    int64_t width, touched_count, few;
} workspace;

static indexed_piece lay_out_piece(rf_arena *arena, const rf_cpu_plan *plan, rf_side side,
                                   rf_range rows, rf_index *index) {
    indexed_piece piece = {
        rf_place(arena, rf_round_up(rf_length(rows), RF_COMMON_STEP), sizeof(float)), NULL};
    if (side == RF_SIDE_B) {
        piece.index = rf_place(arena, 1, sizeof(rf_index));
        *index = rf_lay_out_index(arena, &plan->b, rows);
    }
    return piece;
}

/* Of a piece that is packed already. */
__attribute__((nonnull)) static indexed_piece piece_in(void *memory, const rf_cpu_plan *plan,
                                                       rf_side side, rf_range rows) {
    rf_index unbuilt;
    return lay_out_piece(&(rf_arena){memory, 0}, plan, side, rows, &unbuilt);
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t width = rf_round_up(plan->shape.width, RF_COMMON_STEP);
    work->common = rf_place(arena, width, sizeof(int32_t));
    work->touched = rf_place(arena, width / COUNTS_PER_VISIT, sizeof(int32_t));
}

static float count_nonzeros(const rf_matrix *x, int64_t row) {
    double count = 0;
    for (int64_t entry = rf_row_start(x, row); entry < rf_row_start(x, row + 1); entry++) {
        const double element = rf_load(x->data, x->type, entry);
        count += (element != 0) + element * 0;
    }
    return (float)count;
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    (void)scratch;
    rf_index index;
    const indexed_piece piece = lay_out_piece(&(rf_arena){memory, 0}, plan, side, rows, &index);
    for (int64_t r = 0; r < rf_round_up(rf_length(rows), RF_COMMON_STEP); r++)
        piece.counts[r] = r < rf_length(rows)
                              ? count_nonzeros(rf_side_of(plan, side), rows.first + r)
                              : (float)rf_nan();
    if (!piece.index)
        return;
    rf_build_index(plan->context, &index, &plan->b, rows);
    *piece.index = index;
}

/* ---- One query ---- */

RF_INLINE void count_common_column(const workspace *work, int64_t start, rf_type type) {
    int32_t *restrict common = work->common;
    const void *values = work->index->common;
    for (int64_t column = 0, width = work->width; column < width; column++)
        common[column] += type == RF_F64 ? ((const double *)values)[start + column] != 0
                                         : ((const float *)values)[start + column] != 0;
}

static void count_row(workspace *work, const rf_matrix *a, int64_t i) {
    const rf_index *index = work->index;
    int32_t *common = work->common;
    work->touched_count = 0;
    for (int64_t entry = rf_row_start(a, i); entry < rf_row_start(a, i + 1); entry++) {
        rf_look_ahead(index, a, entry, 1);
        const rf_posting_list term = *rf_find_postings(index, rf_entry_column(a, entry));
        if (rf_load(a->data, a->type, entry) == 0)
            continue;
        const int32_t *rows = index->rows + term.start;
        if (term.count == RF_COMMON && index->type == RF_F64)
            count_common_column(work, term.start, RF_F64);
        else if (term.count == RF_COMMON)
            count_common_column(work, term.start, RF_F32);
        else if (work->touched_count + term.count < work->few)
            memcpy(work->touched + work->touched_count, rows, (size_t)term.count * sizeof *rows);
        for (int32_t p = 0; p < term.count; p++)
            common[rows[p]]++;
        work->touched_count += term.count == RF_COMMON ? work->width : term.count;
    }
}

/* Offers the touched pairs, and then others in rising order while one may pass. An offered pair's
 * count is made negative until the end. */
static void visit_touched(const workspace *work, rf_counted_row *row) {
    const int32_t *end = work->touched + work->touched_count;
    int32_t *common = work->common;
    for (const int32_t *c = work->touched; c < end; c++) {
        if (common[*c] > 0 &&
            (float)common[*c] * row->test.slope - row->others[*c] >= row->test.least)
            rf_offer_counted(row, *c, common[*c], row->first_column);
        common[*c] = -1;
    }
    const double nearest = row->bits == 0 ? 0 : 1;
    for (int64_t c = row->first_column; c < work->width && row->threshold >= nearest; c++)
        if (common[c] == 0 && -row->others[c] >= row->test.least)
            rf_offer_counted(row, c, 0, c + 1);
    for (const int32_t *c = work->touched; c < end; c++)
        common[*c] = 0;
}

static void scan_all(const workspace *work, rf_counted_row *row) {
    for (int64_t column = 0; column < work->width; column += RF_FLOAT_LANES) {
        rf_float_mask *common = (rf_float_mask *)(work->common + column);
        if (column + RF_FLOAT_LANES > row->first_column)
            rf_deliver_counted(row, column, *common);
        *common = (rf_float_mask){0};
    }
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_range rows = task->block.rows, cols = task->block.cols;
    const indexed_piece a = piece_in(task->a, plan, RF_SIDE_A, rows);
    const indexed_piece b = piece_in(task->b, plan, RF_SIDE_B, cols);
    workspace work = {.index = b.index,
                      .width = rf_round_up(rf_length(cols), RF_COMMON_STEP),
                      .few = plan->every_value ? 0 : rf_length(cols) / COUNTS_PER_VISIT};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    memset(work.common, 0, (size_t)work.width * sizeof *work.common);
    for (int64_t r = 0, done = 0; r < rf_length(rows) && !plan->sink->full; r++) {
        rf_counted_row row =
            rf_start_counted_row(plan, task, b.counts, rows.first + r, a.counts[r], 1);
        if (rf_is_nan(row.bits) && !plan->every_value)
            continue;
        count_row(&work, &plan->a, row.i);
        if (work.touched_count < work.few)
            visit_touched(&work, &row);
        else
            scan_all(&work, &row);
        if (rf_interrupted_between(plan->context, done, done + work.touched_count))
            return;
        done += work.touched_count;
    }
}

/* ---- The engine ---- */

static double pair_cycles(const rf_plan *plan) {
    const rf_index_rates rates = {.scan = 0.3,
                                  .visit = plan->problem.goal == RF_GOAL_MATRIX ? 0 : 8,
                                  .product = 2,
                                  .dense_term = 1.5 / RF_LANES};
    return rf_index_cost(&rates, plan->problem.sparsity, plan->problem.a_rows);
}

/* Each piece costs a query a look-up for each of its entries. */
static rf_bid bid(rf_plan *plan) {
    enum { LOOK_UP = 30 };
    const rf_problem *problem = &plan->problem;
    const int64_t width = rf_min(rf_index_shape(problem).width, problem->b_rows);
    plan->cycles = pair_cycles(plan) + rf_packing_share(plan, rf_indexing_cycles(problem)) +
                   LOOK_UP * problem->sparsity.a_terms / (double)width;
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    return rf_index_shape(&plan->chosen.problem);
}

/* Counts are f32, so a piece with a longer row than they allow is never granted. */
static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    const rf_matrix *x = rf_side_of(plan, side);
    const bool large =
        rf_row_start(x, rows.end) - rf_row_start(x, rows.first) > RF_MOST_TESTED_BITS;
    for (int64_t row = rows.first; large && row < rows.end; row++)
        if (rf_row_start(x, row + 1) - rf_row_start(x, row) > RF_MOST_TESTED_BITS)
            return RF_TOO_LARGE;
    rf_arena size = {0};
    rf_index index;
    lay_out_piece(&size, plan, side, rows, &index);
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_overlap_engine = {
    .base = {.name = "overlap",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .families = RF_BIT_COUNTS,
             .unpacked_only = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .needs_csr = true,
    .least = {8, RF_COMMON_STEP},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
