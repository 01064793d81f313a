/* The search engine for few columns: a k-d tree of each piece of b, which is all of b if that fits.
 *
 * A node holds the bounding boxes of its children in vectors, and a leaf its rows. A query goes to
 * the child with the least gap first, and skips what exact/box.h proves too far. The rows that it
 * finds are only listed. The k-th least gap among them bounds the k-th distance, so the limit falls
 * as the list grows, and few more than k are left to refine. Queries are taken in the order of a
 * tree of their own, so that one finds its nodes in the cache. */
#include "cpu/search/sums.h"

#include "cpu/search/order.h"
#include "exact/box.h"

enum {
    FAN = 8, /* children of a node */
    FAN_VECTORS = FAN / RF_LANES,
    LEAF = 32,
    LEAF_VECTORS = LEAF / RF_LANES,
    MOST_LEVELS = 8,
    WIDEST = 1 << 24,
    MOST_SORTED = 32,      /* up to this k, the least gaps are kept in order */
    MOST_LISTED = 1 << 16, /* for a larger k, the sink's threshold is the only limit */
    SPARE = 8 * LEAF       /* places in the list, beyond 2 k */
};

typedef struct side {
    rf_lane low[FAN_VECTORS], high[FAN_VECTORS];
} side;

/* A piece of b starts with this. Level 0 has the leaves' boxes, and the last level one node. */
typedef struct tree {
    int64_t count; /* of finite rows */
    int levels;
    int64_t boxes[MOST_LEVELS];
    side *nodes[MOST_LEVELS]; /* a side for each column */
    rf_lane *leaves;          /* LEAF elements for each column */
    uint64_t *order;          /* keys, for the rows that the leaves hold */
} tree;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    const tree *tree;
    int64_t cols, k; /* k is 0 if the list sets no limit */
    uint64_t *queries;
    int64_t visits;

    /* The current query. */
    int64_t i, first_row, own_row; /* the last two count from the start of the piece */
    double *query, limit;
    uint64_t *list; /* keys: a gap, and a place in the leaves */
    int64_t listed, due;
    double least[MOST_SORTED + 1]; /* 0, then the k least gaps */
} workspace;

/* ---- Building ---- */

static tree *lay_out_tree(rf_arena *arena, int64_t rows, int64_t cols, tree *parts) {
    tree *place = rf_place(arena, 1, sizeof(tree));
    int64_t boxes = rf_divide_up(rows, LEAF);
    parts->order = rf_place(arena, rows, sizeof(uint64_t));
    parts->leaves = rf_place(arena, boxes * cols * LEAF_VECTORS, sizeof(rf_lane));
    for (int level = 0; level == 0 || boxes > 1; level++) {
        boxes = rf_divide_up(boxes, FAN);
        parts->nodes[level] = rf_place(arena, boxes * cols, sizeof(side));
    }
    return place;
}

/* Sets a column of a box to the range of some vectors. Each node's first box fills all its lanes.
 */
static void set_box(side *nodes, int64_t box, int64_t cols, int64_t col, const rf_lane *lows,
                    const rf_lane *highs, int vectors) {
    rf_lane low = lows[0], high = highs[0];
    for (int v = 1; v < vectors; v++) {
        low = rf_smaller(lows[v], low);
        high = rf_larger(highs[v], high);
    }
    low = -rf_lane_greatest(-low);
    high = rf_lane_greatest(high);
    side *to = &nodes[box / FAN * cols + col];
    for (int v = 0; box % FAN == 0 && v < FAN_VECTORS; v++) {
        to->low[v] = low;
        to->high[v] = high;
    }
    ((double *)to->low)[box % FAN] = low[0];
    ((double *)to->high)[box % FAN] = high[0];
}

/* The last row fills the rest of its leaf. */
static void fill_leaf(const rf_matrix *b, const tree *built, int64_t leaf) {
    const int64_t cols = b->cols;
    rf_lane *elements = built->leaves + leaf * cols * LEAF_VECTORS;
    for (int64_t col = 0; col < cols; col++, elements += LEAF_VECTORS) {
        for (int64_t r = 0; r < LEAF; r++) {
            const uint64_t key = built->order[rf_min(leaf * LEAF + r, built->count - 1)];
            ((double *)elements)[r] =
                rf_load(b->data, b->type, rf_key_row(key) * b->row_stride + col * b->col_stride);
        }
        set_box(built->nodes[0], leaf, cols, col, elements, elements, LEAF_VECTORS);
    }
}

static void pack(const rf_cpu_plan *plan, rf_side which, rf_range rows, void *piece,
                 void *scratch) {
    (void)scratch;
    if (which == RF_SIDE_A)
        return;
    const rf_matrix b = rf_some_rows(&plan->b, rows.first, rf_length(rows));
    tree built = {.levels = 1};
    tree *place = lay_out_tree(&(rf_arena){piece, 0}, b.rows, b.cols, &built);
    built.count = rf_order_spatially(plan->context, &plan->b, rows, LEAF, built.order);
    built.boxes[0] = rf_divide_up(built.count, LEAF);
    for (int64_t leaf = 0; leaf < built.boxes[0]; leaf++) {
        if (rf_interrupted_between(plan->context, leaf * LEAF * b.cols, (leaf + 1) * LEAF * b.cols))
            return;
        fill_leaf(&b, &built, leaf);
    }
    for (int level = 1; built.boxes[level - 1] > FAN; built.levels = ++level) {
        built.boxes[level] = rf_divide_up(built.boxes[level - 1], FAN);
        const side *below = built.nodes[level - 1];
        for (int64_t box = 0; box < built.boxes[level]; box++)
            for (int64_t col = 0; col < b.cols; col++, below++)
                set_box(built.nodes[level], box, b.cols, col, below->low, below->high, FAN_VECTORS);
    }
    *place = built;
}

/* ---- The list ---- */

RF_INLINE void lower_limit(workspace *work, double threshold) {
    const rf_cpu_plan *plan = work->plan;
    const double limit = rf_box_limit(plan->traits, threshold, work->cols, plan->type == RF_F64);
    work->limit = limit < work->limit ? limit : work->limit;
}

/* Given that k rows have at most this gap. */
RF_INLINE void limit_by_gap(workspace *work, double gap) {
    const rf_cpu_plan *plan = work->plan;
    lower_limit(work, rf_box_greatest_value(plan->traits, gap, work->cols, plan->type == RF_F64));
}

/* Drops the rows that are beyond the limit. Rounding both to floats keeps their order. */
static void prune(workspace *work) {
    if (work->k > MOST_SORTED && work->listed >= work->k) {
        rf_select_key(work->list, work->listed, work->k - 1);
        const double gap = (double)rf_key_value(work->list[work->k - 1]);
        limit_by_gap(work, rf_next_value(RF_F32, gap, true));
    }
    const uint64_t last = rf_key_of((float)work->limit, UINT32_MAX);
    int64_t kept = 0;
    for (const uint64_t *key = work->list; key < work->list + work->listed; key++) {
        work->list[kept] = *key;
        kept += *key <= last;
    }
    work->listed = kept;
}

/* Rounds a vector of listed rows from the leaves, since b's own would not be in the cache. */
RF_INLINE rf_rounded attempt(const workspace *work, const int64_t *places, bool doubled,
                             rf_metric_traits kind) {
    const int64_t cols = work->cols;
    const double *rows[RF_LANES];
    RF_UNROLL
    for (int lane = 0; lane < RF_LANES; lane++)
        rows[lane] = (const double *)work->tree->leaves + (places[lane] & -LEAF) * cols +
                     (places[lane] & (LEAF - 1));
    rf_pair_sums sums = {0};
    for (int64_t col = 0; col < cols; col++) {
        rf_lane y = rf_splat(0);
        RF_UNROLL
        for (int lane = 0; lane < RF_LANES; lane++)
            y[lane] = rows[lane][col * LEAF];
        rf_add_elements(&sums, rf_splat(work->query[col]), y, kind, doubled);
    }
    return rf_round_sums(work->plan, sums, (double)cols + 2, kind, doubled);
}

/* Returns function(..., kind) for a metric that has boxes. */
#define RETURN_WITH_KIND(work, function, ...)                                                      \
    RF_RETURN_WITH_OWN_TRAITS((work)->plan->metric, function, work, __VA_ARGS__)                   \
    return function(work, __VA_ARGS__, rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE))

static rf_rounded round_places(const workspace *work, const int64_t *places, bool doubled) {
    if (doubled) {
        RETURN_WITH_KIND(work, attempt, places, true);
    }
    RETURN_WITH_KIND(work, attempt, places, false);
}

static void offer_listed(workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t first = work->task->block.cols.first;
    double threshold = rf_infinity();
    for (int64_t at = 0; at < work->listed; at += RF_LANES) {
        int64_t places[RF_LANES];
        for (int lane = 0; lane < RF_LANES; lane++)
            places[lane] = rf_key_row(work->list[rf_min(at + lane, work->listed - 1)]);
        rf_rounded result = round_places(work, places, plan->type == RF_F64);
        if (plan->type == RF_F32 && rf_any(~result.settled))
            result = round_places(work, places, true);
        for (int lane = 0; lane < rf_min(RF_LANES, work->listed - at); lane++) {
            const int64_t j = first + rf_key_row(work->tree->order[places[lane]]);
            const double value =
                result.settled[lane] ? result.value[lane] : rf_refine_doubled(plan, work->i, j);
            if (value <= threshold)
                threshold =
                    plan->sink->offer(plan->sink, work->task->worker, work->i, j, value, first);
        }
    }
    work->visits += work->listed;
    work->listed = 0;
    lower_limit(work, threshold);
}

/* Lists the rows of a leaf that `lanes` has a bit for, and that are still within the limit. */
static void list_rows(workspace *work, int64_t leaf, const double *gaps, uint32_t lanes) {
    const int64_t sorted = work->k <= MOST_SORTED ? work->k : 0;
    const int64_t present = work->tree->count - leaf * LEAF;
    double *least = work->least;
    int64_t listed = work->listed;
    for (lanes &= present < LEAF ? (1U << present) - 1 : ~0U; lanes; lanes &= lanes - 1) {
        const int64_t place = leaf * LEAF + __builtin_ctz(lanes);
        const int64_t row = rf_key_row(work->tree->order[place]);
        const bool wanted =
            (row >= work->first_row) & (row != work->own_row) &
            rf_row_may_have(work->plan, work->i, work->task->block.cols.first + row);
        const double gap = gaps[place % LEAF] + (wanted ? 0 : rf_infinity());
        work->list[listed] = rf_key_of((float)gap, place);
        listed += wanted;
        for (int64_t n = sorted; n > 0; n--) {
            const double lower = gap < least[n] ? gap : least[n];
            least[n] = least[n - 1] > lower ? least[n - 1] : lower;
        }
    }
    work->listed = listed;
    if (sorted)
        limit_by_gap(work, least[sorted]);
    if (listed < work->due)
        return;
    prune(work);
    if (work->listed > work->k + work->k / 2 + SPARE / 2) /* ties, or matches */
        offer_listed(work);
    work->due = rf_min(work->listed + work->k / 2 + SPARE / 4, 2 * work->k + SPARE - LEAF);
}

/* ---- Searching ---- */

RF_INLINE uint32_t find_row_gaps(const workspace *work, int64_t leaf, rf_lane *gaps,
                                 rf_metric_traits kind) {
    const rf_lane *rows = work->tree->leaves + leaf * work->cols * LEAF_VECTORS;
    rf_lane sums[LEAF_VECTORS];
    RF_UNROLL
    for (int v = 0; v < LEAF_VECTORS; v++)
        sums[v] = rf_splat(0);
    for (const double *x = work->query; x < work->query + work->cols; x++, rows += LEAF_VECTORS)
        RF_UNROLL
    for (int v = 0; v < LEAF_VECTORS; v++)
        sums[v] = rf_box_add_points(kind, sums[v], rf_splat(*x), rows[v]);
    uint32_t lanes = 0;
    RF_UNROLL
    for (int v = 0; v < LEAF_VECTORS; v++) {
        gaps[v] = sums[v];
        lanes |= rf_mask_bits(sums[v] <= work->limit) << v * RF_LANES;
    }
    return lanes;
}

RF_INLINE uint32_t find_box_gaps(const workspace *work, const side *node, rf_lane *gaps,
                                 rf_metric_traits kind) {
    uint32_t lanes = 0;
    RF_UNROLL
    for (int v = 0; v < FAN_VECTORS; v++) {
        rf_lane sum = rf_splat(0);
        for (int64_t col = 0; col < work->cols; col++)
            sum = rf_box_add_point(kind, sum, rf_splat(work->query[col]), node[col].low[v],
                                   node[col].high[v]);
        gaps[v] = sum;
        lanes |= rf_mask_bits(sum <= work->limit) << v * RF_LANES;
    }
    return lanes;
}

/* Both give a bit for each gap that is within the limit. */
static uint32_t row_gaps(const workspace *work, int64_t leaf, rf_lane *gaps) {
    RETURN_WITH_KIND(work, find_row_gaps, leaf, gaps);
}

static uint32_t box_gaps(const workspace *work, const side *node, rf_lane *gaps) {
    RETURN_WITH_KIND(work, find_box_gaps, node, gaps);
}

/* The child with the least gap, among those that have a bit. */
RF_INLINE int nearest_child(const double *gaps, uint32_t children) {
    int best = __builtin_ctz(children);
    while (children &= children - 1) {
        const int next = __builtin_ctz(children);
        best = gaps[next] < gaps[best] ? next : best;
    }
    return best;
}

static void visit(workspace *work, int level, int64_t node) {
    rf_lane vectors[FAN_VECTORS], leaf_gaps[LEAF_VECTORS];
    const double *gaps = (const double *)vectors;
    uint32_t children = box_gaps(work, work->tree->nodes[level] + node * work->cols, vectors) &
                        ((1U << rf_min(work->tree->boxes[level] - node * FAN, FAN)) - 1);
    work->visits += FAN;
    while (children) {
        const int child = work->k ? nearest_child(gaps, children) : __builtin_ctz(children);
        const uint32_t lanes = level == 0 ? row_gaps(work, node * FAN + child, leaf_gaps) : 0;
        if (level > 0)
            visit(work, level - 1, node * FAN + child);
        else if (lanes)
            list_rows(work, node * FAN + child, (const double *)leaf_gaps, lanes);
        children &= ~(1U << child);
        RF_UNROLL
        for (int v = 0; v < FAN_VECTORS; v++)
            children &= ~(rf_mask_bits(vectors[v] > work->limit) << v * RF_LANES);
    }
}

static void search(workspace *work, int64_t i) {
    const rf_cpu_plan *plan = work->plan;
    const rf_range cols = work->task->block.cols;
    work->i = i;
    work->first_row = rf_first_column(plan, i, cols);
    work->own_row = plan->sink->keeps && plan->sink->job->self ? i - cols.first : -1;
    rf_fetch(&plan->a, i, 0, work->cols, (rf_lane *)work->query);
    work->limit = rf_infinity();
    lower_limit(work, plan->sink->threshold(plan->sink, i, cols.first));
    work->listed = 0;
    work->due = work->k > MOST_SORTED ? work->k : SPARE - LEAF;
    for (int64_t n = 1; n <= work->k && work->k <= MOST_SORTED; n++)
        work->least[n] = rf_infinity();
    visit(work, work->tree->levels - 1, 0);
    prune(work);
    offer_listed(work);
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t keeps = plan->sink ? plan->sink->keeps : 0;
    work->cols = plan->b.cols;
    work->k = keeps <= MOST_LISTED ? keeps : 0;
    work->query = rf_place(arena, rf_lanes_for(work->cols), sizeof(rf_lane));
    work->list = rf_place(arena, 2 * work->k + SPARE, sizeof(uint64_t));
    work->queries = rf_place(arena, plan->shape.height, sizeof(uint64_t));
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    enum { CELLS = 4096 /* rows of b for each cell of queries, at least */, AHEAD = 4 };
    const rf_range rows = task->block.rows;
    workspace work = {.plan = plan, .task = task, .tree = task->b};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    const int64_t cell = rf_max(rf_length(rows) * (CELLS / 16) / (work.tree->count + 1), LEAF);
    const int64_t count = rf_order_spatially(plan->context, &plan->a, rows, cell, work.queries);
    for (int64_t q = 0; q < count && !plan->sink->full; q++) {
        const int64_t before = work.visits * work.cols;
        if (q + AHEAD < count)
            rf_fetch_ahead(&plan->a, rows.first + rf_key_row(work.queries[q + AHEAD]), 0, 1);
        search(&work, rows.first + rf_key_row(work.queries[q]));
        if (rf_interrupted_between(plan->context, before, work.visits * work.cols))
            return;
    }
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    (void)plan;
    return (rf_block_shape){1 << 17, WIDEST};
}

/* A query meets the leaves around its neighbours, which grow in number with each column. */
static double query_cycles(const rf_problem *problem) {
    const double cols = (double)problem->cols, rows = (double)problem->b_rows;
    const double met = fmin((double)(problem->k + LEAF) * pow(1.65, fmin(cols, 64)), rows + LEAF);
    return 400 + 40 * log2(rows + 1) + met * (cols + 4) * 1.2 / RF_LANES;
}

static double pair_cycles(const rf_plan *plan) {
    return query_cycles(&plan->problem) / (double)plan->problem.b_rows;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double building = (20 + (double)problem->cols) * log2((double)problem->b_rows / 8 + 1);
    plan->cycles = pair_cycles(plan) + building / (double)problem->a_rows +
                   fmax(110, 6 * (double)problem->cols) * rf_result_share(problem) +
                   rf_ordering_share(problem);
    if (!rf_boxes_prune(problem->metric, problem->cols))
        return RF_ONLY_IF_FORCED;
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side which, rf_range rows) {
    rf_arena size = {0};
    tree parts;
    if (which == RF_SIDE_B)
        lay_out_tree(&size, rf_length(rows), plan->b.cols, &parts);
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_tree_engine = {
    .base = {.name = "tree",
             .goals = RF_ALL_GOALS & ~RF_GOAL_MATRIX,
             .selects = true,
             .families = RF_PLAIN_PRODUCTS | RF_OWN_TERMS,
             .boxes_only = true,
             .dense_only = true,
             .most_cols = RF_SPAN,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .least = {LEAF, LEAF},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
