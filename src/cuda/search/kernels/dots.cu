/* Dot products, sums of squares and totals on the f64 tensor cores, from dense rows as the caller
 * stored them. kernels/dots_round.cu turns them into values.
 *
 * A block takes a tile of pairs over one slice of the columns. It widens a step of its rows into
 * shared memory, while the next step's loads are in flight. Each warp then multiplies 16 rows of
 * the longer side by all of the shorter one. There is a kernel for each multiple of 16 of those,
 * and the narrower that is, the more blocks share a multiprocessor.
 *
 * Under a distance, rows are taken less a centre: each column's median over three rows of B. */
#include "cuda/search/kernels/dots.h"
#include "cuda/search/kernels/rows.cuh"

constexpr int WARPS = RF_DOTS_THREADS / RF_WARP, WARP_ROWS = RF_DOTS_SIDE / WARPS;
constexpr int MMA_COLS = 8, MMA_DEPTH = 4, SAMPLES = 3;
static_assert(WARP_ROWS == RF_DOTS_GRAIN && RF_DOTS_STEP == RF_WARP);

/* The padding spares the fragments' loads any bank conflict. Under a correlation it holds the row's
 * total, a word for each lane that reads the row: registers are too few for that. */
using staged_row = double[RF_DOTS_STEP + MMA_DEPTH];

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
template <typename Word, int COUNT> class column_reader {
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

    template <typename Widen>
    __device__ void store(double centre, Widen widen, staged_row *staged) const {
#pragma unroll
        for (int r = 0; r < COUNT; r++)
            staged[r * WARPS + rf_warp()][rf_lane_index()] = widen(words[r]) - centre;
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

/* The lane's word of the total of the warp's upper or lower row. */
RF_INLINE double &total_of(staged_row *rows, int half) {
    return rows[rf_warp() * WARP_ROWS + half * 8 + rf_lane_index() / 4]
               [RF_DOTS_STEP + rf_lane_index() % 4];
}

RF_INLINE void add_to_totals(staged_row *rows, bool first) {
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
        double &total = total_of(rows, half), step = 0;
#pragma unroll
        for (int back = RF_DOTS_STEP; back > 0; back -= MMA_DEPTH)
            step += (&total)[-back];
        total = first ? step : total + step;
    }
}

/* A lane's share of two rows that are 8 apart. */
struct row_sums {
    double squares[2] = {};
    uint32_t signs[2] = {};

    __device__ void add(int half, double x) {
        squares[half] = fma(x, x, squares[half]);
        signs[half] |= (uint32_t)(rf_bits(x) >> 32);
    }

    /* The whole warp calls this. Of the tiles that have these rows, one `owns` them. `totals` is
     * NULL unless the warp has some. */
    __device__ void flush(const tile_side &tile, bool owns, bool first, staged_row *totals,
                          double *slice) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const double other = totals ? total_of(totals, half) : signs[half] >> 31;
            const rf_dots_row sums = {rf_warp_sum(squares[half], MMA_DEPTH),
                                      rf_warp_sum(other, MMA_DEPTH)};
            const int row = rf_warp() * WARP_ROWS + half * 8 + rf_lane_index() / 4;
            rf_dots_row &out =
                reinterpret_cast<rf_dots_row *>(slice + tile.side.words)[tile.top + row];
            if (owns && row < tile.rows && rf_lane_index() % 4 == 0)
                out =
                    first ? sums : rf_dots_row{out.squares + sums.squares, out.other + sums.other};
            squares[half] = 0;
        }
    }
};

template <int FEW> struct warp_tile {
    static constexpr int ACROSS = FEW / MMA_COLS;
    double dots[ACROSS][4] = {};
    row_sums many, few;

    static __device__ bool has_few_rows() {
        return rf_warp() * WARP_ROWS < FEW;
    }

    __device__ void add_step(const staged_row *left, int left_rows, const staged_row *right,
                             int cols, bool owns_right) {
        const int g = rf_lane_index() / 4, t = rf_lane_index() % 4, top = rf_warp() * WARP_ROWS;
        if (owns_right && has_few_rows())
#pragma unroll
            for (int col = 0; col < RF_DOTS_STEP; col += MMA_DEPTH) {
                few.add(0, right[top + g][col + t]);
                few.add(1, right[top + g + 8][col + t]);
            }
        if (top >= left_rows)
            return;
#pragma unroll
        for (int col = 0; col < RF_DOTS_STEP; col += MMA_DEPTH) {
            if (col == RF_DOTS_STEP / 4 && col >= cols)
                break;
            const double upper = left[top + g][col + t], lower = left[top + g + 8][col + t];
            many.add(0, upper);
            many.add(1, lower);
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_f64(dots[n], upper, lower, right[n * MMA_COLS + g][col + t]);
        }
    }

    __device__ void flush(const tile_side &left, const tile_side &right, bool first,
                          staged_row *totals, double *slice) {
        const int row = rf_warp() * WARP_ROWS + rf_lane_index() / 4, col = rf_lane_index() % 4 * 2;
        double *corner =
            slice + (left.top + row) * left.side.pitch + (right.top + col) * right.side.pitch;
        const int pitch = (int)right.side.pitch, down = 8 * (int)left.side.pitch;
        const auto each = [&](auto use) {
#pragma unroll
            for (int e = 0; e < 4 * ACROSS; e++) {
                const int half = e % 4 / 2, across = e / 4 * MMA_COLS + e % 2;
                if (row + 8 * half < left.rows && col + across < right.rows)
                    use(dots[e / 4][e % 4], (corner + half * down)[across * pitch]);
            }
        };
        if (!first)
            each([](double &sum, double &out) { sum += out; });
        each([](double &sum, double &out) { out = sum; });
        memset(dots, 0, sizeof dots);
        many.flush(left, right.top == 0, first, totals, slice);
        few.flush(right, left.top == 0, first,
                  totals && has_few_rows() ? totals + RF_DOTS_SIDE : nullptr, slice);
    }
};

template <typename Word, int FEW>
RF_INLINE void multiply(const rf_dots_arguments &args, const tile_side &many, const tile_side &few,
                        staged_row *staged) {
    const rf_matrix &b = args.params.b.x;
    const bool centred = rf_squares_differences(args.params.sink.job.metric);
    const int64_t start = blockIdx.y * args.slice_cols;
    const int cols = (int)rf_min(b.cols - start, args.slice_cols);
    column_reader<Word, RF_DOTS_SIDE / WARPS> left(many, start + rf_lane_index());
    column_reader<Word, FEW / WARPS> right(few, start + rf_lane_index());
    column_reader<Word, SAMPLES> samples(b, 0, (b.rows - 1) / 2, SAMPLES, start + rf_lane_index());
    const auto load = [&](int done) {
        if (done * sizeof(Word) % 128 == 0)
            left.prefetch(cols - done);
        const bool present = done + rf_lane_index() < cols;
        left.load(present);
        right.load(present);
        samples.load(present && centred);
    };
    warp_tile<FEW> tile;
    load(0);
#pragma unroll 1
    for (int done = 0; done == 0 || done < cols; done += RF_DOTS_STEP) {
        __syncthreads();
        with_widening<Word>(b.type, [&](auto widen) {
            const double centre = centred
                                      ? centre_of(widen(samples.words[0]), widen(samples.words[1]),
                                                  widen(samples.words[2]))
                                      : 0;
            left.store(centre, widen, staged);
            right.store(centre, widen, staged + RF_DOTS_SIDE);
        });
        const bool last = cols - done <= RF_DOTS_STEP;
        if (!last)
            load(done + RF_DOTS_STEP);
        __syncthreads();
        tile.add_step(staged, many.rows, staged + RF_DOTS_SIDE, cols - done, many.top == 0);
        const bool less_means = rf_subtracts_means(args.params.sink.job.metric);
        for (int side = 0; less_means && side <= (int)tile.has_few_rows(); side++)
            add_to_totals(staged + side * RF_DOTS_SIDE, done % RF_DOTS_STRETCH == 0);
        if (last || (done + RF_DOTS_STEP) % RF_DOTS_STRETCH == 0)
            tile.flush(many, few, done < RF_DOTS_STRETCH, less_means ? staged : nullptr,
                       args.sums + blockIdx.y * args.slice_words);
    }
}

/* blockIdx.x counts tiles, across the shorter side first, and y slices. */
template <int FEW> RF_INLINE void multiply_tile(const rf_dots_arguments &args) {
    __shared__ staged_row staged[RF_DOTS_SIDE + FEW];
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
                    [&](auto word) { multiply<decltype(word), FEW>(args, many, few, staged); });
}

#define DOTS_KERNEL(FEW)                                                                           \
    RF_KERNEL(rf_pairs_dots_##FEW, RF_DOTS_THREADS, RF_DOTS_BLOCKS(FEW), rf_dots_arguments) {      \
        multiply_tile<FEW>(args);                                                                  \
    }

DOTS_KERNEL(16)
DOTS_KERNEL(32)
DOTS_KERNEL(48)
DOTS_KERNEL(64)

/* Adds all slices to the first. Neighbouring lanes take neighbouring words. */
RF_KERNEL(rf_pairs_dots_join, RF_PAIRS_THREADS, 4, rf_dots_arguments) {
    const int lanes = rf_dots_slice_lanes(&args), words = RF_WARP / lanes;
    const int64_t word = rf_grid_thread() / RF_WARP * words + rf_lane_index() % words;
    const int slices = word < args.slice_words ? args.slices : 0, first = rf_lane_index() / words;
    double sum = 0;
#pragma unroll 8
    for (int slice = first; slice < slices; slice += lanes)
        sum += args.sums[slice * args.slice_words + word];
    for (int distance = words; distance < RF_WARP; distance *= 2)
        sum += rf_shuffle_xor(sum, distance);
    if (slices && first == 0)
        args.sums[word] = sum;
}
