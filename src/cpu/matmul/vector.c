/* One row times a row-major matrix. Each element of that is used once, so it is read in place, a
 * few rows at a time, into sums that wait in the cache. Its grain is not noted.
 *
 * Doubled sums cannot be lifted, since the norms are not yet known. TwoSum loses less than a lifted
 * sum does, by more than it takes to cover its extra additions, so their bound holds. */
#include "cpu/matmul/kernels.h"

enum { ROWS_AT_ONCE = 4 };

/* For one vector of columns, within the span. */
typedef struct span_sums {
    rf_lane hi, lo, squares;
} span_sums;

RF_INLINE void add_rows(span_sums *sums, bool doubled, const rf_lane *x, const rf_lane *y,
                        int count) {
    rf_ball sum = rf_ball_of(sums->hi, doubled ? sums->lo : rf_splat(0), rf_splat(0));
    rf_lane squares = sums->squares;
    RF_UNROLL
    for (int n = 0; n < count; n++) {
        if (doubled)
            rf_dot_add(&sum, x[n], y[n]);
        else
            sum.hi = rf_multiply_add(x[n], y[n], sum.hi);
        squares = rf_multiply_add(y[n], y[n], squares);
    }
    sums->hi = sum.hi;
    sums->squares = squares;
    if (doubled)
        sums->lo = sum.lo;
}

RF_INLINE void sweep(const rf_block *block, bool doubled, rf_type type, int64_t first, int64_t k,
                     int count, span_sums *sums) {
    const rf_matrix b = block->b.x;
    const int64_t start = (first + k) * b.col_stride;
    rf_lane x[ROWS_AT_ONCE], y[ROWS_AT_ONCE];
    RF_UNROLL
    for (int n = 0; n < count; n++)
        x[n] = rf_splat(block->a.packed[(k + n) * RF_PANEL_VECTORS][0]);
    int64_t col = 0;
    for (; col + RF_LANES <= b.rows; col += RF_LANES) {
        const int64_t later =
            start + (ROWS_AT_ONCE + col / RF_LANES % ROWS_AT_ONCE) * b.col_stride + col;
        __builtin_prefetch(
            (const void *)((uintptr_t)b.data + (uintptr_t)(later * rf_type_size(type))));
        RF_UNROLL
        for (int n = 0; n < count; n++)
            y[n] = rf_load_lane(b.data, type, start + n * b.col_stride + col);
        add_rows(sums++, doubled, x, y, count);
    }
    for (int n = 0; n < count && col < b.rows; n++) {
        const rf_lane rest =
            rf_load_lane_part(b.data, type, start + n * b.col_stride + col, b.rows - col);
        add_rows(sums, doubled, &x[n], &rest, 1);
    }
}

RF_INLINE void add_span(const rf_block *block, bool doubled, rf_type type, int64_t first,
                        int64_t span, span_sums *sums) {
    int64_t k = 0;
    for (; k + ROWS_AT_ONCE <= span; k += ROWS_AT_ONCE)
        sweep(block, doubled, type, first, k, ROWS_AT_ONCE, sums);
    for (; k < span; k++)
        sweep(block, doubled, type, first, k, 1, sums);
}

void rf_add_unpacked(const rf_block *block, int64_t first, int64_t span) {
    const rf_type type = block->b.x.type;
    const int64_t vectors = rf_divide_up(block->b.x.rows, RF_LANES);
    span_sums *sums = memset(block->b.packed, 0, (size_t)vectors * sizeof *sums);
    if (type == RF_F32 && !block->doubled)
        add_span(block, false, RF_F32, first, span, sums);
    else if (type == RF_F64 && block->doubled)
        add_span(block, true, RF_F64, first, span, sums);
    else if (block->doubled)
        add_span(block, true, type, first, span, sums);
    else
        add_span(block, false, type, first, span, sums);
    for (int64_t v = 0; v < vectors; v++) {
        const rf_ball joined = rf_two_sum(first ? block->hi[v] : rf_splat(0), sums[v].hi);
        block->hi[v] = joined.hi;
        block->lo[v] = (first ? block->lo[v] : rf_splat(0)) + (sums[v].lo + joined.lo);
        block->b.notes[v].grain = rf_splat(rf_is_integer(type));
        rf_note_span(&block->b.notes[v], sums[v].squares);
    }
}
