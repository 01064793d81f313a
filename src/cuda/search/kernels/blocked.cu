/* The blocked engine: the value of every pair, from dense rows as the caller stored them, for any
 * metric. It packs and summarises nothing, and cuts long rows into slices to fill the GPU.
 *
 * In rf_pairs_blocked_sums, a group of lanes holds the open sums of a few rows of A with a few of
 * B, over one slice. rf_pairs_blocked_finish adds the slices up and rounds, as exact/refine.h and
 * exact/own_terms.h say. The few pairs that this leaves open are computed again, one by one. */
#include "cuda/search/kernels/blocked.h"
#include "cuda/search/kernels/compare.cuh"

/* Calls `use` on each of the words that rf_words_of_sums counts. Only own terms track poison: other
 * sums of a row that is not finite are not finite either, and stay open. */
template <bool DOUBLED, typename Use>
RF_INLINE void for_words(rf_pair_sums &sums, rf_metric_traits kind, Use use) {
#pragma unroll
    for (int s = 0; s < rf_sums_of_kind(kind); s++) {
        use(sums.of[s].hi);
        if (DOUBLED)
            use(sums.of[s].lo);
        if (DOUBLED || (s == 0 && kind.term == RF_TERM_PRODUCT))
            use(sums.of[s].radius);
    }
    if (kind.term == RF_TERM_OWN)
        use(sums.poison);
}

/* Choosing word by word keeps both in registers. */
RF_INLINE rf_pair_sums either(bool first, rf_pair_sums a, rf_pair_sums b) {
#pragma unroll
    for (int s = 0; s < RF_MOMENT_SUMS; s++)
        a.of[s] = rf_ball_of(first ? a.of[s].hi : b.of[s].hi, first ? a.of[s].lo : b.of[s].lo,
                             first ? a.of[s].radius : b.of[s].radius);
    a.poison = first ? a.poison : b.poison;
    return a;
}

/* `kept`, merged with what the lane `distance` away has `given`. */
template <bool DOUBLED>
RF_INLINE rf_pair_sums exchanged_sums(rf_pair_sums kept, rf_pair_sums given, int distance,
                                      rf_metric_traits kind) {
    for_words<DOUBLED>(given, kind, [&](double &word) { word = rf_shuffle_xor(word, distance); });
    return rf_merge_pair_sums(kept, given, kind, DOUBLED);
}

RF_INLINE double *words_of(const rf_blocked_arguments &args, int slice, int64_t pair) {
    return args.sums + slice * args.a_rows * args.b_rows + pair;
}

RF_INLINE int64_t word_pitch(const rf_blocked_arguments &args) {
    return args.slices * args.a_rows * args.b_rows;
}

/* ---- Sums ---- */

/* Reads a few rows, two columns at a time. The last row stands for any beyond `rows`. */
template <int SIDE> class block_reader {
    const char *at[SIDE];
    int64_t apart; /* bytes between the two columns */

  public:
    __device__ block_reader(const rf_matrix &x, int64_t first, int rows, int64_t col, int step)
        : apart(step * x.col_stride * rf_type_size(x.type)) {
#pragma unroll
        for (int r = 0; r < SIDE; r++)
            at[r] =
                static_cast<const char *>(rf_element_address(&x, first + min(r, rows - 1), col));
    }

    /* Unless `both`, the second column is zeros. */
    template <typename Stored> __device__ void load(bool both, Stored (&loaded)[SIDE][2]) {
#pragma unroll
        for (int r = 0; r < SIDE; r++) {
            loaded[r][0] = __ldg(reinterpret_cast<const Stored *>(at[r]));
            loaded[r][1] = both ? __ldg(reinterpret_cast<const Stored *>(at[r] + apart)) : Stored{};
            at[r] += 2 * apart;
        }
    }

    template <typename Stored>
    static __device__ void widen(rf_type type, const Stored (&loaded)[SIDE][2],
                                 double (&block)[SIDE][2]) {
#pragma unroll
        for (int e = 0; e < 2 * SIDE; e++)
            block[e / 2][e % 2] = rf_load(&loaded[e / 2][e % 2], type, 0);
    }

    /* The type is asked once, so that all loads are in flight together. Integers of one size share
     * their code. */
    __device__ void read(rf_type type, bool both, double (&block)[SIDE][2]) {
#define READ_AS(id, Stored, ...)                                                                   \
    if (Stored loaded[SIDE][2]; type == (id))                                                      \
        return load(both, loaded), widen(id, loaded, block);
        RF_FLOATING_TYPES(READ_AS)
#undef READ_AS
        const bool is_signed = rf_type_kind(type) == RF_SIGNED;
        rf_with_word_of(type, [&](auto word) {
            using Word = decltype(word);
            const uint64_t sign_bit = (uint64_t)is_signed << (8 * sizeof word - 1);
            Word loaded[SIDE][2];
            load(both, loaded);
#pragma unroll
            for (int e = 0; e < 2 * SIDE; e++) {
                const uint64_t whole = (loaded[e / 2][e % 2] ^ sign_bit) - sign_bit;
                block[e / 2][e % 2] = sizeof word < 4
                                          ? (double)(int32_t)whole
                                          : rf_round_word(whole, sizeof word < 8 || is_signed);
            }
        });
    }
};

/* Adds up the lanes' sums. While a lane has several pairs, it gives half of them away at each step,
 * so it ends with the first `count` only, which stand for pairs `first` and on. */
template <bool DOUBLED, int PAIRS>
RF_INLINE void merge_lanes(rf_pair_sums (&sums)[PAIRS], int lane_bits, rf_metric_traits kind,
                           int &first, int &count) {
    constexpr int WARP_BITS = 5;
    first = 0;
    count = PAIRS;
#pragma unroll
    for (int bit = 0; bit < WARP_BITS; bit++) {
        const int half = PAIRS >> bit >> 1;
        const bool upper = rf_lane_index() >> bit & 1;
        if (bit >= lane_bits)
            continue;
#pragma unroll
        for (int p = 0; p < PAIRS / 2; p++)
            if (p < half)
                sums[p] =
                    exchanged_sums<DOUBLED>(either(upper, sums[p + half], sums[p]),
                                            either(upper, sums[p], sums[p + half]), 1 << bit, kind);
        if (half == 0)
            sums[0] = exchanged_sums<DOUBLED>(sums[0], sums[0], 1 << bit, kind);
        first += upper ? half : 0;
        count = half ? half : upper ? 0 : count;
    }
}

/* A group's rows of one matrix, and their own sums. */
template <int SIDE> struct block_side {
    const rf_matrix &x;
    int64_t top, first; /* within the launch's rows, and within the panel */
    int rows;
    rf_ball squares[SIDE] = {}, totals[SIDE] = {};

    __device__ block_side(const rf_blocked_arguments &args, bool of_a, uint32_t place)
        : x(of_a ? args.params.a.x : args.params.b.x), top((int64_t)place * SIDE),
          first((of_a ? args.first_a : args.first_b) + top),
          rows((int)rf_min((of_a ? args.a_rows : args.b_rows) - top, SIDE)) {}

    template <bool DOUBLED> __device__ void add(const double (&block)[SIDE][2], int col) {
#pragma unroll
        for (int r = 0; r < SIDE; r++) {
            rf_add_product(&squares[r], block[r][col], block[r][col], DOUBLED);
            rf_add_element(&totals[r], block[r][col], DOUBLED);
        }
    }
};

/* The left side has HEIGHT rows of A, and the right WIDTH of B; or the other way round if A is one
 * row, since every term is symmetric. blockIdx.y counts slices. */
template <bool DOUBLED, int HEIGHT, int WIDTH>
RF_INLINE void add_up_block(const rf_blocked_arguments &args, rf_metric_traits kind) {
    constexpr int PAIRS = HEIGHT * WIDTH, COLS = 2;
    const rf_search_params &params = args.params;
    const bool turned = WIDTH == 1 && args.b_rows > 1;
    const uint32_t group = (uint32_t)(rf_grid_thread() >> args.lane_bits),
                   across = WIDTH == 1 ? 1 : (uint32_t)rf_divide_up(args.b_rows, WIDTH);
    block_side<HEIGHT> left(args, !turned, group / across);
    block_side<WIDTH> right(args, turned, group % across);
    const bool below = WIDTH > 1 && params.sink.triangle &&
                       params.a.first + left.first >= params.b.first + right.first + WIDTH;
    const int64_t start = blockIdx.y * args.slice_cols;
    const int64_t end = left.rows > 0 && !below ? rf_min(start + args.slice_cols, left.x.cols) : 0;
    const int step = 1 << args.lane_bits;

    rf_pair_sums sums[PAIRS] = {};
    const int64_t first_col = start + (rf_lane_index() & (step - 1));
    block_reader<HEIGHT> ones(left.x, left.first, left.rows, first_col, step);
    block_reader<WIDTH> others(right.x, right.first, right.rows, first_col, step);
    const bool floats = !DOUBLED && left.x.type == RF_F32 && right.x.type == RF_F32;
#pragma unroll 1
    for (int64_t cols_left = end - first_col; cols_left > 0; cols_left -= COLS * step) {
        const bool both = cols_left > step;
        double a[HEIGHT][COLS], b[WIDTH][COLS];
        if (float x[HEIGHT][COLS], y[WIDTH][COLS]; floats) { /* one wait for both sides */
            ones.load(both, x);
            others.load(both, y);
            ones.widen(RF_F32, x, a);
            others.widen(RF_F32, y, b);
        } else {
            ones.read(left.x.type, both, a);
            others.read(right.x.type, both, b);
        }
#pragma unroll
        for (int c = 0; c < COLS; c++) {
#pragma unroll
            for (int p = 0; p < PAIRS; p++)
                rf_add_pair_term(&sums[p], a[p / WIDTH][c], b[p % WIDTH][c], kind, DOUBLED);
            if (kind.last_step == RF_STEP_NORMALISE) {
                left.template add<DOUBLED>(a, c);
                right.template add<DOUBLED>(b, c);
            }
        }
    }
#pragma unroll
    for (int p = 0; p < PAIRS; p++) {
        sums[p].of[1] = left.squares[p / WIDTH];
        sums[p].of[2] = right.squares[p % WIDTH];
        sums[p].of[3] = left.totals[p / WIDTH];
        sums[p].of[4] = right.totals[p % WIDTH];
    }
    int first, count;
    merge_lanes<DOUBLED>(sums, args.lane_bits, kind, first, count);
#pragma unroll
    for (int p = 0; p < PAIRS; p++) {
        const int row = (first + p) / WIDTH, col = (first + p) % WIDTH;
        const int64_t pair = (left.top + row) * (turned ? 1 : args.b_rows) + right.top + col;
        double *word = words_of(args, (int)blockIdx.y, pair) - word_pitch(args);
        if (p < count && row < left.rows && col < right.rows)
            for_words<DOUBLED>(sums[p], kind, [&](double x) { *(word += word_pitch(args)) = x; });
    }
}

template <bool DOUBLED, int HEIGHT, int WIDTH>
RF_INLINE void add_up_blocks(const rf_blocked_arguments &args) {
    const rf_metric metric = args.params.sink.job.metric;
    RF_RETURN_WITH_OWN_TRAITS(metric, (add_up_block<DOUBLED, HEIGHT, WIDTH>), args)
    if (rf_needs_moments(metric))
        return add_up_block<DOUBLED, HEIGHT, WIDTH>(args, rf_moments_kind());
    RF_WITH_SUMS_OF(rf_traits(metric), (add_up_block<DOUBLED, HEIGHT, WIDTH>), args);
}

RF_KERNEL(rf_pairs_blocked_sums, RF_BLOCKED_THREADS, 3, rf_blocked_arguments) {
    add_up_blocks<false, RF_PLAIN_SIDE, RF_PLAIN_SIDE>(args);
}

RF_KERNEL(rf_pairs_blocked_doubled_sums, RF_BLOCKED_THREADS, 4, rf_blocked_arguments) {
    add_up_blocks<true, RF_DOUBLED_SIDE, RF_DOUBLED_SIDE>(args);
}

RF_KERNEL(rf_pairs_blocked_line_sums, RF_BLOCKED_THREADS, 8, rf_blocked_arguments) {
    add_up_blocks<false, RF_PLAIN_SIDE, 1>(args);
}

/* ---- Finishing ---- */

/* The lanes that share a pair's slices call this, in whole warps. The first of them gets its value.
 */
template <bool DOUBLED>
RF_INLINE rf_rounded finish_pair(const rf_blocked_arguments &args, bool active, int64_t pair,
                                 rf_metric_traits kind) {
    const rf_pairs_job &job = args.params.sink.job;
    const int lanes = 1 << args.slice_bits;
    rf_pair_sums sums = {};
#pragma unroll 2
    for (int slice = rf_lane_index() & (lanes - 1); active && slice < args.slices; slice += lanes) {
        const double *word = words_of(args, slice, pair) - word_pitch(args);
        rf_pair_sums more = {};
        for_words<DOUBLED>(more, kind, [&](double &x) { x = *(word += word_pitch(args)); });
        sums = rf_merge_pair_sums(sums, more, kind, DOUBLED);
    }
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2)
        sums = exchanged_sums<DOUBLED>(sums, sums, distance, kind);

    /* Each of two loops may take a step more than its share, and a squared difference adds 2. */
    const double depth = (double)((args.slice_cols >> args.lane_bits) + args.lane_bits +
                                  (args.slices >> args.slice_bits) + args.slice_bits + 2 + 2);
    const bool wide = job.type == RF_F64;
    if (kind.term == RF_TERM_OWN)
        return rf_round_combined(kind, rf_own_terms_of(sums), depth, wide, wide);
    return rf_finish_sums<DOUBLED>(job, sums, depth, kind);
}

template <bool DOUBLED>
RF_INLINE rf_rounded finish_any_pair(const rf_blocked_arguments &args, bool active, int64_t pair) {
    const rf_metric metric = args.params.sink.job.metric;
    RF_RETURN_WITH_OWN_TRAITS(metric, finish_pair<DOUBLED>, args, active, pair)
    if (rf_needs_moments(metric))
        return finish_pair<DOUBLED>(args, active, pair, rf_moments_kind());
    return RF_WITH_SUMS_OF(rf_traits(metric), finish_pair<DOUBLED>, args, active, pair);
}

/* The pairs that a block finishes, one after another. */
struct pair_range {
    const rf_blocked_arguments &args;
    uint32_t first, count;

    __device__ explicit pair_range(const rf_blocked_arguments &arguments) : args(arguments) {
        const uint32_t rows = (uint32_t)args.b_rows,
                       at_once = RF_MOST_RANKED_ROWS >> args.slice_bits;
        const uint32_t each = args.ranks ? max(at_once / rows, 1U) * rows : at_once;
        first = blockIdx.x * each;
        count = min(each, (uint32_t)args.a_rows * rows - first);
    }

    __device__ rf_row_indices operator[](uint32_t n) const {
        const int64_t i = args.first_a + (first + n) / (uint32_t)args.b_rows,
                      j = args.first_b + (first + n) % (uint32_t)args.b_rows;
        return {i, j, n < count && rf_row_mask(args.params, j).include(i)};
    }
};

/* Each thread counts the pairs of its query that come before its own. Those that are no neighbours
 * count as the cut-off, and are told apart by their indices. */
RF_INLINE void store_ranked(const rf_blocked_arguments &args, rf_row_indices rows, bool mine,
                            rf_entry entry, double *scores) {
    const rf_cuda_sink &sink = args.params.sink;
    const bool neighbour =
        rows.wanted &&
        rf_precedes(entry, rf_row_cutoff(sink, rows.i - rf_round_start(&args.params)));
    scores[threadIdx.x] = neighbour ? entry.score : rf_nan();
    __syncthreads();
    if (!mine)
        return;
    const double *query = scores + threadIdx.x - rows.j;
    int rank = 0;
    for (int j = 0; j < (int)args.b_rows; j++)
        rank += neighbour ? rf_ranks_before(query[j], j, entry.score, rows.j)
                          : j < rows.j || !rf_is_nan(query[j]);
    const int64_t row = (rows.i - rf_round_start(&args.params)) * sink.job.stride;
    for (int64_t place = rank; place < sink.job.stride; place += args.b_rows)
        rf_store_neighbour(&sink.job, row + place,
                           neighbour && place == rank ? entry : sink.cutoff);
}

RF_KERNEL(rf_pairs_blocked_finish, RF_MOST_RANKED_ROWS, 3, rf_blocked_arguments) {
    __shared__ double values[RF_MOST_RANKED_ROWS], scores[RF_MOST_RANKED_ROWS];
    __shared__ uint8_t open[RF_MOST_RANKED_ROWS];
    __shared__ uint32_t open_count;
    const rf_search_params &params = args.params;
    const pair_range pairs(args);
    if (threadIdx.x == 0)
        open_count = 0;
    __syncthreads();
#pragma unroll 1
    for (uint32_t done = 0; done < pairs.count; done += RF_MOST_RANKED_ROWS >> args.slice_bits) {
        const uint32_t n = done + (threadIdx.x >> args.slice_bits);
        const bool active = pairs[n].wanted;
        const rf_rounded result = args.doubled
                                      ? finish_any_pair<true>(args, active, pairs.first + n)
                                      : finish_any_pair<false>(args, active, pairs.first + n);
        if (!active || threadIdx.x & ((1 << args.slice_bits) - 1))
            continue;
        values[n] = result.value;
        if (!result.settled)
            open[atomicAdd(&open_count, 1U)] = (uint8_t)n;
    }
    __syncthreads();
#pragma unroll 1
    for (uint32_t done = 0; done < open_count; done += RF_MOST_RANKED_ROWS >> params.b.lane_bits)
        rf_compare<true>(
            params,
            [&](int group) {
                return pairs[done + group < open_count ? open[done + group] : pairs.count];
            },
            [&](bool has_value, rf_row_indices rows, double value) {
                if (has_value)
                    values[(rows.i - args.first_a) * args.b_rows + rows.j - args.first_b -
                           pairs.first] = value;
            });
    __syncthreads();

    const rf_row_indices rows = pairs[threadIdx.x];
    const double value = rows.wanted ? values[threadIdx.x] : 0;
    if (args.ranks)
        store_ranked(args, rows, threadIdx.x < pairs.count,
                     rf_entry_of(rf_score(params.sink.job.metric, value), 0, rows.j, false),
                     scores);
    else if (!params.sink.bounds)
        rf_deliver(params, rows.wanted, rows, value);
    else if (threadIdx.x < pairs.count)
        rf_store_in_bounds(
            params, rf_entry_of(rows.wanted ? rf_score(params.sink.job.metric, value) : rf_nan(),
                                rows.i - rf_round_start(&params), params.b.first + rows.j, false));
}
