/* What a selection needs beside the engines. */
#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/parts.h"

RF_KERNEL(rf_pairs_select_entries, RF_PAIRS_THREADS, 1, rf_pairs_job) {
    for (int64_t n = rf_grid_thread(); n < args.row_count * args.b.rows; n += rf_grid_threads())
        rf_select_entry(&args, n / args.b.rows, n % args.b.rows);
}

/* Puts NaN in the bound matrix for the pairs that the selection leaves out, so that no pivot counts
 * them. blockIdx.x counts the launch's tiles, and blocks along y share the rows. */
RF_KERNEL(rf_pairs_mask_bounds, RF_TILE, 8, rf_search_params) {
    const rf_pairs_job &job = args.sink.job;
    const int64_t j = rf_visited_tile(&args, blockIdx.x) * RF_TILE + threadIdx.x;
    if (j >= args.b.x.rows)
        return;
#pragma unroll 4
    for (int64_t row = blockIdx.y; row < job.row_count; row += gridDim.y)
        if (!rf_is_selected(&job.filters, job.first_row + row, args.b.first + j))
            rf_bounds_row(&args, row)[rf_grid_thread()] = (float)rf_nan();
}

/* ---- Listing the allowed rows ---- */

/* Calls `use` on each of the lane's rows of the piece, and whether it is allowed. */
template <typename Use> RF_INLINE void read_piece(const rf_allowed_arguments &args, Use use) {
    constexpr int BATCH = 16;
    const int64_t end = rf_min((blockIdx.x + 1) * args.piece, args.rows);
    for (int64_t first = blockIdx.x * args.piece; first < end; first += BATCH * RF_WARP) {
        const auto row = [&](int n) { return first + n * RF_WARP + rf_lane_index(); };
        uint8_t allowed[BATCH];
#pragma unroll
        for (int n = 0; n < BATCH; n++)
            allowed[n] = row(n) < end ? args.allow[row(n)] : 0;
#pragma unroll
        for (int n = 0; n < BATCH; n++)
            use(row(n), allowed[n] != 0);
    }
}

RF_KERNEL(rf_parts_count_allowed, RF_WARP, 1, rf_allowed_arguments) {
    uint32_t count = 0;
    read_piece(args, [&](int64_t, bool allowed) { count += allowed; });
    count = rf_warp_sum(count);
    if (rf_lane_index() == 0)
        args.counts[blockIdx.x] = count;
}

RF_KERNEL(rf_parts_list_allowed, RF_WARP, 1, rf_allowed_arguments) {
    uint32_t place = 0;
    for (uint32_t n = threadIdx.x; n < blockIdx.x; n += RF_WARP)
        place += args.counts[n];
    place = rf_warp_sum(place);
    read_piece(args, [&](int64_t row, bool allowed) {
        const unsigned lanes = __ballot_sync(RF_ALL_LANES, allowed);
        if (allowed)
            args.list[place + __popc(lanes & ((1U << rf_lane_index()) - 1))] = (uint32_t)row;
        place += __popc(lanes);
    });
}

/* ---- To a part, and back ---- */

RF_KERNEL(rf_parts_gather_filters, RF_PAIRS_THREADS, 1, rf_gathered_filters) {
    if (rf_grid_thread() < args.list.count)
        rf_gather_filters_at(&args, rf_grid_thread());
}

RF_KERNEL(rf_parts_scatter_neighbours, RF_PAIRS_THREADS, 1, rf_part_neighbours) {
    const int64_t k = args.whole.stride;
    for (int64_t n = rf_grid_thread(); n < args.a.count * k; n += rf_grid_threads())
        rf_scatter_neighbour(&args, n / k, n % k);
}
