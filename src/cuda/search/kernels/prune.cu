/* Finds the tiles of B that a strip of A needs, by the bound of exact/cells.h. Each row of B has a
 * radius, and each strip a gap for every cell. A tile is needed if one of its rows' radii reaches
 * the gap of that row's cell. */
#include "cuda/search/kernels/candidates.cuh"
#include "cuda/search/kernels/cells.h"
#include "cuda/search/kernels/filter_rows.cuh"
#include "exact/cells.h"

/* ---- Radii ---- */

RF_INLINE float add_half_products(float sum, int4 a, int4 b) {
    const int x[] = {a.x, a.y, a.z, a.w}, y[] = {b.x, b.y, b.z, b.w};
#pragma unroll
    for (int k = 0; k < 8; k++)
        sum = fmaf(rf_convert_f16((uint16_t)(x[k / 2] >> k % 2 * 16)),
                   rf_convert_f16((uint16_t)(y[k / 2] >> k % 2 * 16)), sum);
    return sum;
}

/* The product that the f16 or the fine filter takes of two packed rows. */
RF_INLINE float product_of(rf_filter_format format, const char *a, const char *b) {
    float halves = 0;
    int coarse = 0, fine = 0;
#pragma unroll 1
    for (int slab = 0; slab < format.slabs; slab++)
#pragma unroll
        for (int n = 0; n < RF_SLAB_PIECES; n++) {
            const int4 x = rf_packed_piece(a, slab, n), y = rf_packed_piece(b, slab, n);
            if (format.halves) {
                halves = add_half_products(halves, x, y);
            } else {
                coarse = rf_add_products(coarse, x, y);
                fine = rf_add_products(fine, x, rf_packed_piece(b, format.slabs + slab, n));
                fine = rf_add_products(fine, rf_packed_piece(a, format.slabs + slab, n), y);
            }
        }
    return format.halves ? halves : (float)(coarse * (1 << format.fine_bits) + fine);
}

/* A thread takes a packed row. */
RF_KERNEL(rf_pairs_measure_radii, RF_PAIRS_THREADS, 3, rf_radii_arguments) {
    const int64_t j = rf_grid_thread();
    if (j >= args.panel.x.rows)
        return;
    rf_cell_member &member = args.panel.members[j];
    const float product = product_of(args.format, rf_packed_row(args.format, args.panel, j),
                                     rf_packed_row(args.format, args.pivots, member.cell));
    member.radius =
        rf_cell_radius(rf_terms_of(args.panel)[j], rf_terms_of(args.pivots)[member.cell], product);
}

/* ---- Gaps ---- */

/* blockIdx.x counts strips. A lane takes a cell, and a warp some of the rows. */
RF_KERNEL(rf_pairs_find_gaps, RF_STRIP, 4, rf_pruning_arguments) {
    constexpr int WARPS = RF_STRIP / RF_WARP;
    static_assert(RF_GAP_CELLS == RF_WARP);
    __shared__ float least[WARPS][RF_GAP_CELLS];
    const rf_search_params &params = args.filter.params;
    const int64_t top = (int64_t)blockIdx.x * RF_STRIP + rf_warp() * RF_WARP;
    const int64_t pitch = rf_round_up(args.pivots.x.rows, RF_TILE);
    const int cell = (int)blockIdx.y * RF_GAP_CELLS + rf_lane_index();
    const rf_row_terms pivot = rf_terms_of(args.pivots)[cell];
    const float min_scores = rf_row_min_score(params, args.filter.frame,
                                              rf_member_row(&params.a, top + rf_lane_index()));
    float gap = (float)rf_infinity();
#pragma unroll 2
    for (int r = 0; r < rf_min(params.a.x.rows - top, RF_WARP); r++)
        gap = fminf(gap,
                    rf_cell_gap(rf_terms_of(params.a)[top + r], pivot,
                                args.bounds[(top + r) * pitch + cell], rf_shuffle(min_scores, r)));
    least[rf_warp()][rf_lane_index()] = gap;
    __syncthreads();
    if (rf_warp())
        return;
    for (const auto &of_warp : least)
        gap = fminf(gap, of_warp[rf_lane_index()]);
    args.gaps[blockIdx.x * RF_MOST_CELLS + cell] = gap;
}

/* ---- Tiles ---- */

/* The grid is the filter's, and a block lists the tiles for the one in its place. A warp takes a
 * tile. */
RF_KERNEL(rf_pairs_list_needed_tiles, RF_PAIRS_THREADS, 8, rf_pruning_arguments) {
    __shared__ float gaps[RF_MOST_CELLS];
    __shared__ uint32_t count;
    const rf_search_params &params = args.filter.params;
    for (int cell = (int)threadIdx.x; cell < args.pivots.x.rows; cell += RF_PAIRS_THREADS)
        gaps[cell] = args.gaps[blockIdx.x * RF_MOST_CELLS + cell];
    if (threadIdx.x == 0)
        count = 0;
    __syncthreads();
    uint32_t *list = rf_needed_tiles(&args.filter, blockIdx.x, blockIdx.y);
    const int64_t first = (int64_t)blockIdx.y * args.filter.run;
    for (int64_t n = first + rf_warp(); n < rf_min(first + args.filter.run, params.places);
         n += RF_PAIRS_THREADS / RF_WARP) {
        const int64_t tile = rf_visited_tile(&params, n);
        bool needed = false;
#pragma unroll
        for (int r = 0; r < RF_TILE; r += RF_WARP) {
            const int64_t j = rf_min(tile * RF_TILE + r + rf_lane_index(), params.b.x.rows - 1);
            needed |= params.b.members[j].radius >= gaps[params.b.members[j].cell];
        }
        if (__any_sync(RF_ALL_LANES, needed) && rf_lane_index() == 0)
            list[1 + atomicAdd(&count, 1U)] = (uint32_t)tile;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        list[0] = count;
        list[1 + count] = 0;
    }
}
