/* Finds the rows of a dense matrix that are equal in every bit. A warp hashes a row, and probes the
 * table until it claims a slot or meets an equal row. Which rows arrive first varies from run to
 * run, and no result depends on it. */
#include "cuda/search/kernels/repeats.h"
#include "cuda/search/kernels/rows.cuh"

constexpr uint64_t GOLDEN = 0x9e3779b97f4a7c15U;

RF_INLINE uint64_t mixed(uint64_t x) {
    x *= GOLDEN;
    return (x ^ x >> 32) * GOLDEN;
}

template <typename T> RF_INLINE void find_stand_in(const rf_repeats_arguments &args, uint32_t row) {
    const rf_matrix &x = args.x;
    const auto at = [&](uint32_t i, int64_t col) {
        return static_cast<const T *>(x.data)[i * x.row_stride + col * x.col_stride];
    };
    const auto claim = [&](uint32_t *place) {
        return rf_shuffle(rf_lane_index() ? 0 : atomicCAS(place, RF_FREE_SLOT, row), 0);
    };
    uint64_t hash = 0;
#pragma unroll 4
    for (int64_t col = rf_lane_index(); col < x.cols; col += RF_WARP)
        hash += mixed(mixed(at(row, col)) >> 7 ^ (uint64_t)col * GOLDEN);
    uint32_t stand_in = RF_FREE_SLOT;
    for (uint64_t slot = rf_multiply_high(mixed(rf_warp_sum(hash)), (uint64_t)args.slots);;
         slot = slot + 1 < (uint64_t)args.slots ? slot + 1 : 0) {
        const uint32_t first = claim(&args.table[slot][0]);
        if (first == RF_FREE_SLOT)
            break;
        bool differs = false;
#pragma unroll 4
        for (int64_t col = rf_lane_index(); col < x.cols; col += RF_WARP)
            differs |= at(row, col) != at(first, col);
        if (!__any_sync(RF_ALL_LANES, differs)) {
            stand_in = claim(&args.table[slot][1]);
            break;
        }
    }
    if (rf_lane_index() == 0)
        args.stand_ins[row] = stand_in == RF_FREE_SLOT ? row : stand_in;
}

RF_KERNEL(rf_pairs_find_repeats, 256, 8, rf_repeats_arguments) {
    const int64_t row = rf_grid_thread() / RF_WARP;
    if (row < args.x.rows)
        rf_with_word_of(args.x.type,
                        [&](auto word) { find_stand_in<decltype(word)>(args, (uint32_t)row); });
}
