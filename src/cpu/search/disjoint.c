/* The search engine for distances between very sparse rows, in time that follows the products.
 *
 * An inverted index finds the rows of b that share a column with the query. Those are bounded as
 * exact/sizes.h proves, and refined. The distance to any other row depends only on that row's size,
 * so they are taken smallest first, until one is too far. Where many sizes tie, the lowest indices
 * win: a tree of least sizes then finds the rows that are still wanted, in rising order.
 *
 * It uses no vectors, so one copy serves every instruction set. */
#include "cpu/cpu.h"
#include "cpu/search/index.h"
#include "cpu/search/order.h"
#include "cpu/search/pairs.h"
#include "exact/sizes.h"

enum { FAN = 16, MOST_LEVELS = 8, WIDEST = 1 << 22 };

/* A row that is not finite has a size of NaN, and a floor of infinity. */
typedef struct sized_piece {
    rf_ball *sizes;
    /* Of b only. Level 0 has each row's floor, and the last level the least of all. */
    rf_ball *floors[MOST_LEVELS];
    int64_t counts[MOST_LEVELS];
    int levels;
    uint64_t *order; /* keys, by floor */
    rf_index index;
} sized_piece;

typedef struct shared_sum {
    double sum;
    int64_t query; /* whose sum it is */
} shared_sum;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    const sized_piece *piece;
    shared_sum *shared;
    int32_t *touched;
    int64_t steps; /* of work so far */

    /* The current query. Rows of b count from the start of the piece. */
    int64_t i, first_row, depth, touched_count;
    rf_ball size, floor;
    double threshold, limit;
    uint64_t next_key; /* of the smallest row that has not been looked at */
    rf_ball refused;   /* the least floor that has proved too large */
} workspace;

/* ---- Packing ---- */

static sized_piece *lay_out_piece(rf_arena *arena, const rf_cpu_plan *plan, rf_side side,
                                  rf_range rows, sized_piece *parts) {
    sized_piece *place = rf_place(arena, 1, sizeof(sized_piece));
    *parts = (sized_piece){.sizes = rf_place(arena, rf_length(rows), sizeof(rf_ball))};
    if (side == RF_SIDE_A)
        return place;
    for (int64_t count = rf_length(rows); parts->levels < 2 || parts->counts[parts->levels - 1] > 1;
         count = rf_divide_up(count, FAN)) {
        parts->counts[parts->levels] = count;
        parts->floors[parts->levels++] = rf_place(arena, count, sizeof(rf_ball));
    }
    parts->order = rf_place(arena, rf_length(rows), sizeof(uint64_t));
    parts->index = rf_lay_out_index(arena, &plan->b, rows);
    return place;
}

/* One that overflows is only not settled. */
static rf_ball size_of_row(const rf_cpu_plan *plan, const rf_matrix *x, int64_t row) {
    rf_ball size = rf_exactly(0);
    for (int64_t entry = rf_row_start(x, row), end = rf_row_start(x, row + 1); entry < end;
         entry++) {
        const double element = rf_load(x->data, x->type, entry);
        if (!rf_is_finite(element) || rf_interrupted_at(plan->context, entry))
            return rf_exactly(rf_nan());
        size = rf_join_sizes(plan->traits, size, rf_size_of(plan->traits, element));
    }
    return rf_is_finite(size.hi + size.radius) ? size : rf_ball_of(0, 0, rf_infinity());
}

/* It holds the floor rounded down. */
static uint64_t key_of_row(const sized_piece *piece, int64_t r) {
    const double least = piece->floors[0][r].hi, nearest = (double)(float)least;
    return rf_key_of((float)(nearest > least ? rf_next_value(RF_F32, nearest, false) : nearest), r);
}

static void order_by_size(const sized_piece *piece, uint64_t *spare) {
    for (int64_t r = 0; r < piece->counts[0]; r++) {
        const rf_ball size = piece->sizes[r];
        piece->floors[0][r] = rf_is_nan(size.hi) ? rf_exactly(rf_infinity()) : rf_size_floor(size);
        piece->order[r] = key_of_row(piece, r);
    }
    rf_sort_keys(piece->order, piece->counts[0], spare);
    for (int level = 1; level < piece->levels; level++)
        for (int64_t n = 0; n < piece->counts[level - 1]; n++) {
            rf_ball *least = &piece->floors[level][n / FAN];
            if (n % FAN == 0 || rf_is_below(piece->floors[level - 1][n], *least))
                *least = piece->floors[level - 1][n];
        }
}

static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows, void *memory,
                 void *scratch) {
    sized_piece piece;
    sized_piece *place = lay_out_piece(&(rf_arena){memory, 0}, plan, side, rows, &piece);
    for (int64_t r = 0; r < rf_length(rows); r++) {
        if (plan->context->cancelling)
            return;
        piece.sizes[r] = size_of_row(plan, rf_side_of(plan, side), rows.first + r);
    }
    if (side == RF_SIDE_B) {
        order_by_size(&piece, scratch);
        rf_build_index(plan->context, &piece.index, &plan->b, rows);
    }
    *place = piece;
}

/* ---- Offering ---- */

static void set_threshold(workspace *work, double threshold) {
    const rf_cpu_plan *plan = work->plan;
    work->threshold = threshold;
    work->limit = rf_box_limit(plan->traits, threshold, work->depth, plan->type == RF_F64);
}

/* `from` is the lowest row that may yet be tested against the threshold. */
static void ask_threshold(workspace *work, int64_t from) {
    rf_cpu_sink *sink = work->plan->sink;
    set_threshold(work, sink->threshold(sink, work->i, work->task->block.cols.first + from));
}

static void offer(workspace *work, int64_t r, rf_rounded known, int64_t from) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t first = work->task->block.cols.first;
    const double value =
        known.settled ? known.value : plan->context->isa->pairs->refine(plan, work->i, first + r);
    work->steps += FAN;
    if (value <= work->threshold)
        set_threshold(work, plan->sink->offer(plan->sink, work->task->worker, work->i, first + r,
                                              value, first + from));
}

/* ---- Rows that share a column ---- */

RF_INLINE void add_shared(workspace *work, int64_t r, double x, double y, double enlargement,
                          rf_metric_traits kind) {
    shared_sum *to = &work->shared[r];
    const bool first = to->query != work->i;
    work->touched[work->touched_count] = (int32_t)r;
    work->touched_count += first;
    *to = (shared_sum){rf_add_shared(kind, first ? 0 : to->sum, x, y, enlargement), work->i};
}

/* False if it was interrupted. */
RF_INLINE bool walk_postings_as(workspace *work, rf_range entries, rf_metric_traits kind) {
    const rf_matrix *a = &work->plan->a;
    const rf_index *index = &work->piece->index;
    const double enlargement = rf_shared_enlargement(rf_length(entries));
    for (int64_t entry = entries.first; entry < entries.end; entry++) {
        rf_look_ahead(index, a, entry, 1);
        const rf_posting_list term = *rf_find_postings(index, rf_entry_column(a, entry));
        const double x = rf_load(a->data, a->type, entry);
        const int64_t before = work->steps, width = work->piece->counts[0];
        for (int64_t r = work->first_row; term.count == RF_COMMON && r < width; r++) {
            const double y = rf_load(index->common, index->type, term.start + r);
            if (y != 0)
                add_shared(work, r, x, y, enlargement, kind);
        }
        for (int64_t p = term.start;
             p < term.start + term.count && index->rows[p] >= work->first_row; p++)
            add_shared(work, index->rows[p], x, rf_load(index->values, index->type, p), enlargement,
                       kind);
        work->steps += 1 + (term.count == RF_COMMON ? width : term.count);
        if (rf_interrupted_between(work->plan->context, before, work->steps))
            return false;
    }
    return true;
}

static bool walk_postings(workspace *work, rf_range entries) {
    RF_RETURN_WITH_OWN_TRAITS(work->plan->metric, walk_postings_as, work, entries)
    return walk_postings_as(work, entries,
                            rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE));
}

static void offer_touched(workspace *work) {
    for (const int32_t *r = work->touched; r < work->touched + work->touched_count; r++)
        if (rf_shared_gap(work->plan->traits, work->shared[*r].sum, work->floor.hi,
                          work->piece->floors[0][*r].hi) <= work->limit)
            offer(work, *r, (rf_rounded){0}, 0);
}

/* ---- The others ---- */

/* Whether a row whose size is at least `floor` may be wanted. An f64 tie is too close to the limit
 * for a gap to tell, so there the floor's own distance is rounded. */
static bool may_be_wanted(workspace *work, rf_ball floor) {
    const rf_cpu_plan *plan = work->plan;
    const double gap = rf_disjoint_gap(plan->traits, work->floor.hi, floor.hi);
    if (gap > work->limit || !rf_is_below(floor, work->refused))
        return false;
    if (plan->type != RF_F64 || gap < work->limit * (1 - 0x1p-20))
        return true;
    const rf_rounded least = rf_round_sizes(plan->traits, work->floor, floor, true);
    if (!least.settled || least.value <= work->threshold)
        return true;
    work->refused = floor;
    return false;
}

/* Gives whether the row is one of them. */
static bool offer_disjoint(workspace *work, int64_t r, int64_t from) {
    const rf_cpu_plan *plan = work->plan;
    if (r < work->first_row || work->shared[r].query == work->i ||
        rf_is_nan(work->piece->sizes[r].hi) ||
        !rf_row_may_have(plan, work->i, work->task->block.cols.first + r))
        return false;
    offer(work, r,
          rf_round_sizes(plan->traits, work->size, work->piece->sizes[r], plan->type == RF_F64),
          from);
    return true;
}

/* Gives whether rows are left that may be wanted. */
static bool offer_smallest(workspace *work) {
    const sized_piece *piece = work->piece;
    const int64_t keeps = work->plan->sink->keeps;
    int64_t allowed = keeps ? keeps + keeps / 4 + 2 : INT64_MAX;
    for (const uint64_t *key = piece->order; key < piece->order + piece->counts[0]; key++) {
        if (rf_disjoint_gap(work->plan->traits, work->floor.hi, (double)rf_key_value(*key)) >
            work->limit)
            return false;
        work->next_key = *key;
        if (allowed == 0)
            return true;
        allowed -= offer_disjoint(work, rf_key_row(*key), 0);
    }
    return false;
}

static void offer_below(workspace *work, int level, int64_t node) {
    const sized_piece *piece = work->piece;
    const int64_t end = rf_min((node + 1) * FAN, piece->counts[level - 1]);
    for (int64_t child = node * FAN; child < end; child++) {
        if (!may_be_wanted(work, piece->floors[level - 1][child]))
            continue;
        if (level > 1)
            offer_below(work, level - 1, child);
        else if (key_of_row(piece, child) >= work->next_key)
            offer_disjoint(work, child, child + 1);
    }
    if (level == 1)
        ask_threshold(work, end);
}

/* ---- A task ---- */

static void search(workspace *work, int64_t i) {
    const rf_cpu_plan *plan = work->plan;
    const rf_pair_block block = work->task->block;
    const rf_range entries = {rf_row_start(&plan->a, i), rf_row_start(&plan->a, i + 1)};
    const int top = work->piece->levels - 1;
    work->i = i;
    work->first_row = rf_first_column(plan, i, block.cols);
    work->size = ((const sized_piece *)work->task->a)->sizes[i - block.rows.first];
    work->floor = rf_size_floor(work->size);
    work->refused = rf_exactly(rf_infinity());
    work->depth = rf_shared_depth(rf_length(entries));
    work->touched_count = 0;
    if (rf_is_nan(work->size.hi) || work->first_row == rf_length(block.cols) ||
        !walk_postings(work, entries))
        return;
    ask_threshold(work, 0);
    const bool more = may_be_wanted(work, work->piece->floors[top][0]) && offer_smallest(work);
    offer_touched(work);
    if (more)
        offer_below(work, top, 0);
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    work->shared = rf_place(arena, plan->shape.width, sizeof(shared_sum));
    work->touched = rf_place(arena, plan->shape.width + 1, sizeof(int32_t));
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    workspace work = {.plan = plan, .task = task, .piece = task->b};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    memset(work.shared, -1, (size_t)rf_length(task->block.cols) * sizeof(shared_sum));
    for (int64_t i = task->block.rows.first; i < task->block.rows.end && !plan->sink->full; i++) {
        const int64_t before = work.steps;
        search(&work, i);
        if (rf_interrupted_between(plan->context, before, work.steps))
            return;
    }
}

/* ---- The engine ---- */

/* A task clears its sums once, which its rows must repay. */
static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    const int64_t width = rf_min(rf_max(1 << 16, plan->b.rows / 16), WIDEST);
    return (rf_block_shape){width / 16, width};
}

/* A maximum has a weak bound, so most rows that share a column are refined. */
static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const rf_sparsity sparsity = problem->sparsity;
    const double refining = 100 + 10 * sparsity.a_terms;
    const bool maximum = rf_traits(problem->metric).combine == RF_COMBINE_MAX;
    return 20 * sparsity.overlap + (maximum ? fmin(sparsity.overlap, 1) * refining : 0) +
           (double)(problem->k + 1) * 100 / (double)problem->b_rows + 0x1p-7;
}

static rf_bid bid(rf_plan *plan) {
    plan->cycles = pair_cycles(plan) + rf_packing_share(plan, rf_indexing_cycles(&plan->problem));
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_arena size = {0};
    sized_piece parts;
    lay_out_piece(&size, plan, side, rows, &parts);
    return size.bytes;
}

/* It also has room for a key for each row, while they are sorted. */
static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_disjoint_engine = {
    .base = {.name = "disjoint",
             .goals = RF_ALL_GOALS & ~RF_GOAL_MATRIX,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS | RF_OWN_TERMS,
             .boxes_only = true,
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
