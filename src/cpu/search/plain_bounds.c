/* The plain engine's sums, and the bounds that follow from them. */
#include "cpu/search/plain.h"

#include "cpu/search/sums.h"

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
        rf_store_lane(uppers, RF_F32, 0,
                      kind.last_step == RF_STEP_NORMALISE ? upper - work->origin : upper);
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
            if (found[r] == buffer)
                rf_fetch_as(x, rows.first + r, 0, x->cols, work->type, buffer);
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

/* Gives the key 0 to those of the `lanes` whose rows are all zeros. */
static __attribute__((noinline)) rf_lane clear_keys(const workspace *work, const rf_matrix *x,
                                                    rf_range rows, unsigned lanes, rf_lane keys) {
    const int64_t size = rf_type_size(work->type);
    for (; lanes; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        if (rows.first + lane < rows.end && is_zero_row(work, x, rows.first + lane))
            memset((char *)&keys + lane * size, 0, (size_t)size);
    }
    return keys;
}

/* The keys of a vector's worth of rows, from their sums of squares. */
RF_INLINE rf_lane keys_as(rf_type type, const workspace *work, const rf_matrix *x, rf_range rows,
                          rf_lane squares) {
    const rf_metric_traits metric = work->picker.plan->traits;
    const rf_lane keys = type == RF_F64
                             ? rf_plain_key(metric, squares, work->slack)
                             : (rf_lane)rf_float_keys(metric, (rf_floats)squares, work->slack);
    const unsigned zeros = rf_mask_bits_as(type, rf_equal_as(type, squares, rf_splat(0)));
    return zeros ? clear_keys(work, x, rows, zeros, keys) : keys;
}

static rf_lane keys_of(const workspace *work, const rf_matrix *x, rf_range rows, rf_lane squares) {
    return RF_AS(work->type, keys_as, work, x, rows, squares);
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

void rf_add_band(workspace *work, rf_pair_block band) {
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

RF_INLINE void transpose_rows(rf_type type, const workspace *work, rf_range rows) {
    const rf_cpu_plan *plan = work->picker.plan;
    const int lanes = rf_lanes_of(type);
    const int64_t cols = work->cols, size = rf_type_size(type), length = work->panel_length;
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

/* Points at `count` rows in the sums' type, one after another. The last stands in for any beyond.
 */
static const char *read_run(const workspace *work, rf_range rows, int64_t count, char *buffer) {
    const rf_cpu_plan *plan = work->picker.plan;
    const rf_matrix *b = &plan->b;
    if (rf_rows_adjoin(b) && !plan->traits.less_means && rf_length(rows) >= count)
        return b->type == work->type
                   ? rf_element_address(b, rows.first, 0)
                   : rf_fetch_as(b, rows.first, 0, count * b->cols, work->type, buffer);
    const int64_t bytes = b->cols * rf_type_size(work->type);
    for (int64_t top = 0; top < count; top += work->lanes) {
        const char *group[RF_FLOAT_LANES];
        read_rows(work, b, (rf_range){rf_min(rows.first + top, rows.end - 1), rows.end},
                  (int)work->lanes, work->group, group);
        for (int64_t r = 0; r < work->lanes; r++)
            memcpy(buffer + (top + r) * bytes, group[r], (size_t)bytes);
    }
    return buffer;
}

RF_INLINE rf_lane column_of(rf_type type, const char *run, int64_t first, int64_t cols) {
    rf_lane doubles = rf_splat(0);
    rf_floats floats = rf_splat_floats(0);
    EACH_LANE {
        if (type == RF_F64)
            doubles[r] = rf_load(run, type, first + r * cols);
        else
            floats[r] = (float)rf_load(run, type, first + r * cols);
    }
    return type == RF_F64 ? doubles : (rf_lane)floats;
}

/* The same for a few columns, whose squares would be mostly padding. */
RF_INLINE void gather_rows(rf_type type, const workspace *work, rf_range rows) {
    enum { RUN = 8 }; /* groups */
    const rf_matrix *b = &work->picker.plan->b;
    const int64_t lanes = rf_lanes_of(type), cols = work->cols;
    const int64_t groups = rf_round_up(rf_divide_up(rf_length(rows), lanes), PANEL_VECTORS);
    rf_lane buffer[RUN * FEW_COLS];
    const char *run = NULL;
    for (int64_t g = 0; g < groups; g++) {
        const rf_range some = {rf_min(rows.first + g * lanes, rows.end - 1), rows.end};
        if (g % RUN == 0)
            run = read_run(work, some, rf_min(groups - g, RUN) * lanes, (char *)buffer);
        rf_lane *panel = work->panels + (g - g % PANEL_VECTORS) * cols + g % PANEL_VECTORS;
        rf_lane squares = rf_splat(0);
        RF_UNROLL
        for (int64_t k = 0; k < FEW_COLS; k++) {
            if (k == cols)
                break;
            const rf_lane column = column_of(type, run, g % RUN * lanes * cols + k, cols);
            panel[k * PANEL_VECTORS] = column;
            squares = multiply_add(type, column, column, squares);
        }
        work->keys[g] = squares;
    }
    for (int64_t g = 0; g < groups && sums_products(work); g++)
        work->keys[g] =
            keys_as(type, work, b, (rf_range){rows.first + g * lanes, rows.end}, work->keys[g]);
}

void rf_fill_panels(const workspace *work, rf_range rows) {
    if (work->cols <= FEW_COLS)
        RF_AS(work->type, gather_rows, work, rows);
    else
        RF_AS(work->type, transpose_rows, work, rows);
}

#define EACH_SUM                                                                                   \
    RF_UNROLL for (int r = 0; r < STRIP; r++) RF_UNROLL for (int v = 0; v < PANEL_VECTORS; v++)

/* The block's columns start at a panel. */
RF_INLINE void bound_by_panels(const workspace *work, rf_pair_block block, const rf_lane *keys,
                               rf_type type, rf_metric_traits kind) {
    const int64_t stride = rf_pick_stride(rf_length(block.cols)), cols = work->cols;
    const int64_t lanes = rf_lanes_of(type), length = work->panel_length;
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

/* ---- A strip ---- */

#define DEFINE_BOUND(name, function)                                                               \
    RF_INLINE bool name##_as(const workspace *work, rf_pair_block block, const rf_lane *keys,      \
                             rf_metric_traits kind) {                                              \
        if (!rf_sums_in_floats(kind) || work->type == RF_F64)                                      \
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

void rf_bound_strip(const workspace *work, rf_pair_block block) {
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
