/* The loop of the dots engines, on the f64 tensor cores, from dense rows as the caller stored them.
 *
 * A block takes a tile of pairs over one slice of the columns. It widens a step of its rows into
 * shared memory, while the next step's loads are in flight. Each warp then multiplies 16 rows of
 * the longer side by its share of the FEW of the shorter one. A `Tile` holds a warp's sums, and
 * says what is staged of an element and how a step is added.
 *
 * Under a distance, rows are taken less a centre: each column's median over three rows of B. */
#ifndef RF_CUDA_SEARCH_KERNELS_DOTS_CUH
#define RF_CUDA_SEARCH_KERNELS_DOTS_CUH

#include "cuda/search/kernels/dots.h"
#include "cuda/search/kernels/rows.cuh"

constexpr int WARP_ROWS = RF_DOTS_GRAIN, WARPS_DOWN = RF_DOTS_SIDE / WARP_ROWS;
constexpr int MMA_COLS = 8, MMA_DEPTH = 4, SAMPLES = 3;
static_assert(RF_DOTS_STEP == RF_WARP);

/* A block's rows of one matrix. */
struct tile_side {
    const rf_matrix &x;
    const rf_dots_side &side;
    int64_t top; /* within the side */
    int rows;

    __device__ tile_side(const rf_matrix &matrix, const rf_dots_side &all, int64_t tile, int height)
        : x(matrix), side(all), top(tile * height), rows((int)rf_min(all.rows - top, height)) {}
};

/* ---- Staging ---- */

/* A lane's column of COUNT rows that are `apart`, of which `rows` exist, step after step. What
 * lies beyond the rows or the columns is 0. */
template <typename Word, int COUNT, int WARPS> class column_reader {
    const char *at;
    const int64_t down, across;
    const int rows;

  public:
    Word words[COUNT];

    __device__ column_reader(const rf_matrix &x, int64_t row, int64_t apart, int count, int64_t col)
        : at(static_cast<const char *>(rf_element_address(&x, row, col))),
          down(apart * x.row_stride * (int64_t)sizeof(Word)),
          across(RF_DOTS_STEP * x.col_stride * (int64_t)sizeof(Word)), rows(count) {}

    /* Each warp has every WARPS-th row of a tile. */
    __device__ column_reader(const tile_side &tile, int64_t col)
        : column_reader(tile.x, tile.side.first + tile.top + rf_warp(), WARPS,
                        (tile.rows - rf_warp() + WARPS - 1) / WARPS, col) {}

    __device__ void load(bool present) {
        const char *next = at;
        const int count = present ? rows : 0;
        if (__all_sync(RF_ALL_LANES, count == COUNT)) {
#pragma unroll
            for (int r = 0; r < COUNT; r++, next += down)
                words[r] = __ldg(reinterpret_cast<const Word *>(next));
        } else {
#pragma unroll
            for (int r = 0; r < COUNT; r++, next += down)
                words[r] = r < count ? __ldg(reinterpret_cast<const Word *>(next)) : 0;
        }
        at += across;
    }

    /* Loads alone would not keep the memory busy. So two lanes take each row, and bring the next
     * line that is some way ahead into the L2 cache. `left` columns remain from lane 0's. */
    __device__ void prefetch(int left) const {
        constexpr int PIECE = 64 / sizeof(Word), AHEAD = 6 * PIECE;
        const int row = rf_lane_index() / 2, col = AHEAD + rf_lane_index() % 2 * PIECE;
#pragma unroll
        for (int n = col; n < col + RF_DOTS_STEP; n += 2 * PIECE)
            if (row < rows && n < left && across == RF_DOTS_STEP * sizeof(Word))
                rf_prefetch(at + row * down + (n - rf_lane_index()) * (int)sizeof(Word));
    }

    template <typename Stage, typename Row> __device__ void store(Stage stage, Row *staged) const {
#pragma unroll
        for (int r = 0; r < COUNT; r++)
            staged[r * WARPS + rf_warp()][rf_lane_index()] = stage(words[r]);
    }
};

/* Calls `work` with what turns a Word of this type into a double. */
template <typename Word, typename Work> RF_INLINE void with_widening(rf_type type, Work work) {
    const bool is_signed = rf_type_kind(type) == RF_SIGNED;
    if (sizeof(Word) == 8 && type == RF_F64)
        work([](Word word) { return rf_from_bits(word); });
    else if (sizeof(Word) == 4 && type == RF_F32)
        work([](Word word) { return (double)rf_from_bits32((uint32_t)word); });
    else if (sizeof(Word) == 2 && type == RF_F16)
        work([](Word word) { return (double)rf_convert_f16((uint16_t)word); });
    else if (sizeof(Word) == 2 && type == RF_BF16)
        work([](Word word) { return (double)rf_widen_bf16((uint16_t)word); });
    else if (is_signed)
        work([](Word word) { return (double)(std::make_signed_t<Word>)word; });
    else
        work([](Word word) { return (double)word; });
    static_assert(RF_FLOATING_TYPE_COUNT == 4);
}

/* Any finite centre is right. */
RF_INLINE double centre_of(double a, double b, double c) {
    const double median = fmax(fmin(a, b), fmin(fmax(a, b), c));
    return rf_is_finite(median) ? median : 0;
}

/* ---- Sums ---- */

/* The warp's upper or lower row of which the lane reads a quarter. */
RF_INLINE int lane_row(int half) {
    return rf_warp() % WARPS_DOWN * WARP_ROWS + half * 8 + rf_lane_index() / 4;
}

/* The warp's first row of the shorter side. */
template <int ACROSS> RF_INLINE int first_col() {
    return rf_warp() / WARPS_DOWN * ACROSS * MMA_COLS;
}

/* Calls use(n, e, word) on the slice's word of each of the lane's pairs that exists: element e of
 * its n-th fragment. */
template <int ACROSS, typename Use>
RF_INLINE void for_lane_pairs(const tile_side &left, const tile_side &right, double *slice,
                              Use use) {
    const int row = lane_row(0), col = first_col<ACROSS>() + rf_lane_index() % 4 * 2;
    double *corner =
        slice + (left.top + row) * left.side.pitch + (right.top + col) * right.side.pitch;
    const int pitch = (int)right.side.pitch, down = 8 * (int)left.side.pitch;
#pragma unroll
    for (int e = 0; e < 4 * ACROSS; e++) {
        const int half = e % 4 / 2, across = e / 4 * MMA_COLS + e % 2;
        if (row + 8 * half < left.rows && col + across < right.rows)
            use(e / 4, e % 4, (corner + half * down)[across * pitch]);
    }
}

/* Where the slice has the sums of the lane's upper or lower row, or NULL if another lane writes
 * those. Of the tiles that have a row, the one whose `other` side comes first does. */
RF_INLINE rf_dots_row *row_words(const tile_side &tile, const tile_side &other, int half,
                                 double *slice) {
    if (other.top || lane_row(half) >= tile.rows || rf_lane_index() % 4)
        return nullptr;
    return reinterpret_cast<rf_dots_row *>(slice + tile.side.words) + tile.top + lane_row(half);
}

/* ---- The loop ---- */

template <typename Word, typename Tile>
RF_INLINE void multiply(const rf_dots_arguments &args, const tile_side &many, const tile_side &few,
                        typename Tile::staged_row *staged) {
    const rf_matrix &b = args.params.b.x;
    const bool centred = rf_squares_differences(args.params.sink.job.metric);
    const int64_t start = blockIdx.y * args.slice_cols;
    const int cols = (int)rf_min(b.cols - start, args.slice_cols);
    constexpr int WARPS = Tile::THREADS / RF_WARP;
    column_reader<Word, RF_DOTS_SIDE / WARPS, WARPS> left(many, start + rf_lane_index());
    column_reader<Word, Tile::FEW / WARPS, WARPS> right(few, start + rf_lane_index());
    column_reader<Word, SAMPLES, WARPS> samples(b, 0, (b.rows - 1) / 2, SAMPLES,
                                                start + rf_lane_index());
    const auto load = [&](int done) {
        if (done * sizeof(Word) % 128 == 0)
            left.prefetch(cols - done);
        const bool present = done + rf_lane_index() < cols;
        left.load(present);
        right.load(present);
        samples.load(present && centred);
    };
    Tile tile;
    load(0);
#pragma unroll 1
    for (int done = 0; done == 0 || done < cols; done += RF_DOTS_STEP) {
        __syncthreads();
        with_widening<Word>(b.type, [&](auto widen) {
            const auto store = [&](auto stage) {
                left.store(stage, staged);
                right.store(stage, staged + RF_DOTS_SIDE);
            };
            if (!centred)
                return store(
                    [&](Word word) { return Tile::template stage<false>(widen(word), 0); });
            const double centre = centre_of(widen(samples.words[0]), widen(samples.words[1]),
                                            widen(samples.words[2]));
            store([&](Word word) { return Tile::template stage<true>(widen(word), centre); });
        });
        if (cols - done > RF_DOTS_STEP)
            load(done + RF_DOTS_STEP);
        __syncthreads();
        tile.take_step(args, many, few, staged, done, cols);
    }
    tile.finish(args, many, few);
}

/* blockIdx.x counts tiles, across the shorter side first, and y slices. */
template <typename Tile>
RF_INLINE void multiply_tile(const rf_dots_arguments &args, typename Tile::staged_row *staged) {
    constexpr int FEW = Tile::FEW;
    const rf_search_params &params = args.params;
    const bool tall = args.a.rows > args.b.rows;
    const uint32_t across = (uint32_t)rf_divide_up(rf_min(args.a.rows, args.b.rows), FEW);
    const tile_side many(tall ? params.a.x : params.b.x, tall ? args.a : args.b,
                         blockIdx.x / across, RF_DOTS_SIDE),
        few(tall ? params.b.x : params.a.x, tall ? args.b : args.a, blockIdx.x % across, FEW);
    const int64_t i = params.a.first + args.a.first + (tall ? many.top : few.top),
                  j = params.b.first + args.b.first + (tall ? few.top : many.top);
    if (params.sink.triangle && i >= j + RF_DOTS_SIDE && many.top && few.top)
        return;
    rf_with_word_of(params.b.x.type,
                    [&](auto word) { multiply<decltype(word), Tile>(args, many, few, staged); });
}

/* Adds all slices to the first. Neighbouring lanes take neighbouring words. */
template <typename Sum, typename Load, typename Add, typename Store>
RF_INLINE void join_slices(const rf_dots_arguments &args, Load load, Add add, Store store) {
    const int lanes = rf_dots_slice_lanes(&args), words = RF_WARP / lanes;
    const int64_t word = rf_grid_thread() / RF_WARP * words + rf_lane_index() % words;
    const int slices = word < args.plane_words ? args.slices : 0, first = rf_lane_index() / words;
    Sum sum = {};
#pragma unroll 8
    for (int slice = first; slice < slices; slice += lanes)
        sum = add(sum, load(args.sums[slice * args.slice_words + word]));
    for (int distance = words; distance < RF_WARP; distance *= 2)
        sum = add(sum, rf_shuffle_xor(sum, distance));
    if (slices && first == 0)
        store(args.sums[word], sum);
}

#endif
