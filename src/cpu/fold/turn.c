/* Transposing a small block, a square of vectors at a time. */
#include "cpu/fold/read.h"

enum { QUARTER = RF_FLOAT_LANES / 4 };

/* Turns `cols` <= limit elements of each of `rows` rows into `limit` vectors, `step` apart. The
 * compiler drops the shuffles that only lead to vectors beyond the constant `limit`. */
RF_INLINE void turn(rf_type type, const rf_block *block, const char *corner, int64_t rows,
                    int64_t cols, int limit, rf_lane *out, int64_t step) {
    const int count = rf_lanes_of(type);
    rf_lane square[RF_FLOAT_LANES];
    RF_UNROLL
    for (int k = 0; k < count; k++) {
        square[k] = cols == count ? rf_load_vector(corner)
                                  : rf_load_bytes(corner, cols * rf_type_size(type));
        rf_prefetch((uintptr_t)corner + (uintptr_t)block->ahead);
        corner += k + 1 < rows ? block->pitch : 0;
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
    for (int k = 0; k < limit; k++)
        out[k * step] = square[k];
}

RF_INLINE void turn_block(rf_type type, rf_block block, rf_lane *out, int64_t step) {
    const int lanes = rf_lanes_of(type);
    for (int64_t row = 0; row < block.rows; row += lanes, out++) {
        for (int64_t col = 0; col < block.cols; col += lanes) {
            const char *corner = block.first + row * block.pitch + col * rf_type_size(type);
            const int64_t rows = block.rows - row, cols = rf_min(block.cols - col, lanes);
            rf_lane *place = out + col * step;
            if (rows < lanes)
                turn(type, &block, corner, rows, cols, lanes, place, step);
            else if (cols == lanes)
                turn(type, &block, corner, lanes, lanes, lanes, place, step);
            else if (cols <= QUARTER)
                turn(type, &block, corner, lanes, cols, QUARTER, place, step);
            else
                turn(type, &block, corner, lanes, cols, lanes, place, step);
        }
    }
}

void rf_turn_block(rf_type type, const rf_block *block, rf_lane *out, int64_t stride) {
    if (type == RF_F64)
        turn_block(RF_F64, *block, out, stride / RF_VECTOR_BYTES);
    else
        turn_block(RF_F32, *block, out, stride / RF_VECTOR_BYTES);
}
