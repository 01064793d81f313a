/* From a warp's tile of sums to results. A quick test, with one bound for all of a lane's sums,
 * settles most tiles of f32 results in registers. The others go through shared memory, where each
 * sum gets the bound of its own rows. */
#ifndef RF_CUDA_MATMUL_KERNELS_TILE_SUMS_CUH
#define RF_CUDA_MATMUL_KERNELS_TILE_SUMS_CUH

#include "cuda/matmul/kernels/notes.cuh"
#include "cuda/matmul/kernels/terms.cuh"

constexpr int QUAD = RF_LINE, GROUPS = RF_TILE_SIDE / QUAD;
constexpr int WATCHED_STEPS = 4; /* the sums' sizes are noted after every so many steps */

/* Lane 4 g + t has row 2 f + i / 2 of its group, and column 16 (i % 2) + 4 t + n, at [f][n][i]. */
using lane_sums = double[2][QUAD][4];

struct lane_tile {
    lane_sums sums = {};
    double starts = 0; /* their sizes at the start of each stretch, added up */
    rf_row_notes a, b;

    __device__ double at(int row, int half, int n) const {
        return sums[row / 2][n][row % 2 * 2 + half];
    }
};

/* At least the largest size among the sums. High words order as floats do, one instruction each. */
RF_INLINE double peak_of(const lane_sums &sums) {
    float peaks[QUAD] = {};
#pragma unroll
    for (int n = 0; n < 2 * QUAD * 4; n++) {
        const uint32_t high = (uint32_t)(rf_bits(sums[n / 16][n / 4 % QUAD][n % 4]) >> 32);
        peaks[n % QUAD] = fmaxf(peaks[n % QUAD], fabsf(rf_from_bits32(high)));
    }
    const float peak = fmaxf(fmaxf(peaks[0], peaks[1]), fmaxf(peaks[2], peaks[3]));
    return rf_from_bits((uint64_t)(rf_bits32(peak) + 1) << 32);
}

/* Stores the tile if that settles all of it. The test's own addition deepens the bound. */
RF_INLINE bool settle_quickly(const rf_product_params &params, const lane_tile &tile,
                              rf_result_place corner, int rows, int cols, int depth) {
    const rf_matmul_job &job = params.job;
    const int top = QUAD * rf_group_of(rf_lane_index() / QUAD),
              left = QUAD * (rf_lane_index() % QUAD);
    const float column_norm = tile.b.greatest_norm();
    const double norms =
        (double)rf_from_bits32(max(rf_bits32(rf_shuffle(column_norm, 2 * left)),
                                   rf_bits32(rf_shuffle(column_norm, 2 * left + QUAD)))) *
        (double)tile.a.greatest_norm();
    const double radius =
        rf_watched_radius(norms, tile.a.warp_grain() * tile.b.warp_grain(), depth + 1, tile.starts,
                          WATCHED_STEPS * RF_TILE_STEP + 1);
    float values[QUAD][2 * QUAD];
    bool settled = norms < rf_infinity();
#pragma unroll
    for (int r = 0; r < QUAD; r++)
#pragma unroll
        for (int c = 0; c < 2 * QUAD; c++) {
            const double sum = tile.at(r, c / QUAD, c % QUAD);
            values[r][c] = (float)(sum + radius);
            settled &= (rf_bits32(values[r][c]) == rf_bits32((float)(sum - radius))) |
                       (top + r >= rows) | (left + c / QUAD * QUAD * QUAD >= cols);
        }
    if (!__all_sync(RF_ALL_LANES, settled))
        return false;
    float *out = static_cast<float *>(job.out) + corner.product * job.a.rows * job.stride;
    const auto store = [&](int64_t row, int64_t col, float4 four) {
        *reinterpret_cast<float4 *>(out + row * job.stride + col) = four;
    };
#pragma unroll
    for (int c = 0; c < 2 * QUAD; c += QUAD) {
        const int col = left + c * QUAD;
#pragma unroll
        for (int r = 0; r < QUAD; r++)
            if (top + r < rows && col < cols)
                store(corner.row + top + r, corner.col + col,
                      {values[r][c], values[r][c + 1], values[r][c + 2], values[r][c + 3]});
        if (!params.symmetric || corner.row == corner.col || col >= cols)
            continue;
#pragma unroll
        for (int n = c; n < c + QUAD; n++)
            store(corner.col + col + n - c, corner.row + top,
                  {values[0][n], values[1][n], values[2][n], values[3][n]});
    }
    return true;
}

/* A warp's shared memory. */
struct summed_tile {
    double sums[RF_TILE_SIDE][RF_TILE_SIDE + 1]; /* in an order that spares bank conflicts */
    double norms[2][RF_TILE_SIDE], starts[RF_WARP];
    rf_row_group groups[2][GROUPS];

    __device__ double &at(int row, int col) {
        return sums[row / QUAD + row % QUAD * GROUPS][col];
    }
};

RF_INLINE void spread(const lane_tile &mine, summed_tile &tile) {
    const int g = rf_group_of(rf_lane_index() / QUAD), t = rf_lane_index() % QUAD;
    mine.a.publish(tile.norms[0], tile.groups[0]);
    mine.b.publish(tile.norms[1], tile.groups[1]);
    tile.starts[QUAD * g + t] = mine.starts;
#pragma unroll
    for (int r = 0; r < QUAD; r++)
#pragma unroll
        for (int c = 0; c < 2 * QUAD; c++)
            tile.at(QUAD * g + r, QUAD * (c / QUAD * QUAD + t) + c % QUAD) =
                mine.at(r, c / QUAD, c % QUAD);
    __syncwarp();
}

/* Calls use(row, sum, radius) for this lane's column. Finite elements never overflow, so a sum that
 * is not finite has an element that is not. With no negative ones, the sum is its terms' sizes. */
template <typename Use>
RF_INLINE void for_each_ball(summed_tile &tile, int rows, int depth, Use use) {
    const int col = rf_lane_index();
    const double norm = tile.norms[1][col];
    const rf_row_group column = tile.groups[1][col / QUAD];
#pragma unroll 1
    for (int g = 0; QUAD * g < rows; g++) {
        const rf_row_group group = tile.groups[0][g];
        const double grain = (double)group.grain * (double)column.grain;
        const double starts = tile.starts[QUAD * g + col / QUAD % QUAD];
        double sums[QUAD], radii[QUAD];
#pragma unroll
        for (int r = 0; r < QUAD; r++) {
            sums[r] = tile.at(QUAD * g + r, col);
            const double magnitude =
                group.has_signs || column.has_signs ? tile.norms[0][QUAD * g + r] * norm : sums[r];
            radii[r] =
                rf_watched_radius(magnitude, grain, depth, starts, WATCHED_STEPS * RF_TILE_STEP);
        }
#pragma unroll
        for (int r = 0; r < QUAD; r++)
            if (QUAD * g + r < rows)
                use(QUAD * g + r, sums[r], radii[r]);
    }
}

/* Stores a tile, and gives a bit for each row of this lane's column that is open. */
RF_INLINE unsigned settle(const rf_product_params &params, rf_type type, rf_result_place corner,
                          int rows, int cols, int depth, summed_tile &tile) {
    const rf_matmul_job &job = params.job;
    const int lane = rf_lane_index();
    const int64_t top = corner.product * job.a.rows;
    const bool mirrored = params.symmetric && corner.row != corner.col;
    unsigned open = 0;
    int64_t place = (top + corner.row) * job.stride + corner.col + lane;
    if (lane < cols)
        for_each_ball(tile, rows, depth, [&](int row, double sum, double radius) {
            const rf_rounded x =
                rf_round_between(type, __dsub_rd(sum, radius), __dadd_ru(sum, radius));
            const double value = rf_is_finite(sum) ? x.value : rf_nan();
            open |= (unsigned)(rf_is_finite(sum) && !(x.settled && radius == radius)) << row;
            rf_store_result(job.out, type, place, value);
            place += job.stride;
            if (mirrored)
                tile.at(row, lane) = value;
        });
    __syncwarp();
    place = (top + corner.col) * job.stride + corner.row + lane;
    for (int col = 0; mirrored && col < cols; col++, place += job.stride)
        rf_store_result(job.out, type, place, tile.at(lane, col));
    __syncwarp();
    return open;
}

#endif
