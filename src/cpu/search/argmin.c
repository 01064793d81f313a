/* The search engine for the one nearest of a few rows, for many queries, as in k-means.
 *
 * Each lane holds a query, so nothing is done for one query at a time until its winner is refined.
 * f32 dot products bound each pair as exact/plain_sums.h proves, and a lane keeps its two best
 * strips of bounds. If the runner-up cannot reach the winner's value, that is the answer. Otherwise
 * the plain engine takes the query, and if that is common, the rest of the task. */
#include "cpu/search/kernels.h"
#include "exact/plain_sums.h"

enum {
    /* A tile's sums, a column of the queries and an element of b fill 16 registers. */
    STRIP = 6,
    VECTORS = 2,
    GROUP = VECTORS * RF_FLOAT_LANES,
    MOST_COLS = 512,
    PIECE_BYTES = 384 << 10,
    QUERIES_PER_MISS = 16 /* one query alone takes the plain engine as long as this many here */
};

/* A piece of b starts with this. Its last strip is filled with rows whose bounds are NaN. */
typedef struct piece {
    bool usable; /* the engine suits the problem, and the rows are in range */
    float *keys;
    float *rows; /* each strip holds, for every column in turn, that element of its rows */
} piece;

/* Of the strips' best bounds. Those leave out what depends only on the query, which keeps their
 * order. */
typedef struct best_two {
    rf_floats best[VECTORS], second[VECTORS];
    rf_floats first_row[VECTORS]; /* of the best strip */
} best_two;

typedef struct workspace {
    const rf_cpu_plan *plan;
    const rf_task *task;
    piece b;
    double slack;
    float *buffers;    /* for queries that have to be converted */
    rf_floats *panel;  /* VECTORS for each column */
    rf_floats *uppers; /* VECTORS for each row of b */
    rf_floats keys[VECTORS];
    void *for_plain; /* its scratch */
} workspace;

RF_INLINE int64_t padded_cols(const rf_cpu_plan *plan) {
    return rf_round_up(plan->b.cols, RF_FLOAT_LANES);
}

RF_INLINE double slack_for(const rf_problem *problem) {
    return rf_plain_slack(RF_F32, problem->cols + (problem->floats_hold ? 0 : RF_NARROWING_DEPTH));
}

RF_INLINE double slack_of(const rf_cpu_plan *plan) {
    return slack_for(&plan->chosen.problem);
}

static bool suits(const rf_problem *problem) {
    return (problem->floats_hold || rf_can_narrow(problem)) && !problem->self;
}

/* ---- Reading rows ---- */

static piece lay_out_piece(rf_arena *arena, const rf_cpu_plan *plan, int64_t rows) {
    piece b = {.usable = suits(&plan->chosen.problem)};
    rf_place(arena, 1, sizeof b);
    b.keys = rf_place(arena, rf_round_up(rows, STRIP), sizeof(float));
    b.rows = rf_place(arena, rf_round_up(rows, STRIP) * plan->b.cols, sizeof(float));
    return b;
}

__attribute__((nonnull)) static void pack(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *memory, void *scratch) {
    if (side == RF_SIDE_A)
        return;
    const int64_t count = rf_length(rows), cols = plan->b.cols;
    piece b = lay_out_piece(&(rf_arena){memory, 0}, plan, count);
    float *row = scratch;
    memset(b.rows + (count - 1) / STRIP * STRIP * cols, 0, (size_t)(STRIP * cols) * sizeof(float));
    for (int64_t r = 0; r < count && b.usable; r++) {
        rf_fetch_floats(&plan->b, rows.first + r, 0, cols, row);
        for (int64_t k = 0; k < cols; k++)
            b.rows[(r - r % STRIP) * cols + k * STRIP + r % STRIP] = row[k];
        rf_lane squares = rf_splat(0);
        for (int64_t k = 0; k < cols; k += RF_LANES) {
            const rf_lane x = rf_load_lane_part(row, RF_F32, k, rf_min(RF_LANES, cols - k));
            squares += x * x;
        }
        b.keys[r] = (float)rf_plain_key(plan->traits, rf_lane_total(squares), slack_of(plan))[0];
        b.usable = !rf_is_nan((double)b.keys[r]);
    }
    for (int64_t r = count; r % STRIP; r++)
        b.keys[r] = (float)rf_nan();
    *(piece *)memory = b;
}

#define EACH_LANE RF_UNROLL for (int64_t r = 0; r < RF_FLOAT_LANES; r++)

/* Fills vector v of the panel and its keys. The last of `rows` stands in for any beyond them. */
static void transpose_queries(workspace *work, rf_range rows, int v) {
    const rf_cpu_plan *plan = work->plan;
    const rf_matrix *a = &plan->a;
    const int64_t cols = a->cols;
    const float *from[RF_FLOAT_LANES];
    for (int64_t r = 0; r < RF_FLOAT_LANES; r++) {
        const int64_t i = rf_min(rows.first + r, rows.end - 1);
        float *buffer = work->buffers + r * padded_cols(plan);
        const bool in_place = a->type == RF_F32 && a->col_stride == 1;
        from[r] = in_place ? (const float *)a->data + i * a->row_stride : buffer;
        if (!in_place)
            rf_fetch_floats(a, i, 0, cols, buffer);
    }
    rf_floats squares = {0};
    for (int64_t k = 0; k < cols; k += RF_FLOAT_LANES) {
        rf_lane square[RF_FLOAT_LANES];
        if (k + RF_FLOAT_LANES <= cols)
            EACH_LANE square[r] = rf_load_vector(from[r] + k);
        else
            EACH_LANE square[r] = rf_load_bytes(from[r] + k, (cols - k) * (int64_t)sizeof(float));
        rf_transpose_square(RF_F32, square);
        rf_floats part = {0};
        EACH_LANE {
            const rf_floats x = work->panel[(k + r) * VECTORS + v] = (rf_floats)square[r];
            part = rf_multiply_add_floats(x, x, part);
        }
        squares += part;
    }
    const rf_lane low = rf_plain_key(plan->traits, rf_widen(rf_half_of(squares, 0)), work->slack);
    const rf_lane high = rf_plain_key(plan->traits, rf_widen(rf_half_of(squares, 1)), work->slack);
    work->keys[v] = (rf_floats)rf_join(rf_to_floats(low), rf_to_floats(high));
}

/* ---- A group of queries ---- */

#define EACH_VECTOR RF_UNROLL for (int v = 0; v < VECTORS; v++)
#define EACH_ROW RF_UNROLL for (int r = 0; r < STRIP; r++)

RF_INLINE void update(best_two *found, int v, rf_floats upper, float row) {
    const rf_float_mask better = upper > found->best[v];
    found->first_row[v] = rf_larger_floats(
        (rf_floats)(better & (rf_float_mask)rf_splat_floats(row)), found->first_row[v]);
    found->second[v] = rf_larger_floats(rf_smaller_floats(upper, found->best[v]), found->second[v]);
    found->best[v] = rf_larger_floats(upper, found->best[v]);
}

RF_INLINE void find_best_two(const workspace *work, best_two *found, rf_metric_traits kind) {
    const int64_t cols = work->plan->b.cols, count = rf_length(work->task->block.cols);
    const float slack = (float)work->slack, *keys = work->b.keys;
    rf_floats *restrict uppers = work->uppers;
    for (int64_t j = 0; j < count; j += STRIP) {
        rf_floats sums[STRIP][VECTORS];
        EACH_ROW EACH_VECTOR sums[r][v] = rf_splat_floats(0);
        const rf_floats *x = work->panel;
        const float *y = work->b.rows + j * cols;
        do {
            EACH_ROW EACH_VECTOR sums[r][v] =
                rf_multiply_add_floats(rf_splat_floats(y[r]), x[v], sums[r][v]);
            x += VECTORS;
            y += STRIP;
        } while (x < work->panel + cols * VECTORS);
        EACH_VECTOR {
            rf_floats most = rf_splat_floats((float)-rf_infinity());
            EACH_ROW {
                const rf_floats key = rf_splat_floats(keys[j + r]), dot = sums[r][v];
                const rf_floats upper = uppers[(j + r) * VECTORS + v] =
                    kind.term != RF_TERM_PRODUCT
                        ? rf_multiply_add_floats(dot, rf_splat_floats(2), key)
                    : kind.last_step == RF_STEP_NORMALISE
                        ? dot * key
                        : rf_multiply_add_floats(work->keys[v] * slack, key, dot);
                most = rf_larger_floats(upper, most);
            }
            update(found, v, most, (float)j);
        }
    }
}

static __attribute__((noinline)) void bound_group(const workspace *work, best_two *restrict found) {
    EACH_VECTOR {
        found->best[v] = found->second[v] = rf_splat_floats((float)-rf_infinity());
        found->first_row[v] = rf_splat_floats(0);
    }
    RF_WITH_SUMS_OF(work->plan->traits, find_best_two, work, found);
}

/* Gives the row with a query's best bound, and the whole bound of the runner-up. That is NaN if the
 * query is out of range. */
RF_INLINE int64_t find_winner(const workspace *work, const best_two *found, int64_t q,
                              float *runner_up) {
    const rf_metric_traits metric = work->plan->traits;
    const int64_t first = (int64_t)((const float *)found->first_row)[q];
    const float *uppers = (const float *)work->uppers + first * GROUP + q;
    const float best = ((const float *)found->best)[q], key = ((const float *)work->keys)[q];
    unsigned equal = 0;
    EACH_ROW equal |= (unsigned)(uppers[(int64_t)r * GROUP] >= best) << r;
    const int winner = equal ? __builtin_ctz(equal) : 0;
    float second = ((const float *)found->second)[q];
    RF_UNROLL
    for (int r = 0; r < STRIP - 1; r++) {
        const float other = uppers[(int64_t)(r + (r >= winner)) * GROUP];
        second = other > second ? other : second;
    }
    *runner_up = metric.term != RF_TERM_PRODUCT          ? second + key
                 : metric.last_step == RF_STEP_NORMALISE ? second * key + (float)work->slack
                                                         : second + key * 0;
    return first + winner;
}

static void hand_to_plain(const workspace *work, rf_range rows) {
    rf_cpu_plan plan = *work->plan;
    rf_task task = *work->task;
    plan.shape.height = rf_length(rows);
    task.scratch = work->for_plain;
    rf_hand_over(&rf_plain_engine, &plan, &task, rows);
}

/* Gives how many queries it could not settle. */
static int64_t run_group(workspace *work, rf_range rows) {
    const rf_cpu_plan *plan = work->plan;
    const int64_t count = rf_min(rf_length(rows), GROUP), first = work->task->block.cols.first;
    best_two found;
    EACH_VECTOR transpose_queries(
        work, (rf_range){rows.first + (int64_t)v * RF_FLOAT_LANES, rows.end}, v);
    for (int64_t q = GROUP; q < rf_min(rf_length(rows), GROUP + GROUP); q++)
        rf_fetch_ahead(&plan->a, rows.first + q, 0, plan->a.cols);
    bound_group(work, &found);

    rf_pair pairs[GROUP];
    double values[GROUP];
    float runners_up[GROUP];
    for (int64_t q = 0; q < count; q++)
        pairs[q] = (rf_pair){rows.first + q, first + find_winner(work, &found, q, &runners_up[q])};
    rf_refine_pairs(plan, pairs, count, values);
    int64_t missed = 0;
    for (int64_t q = 0; q < count; q++) {
        const float needed = rf_plain_min_score(plan->traits, plan->type, values[q], work->slack);
        if (runners_up[q] < needed) {
            plan->sink->offer(plan->sink, work->task->worker, pairs[q].i, pairs[q].j, values[q], 0);
        } else {
            hand_to_plain(work, (rf_range){pairs[q].i, pairs[q].i + 1});
            missed++;
        }
    }
    return missed;
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    work->buffers = rf_place(arena, RF_FLOAT_LANES * padded_cols(plan), sizeof(float));
    work->panel = rf_place(arena, VECTORS * padded_cols(plan), sizeof(rf_floats));
    work->uppers =
        rf_place(arena, VECTORS * rf_round_up(plan->shape.width, STRIP), sizeof(rf_floats));
    work->for_plain = rf_place(arena, rf_hand_over_bytes(&rf_plain_engine, plan), 1);
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    workspace work = {.plan = plan, .task = task, .slack = slack_of(plan)};
    work.b = *(const piece *)task->b;
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    rf_range rest = task->block.rows;
    for (int64_t missed = 0; rf_length(rest) > 0 && work.b.usable && !plan->context->cancelling &&
                             missed <= 2 + (rest.first - task->block.rows.first) / QUERIES_PER_MISS;
         rest.first += GROUP)
        missed += run_group(&work, rest);
    if (rf_length(rest) > 0)
        hand_to_plain(&work, rest);
}

/* ---- The engine ---- */

static int64_t best_width(int64_t cols) {
    return rf_min(PIECE_BYTES / (cols * (int64_t)sizeof(float)), 2048) / STRIP * STRIP;
}

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    return (rf_block_shape){4096, best_width(plan->b.cols)};
}

/* Each piece has its own winner. */
static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double cols = (double)problem->cols;
    const double width = (double)rf_min(problem->b_rows, best_width(problem->cols));
    return (cols * (RF_HAS_FMA ? 0.5 : 1) + 3) / RF_FLOAT_LANES * (1 + STRIP / 2.0 / width) +
           (rf_refining_cycles(problem) + 20 + 3 * cols / RF_FLOAT_LANES) / width;
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double queries = (double)problem->a_rows;
    plan->cycles = pair_cycles(plan) * (1 + GROUP / queries) +
                   (50 + (double)problem->cols) / queries +
                   (40 + 5000 / queries) / (double)problem->b_rows +
                   (rf_refining_share(problem, rf_plain_margin(problem, slack_for(problem))) -
                    rf_refining_share(problem, 0));
    return suits(problem) ? RF_IF_FASTER : RF_ONLY_IF_FORCED;
}

static int64_t piece_bytes(const rf_cpu_plan *plan, rf_side side, rf_range rows) {
    rf_arena size = {0};
    if (side == RF_SIDE_B)
        lay_out_piece(&size, plan, rf_length(rows));
    return size.bytes;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_argmin_engine = {
    .base = {.name = "argmin",
             .goals = RF_GOAL_NEAREST,
             .families = RF_PLAIN_PRODUCTS | RF_COMPLEMENTS,
             .dense_only = true,
             .most_cols = MOST_COLS,
             .most_k = 1,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .least = {GROUP, STRIP},
    .best_shape = best_shape,
    .piece_bytes = piece_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = pack,
    .compare = compare,
};
