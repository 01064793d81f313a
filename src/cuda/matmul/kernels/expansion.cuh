/* A dot product as an expansion: three doubles that add up to it exactly. Each term goes down the
 * words by TwoSum, which loses nothing. Whatever the last word cannot hold is *spilled*, and so is
 * a product that could overflow or underflow. Ordinary data never spills. */
#ifndef RF_CUDA_MATMUL_KERNELS_EXPANSION_CUH
#define RF_CUDA_MATMUL_KERNELS_EXPANSION_CUH

#include "cuda/matmul/kernels/terms.cuh"

/* 2^63 products below this add up without overflow. */
constexpr double RF_LARGEST_TERM = 0x1p900;

/* spill(x, y) takes over the product x y, whose factors need not be finite. */
struct rf_expansion {
    double words[3] = {};

    template <int FIRST_WORD, typename Spill> __device__ void add(double x, Spill &spill) {
#pragma unroll
        for (int w = FIRST_WORD; w < 3; w++) {
            if (w == 2 && x == 0)
                return;
            const rf_ball sum = rf_two_sum(words[w], x);
            words[w] = sum.hi;
            x = sum.lo;
        }
        if (x != 0)
            spill(x, 1.0);
    }

    template <bool EXACT, typename Spill>
    __device__ void add_product(double x, double y, Spill &spill) {
        const rf_ball product = rf_two_product(x, y);
        const double size = fabs(product.hi);
        if (!(size < RF_LARGEST_TERM) || (!EXACT && size < RF_SAFE_SIZE && x != 0 && y != 0)) {
            spill(x, y);
            return;
        }
        add<0>(product.hi, spill);
        if (!EXACT)
            add<1>(product.lo, spill);
    }

    /* The same for a batch, without branches. Exact products use only two words. It changes
     * nothing, and gives false, unless all of it fits. */
    template <typename Terms, int BATCH>
    __device__ bool try_batch(const typename Terms::stored (&x)[BATCH][1],
                              const typename Terms::stored (&y)[BATCH]) {
        constexpr int WORDS = Terms::EXACT_PRODUCTS ? 2 : 3;
        rf_expansion next = *this;
        bool fits = true;
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const rf_ball product = rf_two_product(Terms::widen(x[k][0]), Terms::widen(y[k]));
#pragma unroll
            for (int part = 0; part < WORDS - 1; part++) {
                double rest = part ? product.lo : product.hi;
#pragma unroll
                for (int w = part; w < WORDS; w++) {
                    const rf_ball sum = rf_two_sum(next.words[w], rest);
                    next.words[w] = sum.hi;
                    rest = sum.lo;
                }
                fits &= rest == 0;
            }
            if (!Terms::EXACT_PRODUCTS)
                fits &= (fabs(product.hi) < RF_LARGEST_TERM) &
                        ((fabs(product.hi) >= RF_SAFE_SIZE) | (x[k][0] == 0) | (y[k] == 0));
        }
        if (fits)
            *this = next;
        return fits;
    }

    /* Every `lanes`-th term, from `first` up to `end`. */
    template <typename Terms, typename Spill>
    __device__ void add_terms(const Terms &terms, int64_t first, int64_t end, int lanes,
                              Spill &spill) {
        constexpr int BATCH = Terms::BATCH;
        const int bits = __ffs(lanes) - 1;
#pragma unroll 1
        for (; first < end; first += BATCH * lanes) {
            const int count = (((int)rf_min(end - first, BATCH * lanes) - 1) >> bits) + 1;
            if constexpr (BATCH > 1) {
                typename Terms::stored x[BATCH][1], y[BATCH];
                terms.load(first, lanes, count, 1, x, y);
                /* Skipping zeros also keeps the compiler from putting off any load. */
                bool zeros = true;
#pragma unroll
                for (int k = 0; k < BATCH; k++)
                    zeros &= (x[k][0] == 0) & (y[k] == 0);
                if (zeros || try_batch<Terms>(x, y))
                    continue;
            }
#pragma unroll 1
            for (int k = 0; k < count; k++) {
                const double2 term = terms.at(first + k * lanes);
                add_product<Terms::EXACT_PRODUCTS>(term.x, term.y, spill);
            }
        }
    }

    /* Leaves the total of each group of `lanes` in its first. The whole warp calls this. */
    template <typename Spill> __device__ void gather(int lanes, Spill &spill) {
#pragma unroll 1
        for (int bits = lanes / 2; bits > 0; bits /= 2) {
            const rf_expansion other = rf_shuffle_xor(*this, bits);
            if (rf_lane_index() % lanes >= bits)
                continue;
            add<0>(other.words[0], spill);
            add<1>(other.words[1], spill);
            add<2>(other.words[2], spill);
        }
    }
};

/* Calls `work` with the kind of terms to refine the job's results by. */
template <typename Work>
RF_INLINE void rf_with_refining_terms(const rf_matmul_job &job, Work work) {
    rf_with_terms<false, RF_F32, RF_F64, RF_F16, RF_BF16>(job, work);
}

#endif
