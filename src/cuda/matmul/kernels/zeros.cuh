/* Triangular, banded and sparse matrices have many results whose every term is 0, which no bound
 * from norms can settle. Bit masks of the rows' nonzeros find them. */
#ifndef RF_CUDA_MATMUL_KERNELS_ZEROS_CUH
#define RF_CUDA_MATMUL_KERNELS_ZEROS_CUH

#include "cuda/matmul/kernels/terms.cuh"

/* Bit n is set if the element n places on is not zero. */
RF_INLINE uint32_t rf_support_of(const rf_matrix &x, int64_t first, int64_t stride, int count) {
    uint32_t bits = 0;
    if (x.type == RF_F32 && count == RF_WARP) {
#pragma unroll
        for (int n = 0; n < RF_WARP; n++)
            bits |= (uint32_t)(__ldg(static_cast<const float *>(x.data) + first + n * stride) != 0)
                    << n;
        return bits;
    }
#pragma unroll 1
    for (int n = 0; n < count; n++)
        bits |= (uint32_t)(rf_load(x.data, x.type, first + n * stride) != 0) << n;
    return bits;
}

/* The whole warp calls this, with a lane for each column of a tile and a bit for each of its `open`
 * rows. It stores the zeros among them, and gives the others. */
RF_COLD unsigned rf_without_zeros(const rf_product_params &params, rf_result_place corner, int rows,
                                  int cols, unsigned open) {
    const rf_matmul_job &job = params.job;
    const rf_batch_offsets offsets = rf_offsets_at(job, corner.product);
    const int lane = rf_lane_index();
    const int64_t a = offsets.a + (corner.row + min(lane, rows - 1)) * job.a.row_stride;
    const int64_t b = offsets.b + (corner.col + min(lane, cols - 1)) * job.b.col_stride;
    unsigned zeros = open;
    for (int64_t k = 0; k < job.a.cols && __any_sync(RF_ALL_LANES, zeros); k += RF_WARP) {
        const int count = (int)rf_min(job.a.cols - k, RF_WARP);
        const uint32_t row =
            rf_support_of(job.a, a + k * job.a.col_stride, job.a.col_stride, count);
        const uint32_t column =
            rf_support_of(job.b, b + k * job.b.row_stride, job.b.row_stride, count);
#pragma unroll
        for (int r = 0; r < RF_TILE_SIDE; r++)
            zeros &= ~((unsigned)((rf_shuffle(row, r) & column) != 0) << r);
    }
    for (unsigned left = zeros; left; left &= left - 1)
        rf_put(params, {corner.product, corner.row + __ffs((int)left) - 1, corner.col + lane}, 0);
    return open & ~zeros;
}

#endif
