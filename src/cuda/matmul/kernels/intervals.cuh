/* The direct kernels' sums. Each is kept twice, rounded down and rounded up. The first can only be
 * too low and the second too high, so no bound needs deriving, and the two are equal exactly if
 * nothing was rounded. */
#ifndef RF_CUDA_MATMUL_KERNELS_INTERVALS_CUH
#define RF_CUDA_MATMUL_KERNELS_INTERVALS_CUH

#include "cuda/matmul/kernels/terms.cuh"

struct plain_interval {
    static constexpr rf_type USUAL_TYPE = RF_F32; /* of results */
    double down = 0, up = 0;

    __device__ void add(double x, double y) {
        down = __fma_rd(x, y, down);
        up = __fma_ru(x, y, up);
    }

    __device__ plain_interval operator+(plain_interval other) const {
        return {__dadd_rd(down, other.down), __dadd_ru(up, other.up)};
    }

    /* Finite terms never round down to +infinity, or up to -infinity. */
    __device__ bool is_spoiled() const {
        return !(down < rf_infinity() && up > -rf_infinity());
    }

    __device__ rf_ball ball() const {
        return rf_ball_between(0, down, up, false);
    }

    __device__ rf_rounded round(rf_type type) const {
        return rf_round_between(type, down, up);
    }
};

/* A high word, and an interval around the rest. */
struct doubled_interval {
    static constexpr rf_type USUAL_TYPE = RF_F64; /* and the only one */
    double hi = 0, down = 0, up = 0;

    /* TwoSum of the high word and the rounded product. The part of that product which the sum did
     * not take is joined with the product's own error, in one FMA. */
    __device__ void add(double x, double y) {
        const double sum = hi + x * y, taken = sum - hi, left = hi - (sum - taken);
        down = __dadd_rd(down, __dadd_rd(__fma_rd(x, y, -taken), left));
        up = __dadd_ru(up, __dadd_ru(__fma_ru(x, y, -taken), left));
        hi = sum;
    }

    __device__ doubled_interval operator+(doubled_interval other) const {
        const rf_ball sum = rf_two_sum(hi, other.hi);
        return {sum.hi, __dadd_rd(__dadd_rd(down, other.down), sum.lo),
                __dadd_ru(__dadd_ru(up, other.up), sum.lo)};
    }

    /* Overflow looks the same, so it takes refining to tell. */
    __device__ bool is_spoiled() const {
        return false;
    }

    __device__ rf_ball ball() const {
        return rf_ball_between(hi, down, up, true);
    }

    __device__ rf_rounded round(rf_type) const {
        return rf_ball_round(ball(), true);
    }
};

/* Adds `count` terms, `lanes` apart. */
template <int BATCH, int ROWS, typename Sum, typename Terms>
RF_INLINE void add_batch(const Terms &terms, int64_t first, int count, int lanes, int rows,
                         Sum (&sums)[ROWS]) {
    typename Terms::stored x[BATCH][ROWS], y[BATCH];
    terms.load(first, lanes, count, rows, x, y);
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (k < count)
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                sums[r].add(Terms::widen(x[k][r]), Terms::widen(y[k]));
}

/* Adds the terms from `n` up to `end` that are a multiple of 2^bits on. */
template <int ROWS, typename Sum, typename Terms>
RF_INLINE void add_share(const Terms &terms, int64_t n, int64_t end, int bits, int rows,
                         Sum (&sums)[ROWS]) {
    constexpr int BATCH = ROWS > 1 && Terms::BATCH > 1 ? 4 : Terms::BATCH,
                  SHORT = BATCH > 4 ? BATCH / 2 : BATCH;
    const int lanes = 1 << bits;
#pragma unroll 1
    for (; n + (BATCH - 1) * lanes < end; n += BATCH * lanes)
        add_batch<BATCH>(terms, n, BATCH, lanes, rows, sums);
#pragma unroll 1
    for (; BATCH > 1 && n < end; n += SHORT * lanes)
        add_batch<SHORT>(terms, n, ((int)(end - n - 1) >> bits) + 1, lanes, rows, sums);
}

/* Stores or keeps a patch, and gives a bit for each row that is open. */
template <typename Sum, int ROWS>
RF_INLINE unsigned finish(const rf_product_params &params, rf_type type, int64_t slice,
                          rf_result_place place, int rows, bool spoiled_column,
                          const Sum (&sums)[ROWS]) {
    unsigned open = 0;
#pragma unroll
    for (int r = 0; r < ROWS; r++, place.row++) {
        if (r >= rows)
            break;
        const bool spoiled = spoiled_column || sums[r].is_spoiled();
        if (params.slices.sums) {
            rf_keep(params, slice, place, sums[r].ball(), spoiled);
            continue;
        }
        const rf_rounded result = sums[r].round(type);
        rf_put_as(type, params, place, spoiled ? rf_nan() : result.value);
        open |= (unsigned)!(spoiled || result.settled) << r;
    }
    return open;
}

#endif
