/* Packs a panel for the f64 tiles, as tiles.h lays it out. A warp takes 16 rows by 64 columns.
 *
 * Nothing is rounded: scaling a tame row is exact, and so is cutting an element at a grid. A wild
 * row becomes zeros, and none of its pairs is settled from them. */
#include "cuda/kernels/pairs/rows.cuh"
#include "cuda/kernels/pairs/tiles.h"

constexpr int QUAD = 4, GROUPS = RF_SUPPORT_COLS / QUAD;

/* Every fourth element of a row, from `col` on. Returns a bit for each that is not zero. */
template <typename Row>
RF_INLINE uint64_t read_row(const rf_pack_arguments &args, int64_t index, int64_t col,
                            double (&scaled)[GROUPS]) {
    const rf_panel &panel = args.panel;
    const double power = index < panel.x.rows ? panel.gauges[index].power : rf_nan();
    const int64_t cols = rf_is_nan(power) ? 0 : panel.x.cols;
    const Row row(panel.x, rf_min(index, panel.x.rows - 1));
#pragma unroll
    for (int g = 0; g < GROUPS; g++)
        scaled[g] = col + g * QUAD < cols ? row.at(col + g * QUAD) : 0;
    const double scale = cols ? 1 / power : 0;
    uint64_t support = 0;
#pragma unroll
    for (int g = 0; g < GROUPS; g++) {
        if (args.centre && col + g * QUAD < cols)
            scaled[g] -= args.centre[col + g * QUAD];
        scaled[g] *= scale;
        support |= (uint64_t)(scaled[g] != 0) << g * QUAD;
    }
    return support;
}

/* Takes the nearest multiple of `grid` out of `rest`, which is far below 2^51 of them. */
RF_INLINE double cut(double &rest, double grid) {
    const double anchor = grid * 0x1.8p52, part = (rest + anchor) - anchor;
    rest -= part;
    return part;
}

RF_KERNEL(rf_pairs_pack, RF_PAIRS_THREADS, 2, rf_pack_arguments) {
    const rf_planes &planes = args.planes;
    const int64_t height = rf_divide_up(args.panel.x.rows, RF_TILE) * RF_TILE;
    const int64_t words = rf_divide_up(planes.steps * RF_STEP_COLS, RF_SUPPORT_COLS);
    /* Last rows first: the survey has just left those in the cache. */
    const int64_t warp = (rf_grid_threads() - 1 - rf_grid_thread()) / RF_WARP, word = warp % words;
    const int64_t top = warp / words * RF_PATCH_ROWS;
    if (top >= height)
        return;

    const int lane = rf_lane_index();
    double rest[2][GROUPS];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int64_t index = top + half * RF_PATCH_ROWS / 2 + lane / QUAD;
        const uint64_t support = rf_with_rows(args.panel.x, args.panel.x, [&](auto kind) {
            return read_row<typename decltype(kind)::row>(
                args, index, word * RF_SUPPORT_COLS + lane % QUAD, rest[half]);
        });
        const uint64_t merged = rf_warp_sum(support << lane % QUAD, QUAD);
        if (lane % QUAD == 0)
            static_cast<uint64_t *>(args.panel.table)[word * height + index] = merged;
    }

    constexpr int GROUP_PAIRS = RF_TILE * QUAD / 2;
    const int64_t row_groups = planes.steps * (RF_STEP_COLS / QUAD);
    double2 *out = static_cast<double2 *>(args.panel.packed) +
                   (top / RF_TILE * row_groups + word * GROUPS) * GROUP_PAIRS +
                   top % RF_TILE / RF_PATCH_ROWS * RF_WARP + lane;
    for (int p = 0; p < planes.count; p++, out += height / RF_TILE * row_groups * GROUP_PAIRS)
#pragma unroll
        for (int g = 0; g < GROUPS; g++) {
            double2 pair = {rest[0][g], rest[1][g]};
            if (p + 1 < planes.count)
                pair = {cut(rest[0][g], planes.grid[p]), cut(rest[1][g], planes.grid[p])};
            if (word * GROUPS + g < row_groups)
                out[g * GROUP_PAIRS] = pair;
        }
}
