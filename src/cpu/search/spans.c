#include "cpu/search/spans.h"

#include "cpu/search/sums.h"

enum {
    /* The others in a tile. Its sums, their elements and one of the group fill the registers. */
    TILE = RF_REGISTERS * 3 / 4 / RF_LANES,
    /* Rows that are read at least this often are worth aligning. */
    FEWEST_READS = 4
};

/* One span of a group of rows. */
typedef struct group {
    const char *rows[RF_LANES];
    int64_t length;
    int64_t ahead; /* from a row to the span that will take its place, in bytes; or 0 */
} group;

#define EACH_ROW RF_UNROLL for (int r = 0; r < RF_LANES; r++)

/* Member by member, since a vector load would wait for the stores that have just set them. */
RF_INLINE group copy_of(const group *x) {
    group own = {.length = x->length, .ahead = x->ahead};
    EACH_ROW own.rows[r] = x->rows[r];
    return own;
}

RF_INLINE rf_lane total_of(rf_type type, rf_metric_traits kind, const rf_plain_sum *parts) {
    rf_lane sums[RF_LANES];
    EACH_ROW {
        const rf_floats floats = parts[r].floats;
        const rf_lane_floats low = rf_half_of(floats, 0), high = rf_half_of(floats, 1);
        sums[r] = type == RF_F64                   ? parts[r].doubles
                  : kind.combine == RF_COMBINE_MAX ? rf_larger(rf_widen(low), rf_widen(high))
                                                   : rf_widen(low + high);
    }
    return rf_combine_lanes(RF_F64, kind, sums);
}

/* `count` elements of type `from`, in the sums' type and with zeros after them. */
RF_INLINE rf_lane load(rf_type type, rf_type from, const char *row, int64_t k, int64_t count) {
    const char *first = row + k * rf_type_size(from);
    const rf_lane bytes =
        count == rf_lanes_of(type) ? rf_splat(0) : rf_load_bytes(first, count * rf_type_size(from));
    const void *source = count == rf_lanes_of(type) ? (const void *)first : &bytes;
    return type == RF_F64 ? rf_load_lane(source, from, 0) : rf_load_floats(source, from, 0);
}

/* Runs the statement for each vector of a span, with `k` and `count` set. */
#define EACH_VECTOR(length, ...)                                                                   \
    int64_t k = 0;                                                                                 \
    for (const int64_t count = rf_lanes_of(type); k + count <= (length); k += count)               \
        __VA_ARGS__                                                                                \
    for (const int64_t count = (length) % rf_lanes_of(type); k < (length); k += count)             \
    __VA_ARGS__

RF_INLINE void prefetch(const char *row, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)row + (uintptr_t)offset), 0, 2);
}

/* The group against one of the others. This reads it first, so it also adds up its squares, and
 * may copy it to the buffer in the sums' type. */
RF_INLINE void add_one(const rf_spans *spans, const group *x, const char *y, rf_lane *total,
                       rf_lane *squares, bool copies, rf_type from, rf_type type,
                       rf_metric_traits kind) {
    const group own = copy_of(x);
    const int64_t stride = spans->stride;
    char *buffer = spans->group;
    rf_plain_sum sums[RF_LANES], norms[RF_LANES];
    EACH_ROW sums[r] = norms[r] = (rf_plain_sum){0};
    EACH_VECTOR(own.length, {
        const rf_lane other = load(type, type, y, k, count);
        EACH_ROW {
            const rf_lane element = load(type, from, own.rows[r], k, count);
            prefetch(own.rows[r], k * rf_type_size(from) + own.ahead);
            if (copies)
                *(rf_lane *)(buffer + r * stride + k * rf_type_size(type)) = element;
            rf_add_plain_term(type, kind, &sums[r], other, element);
            if (kind.term == RF_TERM_PRODUCT)
                rf_add_plain_term(type, kind, &norms[r], element, element);
        }
    })
    *total = rf_combine_as(RF_F64, kind, *total, total_of(type, kind, sums));
    if (kind.term == RF_TERM_PRODUCT)
        *squares += total_of(type, kind, norms);
}

/* Differences need a register more, and a metric's own terms several. */
RF_INLINE int tile_of(rf_metric_traits kind) {
    return kind.term == RF_TERM_PRODUCT ? TILE : TILE - 1;
}

/* The group against `height` others, of a tile's worth. It prefetches a row from `next` on, whose
 * elements have `size` bytes. */
RF_INLINE void add_tile(const group *x, const char *const *y, int64_t height, rf_lane *totals,
                        const char *next, int64_t size, rf_type type, rf_metric_traits kind) {
#define EACH_OTHER RF_UNROLL for (int o = 0; o < tile_of(kind); o++)
    const group own = copy_of(x);
    const char *others[TILE];
    rf_plain_sum sums[TILE][RF_LANES];
    EACH_OTHER {
        others[o] = y[o < height ? o : 0];
        EACH_ROW sums[o][r] = (rf_plain_sum){0};
    }
    EACH_VECTOR(own.length, {
        rf_lane elements[TILE];
        prefetch(next, k * size);
        EACH_OTHER elements[o] = load(type, type, others[o], k, count);
        EACH_ROW {
            const rf_lane element = load(type, type, own.rows[r], k, count);
            EACH_OTHER rf_add_plain_term(type, kind, &sums[o][r], elements[o], element);
        }
    })
    EACH_OTHER {
        if (o < height)
            totals[o] = rf_combine_as(RF_F64, kind, totals[o], total_of(type, kind, sums[o]));
    }
#undef EACH_OTHER
}

RF_INLINE rf_lane add_squares(rf_type type, const char *const *rows, int64_t height,
                              int64_t length) {
    const rf_metric_traits products = rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE);
    rf_plain_sum sums[RF_LANES];
    EACH_ROW sums[r] = (rf_plain_sum){0};
    EACH_VECTOR(
        length, EACH_ROW {
            const rf_lane element = load(type, type, rows[r < height ? r : 0], k, count);
            rf_add_plain_term(type, products, &sums[r], element, element);
        })
    return total_of(type, products, sums);
}

/* ---- A span of a group ---- */

/* The others' next spans that have yet to be prefetched. */
typedef struct upcoming {
    uintptr_t next;
    int64_t count, stride, size; /* the last two in bytes */
} upcoming;

typedef struct step {
    const rf_spans *spans;
    const rf_matrix *x;
    rf_range rows, span; /* the group starts the rows, and the rest will follow */
    int64_t ahead;
    const char *const *others;
    int64_t count; /* of others */
    rf_lane *totals, *squares;
    upcoming *later;
} step;

RF_INLINE void add_group_as(rf_type type, const step *at, rf_metric_traits kind) {
    const rf_spans *spans = at->spans;
    const rf_matrix *x = at->x;
    const int64_t tile = tile_of(kind);
    const bool widens =
        type == RF_F64 ? x->type == RF_F32 : x->type == RF_F16 || x->type == RF_BF16;
    const bool in_place = x->col_stride == 1 && (x->type == type || widens);
    /* With enough tiles, each prefetches a row while it computes. */
    const bool waits = at->count <= RF_LANES * tile;
    group source = {.length = rf_length(at->span), .ahead = in_place && waits ? at->ahead : 0};
    group copy = {.length = source.length};
    const char *next[RF_LANES];
    const bool together = !in_place && rf_rows_adjoin(x) && source.length == x->cols &&
                          rf_length(at->rows) >= RF_LANES;
    if (together)
        rf_convert_rows(x, at->rows.first, RF_LANES, type, spans->group, source.rows);
    for (int r = 0; r < RF_LANES; r++) {
        const int64_t row = rf_min(at->rows.first + r, at->rows.end - 1);
        const char *first = rf_element_address(x, row, at->span.first);
        char *buffer = spans->group + r * spans->stride;
        next[r] = (const char *)((uintptr_t)first + (uintptr_t)at->ahead);
        copy.rows[r] = buffer;
        if (!together)
            source.rows[r] = in_place ? first
                             : r >= rf_length(at->rows)
                                 ? source.rows[r - 1]
                                 : rf_fetch_as(x, row, at->span.first, source.length, type, buffer);
    }
    const bool copies = in_place && at->count > (widens ? 1 : FEWEST_READS * tile);
#define ADD_ONE(from)                                                                              \
    add_one(spans, &source, at->others[0], at->totals, at->squares, copies, from, type, kind)
    if (!in_place || !widens)
        ADD_ONE(type);
    else if (type == RF_F64)
        ADD_ONE(RF_F32);
    else if (x->type == RF_F16)
        ADD_ONE(RF_F16);
    else
        ADD_ONE(RF_BF16);
#undef ADD_ONE
    upcoming *later = at->later;
    for (int64_t o = 1, turn = 0; o < at->count; o += tile, turn++) {
        const bool own = turn < RF_LANES || later->count == 0;
        add_tile(copies ? &copy : &source, at->others + o, at->count - o, at->totals + o,
                 own ? next[turn % RF_LANES] : (const char *)later->next,
                 own ? rf_type_size(x->type) : later->size, type, kind);
        later->next += own ? 0 : (uintptr_t)later->stride;
        later->count -= !own;
    }
}

RF_INLINE bool add_group_of(const step *at, rf_metric_traits kind) {
    if (!rf_sums_in_floats(kind) || at->spans->type == RF_F64)
        add_group_as(RF_F64, at, kind);
    else
        add_group_as(RF_F32, at, kind);
    return true;
}

static __attribute__((noinline)) bool add_group(const rf_cpu_plan *plan, const step *at,
                                                bool products) {
    if (products)
        return add_group_of(at, rf_traits_with(RF_TERM_PRODUCT, RF_STEP_NONE));
    RF_RETURN_WITH_OWN_TRAITS(plan->metric, add_group_of, at)
    return add_group_of(at, rf_traits_with(RF_TERM_SQUARED_DIFFERENCE, RF_STEP_NONE));
}

/* ---- A block ---- */

/* Those of the others that some row of a group meets, counted from their start. */
static rf_range others_met(const rf_cpu_plan *plan, rf_side side, int64_t first, rf_range others) {
    if (side == RF_SIDE_A || !plan->triangle)
        return (rf_range){rf_first_column(plan, first, others), rf_length(others)};
    return (rf_range){0, rf_min(first + RF_LANES - plan->gap, others.end) - others.first};
}

/* Points at a span of each of the others. */
static void read_others(const rf_spans *spans, const rf_matrix *y, rf_range others, rf_range span,
                        bool in_place, bool adds_squares, const char **found) {
    for (int64_t o = 0, count = rf_length(others); o < count; o++) {
        found[o] = in_place ? rf_element_address(y, others.first + o, span.first)
                            : rf_fetch_as(y, others.first + o, span.first, rf_length(span),
                                          spans->type, spans->others + o * spans->stride);
        const int64_t first = o - o % RF_LANES;
        if (adds_squares && (o + 1 == count || o + 1 == first + RF_LANES))
            spans->other_squares[o / RF_LANES] +=
                RF_AS(spans->type, add_squares, found + first, o + 1 - first, rf_length(span));
    }
}

/* After the last span come the first of the rows that follow. */
static upcoming upcoming_after(const rf_matrix *y, rf_range others, rf_range span) {
    const int64_t size = rf_type_size(y->type);
    const int64_t offset = span.end < y->cols ? span.end : rf_length(others) * y->row_stride;
    return (upcoming){(uintptr_t)rf_element_address(y, others.first, 0) +
                          (uintptr_t)(offset * size),
                      y->col_stride == 1 ? rf_length(others) : 0, y->row_stride * size, size};
}

void rf_add_spans(const rf_cpu_plan *plan, const rf_spans *spans, rf_pair_block block,
                  bool products) {
    const bool of_a = spans->side == RF_SIDE_A;
    const rf_matrix *x = of_a ? &plan->a : &plan->b, *y = of_a ? &plan->b : &plan->a;
    const rf_range rows = of_a ? block.rows : block.cols, others = of_a ? block.cols : block.rows;
    const int64_t groups = rf_lanes_for(rf_length(rows)), count = rf_length(others);
    const int64_t length = rf_span_length(spans->type, x->cols), size = rf_type_size(x->type);
    const bool in_place =
        y->type == spans->type && y->col_stride == 1 && (groups < FEWEST_READS || count <= TILE);
    const char *found[RF_MOST_OTHERS];
    memset(spans->totals, 0, (size_t)(groups * count) * sizeof(rf_lane));
    memset(spans->squares, 0, (size_t)groups * sizeof(rf_lane));
    memset(spans->other_squares, 0, (size_t)rf_lanes_for(count) * sizeof(rf_lane));
    /* Against a few rows that need no copy, each group is read from end to end. */
    const int64_t batch = in_place && count <= TILE ? 1 : groups;
    for (int64_t top = 0, work = 0; top < groups; top += batch)
        for (int64_t col = 0; col < x->cols; col += length, work += length * batch * count) {
            const rf_range span = {col, rf_min(col + length, x->cols)};
            read_others(spans, y, others, span, in_place, products && top == 0, found);
            upcoming later = upcoming_after(y, others, span);
            for (int64_t g = top; g < top + batch; g++) {
                const int64_t first = rows.first + g * RF_LANES;
                const rf_range met = others_met(plan, spans->side, first, others);
                const int64_t ahead = g + 1 < top + batch ? RF_LANES * x->row_stride
                                      : span.end < x->cols
                                          ? length - (g - top) * RF_LANES * x->row_stride
                                          : RF_LANES * x->row_stride - col;
                const step at = {spans,
                                 x,
                                 {first, rows.end},
                                 span,
                                 ahead * size,
                                 found + met.first,
                                 rf_length(met),
                                 spans->totals + g * count + met.first,
                                 spans->squares + g,
                                 &later};
                if (at.count > 0)
                    add_group(plan, &at, products);
            }
            if (rf_interrupted_between(plan->context, work, work + length * batch * count))
                return;
        }
}
