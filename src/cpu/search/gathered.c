/* Every metric here follows from a pair's dot product and its rows' sums of squares, which are
 * added up once for each distinct row. The batch is taken a span of columns at a time, and in the
 * order of one side's rows, so each row comes from memory once. A vector's worth of pairs are added
 * up together. One that does not round, as when a distance cancels, is refined alone.
 *
 * The sums are those of lifted.h, but need no first pass: by Cauchy-Schwarz, the sizes of a span's
 * terms add up to at most the product s of its two norms. Those are off by less than 2^-40, for
 * which the range from 2.9 s to 5.1 s has room. A floor under their squares covers any underflow.
 * All lanes of a pair start from the same 4 s. So what their high words have gained are multiples
 * of the last place of 2.9 s, whose sizes add up to about s at most, and their total is exact. */
#include "cpu/search/gathered.h"

#include "cpu/search/lifted.h"

enum {
    SPAN = 1024,    /* the most columns that are added up at a time */
    FEW_ROWS = 32,  /* whose spans stay in the second-level cache. More take half a span */
    MERGE_DEPTH = 3 /* of a pair's lanes */
};

#define SQUARES_FLOOR 0x1p-900

/* The numbers of a pair's two rows, and its place in the batch. */
typedef struct numbered {
    uint16_t x, y, place;
} numbered;

typedef struct workspace {
    const rf_cpu_plan *plan;
    int64_t count, rows; /* pairs, and distinct rows */
    int64_t span;
    uint16_t *table; /* a hash table of the rows' numbers, plus 1 */
    int64_t slots;
    const double **starts; /* of the rows */
    numbered *given, *pairs;
    rf_lane *norms;          /* of the rows' current spans */
    rf_ball *squares, *dots; /* with a row, or a pair, in each lane */
} workspace;

static void lay_out(workspace *work, rf_arena *arena, int64_t count) {
    const int64_t room = rf_round_up(count, RF_LANES);
    work->slots = (int64_t)4 << (64 - rf_leading_zeros((uint64_t)room - 1));
    work->table = rf_place(arena, work->slots, sizeof(uint16_t));
    work->starts = rf_place(arena, 2 * room, sizeof(double *));
    work->given = rf_place(arena, room, sizeof(numbered));
    work->pairs = rf_place(arena, room, sizeof(numbered));
    work->norms = rf_place(arena, 2 * room, sizeof(double));
    work->squares = rf_place(arena, 2 * room / RF_LANES, sizeof(rf_ball));
    work->dots = rf_place(arena, room / RF_LANES, sizeof(rf_ball));
}

/* ---- Finding the distinct rows ---- */

RF_INLINE uint16_t number_of(workspace *work, const rf_matrix *x, int64_t row) {
    const double *start = (const double *)x->data + row * x->row_stride;
    for (uint64_t hash = (uintptr_t)start * 0x9e3779b97f4a7c15U >> 40;; hash++) {
        uint16_t *slot = &work->table[hash & (uint64_t)(work->slots - 1)];
        if (*slot == 0) {
            work->starts[work->rows++] = start;
            *slot = (uint16_t)work->rows;
        }
        if (work->starts[*slot - 1] == start)
            return *slot - 1;
    }
}

/* Those of one side come first, and stay in the cache while the other's pass. Every metric here is
 * symmetric, so that is b if it has fewer rows than the batch has queries. */
static void number_rows(workspace *work, const rf_pair *pairs) {
    const rf_matrix *a = &work->plan->a, *b = &work->plan->b;
    const bool swaps = b->rows <= pairs[work->count - 1].i - pairs[0].i && b->rows <= FEW_ROWS;
    memset(work->table, 0, (size_t)work->slots * sizeof *work->table);
    for (int64_t p = 0; p < work->count; p++)
        work->given[p].x = swaps                                   ? number_of(work, b, pairs[p].j)
                           : p > 0 && pairs[p].i == pairs[p - 1].i ? work->given[p - 1].x
                                                                   : number_of(work, a, pairs[p].i);
    work->span = work->rows <= FEW_ROWS ? SPAN : SPAN / 2;
    for (int64_t p = 0; p < work->count; p++) {
        work->given[p].y = swaps ? number_of(work, a, pairs[p].i) : number_of(work, b, pairs[p].j);
        work->given[p].place = (uint16_t)p;
    }
}

/* A counting sort, which uses up the table. The last pair and the last row fill spare lanes. */
static void order_pairs(const workspace *work) {
    uint16_t *next = work->table;
    memset(next, 0, (size_t)(work->rows + 1) * sizeof *next);
    for (int64_t p = 0; p < work->count; p++)
        next[work->given[p].y + 1]++;
    for (int64_t r = 0; r < work->rows; r++)
        next[r + 1] += next[r];
    for (int64_t p = 0; p < work->count; p++)
        work->pairs[next[work->given[p].y]++] = work->given[p];
    for (int64_t p = work->count; p % RF_LANES; p++)
        work->pairs[p] = work->pairs[p - 1];
    for (int64_t r = work->rows; r % RF_LANES; r++)
        work->starts[r] = work->starts[r - 1];
}

/* ---- A span ---- */

#define EACH_LANE RF_UNROLL for (int n = 0; n < RF_LANES; n++)

RF_INLINE rf_metric_traits products(void) {
    return rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE);
}

/* Volatile, since gcc would load an operand again for each FMA, and half of them span two lines. */
RF_INLINE rf_lane load_once(const double *row, int64_t k) {
    typedef double unaligned __attribute__((vector_size(RF_VECTOR_BYTES), aligned(1), may_alias));
    return *(const volatile unaligned *)(row + k);
}

RF_INLINE rf_lane load_last(const double *row, int64_t k, int64_t end) {
    return rf_load_lane_part(row, RF_F64, k, rf_min(end - k, RF_LANES));
}

static __attribute__((noinline)) rf_lane find_norms(const double *const *rows, rf_range span) {
    const double *x[RF_LANES];
    rf_lane sums[RF_LANES], odd[RF_LANES];
    EACH_LANE {
        x[n] = rows[n];
        sums[n] = odd[n] = rf_splat(0);
    }
    int64_t k = span.first;
    for (; k + RF_FLOAT_LANES <= span.end; k += RF_FLOAT_LANES)
        EACH_LANE {
            const rf_lane first = load_once(x[n], k), second = load_once(x[n], k + RF_LANES);
            sums[n] = rf_fma(first, first, sums[n]);
            odd[n] = rf_fma(second, second, odd[n]);
        }
    for (; k < span.end; k += RF_LANES)
        EACH_LANE {
            const rf_lane last = load_last(x[n], k, span.end);
            sums[n] = rf_fma(last, last, sums[n]);
        }
    EACH_LANE sums[n] += odd[n];
    return rf_sqrt(rf_combine_lanes(RF_F64, products(), sums) + SQUARES_FLOOR);
}

/* A vector's worth of pairs, and as many spans to prefetch meanwhile. */
typedef struct group {
    const double *x[RF_LANES], *y[RF_LANES];
    uintptr_t ahead[RF_LANES];
    rf_lane sizes;
} group;

typedef enum sharing { NO_ROW, ONE_Y, SQUARES } sharing;

/* Adds a span's products of x[n] with y[n] to lane n of the total. */
RF_INLINE void add_products_as(rf_ball *total, const group *rows, rf_range span, sharing shares,
                               bool prefetches) {
#define ADD_VECTOR(load, ...)                                                                      \
    {                                                                                              \
        const rf_lane first = load(y[0], __VA_ARGS__);                                             \
        EACH_LANE {                                                                                \
            const rf_lane right = n == 0 || shares == ONE_Y ? first : load(y[n], __VA_ARGS__);     \
            rf_lift_product(&hi[n], &lo[n], shares == SQUARES ? right : load(x[n], __VA_ARGS__),   \
                            right);                                                                \
        }                                                                                          \
    }
    const double *x[RF_LANES], *y[RF_LANES];
    const rf_lane lifts = rows->sizes * RF_LIFT;
    rf_lane hi[RF_LANES], lo[RF_LANES];
    EACH_LANE {
        x[n] = rows->x[n];
        y[n] = rows->y[n];
        hi[n] = rf_spread(RF_F64, lifts, n);
        lo[n] = rf_splat(0);
    }
    int64_t k = span.first;
    for (; k + RF_FLOAT_LANES <= span.end; k += RF_FLOAT_LANES) {
        EACH_LANE if (prefetches) __builtin_prefetch(
            (const void *)(rows->ahead[n] + (uintptr_t)k * sizeof(double)), 0, 2);
        ADD_VECTOR(load_once, k)
        ADD_VECTOR(load_once, k + RF_LANES)
    }
    for (; k < span.end; k += RF_LANES)
        ADD_VECTOR(load_last, k, span.end)
    EACH_LANE hi[n] -= rf_spread(RF_F64, lifts, n);
    const rf_ball part = rf_ball_of(rf_combine_lanes(RF_F64, products(), hi),
                                    rf_combine_lanes(RF_F64, products(), lo),
                                    rf_lifted_radius(rows->sizes, rf_length(span)));
    *total = span.first ? rf_merge_doubled(*total, part) : part;
#undef ADD_VECTOR
}

static __attribute__((noinline)) void add_products(rf_ball *total, const group *rows, rf_range span,
                                                   sharing shares, bool prefetches) {
    if (shares == SQUARES)
        add_products_as(total, rows, span, SQUARES, false);
    else if (prefetches)
        add_products_as(total, rows, span, NO_ROW, true);
    else if (shares == ONE_Y)
        add_products_as(total, rows, span, ONE_Y, false);
    else
        add_products_as(total, rows, span, NO_ROW, false);
}

RF_INLINE bool needs_squares(const rf_cpu_plan *plan) {
    return plan->traits.term != RF_TERM_PRODUCT || plan->traits.last_step != RF_STEP_NONE;
}

/* For a vector's worth of rows, from that one on. */
static void measure_rows(const workspace *work, int64_t first, rf_range span) {
    const rf_lane norms = work->norms[first / RF_LANES] = find_norms(work->starts + first, span);
    if (!needs_squares(work->plan))
        return;
    group rows;
    rows.sizes = norms * norms;
    EACH_LANE rows.x[n] = rows.y[n] = work->starts[first + n];
    add_products(&work->squares[first / RF_LANES], &rows, span, SQUARES, false);
}

/* Rows are measured as pairs first need them, and prefetched a little earlier. After the last come
 * the next spans of the first. */
static void add_span(const workspace *work, rf_range span) {
    const double *norms = (const double *)work->norms;
    const int64_t rows = rf_round_up(work->rows, RF_LANES);
    const int64_t to_fetch = span.end < work->plan->b.cols ? 2 * rows : rows;
    for (int64_t p = 0, ready = 0, fetched = 0; p < work->count; p += RF_LANES) {
        const numbered *pairs = work->pairs + p;
        int64_t last = pairs[RF_LANES - 1].y;
        EACH_LANE last = rf_max(last, pairs[n].x);
        for (; ready <= last; ready += RF_LANES)
            measure_rows(work, ready, span);
        fetched = rf_max(fetched, ready);
        const bool prefetches = fetched < rf_min(ready + RF_FLOAT_LANES, to_fetch);
        group next;
        next.sizes = rf_splat(0);
        EACH_LANE {
            next.x[n] = work->starts[pairs[n].x];
            next.y[n] = work->starts[pairs[n].y];
            next.sizes[n] = norms[pairs[n].x] * norms[pairs[n].y];
            if (prefetches)
                next.ahead[n] = fetched < rows
                                    ? (uintptr_t)work->starts[fetched + n]
                                    : (uintptr_t)(work->starts[fetched - rows + n] + work->span);
        }
        fetched += prefetches ? RF_LANES : 0;
        add_products(&work->dots[p / RF_LANES], &next, span,
                     pairs[0].y == pairs[RF_LANES - 1].y ? ONE_Y : NO_ROW, prefetches);
    }
}

/* ---- Rounding ---- */

RF_INLINE rf_ball closed(const workspace *work, rf_ball sum) {
    const int64_t cols = work->plan->b.cols, span = rf_min(cols, work->span);
    const int64_t depth = rf_lanes_for(span) + MERGE_DEPTH + (cols > span ? cols / span : 0);
    return rf_ball_normalise(rf_close_sum(sum, (double)depth, true, true));
}

/* Of a metric's summary, it sets only what rf_pair_ball reads. */
RF_INLINE void summarise(rf_row_summary *to, const workspace *work, const numbered *pairs,
                         rf_side side) {
    rf_ball ball = rf_exactly(rf_splat(0));
    for (int n = 0; needs_squares(work->plan) && n < RF_LANES; n++) {
        const int row = side == RF_SIDE_A ? pairs[n].x : pairs[n].y;
        const rf_ball *lanes = &work->squares[row / RF_LANES];
        ball.hi[n] = lanes->hi[row % RF_LANES];
        ball.lo[n] = lanes->lo[row % RF_LANES];
        ball.radius[n] = lanes->radius[row % RF_LANES];
    }
    to->squares = to->inverse_norm = ball;
}

/* Equal rows cancel exactly. They are finite if their dot product is. */
static double refine_alone(const workspace *work, numbered rows, double dot, rf_pair pair) {
    const rf_cpu_plan *plan = work->plan;
    const bool equal =
        plan->traits.term == RF_TERM_SQUARED_DIFFERENCE && rf_is_finite(dot) &&
        !memcmp(work->starts[rows.x], work->starts[rows.y], (size_t)plan->b.cols * sizeof(double));
    return equal ? 0 : rf_refine(plan, pair.i, pair.j);
}

static void round_pairs(const workspace *work, const rf_pair *batch, double *values) {
    const rf_cpu_plan *plan = work->plan;
    for (int64_t g = 0; needs_squares(plan) && g < rf_lanes_for(work->rows); g++) {
        work->squares[g] = closed(work, work->squares[g]);
        if (plan->traits.last_step == RF_STEP_NORMALISE)
            work->squares[g] = rf_ball_inverse_sqrt(work->squares[g], true);
    }
    rf_metric_traits traits = plan->traits;
    traits.less_means = false;
    for (int64_t p = 0; p < work->count; p += RF_LANES) {
        const numbered *pairs = work->pairs + p;
        rf_row_summary a, b;
        summarise(&a, work, pairs, RF_SIDE_A);
        summarise(&b, work, pairs, RF_SIDE_B);
        const rf_ball dot = closed(work, work->dots[p / RF_LANES]);
        const rf_rounded result = rf_ball_round(rf_pair_ball(traits, true, dot, &a, &b), true);
        for (int n = 0; n < rf_min(work->count - p, RF_LANES); n++)
            values[pairs[n].place] =
                result.settled[n] ? result.value[n]
                                  : refine_alone(work, pairs[n], dot.hi[n], batch[pairs[n].place]);
    }
}

/* In the time that a lane's products take. */
static bool is_faster(const workspace *work) {
    const rf_cpu_plan *plan = work->plan;
    const double row = rf_gathered_row_cost(plan->metric);
    const double alone = plan->traits.last_step == RF_STEP_NORMALISE ? 5
                         : needs_squares(plan)                       ? 3.5
                                                                     : 2.4;
    return (double)rf_round_up(work->count, RF_LANES) +
               row * (double)rf_round_up(work->rows, RF_LANES) <
           alone * (double)work->count;
}

void rf_refine_gathered(const rf_cpu_plan *plan, const rf_pair *pairs, int64_t count,
                        double *values, void *scratch) {
    workspace work = {.plan = plan, .count = count};
    if (count > 1) {
        lay_out(&work, &(rf_arena){scratch, 0}, count);
        number_rows(&work, pairs);
    }
    if (count < 2 || !is_faster(&work)) {
        rf_refine_ungathered(plan, pairs, count, values);
        return;
    }
    order_pairs(&work);
    for (int64_t col = 0; col < plan->b.cols; col += work.span) {
        add_span(&work, (rf_range){col, rf_min(col + work.span, plan->b.cols)});
        if (rf_interrupted_between(plan->context, col * count / RF_LANES,
                                   (col + work.span) * count / RF_LANES)) {
            for (int64_t p = 0; p < count; p++)
                values[p] = rf_nan();
            return;
        }
    }
    round_pairs(&work, pairs, values);
}
