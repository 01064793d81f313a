/* From a block's sums to results, or to the balls of a slice. */
#include "cpu/matmul/kernels.h"

/* All that the balls of a row's sums need. */
typedef struct row_sums {
    rf_lane *hi;
    const rf_lane *lo, *norms;
    const rf_rows_noted *notes;
    double norm, grain, span, spans;
} row_sums;

RF_INLINE row_sums sums_of(const rf_block *block, int64_t row) {
    return (row_sums){block->hi + row * block->stride,
                      rf_has_low_words(block) ? block->lo + row * block->stride : NULL,
                      block->b.norms,
                      block->b.notes,
                      ((const double *)block->a.norms)[row],
                      block->a.notes[(uint64_t)row / RF_LANES].grain[(uint64_t)row % RF_LANES],
                      (double)rf_min(block->a.x.cols, RF_PANEL_SPAN),
                      (double)rf_divide_up(block->a.x.cols, RF_PANEL_SPAN)};
}

/* A plain term is rounded in its span alone. One more rounding covers those of the low word. */
RF_INLINE rf_ball ball_at(const row_sums *row, bool doubled, int64_t v) {
    const rf_lane magnitude = row->norms[v] * row->norm, grain = row->notes[v].grain * row->grain;
    return rf_ball_of(row->hi[v], row->lo ? row->lo[v] : rf_splat(0),
                      doubled ? rf_lifted_radius(magnitude, grain, row->span, row->spans,
                                                 row->span + 2 * row->spans)
                              : rf_dot_radius(magnitude, grain, row->span + 1, false));
}

/* The rounding test of plain sums for f32, in a few operations that ignore the grain. Adding the
 * low word and the radius are two more roundings. The radius is never 0, so the ends' bits are
 * compared. */
RF_INLINE bool round_quickly(const row_sums *row, double share, int64_t v, rf_lane_floats *values) {
    const rf_lane sum = row->lo ? row->hi[v] + row->lo[v] : row->hi[v];
    const rf_lane radius = row->norms[v] * share;
    const rf_lane_floats low = rf_to_floats(sum - radius);
    *values = rf_to_floats(sum + radius);
    return !rf_float_mask_bits((rf_float_mask)rf_join(low, low) !=
                               (rf_float_mask)rf_join(*values, *values)) &&
           !rf_any(rf_nan_as(RF_F64, sum));
}

/* Only the squares of f64 can overflow. */
static bool is_spoiled(const rf_panels *panels, int64_t row) {
    const double norm = ((const double *)panels->norms)[row];
    return panels->x.type == RF_F64 ? rf_is_nan(norm) : !rf_is_finite(norm);
}

/* Stores what the sums settle, and leaves in each vector of `hi` a mask of the others. Gives their
 * number. */
RF_INLINE int64_t round_block(const rf_product_work *work, const rf_block *block, bool doubled,
                              rf_type type, rf_result_place corner) {
    const int64_t cols = block->b.x.rows, step = work->exchanged ? work->job.stride : 1;
    void *out = work->job.out;
    int64_t open = 0;
    for (int64_t row = 0; row < block->a.x.rows; row++, corner.row++) {
        const row_sums sums = sums_of(block, row);
        const int64_t start = rf_out_index(work, corner);
        const double share = rf_sum_error(rf_splat(sums.norm), sums.span + 2, false)[0];
        for (int64_t v = block->diagonal ? row / RF_LANES : 0; v * RF_LANES < cols; v++) {
            const int64_t count = rf_min(cols - v * RF_LANES, RF_LANES),
                          place = start + v * RF_LANES * step;
            rf_lane_floats floats;
            if (type == RF_F32 && !doubled && count == RF_LANES &&
                round_quickly(&sums, share, v, &floats)) {
                sums.hi[v] = rf_splat(0);
                if (step == 1)
                    memcpy((float *)out + place, &floats, sizeof floats);
                else
                    for (int64_t lane = 0; lane < RF_LANES; lane++)
                        ((float *)out)[place + lane * step] = floats[lane];
                continue;
            }
            const rf_ball x = ball_at(&sums, doubled, v);
            const rf_rounded result =
                type == RF_F32 && !doubled
                    ? rf_ball_round(rf_ball_of(x.hi + x.lo, rf_splat(0), x.radius), false)
                    : rf_ball_round_to(x, type);
            const rf_lane_mask left = ~result.settled & (rf_lane_numbers() < count);
            sums.hi[v] = (rf_lane)left;
            if (rf_any(left))
                open += __builtin_popcount(rf_mask_bits(left));
            if (step == 1 && count == RF_LANES && rf_type_size(type) > 2)
                rf_store_lane(out, type, place, result.value);
            else
                for (int64_t lane = 0; lane < count; lane++)
                    rf_store_result(out, type, place + lane * step, result.value[lane]);
        }
    }
    return open;
}

/* Copies what a block has above the diagonal to its mirror image. */
RF_INLINE void reflect(const rf_matmul_job *job, const rf_block *block, rf_result_place corner,
                       int64_t size) {
    const int64_t stride = job->stride, end = corner.row + block->a.x.rows;
    char *out = (char *)job->out + corner.product * job->a.rows * stride * size;
    for (int64_t top = corner.row; top < end; top += RF_LINE_BYTES / size)
        for (int64_t col = corner.col; col < corner.col + block->b.x.rows; col++)
            for (int64_t row = top; row < rf_min(rf_min(top + RF_LINE_BYTES / size, end), col);
                 row++)
                memcpy(out + (col * stride + row) * size, out + (row * stride + col) * size,
                       (size_t)size);
}

int64_t rf_round_block(const rf_product_work *work, const rf_block *block, rf_result_place corner) {
    const rf_type type = work->job.type;
    const int64_t open =
        type == RF_F32 && !block->doubled  ? round_block(work, block, false, RF_F32, corner)
        : type == RF_F64 && block->doubled ? round_block(work, block, true, RF_F64, corner)
                                           : round_block(work, block, block->doubled, type, corner);
    if (work->symmetric && type == RF_F32)
        reflect(&work->job, block, corner, sizeof(float));
    else if (work->symmetric && type == RF_F64)
        reflect(&work->job, block, corner, sizeof(double));
    else if (work->symmetric)
        reflect(&work->job, block, corner, sizeof(uint16_t));
    return open;
}

void rf_close_block(const rf_product_work *work, const rf_block *block, rf_result_place corner) {
    for (int64_t row = 0; row < block->a.x.rows; row++)
        for (int64_t v = block->diagonal ? row / RF_LANES : 0; v * RF_LANES < block->b.x.rows; v++)
            for (unsigned open = rf_mask_bits((rf_lane_mask)block->hi[row * block->stride + v]);
                 open; open &= open - 1) {
                const int64_t col = v * RF_LANES + __builtin_ctz(open);
                const rf_result_place place = {corner.product, corner.row + row, corner.col + col};
                if (is_spoiled(&block->a, row) || is_spoiled(&block->b, col))
                    rf_put_result(work, place, rf_nan());
                else
                    rf_put_exact_result(work, place);
            }
}

void rf_keep_block(const rf_product_work *work, const rf_block *block, rf_result_place corner,
                   rf_slice_ball *balls) {
    balls += rf_number_of(&work->job, corner);
    for (int64_t row = 0; row < block->a.x.rows; row++, balls += work->job.b.cols)
        for (int64_t v = block->diagonal ? row / RF_LANES : 0; v * RF_LANES < block->b.x.rows;
             v++) {
            const row_sums sums = sums_of(block, row);
            const rf_ball x = ball_at(&sums, block->doubled, v);
            for (int64_t lane = 0, col = v * RF_LANES; lane < RF_LANES && col < block->b.x.rows;
                 lane++, col++) {
                const bool spoiled = is_spoiled(&block->a, row) || is_spoiled(&block->b, col);
                balls[col] = (rf_slice_ball){x.hi[lane], x.lo[lane], spoiled ? -1 : x.radius[lane]};
            }
        }
}
