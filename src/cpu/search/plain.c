/* The search engine for a short side: plain sums in f32, or in f64 for own terms and where f32 does
 * not suit f64 rows, bound each pair as exact/plain_sums.h proves. Nothing is prepared, and most
 * rows are read in place. It also takes over from the filter among clustered rows, since
 * differences do not cancel.
 *
 * Long rows are added up as spans.h says, a band of a at a time. With enough short rows on both
 * sides, a task transposes its rows of b into panels, and runs strips of a along them with a tile
 * of sums in registers. Otherwise a vector holds neighbouring columns of one pair. A tall task
 * first tries Euclidean distances from dot products, which take half the steps of differences. If
 * too many pairs reach their thresholds, an engine that rounds them all takes the rest of the task.
 */
#include "cpu/search/pick.h"
#include "cpu/search/spans.h"
#include "cpu/search/sums.h"
#include "cpu/search/threads.h"
#include "exact/plain_sums.h"

enum {
    /* A tile's sums, a row of a panel, an element and a difference fill 16 registers. */
    STRIP = 6,
    PANEL_VECTORS = 2,
    PANELS_BYTES = 384 << 10, /* a task's panels stay in the second-level cache */
    LONG_ROW = 384,
    BAND = RF_SPANS_BYTES / RF_SPAN_BYTES,
    BAND_PAIRS = 16384,           /* their totals stay in that cache too */
    MOST_BOUNDS = 2 * BAND_PAIRS, /* that are picked from together */
    FEWEST_FOR_TILES = 4 * STRIP, /* rows of a that repay the tiles' summaries */
    FEWEST_EXPANDED = 16 * STRIP, /* rows of a that repay a strip that fails with dot products */
    FEWEST_NARROWED = 16, /* columns, and rows on each side, that repay rounding f64 rows to f32 */
    /* Refining one pair in this many costs as much as differences for all, and as the tiles. */
    PAIRS_PER_REFINE_EXPANDED = 32,
    PAIRS_PER_REFINE = 5,
    PAIRS_PER_GATHERED = 2
};

typedef struct workspace {
    rf_picker picker;
    rf_type type; /* of the sums, or of the spans' totals */
    int64_t lanes, cols;
    double slack;
    bool expands;         /* a distance is taken from a dot product */
    char *strip, *group;  /* rows of a and of b that had to be converted */
    int64_t buffer_bytes; /* for each of them */
    rf_lane *panels, *keys;
    bool by_spans;
    rf_spans spans;
    rf_pair_block band; /* what the spans have added up */
    float *uppers;
    int64_t picked; /* the most rows that are picked from together */
} workspace;

RF_INLINE rf_type sum_type(const rf_problem *problem) {
    return rf_follows_from_dot(problem->metric) && problem->floats_hold ? RF_F32 : RF_F64;
}

/* A row whose mean is taken has to be read whole. */
static bool takes_spans(const rf_problem *problem) {
    return problem->cols >= LONG_ROW && !rf_subtracts_means(problem->metric);
}

/* Transposing costs about as much as two rows of a, and short rows would leave vectors empty. */
static bool suits_panels(rf_type type, rf_block_shape shape, int64_t cols) {
    const int64_t lanes = rf_lanes_of(type);
    return shape.height > (cols < 4 * lanes ? 2 : STRIP + 2) &&
           (shape.width > lanes || cols < 2 * lanes);
}

static double slack_in(rf_type type, const rf_problem *problem) {
    const int64_t depth =
        takes_spans(problem) ? rf_spans_depth(type, problem->cols) : problem->cols;
    return (rf_subtracts_means(problem->metric) ? 2 : 1) *
           rf_plain_slack(type, depth + (type == sum_type(problem) ? 0 : RF_NARROWING_DEPTH));
}

static double slack_for(const rf_problem *problem) {
    return slack_in(sum_type(problem), problem);
}

/* Whether f64 rows are first rounded to f32, whose dot products take half the steps. Differences of
 * rounded rows would have no relative bound. */
static bool narrows(const rf_problem *problem) {
    return rf_can_narrow(problem) && rf_follows_from_dot(problem->metric) &&
           !rf_subtracts_means(problem->metric) && problem->cols >= FEWEST_NARROWED &&
           rf_shorter_side(problem) >= FEWEST_NARROWED &&
           (!rf_squares_differences(problem->metric) || problem->a_rows >= FEWEST_EXPANDED) &&
           rf_plain_margin(problem, slack_in(RF_F32, problem)) < 0.1;
}

static float min_score(const rf_cpu_plan *plan, double threshold) {
    return rf_plain_min_score(plan->traits, plan->type, threshold,
                              slack_for(&plan->chosen.problem));
}

/* Pairs are gathered faster the more rows they share, but a mirrored column's threshold has to keep
 * up with them. */
static void lay_out_batch(workspace *work, rf_arena *arena, const rf_cpu_plan *plan,
                          int64_t width) {
    const rf_problem *problem = &plan->chosen.problem;
    work->picked = STRIP;
    if (!rf_gathers(plan) || plan->mirrored)
        return;
    const double kept =
        fmin(fmax((double)problem->k, problem->matching * (double)width) + 1, (double)width);
    const int64_t rows = rf_min(rf_min((int64_t)(RF_MOST_GATHERED / kept), plan->shape.height),
                                rf_min(MOST_BOUNDS / width, RF_MOST_PICKED_ROWS));
    work->picked = rf_max(work->by_spans ? rows : rows - rows % STRIP, STRIP);
    const int64_t pairs = rf_min((int64_t)(1.5 * kept) * work->picked, RF_MOST_GATHERED);
    if (pairs > RF_BATCH)
        work->picker.large = rf_lay_out_batch(arena, rf_round_up(pairs, RF_WIDEST_LANES));
}

static void lay_out(workspace *work, rf_arena *arena, const rf_cpu_plan *plan, rf_type type) {
    const int64_t width = rf_pick_stride(plan->shape.width);
    work->by_spans = takes_spans(&plan->chosen.problem);
    work->type = work->by_spans ? RF_F64 : type;
    work->lanes = rf_lanes_of(work->type);
    work->cols = plan->b.cols;
    work->slack = slack_in(type, &plan->chosen.problem);
    const bool panels = !work->by_spans && suits_panels(work->type, plan->shape, work->cols);
    const int64_t size = rf_type_size(work->type);
    const int64_t length = work->by_spans ? 0 : rf_round_up(work->cols, work->lanes);
    if (work->by_spans)
        work->spans = rf_lay_out_spans(arena, type, RF_SIDE_B, work->cols, width,
                                       rf_min(plan->shape.height, BAND));
    work->buffer_bytes = length * size + RF_CACHE_LINE;
    work->strip = rf_place(arena, STRIP * work->buffer_bytes, 1);
    work->group = rf_place(arena, work->lanes * work->buffer_bytes, 1);
    work->keys = rf_place(arena, width, (size_t)size);
    lay_out_batch(work, arena, plan, width);
    work->uppers = rf_place(arena, work->picked * width, sizeof(float));
    work->picker.column_min_scores = rf_place(arena, width, sizeof(float));
    work->panels = panels ? rf_place(arena, length * width, (size_t)size) : NULL;
}

RF_INLINE bool sums_products(const workspace *work) {
    return work->expands || work->picker.plan->traits.term == RF_TERM_PRODUCT;
}

/* Marks the kind of a distance whose sums are dot products. */
RF_INLINE rf_metric_traits expanded_kind(void) {
    return (rf_metric_traits){.term = RF_TERM_PRODUCT, .grows_apart = true};
}

/* ---- Arithmetic in either type ---- */

RF_INLINE rf_lane multiply_add(rf_type type, rf_lane a, rf_lane b, rf_lane c) {
    return type == RF_F64
               ? rf_multiply_add(a, b, c)
               : (rf_lane)rf_multiply_add_floats((rf_floats)a, (rf_floats)b, (rf_floats)c);
}

RF_INLINE rf_lane multiply(rf_type type, rf_lane a, rf_lane b) {
    return type == RF_F64 ? a * b : (rf_lane)((rf_floats)a * (rf_floats)b);
}

RF_INLINE rf_lane bits_of(rf_type type, rf_plain_sum total) {
    return type == RF_F64 ? total.doubles : (rf_lane)total.floats;
}

RF_INLINE rf_lane element_of(rf_type type, const char *row, int64_t k) {
    double wide;
    float narrow;
    if (type == RF_F64) {
        memcpy(&wide, row + k * (int64_t)sizeof wide, sizeof wide);
        return rf_splat(wide);
    }
    memcpy(&narrow, row + k * (int64_t)sizeof narrow, sizeof narrow);
    return (rf_lane)rf_splat_floats(narrow);
}

/* Stores the bounds of a vector of pairs. A product's is NaN if a row is out of range, and is then
 * made infinite. A gap is NaN only if a row is not finite. */
RF_INLINE void store_uppers(const workspace *work, float *uppers, rf_lane sums, rf_lane key,
                            rf_lane keys, rf_type type, rf_metric_traits kind) {
    const rf_lane slack = rf_splat_as(type, work->slack);
    rf_lane upper = multiply(type, sums, rf_splat_as(type, -1));
    if (kind.term == RF_TERM_PRODUCT) {
        upper = kind.grows_apart
                    ? multiply_add(type, sums, rf_splat_as(type, 2), rf_add_as(type, key, keys))
                : kind.last_step == RF_STEP_NORMALISE
                    ? multiply_add(type, multiply(type, sums, keys), key, slack)
                    : multiply_add(type, multiply(type, key, slack), keys, sums);
        upper = rf_smaller_as(type, upper, rf_splat_as(type, rf_infinity()));
    }
    if (type == RF_F64)
        rf_store_lane(uppers, RF_F32, 0, upper);
    else
        memcpy(uppers, &upper, sizeof upper);
}

/* ---- Reading rows ---- */

/* Writes a row less its mean, as exact/plain_sums.h says. `to` may be the row itself. */
RF_INLINE void take_out_mean(rf_type type, const char *row, int64_t cols, rf_lane *to) {
    const int64_t lanes = rf_lanes_of(type), whole = cols / lanes, rest = cols % lanes;
    const rf_lane minus_one = rf_splat_as(type, -1),
                  less = multiply(type, element_of(type, row, 0), minus_one);
    rf_lane total = rf_splat(0), odd = rf_splat(0);
    int64_t v = 0;
    for (; v + 1 < whole; v += 2) {
        total = rf_add_as(type, total,
                          to[v] = rf_add_as(type, rf_load_vector(row + v * RF_VECTOR_BYTES), less));
        odd = rf_add_as(type, odd,
                        to[v + 1] =
                            rf_add_as(type, rf_load_vector(row + (v + 1) * RF_VECTOR_BYTES), less));
    }
    for (; v < whole + (rest > 0); v++) {
        const int64_t count = v < whole ? lanes : rest;
        const rf_lane x = rf_load_bytes(row + v * RF_VECTOR_BYTES, count * rf_type_size(type));
        to[v] = rf_blend(rf_leading_as(type, count), rf_add_as(type, x, less), rf_splat(0));
        total = rf_add_as(type, total, to[v]);
    }
    total = rf_add_as(type, total, odd);
    RF_UNROLL
    for (int distance = 1; distance < lanes; distance *= 2)
        total = rf_add_as(type, total, rf_exchange(type, total, distance));
    const rf_lane share = rf_splat_as(type, -1 / (double)cols);
    for (int64_t k = 0; k < v; k++)
        to[k] = multiply_add(type, total, share, to[k]);
}

static __attribute__((noinline)) void take_out_means(const workspace *work, int count,
                                                     char *buffers, const char **found) {
    for (int r = 0; r < count; r++, buffers += work->buffer_bytes) {
        RF_AS(work->type, take_out_mean, found[r], work->cols, (rf_lane *)buffers);
        found[r] = buffers;
    }
}

/* Points at `count` rows in the sums' type, the last of `rows` standing in for any beyond
 * them. */
RF_INLINE void read_rows(const workspace *work, const rf_matrix *x, rf_range rows, int count,
                         char *buffers, const char **found) {
    const bool in_place = x->type == work->type && x->col_stride == 1;
    const int64_t size = rf_type_size(x->type), down = x->row_stride * size;
    const char *next = (const char *)x->data + rows.first * down;
    if (in_place && rf_length(rows) >= count)
        for (int r = 0; r < count; r++)
            found[r] = next + r * down;
    else if (rf_length(rows) >= count && rf_rows_adjoin(x) && !work->picker.plan->traits.less_means)
        rf_convert_rows(x, rows.first, count, work->type, buffers, found);
    else
        for (int r = 0; r < count; r++) {
            char *buffer = buffers + r * work->buffer_bytes;
            found[r] = r > 0 && r >= rf_length(rows) ? found[r - 1]
                       : in_place                    ? next + r * down
                                                     : buffer;
            if (found[r] == buffer && work->type == RF_F64)
                rf_fetch(x, rows.first + r, 0, x->cols, (rf_lane *)buffer);
            else if (found[r] == buffer)
                rf_fetch_floats(x, rows.first + r, 0, x->cols, (float *)buffer);
        }
    if (!work->picker.plan->traits.less_means)
        return;
    const int distinct = (int)rf_max(rf_min(rf_length(rows), count), 1);
    take_out_means(work, distinct, buffers, found);
    for (int r = distinct; r < count; r++)
        found[r] = found[r - 1];
}

#define EACH_LANE RF_UNROLL for (int64_t r = 0; r < rf_lanes_of(type); r++)

/* Short rows are read side by side within a page, which the hardware does not foresee. */
RF_INLINE int64_t prefetch_distance(rf_type type, int64_t cols) {
    return rf_max(rf_lanes_of(type) * cols * rf_type_size(type), 4096);
}

/* For vector r of those that start `offset` bytes after a row. */
RF_INLINE void prefetch_beyond(const char *row, int64_t offset, int64_t r) {
    if (r % 2 == 0)
        __builtin_prefetch(
            (const void *)((uintptr_t)row + (uintptr_t)(offset + r * RF_VECTOR_BYTES)));
}

/* The sums of x with each of a vector's worth of rows, or if `alone` of each with itself. The last
 * vector is padded with zeros, whose term is 0. It prefetches what lies `ahead` bytes after them.
 */
RF_INLINE rf_lane add_along(const char *x, const char *const *rows, int64_t length, rf_type type,
                            rf_metric_traits kind, bool alone, int64_t ahead) {
    const int64_t bytes = length * rf_type_size(type);
    rf_plain_sum parts[RF_FLOAT_LANES];
    EACH_LANE parts[r] = (rf_plain_sum){0};
    int64_t at = 0;
    for (; at + RF_VECTOR_BYTES <= bytes; at += RF_VECTOR_BYTES)
        EACH_LANE {
            const rf_lane y = rf_load_vector(rows[r] + at);
            if (!alone)
                prefetch_beyond(rows[0], ahead + at * rf_lanes_of(type), r);
            rf_add_plain_term(type, kind, &parts[r], alone ? y : rf_load_vector(x + at), y);
        }
    if (at < bytes) {
        const rf_lane last = alone ? rf_splat(0) : rf_load_bytes(x + at, bytes - at);
        EACH_LANE {
            const rf_lane y = rf_load_bytes(rows[r] + at, bytes - at);
            rf_add_plain_term(type, kind, &parts[r], alone ? y : last, y);
        }
    }
    rf_lane sums[RF_FLOAT_LANES];
    EACH_LANE sums[r] = bits_of(type, parts[r]);
    return rf_combine_lanes(type, kind, sums);
}

static rf_lane add_squares(rf_type type, const char *const *rows, int64_t length) {
    const rf_metric_traits products = rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE);
    return type == RF_F64 ? add_along(NULL, rows, length, RF_F64, products, true, 0)
                          : add_along(NULL, rows, length, RF_F32, products, true, 0);
}

/* Less its mean, if the metric takes that. */
static bool is_zero_row(const workspace *work, const rf_matrix *x, int64_t row) {
    const double level = work->picker.plan->traits.less_means ? rf_element(x, row, 0) : 0;
    for (int64_t k = 0; k < x->cols; k++)
        if (rf_element(x, row, k) != level)
            return false;
    return true;
}

/* The keys of a vector's worth of rows, from their sums of squares. */
static rf_lane keys_of(const workspace *work, const rf_matrix *x, rf_range rows, rf_lane squares) {
    rf_lane keys[2];
    for (int64_t half = 0; half * RF_LANES < work->lanes; half++) {
        const rf_lane wide =
            work->type == RF_F64 ? squares : rf_widen(rf_half_of((rf_floats)squares, (int)half));
        keys[half] = rf_plain_key(work->picker.plan->traits, wide, work->slack);
        for (unsigned zeros = rf_mask_bits(wide == 0.0); zeros; zeros &= zeros - 1) {
            const int lane = __builtin_ctz(zeros);
            const int64_t row = rows.first + half * RF_LANES + lane;
            if (row < rows.end && is_zero_row(work, x, row))
                keys[half][lane] = 0;
        }
    }
    return work->type == RF_F64 ? keys[0] : rf_join(rf_to_floats(keys[0]), rf_to_floats(keys[1]));
}

/* Sets a key for each row of a strip. */
static void find_strip_keys(const workspace *work, rf_range rows, rf_lane keys[2 * STRIP]) {
    const rf_matrix *a = &work->picker.plan->a;
    for (; rf_length(rows) > 0; rows.first += work->lanes) {
        const char *group[RF_FLOAT_LANES] = {0};
        read_rows(work, a, rows, (int)work->lanes, work->group, group);
        *keys++ = keys_of(work, a, rows, add_squares(work->type, group, work->cols));
    }
}

/* ---- Without panels ---- */

RF_INLINE void bound_along(const workspace *work, rf_pair_block block, const rf_lane *keys,
                           rf_type type, rf_metric_traits kind) {
    const rf_cpu_plan *plan = work->picker.plan;
    const int64_t stride = rf_pick_stride(rf_length(block.cols)), cols = work->cols;
    const int height = (int)rf_length(block.rows), lanes = rf_lanes_of(type);
    const char *strip[STRIP], *group[RF_FLOAT_LANES];
    const int64_t ahead = prefetch_distance(type, cols);
    read_rows(work, &plan->a, block.rows, height, work->strip, strip);
    for (int64_t j = block.cols.first; j < block.cols.end; j += lanes) {
        const rf_range others = {j, block.cols.end};
        read_rows(work, &plan->b, others, lanes, work->group, group);
        rf_lane sums[STRIP], own = rf_splat(0);
        for (int r = 0; r < height; r++)
            sums[r] = add_along(strip[r], group, cols, type, kind, false, ahead);
        if (kind.term == RF_TERM_PRODUCT)
            own = keys_of(work, &plan->b, others, add_squares(type, group, cols));
        for (int r = 0; r < height; r++)
            store_uppers(work, work->uppers + r * stride + j - block.cols.first, sums[r],
                         element_of(type, (const char *)keys, r), own, type, kind);
    }
}

/* ---- By spans ---- */

/* Adds up a band, and turns its rows' squares into keys. */
static void add_band(workspace *work, rf_pair_block band) {
    const rf_cpu_plan *plan = work->picker.plan;
    const rf_spans *spans = &work->spans;
    work->band = band;
    rf_add_spans(plan, spans, band, sums_products(work));
    if (!sums_products(work))
        return;
    rf_lane *next = spans->squares;
    for (rf_range rows = band.cols; rf_length(rows) > 0; rows.first += RF_LANES, next++)
        *next = keys_of(work, &plan->b, rows, *next);
    next = spans->other_squares;
    for (rf_range rows = band.rows; rf_length(rows) > 0; rows.first += RF_LANES, next++)
        *next = keys_of(work, &plan->a, rows, *next);
}

RF_INLINE void bound_by_spans(const workspace *work, rf_pair_block block, rf_metric_traits kind) {
    const rf_spans *spans = &work->spans;
    const rf_pair_block band = work->band;
    const int64_t stride = rf_pick_stride(rf_length(block.cols));
    for (int64_t c = 0; c < rf_length(block.cols); c += RF_LANES) {
        const int64_t g = (block.cols.first - band.cols.first + c) / RF_LANES;
        for (int64_t r = 0, o = block.rows.first - band.rows.first; r < rf_length(block.rows);
             r++, o++)
            store_uppers(work, work->uppers + r * stride + c,
                         spans->totals[g * rf_length(band.rows) + o],
                         element_of(RF_F64, (const char *)spans->other_squares, o),
                         spans->squares[g], RF_F64, kind);
    }
}

/* ---- With panels: each holds, for every column in turn, that element of its rows ---- */

RF_INLINE void transpose_rows(const workspace *work, rf_range rows, rf_type type) {
    const rf_cpu_plan *plan = work->picker.plan;
    const int lanes = rf_lanes_of(type);
    const int64_t cols = work->cols, size = rf_type_size(type), length = rf_round_up(cols, lanes);
    const int64_t groups = rf_round_up(rf_divide_up(rf_length(rows), lanes), PANEL_VECTORS);
    const int64_t ahead = prefetch_distance(type, cols);
    for (int64_t g = 0; g < groups; g++) {
        const rf_range some = {rf_min(rows.first + g * lanes, rows.end - 1), rows.end};
        const char *group[RF_FLOAT_LANES];
        read_rows(work, &plan->b, some, lanes, work->group, group);
        rf_lane *panel = work->panels + (g - g % PANEL_VECTORS) * length + g % PANEL_VECTORS;
        rf_lane squares = rf_splat(0);
        for (int64_t k = 0; k < cols; k += lanes) {
            rf_lane square[RF_FLOAT_LANES];
            EACH_LANE prefetch_beyond(group[0], ahead + k * size * lanes, r);
            if (k + lanes <= cols)
                EACH_LANE square[r] = rf_load_vector(group[r] + k * size);
            else
                EACH_LANE square[r] = rf_load_bytes(group[r] + k * size, (cols - k) * size);
            rf_transpose_square(type, square);
            rf_lane part = rf_splat(0);
            EACH_LANE {
                panel[(k + r) * PANEL_VECTORS] = square[r];
                part = multiply_add(type, square[r], square[r], part);
            }
            squares = rf_add_as(type, squares, part);
        }
        if (sums_products(work))
            work->keys[g] = keys_of(work, &plan->b, some, squares);
    }
}

#define EACH_SUM                                                                                   \
    RF_UNROLL for (int r = 0; r < STRIP; r++) RF_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)

/* The block's columns start at a panel. */
RF_INLINE void bound_by_panels(const workspace *work, rf_pair_block block, const rf_lane *keys,
                               rf_type type, rf_metric_traits kind) {
    const int64_t stride = rf_pick_stride(rf_length(block.cols)), cols = work->cols;
    const int64_t lanes = rf_lanes_of(type), length = rf_round_up(cols, lanes);
    const int64_t first = (block.cols.first - work->picker.task->block.cols.first) / lanes;
    const char *strip[STRIP];
    read_rows(work, &work->picker.plan->a, block.rows, STRIP, work->strip, strip);
    for (int64_t g = 0; g * lanes < rf_length(block.cols); g += PANEL_VECTORS) {
        const rf_lane *y = work->panels + (first + g) * length;
        rf_plain_sum sums[STRIP][PANEL_VECTORS];
        EACH_SUM sums[r][v] = (rf_plain_sum){0};
        int64_t k = 0;
        do {
            EACH_SUM rf_add_plain_term(type, kind, &sums[r][v], element_of(type, strip[r], k),
                                       y[v]);
            y += PANEL_VECTORS;
        } while (++k < cols);
        float *uppers = work->uppers + g * lanes;
        EACH_SUM store_uppers(work, uppers + r * stride + v * lanes, bits_of(type, sums[r][v]),
                              element_of(type, (const char *)keys, r), work->keys[first + g + v],
                              type, kind);
    }
}

/* ---- A task ---- */

#define DEFINE_BOUND(name, function)                                                               \
    RF_INLINE bool name##_as(const workspace *work, rf_pair_block block, const rf_lane *keys,      \
                             rf_metric_traits kind) {                                              \
        if (kind.term == RF_TERM_OWN || work->type == RF_F64)                                      \
            function(work, block, keys, RF_F64, kind);                                             \
        else                                                                                       \
            function(work, block, keys, RF_F32, kind);                                             \
        return true;                                                                               \
    }                                                                                              \
    static __attribute__((noinline)) bool name(const workspace *work, rf_pair_block block,         \
                                               const rf_lane *keys) {                              \
        RF_RETURN_WITH_KIND(work->picker.plan->traits, name##_as, work, block, keys);              \
    }

DEFINE_BOUND(strip_along, bound_along)
DEFINE_BOUND(strip_by_panels, bound_by_panels)

static __attribute__((noinline)) void strip_expanded(const workspace *work, rf_pair_block block,
                                                     const rf_lane *keys) {
    strip_by_panels_as(work, block, keys, expanded_kind());
}

static void bound_strip(const workspace *work, rf_pair_block block) {
    const rf_metric_traits traits = work->picker.plan->traits;
    rf_lane keys[2 * STRIP];
    if (sums_products(work) && !work->by_spans)
        find_strip_keys(work, block.rows, keys);
    if (work->by_spans)
        bound_by_spans(work, block, work->expands ? expanded_kind() : traits);
    else if (work->expands)
        strip_expanded(work, block, keys);
    else if (work->panels)
        strip_by_panels(work, block, keys);
    else
        strip_along(work, block, keys);
}

static void run_strips(workspace *work, rf_pair_block block) {
    float *uppers = work->uppers;
    for (int64_t i = block.rows.first; i < block.rows.end; i += STRIP) {
        bound_strip(work, (rf_pair_block){{i, rf_min(i + STRIP, block.rows.end)}, block.cols});
        work->uppers += STRIP * rf_pick_stride(rf_length(block.cols));
    }
    work->uppers = uppers;
    rf_pick(&work->picker, block, uppers);
}

static bool may_take_tiles(const rf_cpu_plan *plan) {
    return plan->shape.height > FEWEST_FOR_TILES &&
           (plan->traits.term == RF_TERM_PRODUCT || rf_rounding_engine(plan) == &rf_tiles_engine);
}

/* The blocked engine would pass products that cancel on to the tiles. Those have then doubled their
 * sums, and before that, such cosines show in a threshold near 0. */
static const rf_cpu_engine *sharper_engine(const workspace *work) {
    const rf_cpu_plan *plan = work->picker.plan;
    const bool cancels =
        work->picker.task->hints->words > 1 || (plan->traits.last_step == RF_STEP_NORMALISE &&
                                                fabs(work->picker.last_threshold) < 0x1p-20);
    return cancels && plan->type == RF_F32 && may_take_tiles(plan) ? &rf_tiles_engine
                                                                   : rf_rounding_engine(plan);
}

/* Whether the rest of a task is better left to a sharper engine, after `done` of its rows. */
static bool gives_up(const workspace *work, int64_t done, int64_t left) {
    const rf_plan *plan = &work->picker.plan->chosen;
    if (!rf_refines_too_much(&work->picker, done, PAIRS_PER_REFINE_EXPANDED, 0))
        return false;
    const rf_cpu_engine *sharper = sharper_engine(work);
    const double pairs = work->picker.large.capacity ? PAIRS_PER_GATHERED : PAIRS_PER_REFINE;
    if (sharper != &rf_blocked_engine)
        return sharper && left > FEWEST_FOR_TILES &&
               rf_refines_too_much(&work->picker, done, pairs, RF_FEW_REFINED);
    const double filled = (double)rf_round_up(left, RF_LANES) / (double)left;
    const double share =
        rf_refining_cycles(&plan->problem) /
        fmax(sharper->base.pair_cycles(plan) * filled - rf_plain_engine.base.pair_cycles(plan), 1);
    return rf_refines_too_much(&work->picker, done, share, 0);
}

/* Takes `rows` of a task by sums of that type. Gives the first row that it has left to f64 sums. */
static int64_t run_rows(const rf_cpu_plan *plan, const rf_task *task, rf_range rows, rf_type type) {
    const rf_range cols = task->block.cols;
    const bool narrowed = type != sum_type(&plan->chosen.problem);
    workspace work = {.picker = {.plan = plan, .task = task, .min_score = min_score}};
    lay_out(&work, &(rf_arena){task->scratch, 0}, plan, type);
    work.expands = (work.panels || work.by_spans) && rf_squares_differences(plan->metric) &&
                   (narrowed || (rf_length(rows) >= FEWEST_EXPANDED && work.cols > RF_LANES &&
                                 rf_length(cols) > 4 * work.lanes));
    if (narrowed && !sums_products(&work))
        return rows.first;
    rf_start_picking(&work.picker);
    if (work.panels && work.type == RF_F64)
        transpose_rows(&work, cols, RF_F64);
    else if (work.panels)
        transpose_rows(&work, cols, RF_F32);

    for (int64_t i = rows.first, since = i, end; i < rows.end && !plan->sink->full; i = end) {
        const int64_t skipped = rf_first_column(plan, i, cols);
        const rf_range met = {cols.first + skipped - skipped % RF_PICK_STEP, cols.end};
        if (skipped == rf_length(cols))
            break;
        /* Those of a row, which are refined however sharp the bounds are. */
        const int64_t matches = rf_divide_up(work.picker.matched, rf_max(i - since, 1));
        if ((work.expands || narrowed) &&
            rf_refines_too_much(&work.picker, i - since, PAIRS_PER_REFINE_EXPANDED,
                                matches + (work.by_spans ? 1 : RF_FEW_REFINED))) {
            if (narrowed) {
                task->hints->needs_doubles = true;
                return i;
            }
            work.expands = false;
            work.picker.refined = work.picker.matched = 0;
            work.picker.margin = 0;
            work.band.rows.end = since = i;
        } else if (gives_up(&work, i - since, rows.end - i)) {
            task->hints->needs_rounding = true;
            rf_hand_over(sharper_engine(&work), plan, task, (rf_range){i, rows.end});
            break;
        }
        /* Long rows are too dear to try a way out on many. */
        const bool trial = work.by_spans && i == since;
        if (work.by_spans && i >= work.band.rows.end) {
            const int64_t bands = rf_divide_up(rows.end - i, BAND);
            const bool doubtful = trial && (work.expands || task->hints->needs_rounding);
            add_band(&work, (rf_pair_block){
                                {i, i + (doubtful ? 1 : rf_divide_up(rows.end - i, bands))}, met});
        }
        const int64_t height = trial ? 1 : i == since ? STRIP : work.picked;
        end = rf_min(i + height, work.by_spans ? work.band.rows.end : rows.end);
        if (plan->context->cancelling)
            break;
        run_strips(&work, (rf_pair_block){{i, end}, met});
    }
    return rows.end;
}

static void compare(const rf_cpu_plan *plan, const rf_task *task) {
    const rf_problem *problem = &plan->chosen.problem;
    rf_range rows = task->block.rows;
    if (narrows(problem) && !task->hints->needs_doubles)
        rows.first = run_rows(plan, task, rows, RF_F32);
    if (rf_length(rows) > 0)
        run_rows(plan, task, rows, sum_type(problem));
}

/* ---- The engine ---- */

static rf_block_shape best_shape(const rf_cpu_plan *plan) {
    enum { TALLEST = 1200 };
    const rf_problem *problem = &plan->chosen.problem;
    const rf_type type = sum_type(problem);
    const int64_t fitting = PANELS_BYTES / (plan->b.cols * rf_type_size(type));
    const bool one_strip = problem->a_rows <= STRIP && plan->b.cols > RF_SPAN / 8;
    const int64_t width =
        rf_pick_width(plan, takes_spans(problem) ? BAND_PAIRS / rf_min(problem->a_rows, BAND)
                            : one_strip          ? RF_WIDEST_PICK
                                                 : rf_max(fitting, 1));
    return (rf_block_shape){TALLEST, rf_round_up(width, RF_PICK_STEP)};
}

static double pair_cycles(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double lanes = narrows(problem) ? 1.6 * RF_LANES : rf_lanes_of(sum_type(problem));
    const double steps = (rf_follows_from_dot(problem->metric) ? 0.55 : 1.1) * (RF_HAS_FMA ? 1 : 2);
    return ((double)problem->cols * steps + 4) / lanes;
}

/* What a few long rows lose by making fewer tasks than they have work for threads. Threads would
 * share the memory's bandwidth, so the loss is taken to be the root of their number. */
static double idle_factor(const rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double work = plan->cycles * (double)problem->a_rows * (double)problem->b_rows;
    const double threads = fmin(problem->limits.multiprocessors, work / RF_SHARE_OF_WORK);
    const double tasks = (double)rf_divide_up(problem->a_rows, STRIP) *
                         (double)rf_divide_up(problem->b_rows, RF_PICK_STEP);
    return sqrt(fmax(threads / tasks, 1));
}

/* What each pair pays for those that are refined, if so many rows are picked from together. */
static double refining_share(const rf_problem *problem, double picked) {
    const double margin =
        rf_plain_margin(problem, rf_squares_differences(problem->metric) ? 0 : slack_for(problem));
    if (!rf_suits_gathering(problem))
        return rf_refining_share(problem, margin);
    const double share = rf_refined_share(problem, margin), kept = share * (double)problem->b_rows;
    const double height =
        fmax(fmin(fmin(picked, (double)problem->a_rows), RF_MOST_GATHERED / kept), 1);
    return share * rf_batched_cycles(problem, 1 / kept + fmin(1 / (share * height), 1));
}

/* A short side leaves tiles and vectors partly empty. If a matrix of long rows is mirrored, what
 * counts is that about k ln(n / k) pairs displace a neighbour of each column. */
static double sum_and_refining_cycles(const rf_plan *plan, bool mirrored) {
    const rf_problem *problem = &plan->problem;
    const double rows = (double)problem->b_rows;
    const double queries = (double)problem->a_rows;
    const double filled = takes_spans(problem)
                              ? (1 + 3 / queries + 3 / rows) * fmax(RF_LANES / rows, 1)
                              : (1 + 2 / queries) * fmax(1 + 4 / rows, 8 / rows);
    const double sums = pair_cycles(plan) * filled;
    if (mirrored)
        return sums * rf_tiled_share(problem) +
               refining_share(problem, STRIP) * (0.7 + log(rows / (double)problem->k));
    return sums * (takes_spans(problem) && problem->k ? 1 : rf_bounded_share(problem)) +
           refining_share(problem, RF_MOST_PICKED_ROWS);
}

static bool mirrors_spans(const rf_plan *plan) {
    return takes_spans(&plan->problem) && rf_meets_itself(&plan->problem) && plan->problem.k &&
           sum_and_refining_cycles(plan, true) < sum_and_refining_cycles(plan, false);
}

static bool mirrors(const rf_cpu_plan *plan) {
    return takes_spans(&plan->chosen.problem) ? mirrors_spans(&plan->chosen)
                                              : rf_mirrors_if_faster(plan);
}

static rf_bid bid(rf_plan *plan) {
    const rf_problem *problem = &plan->problem;
    const double rows = (double)problem->b_rows, queries = (double)problem->a_rows;
    plan->cycles = sum_and_refining_cycles(plan, mirrors_spans(plan)) + rf_ordering_share(problem) +
                   (RF_PICKING_CYCLES + 3000 / queries) / rows + 10 / queries;
    plan->cycles *= idle_factor(plan);
    return RF_IF_FASTER;
}

static bool fits(const rf_plan *plan) {
    const rf_metric metric = plan->problem.metric;
    if (rf_subtracts_means(metric))
        return plan->problem.cols <= RF_PLAIN_MAX_CENTRED_COLS;
    return rf_follows_from_dot(metric) || rf_has_box_bound(metric);
}

static int64_t scratch_bytes(const rf_cpu_plan *plan) {
    workspace work;
    rf_arena size = {0};
    lay_out(&work, &size, plan, sum_type(&plan->chosen.problem));
    if (narrows(&plan->chosen.problem)) {
        rf_arena narrow = {0};
        lay_out(&work, &narrow, plan, RF_F32);
        size.bytes = rf_max(size.bytes, narrow.bytes);
    }
    if (rf_rounding_engine(plan) == &rf_blocked_engine)
        size.bytes = rf_max(size.bytes, rf_hand_over_bytes(&rf_blocked_engine, plan));
    return rf_max(size.bytes,
                  may_take_tiles(plan) ? rf_hand_over_bytes(&rf_tiles_engine, plan) : 0);
}

/* Only the tiles need an origin, and finding one costs as much as thousands of pairs. */
static bool centring(rf_cpu_plan *plan) {
    const int64_t rows = plan->chosen.problem.a_rows;
    return rows <= FEWEST_FOR_TILES || (double)rows * (double)plan->b.rows < 5e4 ||
           rf_rounding_engine(plan) != &rf_tiles_engine || rf_find_origin(plan);
}

const rf_cpu_engine rf_plain_engine = {
    .base = {.name = "plain",
             .goals = RF_GOAL_MATCHES | RF_GOAL_NEAREST,
             .selects = true,
             .families = RF_PRODUCTS | RF_OWN_TERMS,
             .dense_only = true,
             .most_cols = RF_PLAIN_MAX_COLS,
             .pair_cycles = pair_cycles,
             .bid = bid,
             .fits = fits},
    .mirrors = mirrors,
    .least = {STRIP, RF_PICK_STEP},
    .short_side = 64,
    .best_shape = best_shape,
    .centring = centring,
    .scratch_bytes = scratch_bytes,
    .compare = compare,
};
