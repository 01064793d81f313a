/* Transposing a small block, a square of vectors at a time. */
#include "cpu/fold/read.h"

enum { QUARTER = RF_FLOAT_LANES / 4 };

/* Turns `cols` <= limit elements of each of `rows` rows into `limit` vectors, `step` apart. The
 * compiler drops the shuffles that only lead to vectors beyond the constant `limit`. */
RF_INLINE void turn(rf_type type, rf_block in, int limit, rf_lane *out, int64_t step) {
    const int count = rf_lanes_of(type);
    rf_lane square[RF_FLOAT_LANES];
    RF_UNROLL
    for (int k = 0; k < count; k++) {
        square[k] = in.cols == count ? rf_load_vector(in.first)
                                     : rf_load_bytes(in.first, in.cols * rf_type_size(type));
        if (limit > QUARTER || k % 4 == 0)
            rf_prefetch((uintptr_t)in.first + (uintptr_t)in.ahead);
        in.first += k + 1 < in.rows ? in.pitch : 0;
    }
    RF_UNROLL
    for (int round = 1; round < count; round *= 2) {
        rf_lane next[RF_FLOAT_LANES];
        RF_UNROLL
        for (int k = 0; k < count; k++)
            next[k] = rf_zip(type, square[k / 2], square[(k + count) / 2], k % 2);
        RF_UNROLL
        for (int k = 0; k < count; k++)
            square[k] = next[k];
    }
    RF_UNROLL
    for (int k = 0; k < limit; k++, out += step)
        *out = square[k];
}

/* The square, or what there is of it, from (row, col) on. */
RF_INLINE void turn_square(rf_type type, const rf_block *block, int64_t row, int64_t col,
                           rf_lane *out, int64_t step) {
    const int lanes = rf_lanes_of(type);
    const char *first = block->first + row * block->pitch + col * rf_type_size(type);
    const int64_t rows = block->rows - row, cols = rf_min(block->cols - col, lanes);
    const int64_t pitch = block->pitch, ahead = block->ahead;
    out += col * step + row / lanes;
    if (rows < lanes)
        turn(type, (rf_block){first, pitch, rows, cols, ahead}, lanes, out, step);
    else if (cols == lanes)
        turn(type, (rf_block){first, pitch, lanes, lanes, ahead}, lanes, out, step);
    else if (cols <= QUARTER)
        turn(type, (rf_block){first, pitch, lanes, cols, ahead}, QUARTER, out, step);
    else
        turn(type, (rf_block){first, pitch, lanes, cols, ahead}, lanes, out, step);
}

/* Inlined into the loops, it would have an address for every row kept on the stack. */
__attribute__((noinline)) static void turn_square_of(rf_type type, const rf_block *block,
                                                     int64_t row, int64_t col, rf_lane *out,
                                                     int64_t step) {
    if (type == RF_F64)
        turn_square(RF_F64, block, row, col, out, step);
    else
        turn_square(RF_F32, block, row, col, out, step);
}

void rf_turn_block(rf_type type, const rf_block *block, rf_lane *out, int64_t stride) {
    const int lanes = rf_lanes_of(type);
    for (int64_t row = 0; row < block->rows; row += lanes)
        for (int64_t col = 0; col < block->cols; col += lanes)
            turn_square_of(type, block, row, col, out, stride / RF_VECTOR_BYTES);
}
