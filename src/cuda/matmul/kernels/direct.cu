/* Products by FMAs on the operands as they are stored: for tiny matrices, vectors and sparse rows.
 * Some lanes share one slice of a patch, which is one or four rows of a column. */
#include "cuda/matmul/kernels/intervals.cuh"
#include "cuda/matmul/kernels/refine.cuh"

RF_INLINE bool is_long(const rf_product_params &params, int64_t row) {
    return rf_row_start(&params.job.a, row + 1) - rf_row_start(&params.job.a, row) >
           params.longest_row;
}

/* Patches are numbered along their rows, so that neighbours store neighbouring results. */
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
    int rows = item.slice < params.slices.count ? (int)rf_max(rf_min(below - row, ROWS), 0) : 0;

    if (CSR_ROWS && rows > 0 && is_long(params, row))
        rows = 0;
    const int lane = (int)thread & ((1 << params.lane_bits) - 1);

    Sum sums[ROWS];
    if (rows > 0)
        rf_with_terms<CSR_ROWS, TYPES...>(job, [&](auto kind) {
            const typename decltype(kind)::terms terms(job, place);
            const int64_t first = terms.first + item.slice * params.slices.depth;
            add_share(terms, first + lane, rf_min(first + params.slices.depth, terms.end),
                      params.lane_bits, rows, sums);
        });
#pragma unroll 1
    for (int bits = 1 << params.lane_bits >> 1; bits > 0; bits /= 2)
#pragma unroll
        for (Sum &sum : sums)
            sum = sum + rf_shuffle_xor(sum, bits);
    unsigned open = 0;
    if (rows > 0 && lane == 0) {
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

/* The whole block takes a strip of one CSR row's results: 2^strip_bits columns from `place` on. */
template <typename Sum, rf_type TYPE>
RF_INLINE void multiply_strip(const rf_product_params &params, rf_result_place place,
                              int strip_bits) {
    constexpr int WARPS = RF_LONG_ROW_THREADS / RF_WARP;
    __shared__ double words[WARPS][RF_WARP][sizeof(Sum) / sizeof(double)];
    __shared__ rf_exact_room room;
    const rf_matmul_job &job = params.job;
    place.col += threadIdx.x % (1U << strip_bits);
    Sum sums[1];
    if (place.col < job.b.cols)
        rf_with_terms<true, TYPE>(job, [&](auto kind) {
            const typename decltype(kind)::terms terms(job, place);
            add_share(terms, terms.first + (threadIdx.x >> strip_bits), terms.end,
                      __ffs(RF_LONG_ROW_THREADS) - 1 - strip_bits, 1, sums);
        });
    for (int bits = RF_WARP / 2; bits >> strip_bits; bits /= 2)
        sums[0] = sums[0] + rf_shuffle_xor(sums[0], bits);
    memcpy(words[rf_warp()][rf_lane_index()], sums, sizeof sums);
    __syncthreads();
    if (rf_warp() == 0) {
        for (int warp = 1; warp < WARPS; warp++) {
            Sum other;
            memcpy(&other, words[warp][rf_lane_index()], sizeof other);
            sums[0] = sums[0] + other;
        }
        const bool mine = rf_lane_index() >> strip_bits == 0 && place.col < job.b.cols;
        rf_refine(params,
                  mine ? finish(params, job.type, 0, place, 1, params.spoiled[place.col], sums) : 0,
                  place, room);
    }
    __syncthreads();
}

/* The rows that the kernels above leave out, since they would wait for them. Blocks take rows in
 * turn, so neighbouring long ones are spread, and blockIdx.y counts the strips likewise. */
template <typename Sum, rf_type TYPE>
RF_INLINE void multiply_long_rows(const rf_product_params &params) {
    __shared__ int found[RF_LONG_ROW_THREADS], count;
    const rf_matmul_job &job = params.job;
    const int strip_bits = 32 - __clz((int)rf_min(job.b.cols, RF_WARP) - 1);
    if (rf_faulted(params.status))
        return;
    for (int64_t first = blockIdx.x; first < job.a.rows;
         first += (int64_t)gridDim.x * RF_LONG_ROW_THREADS) {
        if (threadIdx.x == 0)
            count = 0;
        __syncthreads();
        if (const int64_t row = first + (int64_t)gridDim.x * threadIdx.x;
            row < job.a.rows && is_long(params, row))
            found[atomicAdd(&count, 1)] = (int)threadIdx.x;
        __syncthreads();
        for (int n = 0; n < count; n++)
            for (int64_t col = (int64_t)blockIdx.y * RF_WARP; col < job.b.cols;
                 col += (int64_t)gridDim.y * RF_WARP)
                multiply_strip<Sum, TYPE>(params, {0, first + (int64_t)gridDim.x * found[n], col},
                                          strip_bits);
        __syncthreads();
    }
}

RF_KERNEL(rf_matmul_plain_long_rows, RF_LONG_ROW_THREADS, 1, rf_product_params) {
    multiply_long_rows<plain_interval, RF_F32>(args);
}

RF_KERNEL(rf_matmul_doubled_long_rows, RF_LONG_ROW_THREADS, 1, rf_product_params) {
    multiply_long_rows<doubled_interval, RF_F64>(args);
}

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
