/* Transposing a small block, a square of vectors at a time. */
#include "cpu/reduce/read.h"

enum { QUARTER = RF_FLOAT_LANES / 4 };

/* Transposes `cols` <= limit elements of each of `rows` rows into `limit` vectors, `step` apart.
 * The compiler drops the shuffles that only lead to vectors beyond the constant `limit`. */
RF_INLINE void transpose(rf_type type, const char *first, int64_t pitch, int64_t rows, int64_t cols,
                         int limit, rf_lane *out, int64_t step) {
    const int count = rf_lanes_of(type);
    rf_lane square[RF_FLOAT_LANES];
    RF_UNROLL
    for (int k = 0; k < count; k++) {
        square[k] =
            cols == count ? rf_load_vector(first) : rf_load_bytes(first, cols * rf_type_size(type));
        first += k + 1 < rows ? pitch : 0;
    }
    rf_transpose_square(type, square);
    RF_UNROLL
    for (int k = 0; k < limit; k++, out += step)
        *out = square[k];
}

/* The square, or what there is of it, from (row, col) on. */
RF_INLINE void transpose_part(rf_type type, const rf_block *block, int64_t row, int64_t col,
                              rf_lane *out, int64_t step) {
    const int lanes = rf_lanes_of(type);
    const char *first = block->first + row * block->pitch + col * rf_type_size(type);
    const int64_t rows = block->rows - row, cols = rf_min(block->cols - col, lanes);
    const int64_t pitch = block->pitch;
    out += col * step + row / lanes;
    if (rows < lanes)
        transpose(type, first, pitch, rows, cols, lanes, out, step);
    else if (cols == lanes)
        transpose(type, first, pitch, lanes, lanes, lanes, out, step);
    else if (cols <= QUARTER)
        transpose(type, first, pitch, lanes, cols, QUARTER, out, step);
    else
        transpose(type, first, pitch, lanes, cols, lanes, out, step);
}

/* Inlined into the loops, it would have an address for every row kept on the stack. */
__attribute__((noinline)) static void transpose_part_of(rf_type type, const rf_block *block,
                                                        int64_t row, int64_t col, rf_lane *out,
                                                        int64_t step) {
    RF_AS(type, transpose_part, block, row, col, out, step);
}

/* One missed line stalls the whole square, so close rows are prefetched as one range. */
static void prefetch_rows(const rf_block *block, int64_t row, int64_t rows, int64_t bytes) {
    const uintptr_t first =
        (uintptr_t)(block->first + row * block->pitch) + (uintptr_t)block->ahead;
    const bool close = block->pitch > 0 && block->pitch <= RF_LINE_BYTES;
    const int64_t stretches = close ? 1 : rows, length = close ? rows * block->pitch : bytes;
    for (int64_t s = 0; s < stretches; s++)
        for (int64_t b = 0; b < length; b += RF_LINE_BYTES)
            rf_prefetch(first + (uintptr_t)(s * block->pitch + b));
}

void rf_transpose_block(rf_type type, const rf_block *block, rf_lane *out, int64_t stride) {
    const int lanes = rf_lanes_of(type);
    for (int64_t row = 0; row < block->rows; row += lanes) {
        prefetch_rows(block, row, lanes, block->cols * rf_type_size(type));
        for (int64_t col = 0; col < block->cols; col += lanes)
            transpose_part_of(type, block, row, col, out, stride / RF_VECTOR_BYTES);
    }
}
