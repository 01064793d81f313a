/* Products by FMAs on the operands as they are stored: for tiny matrices, vectors, sparse rows and
 * f64 results. Some lanes share one slice of a patch, which is one or four rows of a column.
 *
 * Every sum is kept twice, rounded down and rounded up. The first can only be too low and the
 * second too high, so no bound needs deriving, and the two are equal exactly if nothing was
 * rounded. */
#include "cuda/matmul/kernels/refine.cuh"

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

/* Adds `count` terms, `lanes` apart. A patch that has fewer `rows` repeats its last. */
template <bool FULL, int BATCH, int ROWS, typename Sum, typename Terms>
RF_INLINE void add_batch(const Terms &terms, int64_t first, int count, int lanes, int rows,
                         Sum (&sums)[ROWS]) {
    typename Terms::stored x[BATCH][ROWS], y[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (FULL || k < count) {
            y[k] = terms.right(first + k * lanes);
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                x[k][r] = terms.left(first + k * lanes, min(r, rows - 1));
        }
#pragma unroll
    for (int k = 0; k < BATCH; k++)
        if (FULL || k < count)
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                sums[r].add(Terms::widen(x[k][r]), Terms::widen(y[k]));
}

template <int ROWS, typename Sum, typename Terms>
RF_INLINE void add_slice(const rf_product_params &params, const Terms &terms, int64_t slice,
                         int rows, Sum (&sums)[ROWS]) {
    constexpr int BATCH = ROWS > 1 && Terms::BATCH > 1 ? Terms::BATCH / 2 : Terms::BATCH;
    const int lanes = 1 << params.lane_bits;
    const int64_t first = terms.first + slice * params.slices.depth;
    const int64_t end = rf_min(first + params.slices.depth, terms.end);
    int64_t n = first + (rf_lane_index() & (lanes - 1));
#pragma unroll 1
    for (; n + (BATCH - 1) * lanes < end; n += BATCH * lanes)
        add_batch<true, BATCH>(terms, n, BATCH, lanes, rows, sums);
    if (BATCH > 1 && n < end)
        add_batch<false, BATCH>(terms, n, ((int)(end - n - 1) >> params.lane_bits) + 1, lanes, rows,
                                sums);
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

/* Patches are numbered along their rows, so that neighbouring threads store neighbouring results.
 */
template <typename Sum, int ROWS, bool CSR_ROWS, rf_type... TYPES>
RF_INLINE void multiply(const rf_product_params &params) {
    __shared__ rf_exact_room rooms[RF_PRODUCT_WARPS];
    const rf_matmul_job &job = params.job;
    const uint32_t thread = blockIdx.x * RF_PRODUCT_THREADS + threadIdx.x;
    if ((CSR_ROWS || rf_is_sparse(&job.b)) && rf_faulted(params.status))
        return;
    if (params.slices.sums && thread == 0)
        *params.slices.open_count = 0;
    rf_work_item item(params, thread >> params.lane_bits);
    const int64_t row = (int64_t)rf_take_quotient(item.unit, params.units_across) * ROWS;
    const rf_result_place place = {item.product, row, item.unit};
    const int64_t below = params.symmetric ? place.col + 1 : job.a.rows;
    const int rows =
        item.slice < params.slices.count ? (int)rf_max(rf_min(below - row, ROWS), 0) : 0;

    Sum sums[ROWS];
    if (rows > 0)
        rf_with_terms<CSR_ROWS, TYPES...>(job, [&](auto kind) {
            add_slice(params, typename decltype(kind)::terms(job, place), item.slice, rows, sums);
        });
#pragma unroll 1
    for (int bits = 1 << params.lane_bits >> 1; bits > 0; bits /= 2)
#pragma unroll
        for (Sum &sum : sums)
            sum = sum + rf_shuffle_xor(sum, bits);
    unsigned open = 0;
    if (rows > 0 && (thread & ((1U << params.lane_bits) - 1)) == 0) {
        const bool spoiled = CSR_ROWS && params.spoiled[place.col];
        open = Sum::USUAL_TYPE == RF_F64 || job.type == Sum::USUAL_TYPE
                   ? finish(params, Sum::USUAL_TYPE, item.slice, place, rows, spoiled, sums)
                   : finish(params, job.type, item.slice, place, rows, spoiled, sums);
    }
    rf_refine(params, open, place, rooms[rf_warp()]);
}

#define DIRECT_KERNEL(name, blocks, ...)                                                           \
    RF_KERNEL(name, RF_PRODUCT_THREADS, blocks, rf_product_params) {                               \
        multiply<__VA_ARGS__>(args);                                                               \
    }

DIRECT_KERNEL(rf_matmul_plain_single, 6, plain_interval, 1, false, RF_F32, RF_F16, RF_BF16, RF_I8)
DIRECT_KERNEL(rf_matmul_plain_patch, 6, plain_interval, RF_DIRECT_ROWS, false, RF_F32, RF_F16,
              RF_BF16, RF_I8)
DIRECT_KERNEL(rf_matmul_plain_sparse, 6, plain_interval, 1, true, RF_F32)
DIRECT_KERNEL(rf_matmul_doubled_single, 6, doubled_interval, 1, false, RF_F64, RF_F32)
DIRECT_KERNEL(rf_matmul_doubled_patch, 4, doubled_interval, RF_DIRECT_ROWS, false, RF_F64, RF_F32)
DIRECT_KERNEL(rf_matmul_doubled_sparse, 6, doubled_interval, 1, true, RF_F64)

/* A CSR row never meets the elements of `b` that its implied zeros would. */
RF_KERNEL(rf_matmul_find_spoiled, RF_PRODUCT_THREADS, 1, rf_product_params) {
    constexpr int BATCH = 8;
    const rf_matrix &b = args.job.b;
    const bool sparse = rf_is_sparse(&b), down = !sparse && b.row_stride == 1;
    if (rf_faulted(args.status))
        return;
    const rf_matrix dense = down ? rf_transposed(&b) : b;
    const int64_t count = sparse ? b.entries : b.rows * b.cols;
    const bool flat = sparse || rf_is_flat(&dense);
#pragma unroll 1
    for (int64_t first = rf_grid_thread(); first < count; first += BATCH * rf_grid_threads()) {
        if (flat && b.type == RF_F32 && first + (BATCH - 1) * rf_grid_threads() < count) {
            float poison = 0; /* NaN once an element is not finite */
#pragma unroll
            for (int n = 0; n < BATCH; n++)
                poison +=
                    __ldg(static_cast<const float *>(b.data) + first + n * rf_grid_threads()) * 0;
            if (poison == 0)
                continue;
        }
#pragma unroll 1
        for (int64_t n = first; n < rf_min(count, first + BATCH * rf_grid_threads());
             n += rf_grid_threads())
            if (!rf_is_finite(flat ? rf_load(b.data, b.type, n) : rf_element_at(&dense, n)))
                args.spoiled[sparse ? rf_entry_column(&b, n) : down ? n / b.rows : n % b.cols] = 1;
    }
}
