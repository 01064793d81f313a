/* The engine for metrics that count bits. The tensor cores count the bits that two rows have in
 * common, 256 at a time, and exact/bit_counts.h gives the value. No pair is left open.
 *
 * A warp takes 32 rows of A through a run of tiles of B, 32 rows at a time, straight from the
 * cache. One multiply-add tests each pair. Only if some pair passes do the counts go to shared
 * memory, from where the rows of A that have one are delivered, a lane to a column. */
#include "cuda/search/kernels/bits.h"
#include "cuda/search/kernels/rows.cuh"
#include "cuda/search/kernels/sink.cuh"

constexpr int WORD_BITS = 32, WARPS = RF_BITS_THREADS / RF_WARP;
constexpr int MMA_ROWS = 16, MMA_COLS = 8, DOWN = RF_BITS_SIDE / MMA_ROWS,
              ACROSS = RF_BITS_SIDE / MMA_COLS;
static_assert(RF_BITS_SIDE == RF_WARP);

RF_INLINE int64_t height_of(const rf_cuda_panel &panel) {
    return rf_divide_up(panel.x.rows, RF_TILE) * RF_TILE;
}

RF_INLINE uint32_t *counts_of(const rf_cuda_panel &panel) {
    return static_cast<uint32_t *>(panel.table);
}

/* ---- Packing ---- */

RF_INLINE uint32_t *word_of(const rf_cuda_panel &panel, int64_t row, int64_t word) {
    return static_cast<uint32_t *>(panel.packed) +
           (word / RF_SLAB_WORDS * height_of(panel) + row) * RF_SLAB_WORDS + word % RF_SLAB_WORDS;
}

/* A lane makes every so many words of a dense row. The words must be zeros already if it is CSR:
 * then a lane sets the bits of every so many entries. The grid covers the padded rows exactly. */
RF_KERNEL(rf_pairs_pack_bits, RF_PAIRS_THREADS, 4, rf_pack_bits_arguments) {
    const rf_cuda_panel &panel = args.panel;
    const bool packed = rf_traits(args.metric).packed;
    const int lanes = 1 << args.lane_bits, lane = rf_lane_index() & (lanes - 1),
              width = packed ? 8 : 1;
    const int64_t index = rf_grid_thread() >> args.lane_bits;
    const rf_any_row row(panel.x, rf_min(index, panel.x.rows - 1));
    const int count = index < panel.x.rows ? (int)row.count : 0, each = WORD_BITS / width;
    const int words =
        row.sparse() ? 0 : (int)rf_bit_slabs(args.metric, panel.x.cols) * RF_SLAB_WORDS;
    int absent = index >= panel.x.rows, total = 0;
    const auto bits_at = [&](int n) {
        const double x = row.value(n);
        absent |= !rf_is_finite(x);
        return rf_element_bits(packed, x);
    };
    for (int n = lane; row.sparse() && n < count; n += lanes) {
        const uint32_t bits = bits_at(n);
        const int col = (int)row.column(n);
        atomicOr(word_of(panel, index, col / each), bits << col % each * width);
        total += __popc(bits);
    }
    const bool whole_words = packed && rf_aligned_row<uint8_t>::suits(panel.x);
    for (int w = lane; w < words; w += lanes) {
        uint32_t word = 0;
        if (whole_words && w * each < count)
            word = rf_aligned_row<uint8_t>(panel.x, index).load(w * each);
#pragma unroll 4
        for (int n = w * each; !whole_words && n < min((w + 1) * each, count); n++)
            word |= bits_at(n) << (n - w * each) * width;
        *word_of(panel, index, w) = word;
        total += __popc(word);
    }
    total = rf_warp_sum(total, lanes);
    absent = rf_warp_sum(absent, lanes);
    if (lane == 0)
        counts_of(panel)[index] = absent ? RF_NO_COUNT : total;
}

/* ---- Comparing ---- */

using warp_counts = int32_t[DOWN][ACROSS][4];

/* The order of a slab's words does not matter, so a lane's two are neighbours. */
RF_INLINE const uint2 *fragments_of(const rf_cuda_panel &panel, int64_t row) {
    return reinterpret_cast<const uint2 *>(word_of(panel, row, 0)) + rf_lane_index();
}

RF_INLINE void count_common(const rf_bits_arguments &args, int64_t top, int64_t left,
                            warp_counts &common) {
    constexpr int SLAB_FRAGMENTS = RF_SLAB_WORDS / 2;
    const uint2 *a = fragments_of(args.params.a, top), *b = fragments_of(args.params.b, left);
    int slabs = args.slabs;
#pragma unroll 1
    do {
        uint2 rows[2 * DOWN], cols[ACROSS];
#pragma unroll
        for (int n = 0; n < ACROSS; n++) {
            rows[n] = __ldg(a + n * RF_WARP);
            cols[n] = __ldg(b + n * RF_WARP);
        }
#pragma unroll
        for (int m = 0; m < DOWN; m++)
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_bits(common[m][n],
                            {rows[2 * m].x, rows[2 * m + 1].x, rows[2 * m].y, rows[2 * m + 1].y},
                            {cols[n].x, cols[n].y});
        a += height_of(args.params.a) * SLAB_FRAGMENTS;
        b += height_of(args.params.b) * SLAB_FRAGMENTS;
    } while (--slabs);
}

/* The bits of a count, read as an f32, are that count of the least subnormal number. So the test
 * needs no conversions. It then rounds to whole counts, as its bound allows. */
constexpr float ONE_COUNT = 0x1p-149F;

/* The test for row i of A's panel. Nothing passes it for a row outside the round. */
RF_INLINE rf_bit_test test_of(const rf_search_params &params, int64_t i) {
    const rf_pairs_job &job = params.sink.job;
    const int64_t row = i - rf_round_start(&params);
    const uint32_t bits = counts_of(params.a)[i];
    if (row < 0 || row >= job.row_count || bits == RF_NO_COUNT)
        return {0, (float)rf_nan()};
    const rf_entry threshold = rf_threshold(params.sink, row);
    double value = rf_score(job.metric, threshold.score);
    /* Tiles are visited in order, so a tie cannot displace a neighbour. */
    if (rf_entry_index(threshold) != RF_NO_INDEX)
        value = rf_next_nearer(job.metric, job.type, value);
    const rf_bit_test test = rf_bit_test_of(rf_traits(job.metric), value, bits);
    return {test.slope, test.least * ONE_COUNT};
}

/* A bit for each row of the warp's that has a pair which passes its test. This lane has the tests
 * of every eighth row. */
RF_INLINE uint32_t passing_rows(const rf_cuda_panel &b, int64_t left, const warp_counts &common,
                                const rf_bit_test (&tests)[2 * DOWN]) {
    float2 others[ACROSS];
#pragma unroll
    for (int n = 0; n < ACROSS; n++)
        others[n] = __ldg(reinterpret_cast<const float2 *>(counts_of(b) + left + n * MMA_COLS) +
                          rf_lane_index() % 4);
    uint32_t rows = 0;
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++) {
        bool passes = false;
#pragma unroll
        for (int n = 0; n < 2 * ACROSS; n++)
            passes |= fmaf(rf_from_bits32(common[r / 2][n / 2][r % 2 * 2 + n % 2]), tests[r].slope,
                           -(n % 2 ? others[n / 2].y : others[n / 2].x)) >= tests[r].least;
        rows |= (uint32_t)passes << r * MMA_COLS;
    }
    return rf_warp_or(rows << rf_lane_index() / 4);
}

using shared_counts = int32_t[RF_BITS_SIDE][RF_BITS_SIDE + MMA_COLS]; /* against bank conflicts */

RF_INLINE void spread(const warp_counts &common, shared_counts &shared) {
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++)
#pragma unroll
        for (int n = 0; n < ACROSS; n++)
            *reinterpret_cast<int2 *>(&shared[r * MMA_COLS + rf_lane_index() / 4]
                                             [n * MMA_COLS + rf_lane_index() % 4 * 2]) = {
                common[r / 2][n][r % 2 * 2], common[r / 2][n][r % 2 * 2 + 1]};
}

/* Gives the sink the pairs of those `rows`. False if the launch has failed. */
RF_COLD bool deliver(const rf_search_params &params, int64_t top, int64_t left, uint32_t rows,
                     const shared_counts &common) {
    const rf_pairs_job &job = params.sink.job;
    const auto bits_of = [](uint32_t count) { return count == RF_NO_COUNT ? rf_nan() : count; };
    const bool failed = rf_has_failed(params.sink);
    const int64_t j = left + rf_lane_index();
    const double own = bits_of(counts_of(params.a)[top + rf_lane_index()]),
                 other = bits_of(counts_of(params.b)[j]);
    const rf_row_mask mask(params, j);
    for (; rows; rows &= rows - 1) {
        const int r = __ffs((int)rows) - 1;
        const double value = rf_round_common_bits(rf_traits(job.metric), rf_shuffle(own, r) + other,
                                                  common[r][rf_lane_index()], job.type == RF_F64);
        rf_deliver(params, mask.include(top + r), {top + r, j}, value);
    }
    return !__any_sync(RF_ALL_LANES, failed);
}

/* Warps count the round's strips of A, and then the runs. */
RF_KERNEL(rf_pairs_bits, RF_BITS_THREADS, 5, rf_bits_arguments) {
    __shared__ __align__(16) shared_counts shared[WARPS];
    const rf_search_params &params = args.params;
    const int64_t warp = rf_grid_thread() / RF_WARP,
                  strips = rf_round_strips(&params, RF_BITS_SIDE);
    const int64_t top = (rf_round_start(&params) / RF_BITS_SIDE + warp % strips) * RF_BITS_SIDE;
    const int64_t run_start = warp / strips * args.run;
    const int first =
        (int)(params.place + rf_max(run_start, rf_first_needed(&params, top))) * RF_TILE;
    const int end = (int)rf_min(
        (params.place + rf_min(run_start + args.run, params.places)) * RF_TILE, params.b.x.rows);
    const rf_bit_test mine = test_of(params, top + rf_lane_index());
    rf_bit_test tests[2 * DOWN];
#pragma unroll
    for (int r = 0; r < 2 * DOWN; r++)
        tests[r] = rf_shuffle(mine, r * MMA_COLS + rf_lane_index() / 4);
    const uint32_t always = params.sink.goal == RF_GOAL_MATRIX ? UINT32_MAX : 0;
#pragma unroll 1
    for (int left = first; left < end; left += RF_BITS_SIDE) {
        warp_counts common = {};
        count_common(args, top, left, common);
        const uint32_t rows = passing_rows(params.b, left, common, tests) | always;
        if (!rows)
            continue;
        __syncwarp();
        spread(common, shared[rf_warp()]);
        __syncwarp();
        if (!deliver(params, top, left, rows, shared[rf_warp()]))
            return;
    }
}
