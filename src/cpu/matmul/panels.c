/* Packing panels. Types and strides end here: the tiles see vectors of doubles. */
#include "cpu/matmul/kernels.h"

/* The vector of rows `row` and on, at the span's first place. */
RF_INLINE rf_lane *vector_of(const rf_panels *panels, int64_t row, int64_t span) {
    return panels->packed + row / RF_PANEL_ROWS * span * RF_PANEL_VECTORS +
           row / RF_LANES % RF_PANEL_VECTORS;
}

/* Asks for what the next span will read. */
RF_INLINE void prefetch(const rf_matrix *x, rf_type type, int64_t index) {
    const int64_t ahead = (index + RF_PANEL_SPAN * x->col_stride) * rf_type_size(type);
    __builtin_prefetch((const void *)((uintptr_t)x->data + (uintptr_t)ahead), 0, 2);
}

/* Neighbouring rows are neighbours in memory. */
RF_INLINE void pack_across(const rf_panels *panels, rf_type type, int64_t first, int64_t span) {
    const rf_matrix x = panels->x;
    const int64_t whole = x.rows - x.rows % RF_PANEL_ROWS;
    rf_lane *packed = panels->packed;
    for (int64_t k = 0; k < span; k++) {
        const int64_t start = (first + k) * x.col_stride;
        rf_lane *to = packed + k * RF_PANEL_VECTORS;
        for (int64_t row = 0; row < whole; row += RF_PANEL_ROWS, to += span * RF_PANEL_VECTORS) {
            prefetch(&x, type, start + row);
            RF_UNROLL
            for (int64_t v = 0; v < RF_PANEL_VECTORS; v++)
                to[v] = rf_load_lane(x.data, type, start + row + v * RF_LANES);
        }
        for (int64_t row = whole; row < x.rows; row += RF_LANES)
            *to++ = rf_load_lane_part(x.data, type, start + row, rf_min(x.rows - row, RF_LANES));
    }
}

/* Any other strides. Rows that are runs of memory are transposed a square at a time. The last row
 * stands for those that do not exist. */
RF_INLINE void pack_along(const rf_panels *panels, rf_type type, int64_t first, int64_t span) {
    const rf_matrix x = panels->x;
    for (int64_t row = 0; row < x.rows; row += RF_LANES) {
        rf_lane *to = vector_of(panels, row, span);
        int64_t starts[RF_LANES], k = 0;
        RF_UNROLL
        for (int r = 0; r < RF_LANES; r++)
            starts[r] = rf_min(row + r, x.rows - 1) * x.row_stride + first * x.col_stride;
        for (; x.col_stride == 1 && k + RF_LANES <= span; k += RF_LANES) {
            rf_lane square[RF_LANES];
            prefetch(&x, type, starts[0] + k / RF_LANES % RF_LANES * x.row_stride + k);
            RF_UNROLL
            for (int r = 0; r < RF_LANES; r++)
                square[r] = rf_load_lane(x.data, type, starts[r] + k);
            rf_transpose_square(RF_F64, square);
            RF_UNROLL
            for (int n = 0; n < RF_LANES; n++)
                to[(k + n) * RF_PANEL_VECTORS] = square[n];
        }
        for (; k < span; k++) {
            rf_lane elements = {0};
            RF_UNROLL
            for (int r = 0; r < RF_LANES; r++)
                elements[r] = rf_load(x.data, type, starts[r] + k * x.col_stride);
            to[k * RF_PANEL_VECTORS] = elements;
        }
    }
}

RF_INLINE void pack(const rf_panels *panels, rf_type type, int64_t first, int64_t span) {
    if (panels->x.row_stride == 1)
        pack_across(panels, type, first, span);
    else
        pack_along(panels, type, first, span);
}

/* A little less than the grain of x, or NaN for 0. Clearing the last set bit takes away the grain;
 * or, from a power of two, less than that. */
RF_INLINE rf_lane below_grain(rf_lane x) {
    const rf_lane size = rf_abs(x);
    return (rf_lane)((rf_lane_mask)(size - rf_clear_lowest_bit(size)) - 1);
}

RF_INLINE void note(rf_rows_noted *notes, const rf_lane *x, int64_t span) {
    enum { CHAINS = 4 };
    rf_lane squares[CHAINS] = {0}, grain = notes->grain;
    int64_t k = 0;
    for (; k + CHAINS <= span; k += CHAINS) {
        RF_UNROLL
        for (int c = 0; c < CHAINS; c++, x += RF_PANEL_VECTORS) {
            squares[c] = rf_multiply_add(*x, *x, squares[c]);
            grain = rf_smaller(below_grain(*x), grain);
        }
    }
    for (; k < span; k++, x += RF_PANEL_VECTORS) {
        squares[0] = rf_multiply_add(*x, *x, squares[0]);
        grain = rf_smaller(below_grain(*x), grain);
    }
    notes->grain = grain;
    rf_note_span(notes, squares[0] + squares[1] + (squares[2] + squares[3]));
}

void rf_pack_panels(const rf_panels *panels, int64_t first, int64_t span) {
    const rf_type type = panels->x.type;
    if (type == RF_F32)
        pack(panels, RF_F32, first, span);
    else if (type == RF_F64)
        pack(panels, RF_F64, first, span);
    else
        pack(panels, type, first, span);
    int64_t row = 0;
    for (; row < panels->x.rows; row += RF_LANES)
        note(&panels->notes[row / RF_LANES], vector_of(panels, row, span), span);
    /* The last panel is multiplied whole, even if a vector of it has no rows. */
    for (; row % RF_PANEL_ROWS; row += RF_LANES) {
        panels->notes[row / RF_LANES].power = rf_splat(0);
        for (int64_t k = 0; k < span; k++)
            vector_of(panels, row, span)[k * RF_PANEL_VECTORS] = rf_splat(0);
    }
}
