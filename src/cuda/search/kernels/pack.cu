/* Packs a panel for the f64 tiles, as tiles.h lays it out. A warp takes 16 rows by 64 columns.
 *
 * Nothing is rounded: scaling is exact, and so is cutting an element at a grid. A row that is out
 * of range becomes zeros, and all its pairs are refined. */
#include "cuda/search/kernels/scaled.cuh"
#include "cuda/search/kernels/tiles.h"

constexpr int GROUPS = RF_QUAD_SHARE;
static_assert(RF_SUPPORT_COLS == RF_QUAD * GROUPS);

/* A bit for each of the quad's columns that is not zero. */
RF_INLINE uint64_t support_of(const double (&x)[GROUPS]) {
    uint64_t support = 0;
#pragma unroll
    for (int g = 0; g < GROUPS; g++)
        support |= (uint64_t)(x[g] != 0) << g * RF_QUAD;
    return rf_warp_sum(support << rf_lane_index() % RF_QUAD, RF_QUAD);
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
    /* Last rows first: the summary pass has just left those in the cache. */
    const int64_t warp = (rf_grid_threads() - 1 - rf_grid_thread()) / RF_WARP, word = warp % words;
    const int64_t top = warp / words * RF_PATCH_ROWS;
    if (top >= height)
        return;

    const int lane = rf_lane_index();
    double rest[2][GROUPS];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int64_t index = top + half * RF_PATCH_ROWS / 2 + lane / RF_QUAD;
        rf_read_scaled(args.panel, args.centre, index, word * RF_SUPPORT_COLS, 1, rest[half]);
        const uint64_t support = support_of(rest[half]);
        if (lane % RF_QUAD == 0)
            static_cast<uint64_t *>(args.panel.table)[word * height + index] = support;
    }

    constexpr int GROUP_PAIRS = RF_TILE * RF_QUAD / 2;
    const int64_t row_groups = planes.steps * (RF_STEP_COLS / RF_QUAD);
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
