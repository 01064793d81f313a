/* The dense engine: dot products in f64, in tiles held in registers.
 *
 * A task takes its block RF_SPAN columns at a time. It widens that span of b into panels, which
 * stay in the second-level cache, and each strip of a in turn, which stays in the first. A tile
 * starts from zero in each span, so a term meets at most RF_SPAN + spans additions.
 *
 * If plain sums settle too few pairs, as for f64 results or orthogonal rows, the rest of the block
 * is done again in double-double. If f64 products cancel beyond that, it is done in triple-double.
 */
#include "cpu/search/settle.h"

enum {
    /* A tile's sums, a row of a panel and one element of a strip fill the registers. */
    STRIP = RF_REGISTERS / 4,
    PANEL_LANES = RF_SUMMARY_STEP,
    PANEL = PANEL_LANES * RF_LANES,
    STRIP_STRIDE = RF_SPAN_LANES + RF_CACHE_LINE / RF_VECTOR_BYTES,
    /* Refining one pair in this many costs as much as sums of one more word for all. */
    PAIRS_PER_REFINE = 16
};

/* A doubled sum starts from LIFT |a| |b|, and no partial sum moves it by more than |a| |b|. So any
 * two of its values are within a factor of 2, their difference is exact, and one FMA recovers what
 * an addition lost: less than u LIFTED_ERROR |a| |b|. That takes 4 steps where TwoSum takes 10. */
#define LIFT 4.0
#define LIFTED_ERROR 6.0

/* A tripled sum adds the rounded product p to such a high word, which takes some d of it. The rest
 * x y - d is at most u LIFTED_ERROR |a| |b|, so over all n columns these add up to at most
 * M = n u LIFTED_ERROR |a| |b|. Each is rounded and added to a middle word that starts from LIFT M,
 * and takes some m of it. The low word gets t = (p - d - m) + (x y - p), where |t| <= 7 u M.
 *
 * p - d and x y - p are exact. The middle word's last place g is between 3 u M and 10 u M. If p's
 * is no finer, p - d - m is a multiple of g below 2^53 g, and exact. Otherwise |x y - p| < g / 2,
 * so it is below 12 u M. Hence the low word is a plain sum of terms of that size, 2 additions
 * deeper.
 */
#define TRIPLED_ERROR 12.0

/* The words in a sum. */
enum { PLAIN = 1, DOUBLED, TRIPLED };

typedef struct workspace {
    rf_settler settler;
    rf_lane *strip, *panels;
    rf_lane *hi, *lo, *last; /* the block's sums, `stride` vectors to a row */
    int64_t stride;
    int64_t tripled, cancelled; /* sums; and those of them that two words might not have settled */
} workspace;

/* A distance cancels with the rows' sums of squares, and the variants of a cosine with their norms,
 * which have two words. */
RF_INLINE int most_words(const rf_cpu_plan *plan) {
    return plan->type == RF_F64 && plan->traits.term == RF_TERM_PRODUCT &&
                   !rf_needs_moments(plan->metric)
               ? TRIPLED
               : DOUBLED;
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t height = rf_round_up(plan->shape.height, STRIP);
    const int64_t span = rf_round_up(rf_min(plan->b.cols, RF_SPAN), RF_LANES);
    work->stride = rf_summary_groups(plan->shape.width);
    rf_lay_out_settler(arena, plan->shape.width, &work->settler);
    work->strip = rf_place(arena, (int64_t)STRIP * STRIP_STRIDE, sizeof(rf_lane));
    work->panels = rf_place(arena, span * work->stride, sizeof(rf_lane));
    work->hi = rf_place(arena, height * work->stride, sizeof(rf_lane));
    work->lo = rf_place(arena, height * work->stride, sizeof(rf_lane));
    work->last =
        rf_place(arena, most_words(plan) == TRIPLED ? height * work->stride : 0, sizeof(rf_lane));
}

/* ---- Widening ---- */

/* Fills `count` rows of the strip with `span` of the first of `rows`, or zeros past their end. */
static void fetch_strip(const rf_settler *settler, rf_side side, rf_range rows, int count,
                        rf_range span, rf_lane *strip) {
    const rf_cpu_plan *plan = settler->plan;
    const rf_matrix *x = rf_side_of(plan, side);
    const rf_row_summary *groups = side == RF_SIDE_A ? settler->a.groups : settler->b.groups;
    const int64_t top =
        side == RF_SIDE_A ? settler->task->block.rows.first : settler->task->block.cols.first;
    const int64_t lanes = rf_lanes_for(rf_length(span));
    const double *origin = plan->centring.origin;
    for (int64_t row = rows.first; row < rows.first + count; row++, strip += STRIP_STRIDE) {
        if (row >= rows.end) {
            memset(strip, 0, (size_t)lanes * sizeof *strip);
            continue;
        }
        rf_fetch(x, row, span.first, rf_length(span), strip);
        if (plan->traits.less_means)
            rf_shift_span(strip, rf_length(span),
                          groups[(row - top) / RF_LANES].shift[(row - top) % RF_LANES]);
        for (int64_t v = 0; origin && v < lanes; v++)
            strip[v] -= ((const rf_lane *)(origin + span.first))[v];
    }
}

/* Panel p holds, for each column of the span in turn, that element of PANEL rows. */
static void fetch_panels(const workspace *work, rf_range groups, rf_range span) {
    const rf_range cols = work->settler.task->block.cols;
    const int64_t lanes = rf_lanes_for(rf_length(span));
    for (int64_t g = groups.first; g < groups.end; g++) {
        const rf_range rows = {cols.first + g * RF_LANES, cols.end};
        fetch_strip(&work->settler, RF_SIDE_B, rows, RF_LANES, span, work->strip);
        rf_lane *panel = work->panels + (g - g % PANEL_LANES) * lanes * RF_LANES + g % PANEL_LANES;
        for (int64_t v = 0; v < lanes; v++) {
            rf_lane square[RF_LANES];
            for (int64_t r = 0; r < RF_LANES; r++)
                square[r] = work->strip[r * STRIP_STRIDE + v];
            rf_transpose_square(RF_F64, square);
            for (int64_t k = 0; k < RF_LANES; k++)
                panel[(v * RF_LANES + k) * PANEL_LANES] = square[k];
        }
    }
}

/* ---- Tiles ---- */

/* Prefetches a span of a row that will soon be packed. The tile's loop asks for one element at each
 * step, since a burst of requests would stall. */
typedef struct prefetcher {
    uintptr_t address, step;
} prefetcher;

RF_INLINE prefetcher prefetcher_for(const rf_matrix *x, rf_range rows, int64_t r, int64_t col) {
    if (rf_is_sparse(x) || x->col_stride != 1 || r >= rf_length(rows) || col >= x->cols)
        return (prefetcher){(uintptr_t)x, 0};
    return (prefetcher){(uintptr_t)rf_element_address(x, rows.first + r, col),
                        (uintptr_t)rf_type_size(x->type)};
}

RF_INLINE void prefetch_next(prefetcher *next) {
    __builtin_prefetch((const void *)next->address, 0, 2);
    next->address += next->step;
}

typedef struct tile {
    const double *strip;
    const rf_lane *panel;
    int64_t length;
    rf_lane *hi, *lo, *last;
    int64_t stride;
    prefetcher for_a, for_b;
} tile;

#define EACH_SUM(rows)                                                                             \
    RF_UNROLL for (int64_t r = 0; r < (rows); r++)                                                 \
        RF_UNROLL for (int64_t v = 0; v < PANEL_LANES; v++)

static __attribute__((noinline)) void add_plain(const tile *at) {
    rf_lane sums[STRIP][PANEL_LANES];
    EACH_SUM(STRIP) {
        sums[r][v] = rf_splat(0);
        __builtin_prefetch(&at->hi[r * at->stride + v], 1);
    }
    const rf_lane *y = at->panel;
    prefetcher for_a = at->for_a, for_b = at->for_b;
    for (const double *x = at->strip; x < at->strip + at->length; x++, y += PANEL_LANES) {
        prefetch_next(&for_a);
        prefetch_next(&for_b);
        EACH_SUM(STRIP) {
            sums[r][v] =
                rf_multiply_add(rf_splat(x[r * STRIP_STRIDE * RF_LANES]), y[v], sums[r][v]);
        }
    }
    rf_lane *hi = at->hi;
    const int64_t stride = at->stride;
    EACH_SUM(STRIP) {
        hi[r * stride + v] += sums[r][v];
    }
}

/* Half a strip, with the norms of its rows and the summaries of the panel's. The high words are
 * multiples of the lift's last place and stay below it, so they add up exactly over the spans. */
static __attribute__((noinline)) void add_doubled(const tile *at, const double *norms,
                                                  const rf_row_summary *others) {
    rf_lane hi[STRIP / 2][PANEL_LANES], lo[STRIP / 2][PANEL_LANES];
    EACH_SUM(STRIP / 2) {
        hi[r][v] = others[v].norm * norms[r] * LIFT;
        lo[r][v] = rf_splat(0);
    }
    const rf_lane *y = at->panel;
    for (const double *x = at->strip; x < at->strip + at->length; x++, y += PANEL_LANES)
        EACH_SUM(STRIP / 2) {
            const rf_lane element = rf_splat(x[r * STRIP_STRIDE * RF_LANES]);
            const rf_lane next = rf_fma(element, y[v], hi[r][v]);
            lo[r][v] += rf_fma(element, y[v], hi[r][v] - next);
            hi[r][v] = next;
        }
    EACH_SUM(STRIP / 2) {
        at->hi[r * at->stride + v] += hi[r][v] - others[v].norm * norms[r] * LIFT;
        at->lo[r * at->stride + v] += lo[r][v];
    }
}

/* M, for a row's norm and a vector of others. */
RF_INLINE rf_lane middle_size(double norm, rf_lane others, int64_t cols) {
    return others * norm * ((double)cols * LIFTED_ERROR * RF_UNIT);
}

/* One row of a strip, likewise. Multiplying by `one` changes nothing, but gives some additions to
 * the multipliers, which on many processors would otherwise wait for the adders. */
static __attribute__((noinline)) void add_tripled(const tile *at, double norm,
                                                  const rf_row_summary *others, int64_t cols) {
    static const volatile double ONE = 1;
    const rf_lane one = rf_splat(ONE);
    rf_lane hi[PANEL_LANES], middle[PANEL_LANES], lo[PANEL_LANES];
    EACH_SUM(1) {
        hi[v] = others[v].norm * norm * LIFT;
        middle[v] = middle_size(norm, others[v].norm, cols) * LIFT;
        lo[v] = rf_splat(0);
    }
    const rf_lane *y = at->panel;
    for (const double *x = at->strip; x < at->strip + at->length; x++, y += PANEL_LANES)
        EACH_SUM(1) {
            const rf_ball product = rf_two_product(rf_splat(*x), y[v]);
            const rf_lane next = hi[v] + product.hi, rest = product.hi - (next - hi[v]);
            const rf_lane moved = middle[v] + rf_multiply_add(rest, one, product.lo);
            lo[v] = rf_multiply_add(rf_multiply_add(rest - (moved - middle[v]), one, product.lo),
                                    one, lo[v]);
            hi[v] = next;
            middle[v] = moved;
        }
    EACH_SUM(1) {
        at->hi[v] += hi[v] - others[v].norm * norm * LIFT;
        at->lo[v] += middle[v] - middle_size(norm, others[v].norm, cols) * LIFT;
        at->last[v] += lo[v];
    }
}

/* Turns the current row's three words into two and a radius. Without negative elements no word
 * takes anything back, so if all are 0, every term was. */
static void close_tripled(workspace *work, int64_t place, rf_range groups, double depth) {
    const rf_row_summary *a = &work->settler.summary;
    const int64_t cols = work->settler.plan->b.cols;
    rf_lane *hi = work->hi + place, *lo = work->lo + place, *last = work->last + place;
    for (int64_t g = groups.first; g < groups.end; g++) {
        const rf_row_summary *b = &work->settler.b.groups[g];
        const rf_lane_mask empty =
            (a->least + b->least == 0.0) & (hi[g] == 0.0) & (lo[g] == 0.0) & (last[g] == 0.0);
        const rf_lane sizes = middle_size(a->norm[0], b->norm, cols) *
                              ((double)cols * TRIPLED_ERROR * RF_UNIT * RF_OUTWARD);
        const rf_lane radius =
            rf_dot_radius(rf_only_if(empty == 0, sizes), a->grain * b->grain, depth + 2, false);
        const rf_ball sum =
            rf_ball_add(rf_two_sum(hi[g], lo[g]), rf_ball_of(last[g], rf_splat(0), radius), true);
        hi[g] = sum.hi;
        lo[g] = sum.lo;
        last[g] = sum.radius;
        work->tripled += RF_LANES;
        work->cancelled +=
            __builtin_popcount(rf_mask_bits(rf_abs(sum.hi) < a->norm * b->norm * 0x1p-24));
    }
}

/* The groups of columns, in whole panels, that row i and those below it meet. */
static rf_range groups_from(const workspace *work, int64_t i) {
    const rf_range cols = work->settler.task->block.cols;
    return (rf_range){rf_first_column(work->settler.plan, i, cols) / PANEL * PANEL_LANES,
                      rf_summary_groups(rf_length(cols))};
}

/* Adds a span's products to the strip of `rows` that starts `down` rows into the sums. */
static void add_strip(const workspace *work, rf_range rows, int64_t down, rf_range span,
                      int words) {
    const rf_settler *settler = &work->settler;
    fetch_strip(settler, RF_SIDE_A, rows, STRIP, span, work->strip);
    double norms[STRIP] = {0};
    for (int64_t r = 0; words > PLAIN && r < rf_min(STRIP, rf_length(rows)); r++) {
        const int64_t place = rows.first + r - settler->task->block.rows.first;
        norms[r] = settler->a.groups[place / RF_LANES].norm[place % RF_LANES];
    }
    /* Each tile prefetches a row of the next strip of a, and a row of the next span of b. */
    const rf_range groups = groups_from(work, rows.first), cols = settler->task->block.cols;
    const int64_t later = (rf_length(rows) - 1) / STRIP * (groups.end / PANEL_LANES);
    for (int64_t g = groups.first, p = 0; g < groups.end; g += PANEL_LANES, p++)
        for (int64_t r = 0; r < rf_min(STRIP, rf_length(rows));
             r += words == TRIPLED ? 1 : STRIP / words) {
            const int64_t place = (down + r) * work->stride + g;
            const tile at = {(const double *)(work->strip + r * STRIP_STRIDE),
                             work->panels + g * rf_round_up(rf_length(span), RF_LANES),
                             rf_length(span),
                             work->hi + place,
                             work->lo + place,
                             words == TRIPLED ? work->last + place : NULL,
                             work->stride,
                             prefetcher_for(&settler->plan->a, rows, STRIP + p, span.first),
                             prefetcher_for(&settler->plan->b, cols, later + p, span.end)};
            if (words == TRIPLED)
                add_tripled(&at, norms[r], settler->b.groups + g, settler->plan->b.cols);
            else if (words == DOUBLED)
                add_doubled(&at, norms + r, settler->b.groups + g);
            else
                add_plain(&at);
        }
}

static void multiply(const workspace *work, rf_range rows, int words) {
    const int64_t cols = work->settler.plan->b.cols;
    const int64_t sums = rf_round_up(rf_length(rows), STRIP) * work->stride;
    memset(work->hi, 0, (size_t)sums * sizeof(rf_lane));
    if (words >= DOUBLED)
        memset(work->lo, 0, (size_t)sums * sizeof(rf_lane));
    if (words == TRIPLED)
        memset(work->last, 0, (size_t)sums * sizeof(rf_lane));
    for (int64_t col = 0; col < cols; col += RF_SPAN) {
        const rf_range span = {col, rf_min(col + RF_SPAN, cols)};
        if (rf_interrupted_between(work->settler.plan->context, col * STRIP, span.end * STRIP))
            return;
        fetch_panels(work, groups_from(work, rows.first), span);
        for (int64_t i = rows.first; i < rows.end; i += STRIP)
            add_strip(work, (rf_range){i, rows.end}, i - rows.first, span, words);
    }
}

/* Settles rows until the sums prove too weak, which adds to `words`. Gives the next row. */
static int64_t settle_rows(workspace *work, rf_range rows, int *words) {
    rf_settler *settler = &work->settler;
    const rf_pair_block block = settler->task->block;
    const int64_t cols = settler->plan->b.cols, width = rf_length(block.cols);
    const double depth = (double)(rf_min(cols, RF_SPAN) + rf_divide_up(cols, RF_SPAN));
    for (int64_t i = rows.first; i < rows.end; i++) {
        const int64_t place = (i - rows.first) * work->stride;
        const rf_dots dots = {work->hi + place, *words > PLAIN ? work->lo + place : NULL, depth,
                              LIFTED_ERROR * (double)cols / depth,
                              *words == TRIPLED ? work->last + place : NULL};
        rf_settle_row(settler, i);
        const rf_range groups = {settler->first_column / RF_LANES, rf_lanes_for(width)};
        if (*words == TRIPLED)
            close_tripled(work, place, groups, depth);
        rf_settle(settler, &dots, groups, INT64_MAX);
        /* A row may meet itself, which no sum settles. */
        const int64_t done = i + 1 - block.rows.first;
        if (*words < most_words(settler->plan) &&
            settler->refined > done + (done + 2) * width / PAIRS_PER_REFINE) {
            ++*words;
            settler->refined = 0;
            return i + 1;
        }
    }
    return rows.end;
}

/* Plain sums round an f64 result only if they are exact, and the block's first pair stands for all.
 */
static bool may_stay_plain(const rf_settler *settler) {
    const rf_cpu_plan *plan = settler->plan;
    const rf_row_summary *a = settler->a.groups, *b = settler->b.groups;
    const bool keeps_many =
        plan->every_value || rf_result_share(&plan->chosen.problem) * PAIRS_PER_REFINE > 2;
    return plan->type != RF_F64 || !keeps_many ||
           !(a->norm[0] * b->norm[0] >= a->grain[0] * b->grain[0] * 0x1p53);
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    workspace work;
    work.tripled = work.cancelled = 0;
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan);
    rf_settle_block(&work.settler, plan, task);
    rf_range rows = task->block.rows;
    if (plan->triangle)
        rows.end = rf_min(rows.end, task->block.cols.end - plan->gap);

    /* If recent blocks needed doubled sums, try plain ones on a single strip first. A trial of
     * doubled ones would leave too much to the exact layer, so tripled ones count what cancels. */
    const int expected = task->hints->words;
    int words = expected == DOUBLED && may_stay_plain(&work.settler) ? PLAIN : expected;
    for (bool trial = words<expected; rf_length(rows)> 0; trial = false) {
        const rf_range part = {rows.first, trial ? rf_min(rows.first + STRIP, rows.end) : rows.end};
        multiply(&work, part, words);
        rows.first = settle_rows(&work, part, &words);
    }
    if (words == TRIPLED && work.cancelled * PAIRS_PER_REFINE < work.tripled)
        words = DOUBLED;
    if (expected != words)
        task->hints->words = words;
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    /* Long rows are widened once for each block that they are in, so their blocks are large. Short
     * ones leave their sums in the cache for settling. */
    return (rf_block_shape){plan->b.cols > RF_SPAN ? 480 : 192, 288};
}

static double pair_cycles(const rf_plan *plan) {
    return 4 + (double)plan->problem.cols / RF_LANES;
}

/* In a search, it rounds each vector with a pair that may displace a neighbour. */
static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double cols = (double)problem->cols, rows = (double)problem->b_rows,
                 k = (double)problem->k;
    const double offered = rf_result_share(problem) * (k ? 1 + log(rows / k) : 1);
    /* Doubled sums of long rows run nearer to the processor's limit. */
    const bool streams = cols > RF_SPAN && rf_words_factor(problem) > 1;
    const double products = pair_cycles(plan) * (1 + PANEL / 2.0 / rows) * (streams ? 0.75 : 1);
    plan->cycles = problem->goal == RF_GOAL_MATRIX
                       ? rf_matrix_cycles(problem, products)
                       : products * rf_words_factor(problem) / (rf_meets_itself(problem) ? 2 : 1) +
                             80 * offered +
                             fmin(RF_LANES * offered, 1) * rf_rounding_cycles(problem) +
                             rf_ordering_share(problem);
    plan->cycles += (rf_squares_differences(problem->metric) ? 2 * rf_centring_share(plan) : 0) +
                    rf_packing_share(plan, 200 + 24 * cols / RF_LANES);
    return rf_uses_prepared(plan) ? RF_OVER_ALL : RF_IF_FASTER;
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan);
    return size.bytes;
}

const rf_cpu_engine rf_tiles_engine = {
    .base = {.name = "tiles",
             .goals = RF_ALL_GOALS,
             .selects = true,
             .pair_cycles = pair_cycles,
             .bid = bid},
    .mirrors = rf_mirrors_if_few_are_kept,
    .least = {STRIP, PANEL},
    .short_side = 64,
    .best_shape = best_shape,

    .centring = rf_find_origin,
    .piece_bytes = rf_summaries_bytes,
    .scratch_bytes = scratch_bytes,
    .pack = rf_pack_summaries,
    .compare = compare,
};
