/* Summing a block of a product, a span of the depth at a time, in tiles held in registers. A span's
 * sums start afresh, and join the block's by TwoSum, so depth does not add to their error. */
#include "cpu/matmul/kernels.h"

enum {
    /* Rows of a plain tile. A doubled one has half as many, with two words each. */
    TILE_ROWS = RF_REGISTERS / 4 < RF_PANEL_ROWS ? RF_REGISTERS / 4 : RF_PANEL_ROWS
};

#define EACH_SUM(rows)                                                                             \
    RF_UNROLL for (int64_t r = 0; r < (rows); r++)                                                 \
        RF_UNROLL for (int64_t v = 0; v < RF_PANEL_VECTORS; v++)

/* The tile from `row` on, against the panel of `b` from vector `group` on. */
RF_INLINE void add_tile(const rf_block *block, bool doubled, int64_t row, int64_t group,
                        int64_t span, bool first) {
    const int rows = doubled ? TILE_ROWS / 2 : TILE_ROWS;
    const double *x = (const double *)block->a.packed + row / RF_PANEL_ROWS * span * RF_PANEL_ROWS +
                      row % RF_PANEL_ROWS;
    const rf_lane *y = block->b.packed + group * span;
    rf_lane hi[TILE_ROWS][RF_PANEL_VECTORS], lo[TILE_ROWS][RF_PANEL_VECTORS],
        lifts[TILE_ROWS][RF_PANEL_VECTORS];
    EACH_SUM(rows) {
        const double power = block->a.notes[(row + r) / RF_LANES].power[(row + r) % RF_LANES];
        lo[r][v] = rf_splat(0);
        hi[r][v] = lifts[r][v] =
            doubled ? block->b.notes[group + v].power * power * RF_LIFT : lo[r][v];
    }
    for (int64_t k = 0; k < span; k++, x += RF_PANEL_ROWS, y += RF_PANEL_VECTORS)
        EACH_SUM(rows) {
            const rf_lane element = rf_splat(x[r]);
            if (doubled) {
                const rf_lane next = rf_fma(element, y[v], hi[r][v]);
                lo[r][v] += rf_fma(element, y[v], hi[r][v] - next);
                hi[r][v] = next;
            } else {
                hi[r][v] = rf_multiply_add(element, y[v], hi[r][v]);
            }
        }
    const int64_t stride = block->stride;
    rf_lane *block_hi = block->hi + row * stride + group,
            *block_lo = block->lo + row * stride + group;
    const bool has_low_words = rf_has_low_words(block);
    EACH_SUM(rows) {
        rf_ball sum =
            rf_ball_of(doubled ? hi[r][v] - lifts[r][v] : hi[r][v], lo[r][v], rf_splat(0));
        if (!first) {
            const rf_ball joined = rf_two_sum(block_hi[r * stride + v], sum.hi);
            sum.hi = joined.hi;
            sum.lo = block_lo[r * stride + v] + (doubled ? sum.lo + joined.lo : joined.lo);
        }
        block_hi[r * stride + v] = sum.hi;
        if (has_low_words)
            block_lo[r * stride + v] = sum.lo;
    }
}

RF_INLINE void add_span(const rf_block *block, bool doubled, int64_t span, bool first) {
    for (int64_t top = 0; top < block->a.x.rows; top += RF_PANEL_ROWS)
        for (int64_t col = block->diagonal ? top : 0; col < block->b.x.rows; col += RF_PANEL_ROWS)
            for (int64_t row = top; row < rf_min(top + RF_PANEL_ROWS, block->a.x.rows);
                 row += doubled ? TILE_ROWS / 2 : TILE_ROWS)
                add_tile(block, doubled, row, col / RF_LANES, span, first);
}

static __attribute__((noinline)) void add_plain_span(const rf_block *block, int64_t span,
                                                     bool first) {
    add_span(block, false, span, first);
}

static __attribute__((noinline)) void add_doubled_span(const rf_block *block, int64_t span,
                                                       bool first) {
    add_span(block, true, span, first);
}

bool rf_sum_block(rf_context *context, const rf_block *block) {
    const rf_panels *sides[] = {&block->a, &block->b};
    const int count = block->diagonal ? 1 : 2;
    const int64_t depth = block->a.x.cols, edges = block->a.x.rows + block->b.x.rows;
    for (int side = 0; side < count; side++)
        for (int64_t v = 0; v * RF_LANES < sides[side]->x.rows; v++)
            sides[side]->notes[v] = (rf_rows_noted){.grain = rf_splat(rf_infinity())};
    for (int64_t first = 0; first == 0 || first < depth; first += RF_PANEL_SPAN) {
        const int64_t span = rf_min(depth - first, RF_PANEL_SPAN);
        if (rf_interrupted_between(context, first * edges, (first + span) * edges))
            return false;
        for (int side = 0; side < (block->unpacked ? 1 : count); side++)
            rf_pack_panels(sides[side], first, span);
        if (block->unpacked)
            rf_add_unpacked(block, first, span);
        else
            (block->doubled ? add_doubled_span : add_plain_span)(block, span, first == 0);
    }
    for (int side = 0; side < count; side++)
        for (int64_t v = 0; v * RF_LANES < sides[side]->x.rows; v++)
            sides[side]->norms[v] = rf_noted_norm(&sides[side]->notes[v]);
    return true;
}
