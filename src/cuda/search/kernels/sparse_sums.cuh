/* The sums of one row of A with a chunk of B, in shared memory.
 *
 * Both rows are scaled to a norm below 1, so the sizes of a sum's terms add up to less than 1, and
 * it has at most `terms` of them: one for each nonzero element of A's row. There are two kinds of
 * sum. Each gives a ball whose radius is 0 for rows with no term in common. */
#ifndef RF_CUDA_SEARCH_KERNELS_SPARSE_SUMS_CUH
#define RF_CUDA_SEARCH_KERNELS_SPARSE_SUMS_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "exact/pair.h"

/* A lane adds this many postings at a time. */
constexpr int RF_POSTING_BATCH = 4;

/* In fixed point, because only 32-bit integer atomics are native to shared memory. A product is
 * rounded down to a multiple of 2^-30 for the high word, and the rest is rounded up to a `unit` for
 * the low word, which is as fine as lets all terms fit. So a sum is too high by less than a unit
 * for each term, and exact if its low word is 0. Counts never touch the low word. */
struct rf_fixed_sums {
    static constexpr int MOST_TERMS = 2047; /* beyond this, too many results would stay open */
    static constexpr double HIGH_UNIT = 0x1p-30;
    uint32_t *high, *low;
    double unit, terms;

    __device__ rf_fixed_sums(int rows, int64_t count)
        : high(rf_dynamic_shared<uint32_t>()), low(high + rows),
          unit(HIGH_UNIT * rf_power_of_two(-__clz((int)count | 1))), terms((double)count) {}

    __device__ void clear(int row) const {
        high[row] = low[row] = 0;
    }

    /* Adding an anchor leaves a whole number of units in the lowest bits. */
    template <typename Posting>
    __device__ void add(const double (&x)[RF_POSTING_BATCH],
                        const Posting (&y)[RF_POSTING_BATCH]) const {
        constexpr double ANCHOR = HIGH_UNIT * 0x1.8p52;
        uint32_t rests[RF_POSTING_BATCH], any = 0;
#pragma unroll
        for (int k = 0; k < RF_POSTING_BATCH; k++) {
            const double anchored = __fma_rd(x[k], y[k].value(), ANCHOR);
            const double rest = __fma_ru(x[k], y[k].value(), ANCHOR - anchored);
            any |= rests[k] = (uint32_t)rf_bits(__dadd_ru(rest, unit * 0x1p52));
            atomicAdd(&high[y[k].row()], (uint32_t)rf_bits(anchored));
        }
        if (any)
#pragma unroll
            for (int k = 0; k < RF_POSTING_BATCH; k++)
                atomicAdd(&low[y[k].row()], rests[k]);
    }

    __device__ rf_ball operator()(int row) const {
        rf_ball sum = rf_two_sum((int32_t)high[row] * HIGH_UNIT, low[row] * unit);
        sum.radius = low[row] ? terms * unit : 0;
        return sum;
    }

    /* For terms whose sizes add up to at most a magnitude, and which are multiples of `grain`. */
    __device__ rf_ball tighten(rf_ball sum, double, double grain) const {
        sum.radius = grain >= unit ? 0 : sum.radius;
        return sum;
    }
};

/* In f64, or in double-double: the atomic's old value gives each addition's error. Sums start as
 * -0, and no product of in-range rows' nonzero elements is 0, so a sum that is still -0 had no
 * term. */
template <bool DOUBLED> struct rf_float_sums {
    double *hi, *lo;
    double terms;

    __device__ rf_float_sums(int rows, int64_t count)
        : hi(rf_dynamic_shared<double>()), lo(hi + rows), terms((double)count) {}

    __device__ void clear(int row) const {
        hi[row] = -0.0;
        if (DOUBLED)
            lo[row] = 0;
    }

    template <typename Posting>
    __device__ void add(const double (&x)[RF_POSTING_BATCH],
                        const Posting (&y)[RF_POSTING_BATCH]) const {
#pragma unroll
        for (int k = 0; k < RF_POSTING_BATCH; k++)
            if (y[k].value() != 0)
                add(y[k].row(), x[k], y[k].value());
    }

    __device__ void add(int row, double x, double y) const {
        const rf_ball product = rf_two_product(x, y);
        const double before = atomicAdd(&hi[row], product.hi);
        if constexpr (DOUBLED)
            if (const double error = rf_two_sum(before, product.hi).lo + product.lo; error != 0)
                atomicAdd(&lo[row], error);
    }

    __device__ rf_ball operator()(int row) const {
        rf_ball sum = rf_two_sum(hi[row], DOUBLED ? lo[row] : 0);
        sum.radius = rf_bits(hi[row]) == rf_bits(-0.0) ? 0 : rf_dot_radius(1, 0, terms, DOUBLED);
        return sum;
    }

    __device__ rf_ball tighten(rf_ball sum, double magnitude, double grain) const {
        sum.radius = fmin(sum.radius, rf_dot_radius(magnitude, grain, terms, DOUBLED));
        return sum;
    }
};

/* Instead of sums, how many nonzero places each row has in common with that of A. */
struct rf_common_counts {
    __device__ void clear(int row) const {
        rf_dynamic_shared<uint32_t>()[row] = 0;
    }

    template <typename Posting>
    __device__ void add(const double (&)[RF_POSTING_BATCH],
                        const Posting (&y)[RF_POSTING_BATCH]) const {
#pragma unroll
        for (int k = 0; k < RF_POSTING_BATCH; k++)
            atomicAdd(rf_dynamic_shared<uint32_t>() + y[k].row(), (uint32_t)(y[k].value() != 0));
    }

    __device__ double operator()(int row) const {
        return rf_dynamic_shared<uint32_t>()[row];
    }
};

#endif
