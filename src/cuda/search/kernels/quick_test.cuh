/* The filter's quick test, which marks the groups of products that may hold a survivor. It is
 * rf_filter_quick_upper, rearranged so that most tiles need two and a half operations a product.
 *
 * - A sum of bytes is not converted. The bits of an integer from 0 to 2^24, read as a float, are
 *   exactly that integer times 2^-149. The inner FMA makes that 2^-65, and the outer one 1. Scales
 *   lie within 2^-60..2^44 and steps below 2^51, so those factors change no digit. The margin may
 *   underflow, and has FLT_MIN added.
 * - A negative sum reads as a NaN or a negative number, and is not marked. So this form is taken
 *   only if even a product of 0 would fail for every row of A.
 * - Bounds are negated and compared as unsigned integers, which Hopper does three at a time. That
 *   needs a negative limit. So a common part of the biases of A, no larger than any of them, moves
 *   to those of B. This rounds a bias twice more, and it still meets fewer than 8 roundings. */
#ifndef RF_CUDA_SEARCH_KERNELS_QUICK_TEST_CUH
#define RF_CUDA_SEARCH_KERNELS_QUICK_TEST_CUH

#include "cuda/gemm/operands.cuh"
#include "cuda/search/kernels/filter_rows.cuh"

constexpr float RF_STEP_FACTOR = 0x1p65F, RF_BITS_FACTOR = 0x1p84F;

/* Rows of so many slabs have sums of at most 2^24. */
constexpr int RF_MOST_UNCONVERTED_SLABS = (1 << 24) / (INT8_MAX * INT8_MAX * RF_SLAB_COLS);

/* A lane has products with RF_LANE_B_ROWS rows of B. Those of two neighbouring fragments make a
 * group. */
constexpr int RF_LANE_B_ROWS = 2 * RF_B_FRAGMENTS, RF_GROUPS_ACROSS = RF_A_FRAGMENTS / 2;

/* A row of A: its step times RF_STEP_FACTOR, and its bias less its minimum score and the common
 * part. */
struct alignas(8) rf_quick_terms {
    float step, bias;
};

/* What holds for all rows of a strip. */
struct rf_strip_terms {
    rf_filter_shares shares;
    rf_quick_terms most;
    float common_bias;
};

/* The row of the strip for a lane's nth product with one row of B. */
RF_INLINE int rf_a_row_of(int n) {
    return rf_warp_a_row() + rf_lane_index() % 4 * 2 + n / 2 * RF_MMA_COLS + n % 2;
}

/* One row of B. A pair may survive if its quick bound is at least minus `bias`, which is
 * never NaN. */
struct rf_quick_row {
    float scale, margin, bias;

    rf_quick_row() = default;
    __device__ rf_quick_row(const rf_strip_terms &strip, rf_filter_row b)
        : scale(b.scale),
          margin(fmaf(rf_filter_margin_in_steps(strip.shares, b), 1 / RF_STEP_FACTOR, FLT_MIN)),
          bias(fmaxf(b.bias + strip.common_bias, (float)-rf_infinity())) {}

    __device__ float bound(float product, rf_quick_terms a) const {
        return rf_filter_quick_upper(product, scale * (1 / RF_STEP_FACTOR), margin, a.step, a.bias);
    }

    __device__ uint32_t negated_bits(float product, rf_quick_terms a) const {
        return rf_bits32(bound(product, {-a.step, -a.bias}));
    }
    __device__ uint32_t negated_bits(int32_t product, rf_quick_terms a) const {
        return rf_bits32(rf_filter_quick_upper(rf_from_bits32((uint32_t)product),
                                               scale * RF_BITS_FACTOR, margin, -a.step, -a.bias));
    }

    /* `x` has the products with a[0] and a[1], and `y` those with the other two. */
    template <bool AS_BITS, typename Sum>
    __device__ __forceinline__ bool passes(const Sum *x, const Sum *y,
                                           const rf_quick_terms (&a)[4]) const {
        if constexpr (AS_BITS)
            return max(max(max(negated_bits(x[0], a[0]), negated_bits(x[1], a[1])),
                           negated_bits(y[0], a[2])),
                       negated_bits(y[1], a[3])) >= rf_bits32(bias);
        else
            return fmaxf(fmaxf(bound((float)x[0], a[0]), bound((float)x[1], a[1])),
                         fmaxf(bound((float)y[0], a[2]), bound((float)y[1], a[3]))) >= -bias;
    }
};

template <bool AS_BITS, typename Sum>
RF_INLINE uint32_t rf_mark_groups_as(const rf_warp_sums<Sum> &sums,
                                     const rf_quick_row (&b)[RF_LANE_B_ROWS],
                                     const rf_quick_terms *strip, int end) {
    uint32_t marks = 0;
#pragma unroll
    for (int across = 0; across < RF_GROUPS_ACROSS; across++) {
        if (!AS_BITS && across % 4 == 0 && across &&
            rf_warp_a_row() + across * 2 * RF_MMA_COLS >= end)
            break;
        const float4 one = reinterpret_cast<const float4 &>(strip[rf_a_row_of(4 * across)]),
                     two = reinterpret_cast<const float4 &>(strip[rf_a_row_of(4 * across + 2)]);
        const rf_quick_terms a[4] = {
            {one.x, one.y}, {one.z, one.w}, {two.x, two.y}, {two.z, two.w}};
#pragma unroll
        for (int m = 0; m < RF_B_FRAGMENTS; m++) {
            const Sum *x = sums[m][2 * across], *y = sums[m][2 * across + 1];
            if (b[2 * m].passes<AS_BITS>(x, y, a) | b[2 * m + 1].passes<AS_BITS>(x + 2, y + 2, a))
                marks |= 1U << (m * RF_GROUPS_ACROSS + across);
        }
    }
    return marks;
}

/* A lane's rows of B, ready to be tested against the strip's rows before `end`. The whole warp
 * makes and uses it. The test on bits goes through the whole strip, with no branch. */
class rf_quick_test {
    rf_quick_row b[RF_LANE_B_ROWS];
    bool converted;

  public:
    rf_quick_test() = default;
    __device__ rf_quick_test(const rf_row_terms (&terms)[RF_LANE_B_ROWS], rf_filter_format format,
                             const rf_strip_terms &strip, int end) {
        converted =
            end <= rf_warp_a_row() + RF_WARP_A_ROWS / 2 ||
            (!format.halves && (format.fine_bits || format.slabs > RF_MOST_UNCONVERTED_SLABS));
#pragma unroll
        for (int r = 0; r < RF_LANE_B_ROWS; r++) {
            b[r] = {strip, terms[r]};
            converted |= b[r].bound(0, strip.most) >= -b[r].bias;
        }
        converted = __any_sync(RF_ALL_LANES, converted);
    }

    /* A bit for each of the lane's groups that may hold a survivor. */
    template <typename Sum>
    __device__ __forceinline__ uint32_t mark_groups(const rf_warp_sums<Sum> &sums,
                                                    const rf_quick_terms *strip, int end) const {
        return __builtin_expect(converted, false) ? rf_mark_groups_as<false>(sums, b, strip, end)
                                                  : rf_mark_groups_as<true>(sums, b, strip, end);
    }

    /* The same among the pairs whose keys are equal, or else different. Rows outside the round,
     * whose bias is NaN, need have no key. */
    template <typename Sum>
    __device__ __forceinline__ uint32_t mark_by_keys(const rf_warp_sums<Sum> &sums,
                                                     const rf_quick_terms *strip,
                                                     const int64_t *keys_of_strip,
                                                     const int64_t (&keys_of_b)[RF_LANE_B_ROWS],
                                                     bool equal) const {
        uint32_t marks = 0;
#pragma unroll
        for (int n = 0; n < 2 * RF_A_FRAGMENTS; n++) {
            if (n % 4 == 0) /* or loads run ahead, and registers spill */
                __syncwarp();
            const rf_quick_terms a = strip[rf_a_row_of(n)];
            const int64_t key = a.bias == a.bias ? __ldg(keys_of_strip + rf_a_row_of(n)) : 0;
#pragma unroll
            for (int r = 0; r < RF_LANE_B_ROWS; r++) {
                const float product = (float)sums[r / 2][n / 2][r % 2 * 2 + n % 2];
                if ((b[r].bound(product, a) >= -b[r].bias) & ((key == keys_of_b[r]) == equal))
                    marks |= 1U << (r / 2 * RF_GROUPS_ACROSS + n / 4);
            }
        }
        return marks;
    }
};

#endif
