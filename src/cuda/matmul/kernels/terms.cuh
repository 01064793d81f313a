/* Where a result goes, and the terms of its dot product. */
#ifndef RF_CUDA_MATMUL_KERNELS_TERMS_CUH
#define RF_CUDA_MATMUL_KERNELS_TERMS_CUH

#include "cuda/matmul/kernels/arguments.h"
#include "cuda/runtime/kernels/common.cuh"

/* Leaves the remainder in `number`. Rounding the inverse up adds less than 2^-32 to the quotient,
 * which is too little to pass a whole number. */
RF_INLINE uint32_t rf_take_quotient(uint32_t &number, const rf_divisor &by) {
    const uint32_t quotient = by.inverse ? (uint32_t)__umul64hi(number, by.inverse) : number;
    number -= quotient * by.value;
    return quotient;
}

/* What a thread, a warp or a block works on. */
struct rf_work_item {
    uint32_t slice, product, unit;

    __device__ rf_work_item(const rf_product_params &params, uint32_t number) : unit(number) {
        product = rf_take_quotient(unit, params.units);
        slice = rf_take_quotient(product, params.products);
    }
};

/* The first result of a square unit. Those are numbered along their rows, or down a triangle's
 * columns. */
RF_INLINE rf_result_place rf_corner_of(const rf_product_params &params, rf_work_item item,
                                       int side) {
    if (!params.symmetric) {
        const int64_t row = rf_take_quotient(item.unit, params.units_across);
        return {item.product, row * side, (int64_t)item.unit * side};
    }
    const int64_t col = (int64_t)((sqrt(8 * (double)item.unit + 1) - 1) / 2);
    return {item.product, (item.unit - col * (col + 1) / 2) * side, col * side};
}

RF_COLD rf_batch_offsets rf_offsets_by_many_axes(const rf_matmul_job &job, int64_t product) {
    return rf_offsets_of_product(&job, product);
}

/* With no axes, the product is 0. */
RF_INLINE rf_batch_offsets rf_offsets_at(const rf_matmul_job &job, int64_t product) {
    return job.axes > 1
               ? rf_offsets_by_many_axes(job, product)
               : rf_batch_offsets{product * job.batch[0].a_stride, product * job.batch[0].b_stride};
}

/* Stores a rounded value, and its mirror image. */
RF_INLINE void rf_put_as(rf_type type, const rf_product_params &params, rf_result_place place,
                         double value) {
    const rf_matmul_job &job = params.job;
    const int64_t top = place.product * job.a.rows;
    rf_store_result(job.out, type, (top + place.row) * job.stride + place.col, value);
    if (params.symmetric)
        rf_store_result(job.out, type, (top + place.col) * job.stride + place.row, value);
}

RF_INLINE void rf_put(const rf_product_params &params, rf_result_place place, double value) {
    rf_put_as(params.job.type, params, place, value);
}

/* Keeps one slice of a result, for the merging kernel. */
RF_INLINE void rf_keep(const rf_product_params &params, int64_t slice, rf_result_place place,
                       rf_ball sum, bool spoiled) {
    const int64_t index = slice * rf_result_count(&params.job) + rf_number_of(&params.job, place);
    params.slices.sums[index] = {sum.hi, spoiled ? -1 : sum.radius};
    if (params.slices.lows)
        params.slices.lows[index] = sum.lo;
}

/* The rounding test for a value between two bounds. Sums that are rounded down give -0 for an exact
 * zero, and adding +0 mends that. */
RF_INLINE rf_rounded rf_round_between(rf_type type, double low, double high) {
    if (type == RF_F32)
        return {(double)(float)high, rf_bits32((float)(low + 0.0)) == rf_bits32((float)high)};
    const double value = rf_round_lane_to(type, high);
    return {value, rf_bits(rf_round_lane_to(type, low + 0.0)) == rf_bits(value)};
}

/* ---- Loops are compiled for some element types, and once more for operands of any kind ---- */

constexpr rf_type RF_ANY_TYPE = rf_type(0);

template <rf_type TYPE> struct rf_stored { using type = double; };
template <> struct rf_stored<RF_F32> { using type = float; };
template <> struct rf_stored<RF_F16> { using type = uint16_t; };
template <> struct rf_stored<RF_BF16> { using type = uint16_t; };
template <> struct rf_stored<RF_I8> { using type = int8_t; };

/* Terms `first` up to `end` of a result: places along the depth, or the entries of a CSR row.
 * Unless TYPE is RF_ANY_TYPE, both operands have it, `b` is dense, and `a` is CSR exactly if
 * CSR_ROWS. Loading and widening are apart, so that a batch of loads is in flight at once. */
template <rf_type TYPE, bool CSR_ROWS = false> class rf_terms {
  public:
    using stored = typename rf_stored<TYPE>::type;

  private:
    const rf_matmul_job &job;
    const void *a, *b; /* the row's term 0, and the column's first element */
    int64_t col, a_step, b_step;

    __device__ bool is_csr() const {
        return TYPE == RF_ANY_TYPE ? rf_is_sparse(&job.a) : CSR_ROWS;
    }

    template <typename Index, int TERMS>
    __device__ void gather(const Index *columns, int lanes, int count, stored (&y)[TERMS]) const {
        Index places[TERMS];
#pragma unroll
        for (int t = 0; t < TERMS; t++)
            places[t] = t < count ? __ldg(columns + t * lanes) : 0;
#pragma unroll
        for (int t = 0; t < TERMS; t++)
            y[t] = t < count ? __ldg(static_cast<const stored *>(b) + places[t] * b_step) : 0;
    }

  public:
    static constexpr bool EXACT_PRODUCTS = sizeof(stored) < sizeof(double);
    /* Terms for one thread to have in flight. */
    static constexpr int BATCH = TYPE == RF_ANY_TYPE ? 1 : EXACT_PRODUCTS && !CSR_ROWS ? 16 : 8;
    int64_t first, end;

    __device__ rf_terms(const rf_matmul_job &all, rf_result_place place)
        : job(all), col(place.col), b_step(all.b.row_stride) {
        const rf_batch_offsets offsets = rf_offsets_at(job, place.product);
        a = static_cast<const char *>(job.a.data) +
            (is_csr() ? 0 : offsets.a + place.row * job.a.row_stride) *
                rf_type_size(TYPE ? TYPE : job.a.type);
        b = static_cast<const char *>(job.b.data) +
            (offsets.b + col * job.b.col_stride) * rf_type_size(TYPE ? TYPE : job.b.type);
        a_step = is_csr() ? 1 : job.a.col_stride;
        first = is_csr() ? rf_row_start(&job.a, place.row) : 0;
        end = is_csr() ? rf_row_start(&job.a, place.row + 1) : job.a.cols;
    }

    /* Loads `count` terms that are `lanes` apart from term `n` on, and zeros after them. A dense
     * `a` may be read in several rows; if there are fewer than ROWS, the last is repeated. */
    template <int TERMS, int ROWS>
    __device__ void load(int64_t n, int lanes, int count, int rows, stored (&x)[TERMS][ROWS],
                         stored (&y)[TERMS]) const {
        if constexpr (TYPE == RF_ANY_TYPE) {
            static_assert(TERMS == 1);
            const int64_t k = is_csr() ? rf_entry_column(&job.a, n) : n;
            y[0] = rf_is_sparse(&job.b) ? rf_element(&job.b, k, col)
                                        : rf_load(b, job.b.type, k * b_step);
#pragma unroll
            for (int r = 0; r < ROWS; r++)
                x[0][r] = rf_load(a, job.a.type, n * a_step + min(r, rows - 1) * job.a.row_stride);
        } else {
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const stored *left = static_cast<const stored *>(a) + n * a_step +
                                     (r ? min(r, rows - 1) * job.a.row_stride : 0);
#pragma unroll
                for (int t = 0; t < TERMS; t++, left += lanes * a_step)
                    x[t][r] = t < count ? __ldg(left) : 0;
            }
            if (CSR_ROWS && job.a.storage == RF_CSR32) {
                gather(static_cast<const int32_t *>(job.a.col_indices) + n, lanes, count, y);
            } else if (CSR_ROWS) {
                gather(static_cast<const int64_t *>(job.a.col_indices) + n, lanes, count, y);
            } else {
                const stored *right = static_cast<const stored *>(b) + n * b_step;
#pragma unroll
                for (int t = 0; t < TERMS; t++, right += lanes * b_step)
                    y[t] = t < count ? __ldg(right) : 0;
            }
        }
    }

    /* One term's factors. */
    __device__ double2 at(int64_t n) const {
        stored x[1][1], y[1];
        load(n, 1, 1, 1, x, y);
        return {widen(x[0][0]), widen(y[0])};
    }

    static __device__ double widen(stored x) {
        if constexpr (TYPE == RF_F16 || TYPE == RF_BF16)
            return TYPE == RF_F16 ? rf_convert_f16(x) : rf_widen_bf16(x);
        else
            return (double)x;
    }
};

template <typename T> struct rf_terms_kind { using terms = T; };

/* Calls `work` with the kind of terms for the first of TYPES that both operands have. */
template <bool CSR_ROWS, rf_type... TYPES, typename Work>
RF_INLINE void rf_with_terms(const rf_matmul_job &job, Work work) {
    const bool plain =
        job.a.type == job.b.type && rf_is_sparse(&job.a) == CSR_ROWS && !rf_is_sparse(&job.b);
    if (!((plain && job.a.type == TYPES &&
           (work(rf_terms_kind<rf_terms<TYPES, CSR_ROWS>>()), true)) ||
          ...))
        work(rf_terms_kind<rf_terms<RF_ANY_TYPE>>());
}

#endif
