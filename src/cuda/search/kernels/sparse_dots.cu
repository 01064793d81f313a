/* Dot products and sums of squares of many CSR rows with a few rows of any storage, for
 * kernels/dots_round.cu. The few are spread out to dense columns once. Each entry of the others is
 * then read once, and meets the few elements of its column.
 *
 * Every product is split exactly, and added with `carry`. A term thus passes through three
 * roundings of at most 3 u |a| |b|. Even 2^30 terms stay far within RF_DOUBLED_DOTS_ERROR, and the
 * high word alone is within 2 u |a| |b|. */
#include "cuda/search/kernels/dots.h"
#include "cuda/search/kernels/rows.cuh"
#include "cuda/search/kernels/two_words.cuh"

RF_INLINE void add_product(two_words &sum, double x, double y) {
    const rf_ball product = rf_two_product(x, y);
    sum.lo += product.lo;
    carry(sum.hi, sum.lo, product.hi);
}

/* A block takes a row. The columns are zeros beforehand. */
RF_KERNEL(rf_pairs_spread_rows, RF_PAIRS_THREADS, 1, rf_cuda_panel) {
    __shared__ two_words of_warp[RF_PAIRS_THREADS / RF_WARP];
    const rf_any_row row(args.x, blockIdx.x);
    two_words squares = {};
    for (int64_t n = threadIdx.x; n < row.count; n += RF_PAIRS_THREADS) {
        const double x = row.value(n);
        static_cast<double *>(args.packed)[row.column(n) * args.x.rows + blockIdx.x] = x;
        add_product(squares, x, x);
    }
    squares = rf_warp_merge(squares, joined);
    if (rf_lane_index() == 0)
        of_warp[rf_warp()] = squares;
    __syncthreads();
    squares = rf_warp_merge(of_warp[threadIdx.x % (RF_PAIRS_THREADS / RF_WARP)], joined,
                            RF_PAIRS_THREADS / RF_WARP);
    if (threadIdx.x == 0)
        static_cast<two_words *>(args.table)[blockIdx.x] = squares;
}

struct sparse_sums {
    two_words dot, squares;
    bool shares; /* a column */
};

/* The usual kind of row, with no test of its type at each entry. */
template <typename Index> struct float_row {
    const float *values;
    const Index *columns;
    int64_t count;

    __device__ float_row(const rf_matrix &x, int64_t row) {
        const Index *starts = static_cast<const Index *>(x.row_offsets) + row;
        values = static_cast<const float *>(x.data) + starts[0];
        columns = static_cast<const Index *>(x.col_indices) + starts[0];
        count = starts[1] - starts[0];
    }
    __device__ double value(int64_t n) const {
        return (double)__ldg(values + n);
    }
    __device__ int64_t column(int64_t n) const {
        return __ldg(columns + n);
    }
};

/* Every `step`-th entry from `first` on, against the row that `elements` points into. A batch of
 * loads is in flight at a time. */
template <typename Row>
RF_INLINE sparse_sums add_entries(const Row &row, int64_t first, int step, const double *elements,
                                  int64_t pitch) {
    constexpr int BATCH = 4;
    sparse_sums sums = {};
#pragma unroll 1
    for (; first < row.count; first += BATCH * step) {
        double x[BATCH], y[BATCH];
#pragma unroll
        for (int n = 0; n < BATCH; n++) {
            const int64_t entry = rf_min(first + n * step, row.count - 1);
            x[n] = row.value(entry);
            y[n] = __ldg(elements + row.column(entry) * pitch);
        }
#pragma unroll
        for (int n = 0; n < BATCH && first + n * step < row.count; n++) {
            add_product(sums.squares, x[n], x[n]);
            if (x[n] != 0 && y[n] != 0) {
                add_product(sums.dot, x[n], y[n]);
                sums.shares = true;
            }
        }
    }
    return sums;
}

RF_INLINE void store_squares(const rf_dots_arguments &dots, const rf_dots_side &side, int64_t row,
                             two_words squares) {
    reinterpret_cast<rf_dots_row *>(dots.sums + side.words)[row] = {squares.hi, RF_MAY_HAVE_SIGNS};
    if (dots.doubled)
        reinterpret_cast<rf_dots_row *>(dots.sums + dots.plane_words + side.words)[row].squares =
            squares.lo;
}

/* blockIdx.y counts groups of the few rows. Lanes beyond either side repeat its last row. */
RF_KERNEL(rf_pairs_sparse_dots, RF_PAIRS_THREADS, 4, rf_sparse_dots_arguments) {
    const rf_dots_arguments &dots = args.dots;
    const rf_cuda_panel &spread = args.few_are_a ? dots.params.a : dots.params.b;
    const rf_matrix &x = (args.few_are_a ? dots.params.b : dots.params.a).x;
    const rf_dots_side &few = args.few_are_a ? dots.a : dots.b,
                       &many = args.few_are_a ? dots.b : dots.a;
    const int group = 1 << args.few_bits, step = 1 << args.entry_bits;
    const int lane = rf_lane_index() >> args.few_bits & (step - 1);
    const int64_t i = rf_grid_thread() >> (args.few_bits + args.entry_bits),
                  j = (int64_t)blockIdx.y * group + (rf_lane_index() & (group - 1));
    const int64_t row = many.first + rf_min(i, many.rows - 1),
                  other = few.first + rf_min(j, few.rows - 1);
    const double *elements = static_cast<const double *>(spread.packed) + other;
    const auto add = [&](const auto &own) {
        return add_entries(own, lane, step, elements, spread.x.rows);
    };
    sparse_sums sums = x.type != RF_F32 || !rf_is_sparse(&x) ? add(rf_any_row(x, row))
                       : x.storage == RF_CSR32               ? add(float_row<int32_t>(x, row))
                                                             : add(float_row<int64_t>(x, row));
    for (int distance = group; distance < group * step; distance *= 2) {
        sums.dot = joined(sums.dot, rf_shuffle_xor(sums.dot, distance));
        sums.squares = joined(sums.squares, rf_shuffle_xor(sums.squares, distance));
        sums.shares |= rf_shuffle_xor((int)sums.shares, distance);
    }
    if (lane || i >= many.rows || j >= few.rows)
        return;
    double *out = dots.sums + i * many.pitch + j * few.pitch;
    *out = sums.shares ? sums.dot.hi + 0.0 : -0.0;
    if (dots.doubled)
        out[dots.plane_words] = sums.dot.lo;
    if (j == 0)
        store_squares(dots, many, i, sums.squares);
    if (i == 0)
        store_squares(dots, few, j, static_cast<const two_words *>(spread.table)[other]);
}
