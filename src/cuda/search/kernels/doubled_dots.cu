/* Dot products and sums of squares in double-double, by the loop of kernels/dots.cuh. They round
 * f64 results, at three tensor-core products for each plain one.
 *
 * Each step of a row is split as x = h + l, on a grid of its own (Ozaki's scheme). If all its sizes
 * are below the power of two P, h is x rounded to a multiple of 2^-24 P. Two such steps have a
 * product of 32 terms that are each at most 2^48 units, so the sum of h h' is exact in any order.
 * The cross terms l h' + x l' are added to the low word, and both are then carried into the high
 * one.
 *
 * The bound. P is at most twice the step's norm, so |l| <= m |x| in norms, with m = 2^-21.5 + u.
 * The u is for the centre: what its subtraction rounds off is added to l. A step's cross terms thus
 * have sizes of at most 2 m |x| |x'| together, to first order. That much passes through 68
 * roundings: that of l, that of x = h + l, 64 FMAs, and two in `carry`. By Cauchy and Schwarz,
 * the steps' |x| |x'| add up to at most |a| |b|. So the error is below 136 m u |a| |b|, which is
 * 0.76 of RF_DOUBLED_DOTS_ERROR. The rest covers the low words, of size 2 u |a| |b| at most, which
 * pass through as many roundings in each of up to 2^25 steps, and the joining of lanes and slices.
 * A sum of squares has the same terms, in fewer roundings.
 *
 * An element whose square overflows makes the row's sum of squares infinite or NaN, whatever the
 * split made of it. kernels/dots_round.cu allows for that, and for underflow. */
#include "cuda/search/kernels/dots.cuh"
#include "cuda/search/kernels/two_words.cuh"

constexpr int HIGH_BITS = 24;
static_assert((int64_t)RF_DOTS_STEP << 2 * HIGH_BITS <= (int64_t)1 << 53);

/* The padding spares the fragments' loads any bank conflict. It holds the row's sum of squares, a
 * share for each lane that reads the row: registers are too few for that. */
using split_row = two_words[RF_DOTS_STEP + MMA_DEPTH];
static_assert(sizeof(split_row) == RF_DOUBLED_DOTS_ROW_BYTES);

RF_INLINE two_words &squares_of(split_row *rows, int half) {
    return rows[lane_row(half)][RF_DOTS_STEP + rf_lane_index() % 4];
}

RF_INLINE void add_squares(split_row *rows, bool first) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        two_words sum = first ? two_words{} : squares_of(rows, half);
        double exact = 0;
#pragma unroll 4
        for (int col = 0; col < RF_DOTS_STEP; col += MMA_DEPTH) {
            const two_words x = rows[lane_row(half)][col + rf_lane_index() % 4];
            exact = fma(x.hi, x.hi, exact);
            sum.lo = fma(x.lo, fma(2.0, x.hi, x.lo), sum.lo);
        }
        carry(sum.hi, sum.lo, exact);
        squares_of(rows, half) = sum;
    }
}

/* The whole warp calls this. */
RF_INLINE void store_squares(split_row *rows, const tile_side &tile, const tile_side &opposite,
                             double *slice, int64_t plane_words) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const two_words sum = rf_warp_merge(squares_of(rows, half), joined, MMA_DEPTH);
        if (rf_dots_row *out = row_words(tile, opposite, half, slice)) {
            *out = {sum.hi, RF_MAY_HAVE_SIGNS};
            *row_words(tile, opposite, half, slice + plane_words) = {sum.lo, 0};
        }
    }
}

/* Two warps share each 16 rows of the longer side. The first of them also sums those rows' squares,
 * and the second those of 16 rows of the shorter side. */
template <int ROWS> struct doubled_tile {
    using staged_row = split_row;
    static constexpr int FEW = ROWS, ACROSS = FEW / MMA_COLS / 2, THREADS = RF_DOUBLED_DOTS_THREADS;
    double hi[ACROSS][4] = {}, lo[ACROSS][4] = {};

    static __device__ bool is_first() {
        return rf_warp() < WARPS_DOWN;
    }

    static __device__ bool has_squares(const tile_side &left, const tile_side &right) {
        return is_first() ? right.top == 0
                          : left.top == 0 && rf_warp() % WARPS_DOWN * WARP_ROWS < FEW;
    }

    /* The whole warp calls this, on one row. Adding 1.5 times 2^52 units rounds to a unit. */
    template <bool CENTRED> static __device__ two_words stage(double x, double centre) {
        constexpr uint32_t EXPONENT = 0x7ff00000, TO_ANCHOR = (1 + 52 - HIGH_BITS) << 20 | 1 << 19;
        const rf_ball moved = CENTRED ? rf_two_sum(x, -centre) : rf_exactly(x);
        const uint32_t top = ~rf_warp_min(~((uint32_t)(rf_bits(moved.hi) >> 32) & EXPONENT));
        const double anchor = rf_from_bits((uint64_t)(top + TO_ANCHOR) << 32);
        const double high = (moved.hi + anchor) - anchor;
        return {high, CENTRED ? (moved.hi - high) + moved.lo : x - high};
    }

    __device__ void add_products(const split_row *left, const split_row *right, int cols) {
        const int g = rf_lane_index() / 4, t = rf_lane_index() % 4;
        double exact[ACROSS][4] = {};
#pragma unroll 1
        for (int col = 0; col < min(cols, RF_DOTS_STEP); col += MMA_DEPTH) {
            const two_words upper = left[lane_row(0)][col + t], lower = left[lane_row(1)][col + t];
            const double whole[] = {upper.hi + upper.lo, lower.hi + lower.lo};
            two_words y[ACROSS];
#pragma unroll
            for (int n = 0; n < ACROSS; n++) {
                y[n] = right[first_col<ACROSS>() + n * MMA_COLS + g][col + t];
                rf_mma_f64(lo[n], upper.lo, lower.lo, y[n].hi);
            }
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_f64(exact[n], upper.hi, lower.hi, y[n].hi);
#pragma unroll
            for (int n = 0; n < ACROSS; n++)
                rf_mma_f64(lo[n], whole[0], whole[1], y[n].lo);
        }
#pragma unroll
        for (int e = 0; e < 4 * ACROSS; e++)
            carry(hi[e / 4][e % 4], lo[e / 4][e % 4], exact[e / 4][e % 4]);
    }

    __device__ void take_step(const rf_dots_arguments &, const tile_side &left,
                              const tile_side &right, split_row *staged, int done, int cols) {
        if (has_squares(left, right))
            add_squares(staged + (is_first() ? 0 : RF_DOTS_SIDE), done == 0);
        if (rf_warp() % WARPS_DOWN * WARP_ROWS < left.rows && first_col<ACROSS>() < right.rows)
            add_products(staged, staged + RF_DOTS_SIDE, cols - done);
    }

    __device__ void finish(const rf_dots_arguments &args, const tile_side &left,
                           const tile_side &right) const {
        double *slice = args.sums + blockIdx.y * args.slice_words;
        for_lane_pairs<ACROSS>(left, right, slice, [&](int n, int e, double &out) {
            out = hi[n][e];
            (&out)[args.plane_words] = lo[n][e];
        });
        split_row *staged = rf_dynamic_shared<split_row>();
        if (has_squares(left, right) && is_first())
            store_squares(staged, left, right, slice, args.plane_words);
        else if (has_squares(left, right))
            store_squares(staged + RF_DOTS_SIDE, right, left, slice, args.plane_words);
    }
};

#define DOUBLED_DOTS_KERNEL(FEW)                                                                   \
    RF_KERNEL(rf_pairs_doubled_dots_##FEW, RF_DOUBLED_DOTS_THREADS, RF_DOUBLED_DOTS_BLOCKS,        \
              rf_dots_arguments) {                                                                 \
        multiply_tile<doubled_tile<FEW>>(args, rf_dynamic_shared<split_row>());                    \
    }

DOUBLED_DOTS_KERNEL(16)
DOUBLED_DOTS_KERNEL(32)

RF_KERNEL(rf_pairs_doubled_dots_join, RF_PAIRS_THREADS, 4, rf_dots_arguments) {
    join_slices<two_words>(
        args,
        [&](const double &word) {
            return two_words{word, (&word)[args.plane_words]};
        },
        joined,
        [&](double &word, two_words sum) {
            word = sum.hi;
            (&word)[args.plane_words] = sum.lo;
        });
}
