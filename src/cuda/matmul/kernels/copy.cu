/* Copies a strided matrix to row-major order. A block reads a square down its columns and writes
 * it along its rows, so a transposed view is read and written in whole cache lines. */
#include "cuda/matmul/kernels/arguments.h"
#include "cuda/runtime/kernels/common.cuh"

template <typename T> RF_INLINE void copy_square(const rf_copy_rows_arguments &args, void *shared) {
    constexpr int SWEEP = RF_PRODUCT_THREADS / RF_COPY_SIDE;
    const rf_matrix &x = args.from;
    const int64_t across = rf_divide_up(x.cols, RF_COPY_SIDE);
    const int64_t top = blockIdx.x / across * RF_COPY_SIDE,
                  left = blockIdx.x % across * RF_COPY_SIDE;
    const int rows = (int)rf_min(x.rows - top, RF_COPY_SIDE),
              cols = (int)rf_min(x.cols - left, RF_COPY_SIDE);
    const int mine = (int)threadIdx.x % RF_COPY_SIDE, first = (int)threadIdx.x / RF_COPY_SIDE;
    const auto square = static_cast<T(*)[RF_COPY_SIDE + 1]>(shared);
    const T *from =
        static_cast<const T *>(x.data) + (top + mine) * x.row_stride + left * x.col_stride;
#pragma unroll 16
    for (int col = first; col < RF_COPY_SIDE; col += SWEEP)
        square[col][mine] = mine < rows && col < cols ? __ldg(from + col * x.col_stride) : 0;
    __syncthreads();
    T *to = static_cast<T *>(args.to) + top * x.cols + left + mine;
#pragma unroll 8
    for (int row = first; row < rows; row += SWEEP)
        if (mine < cols)
            to[row * x.cols] = square[mine][row];
}

RF_KERNEL(rf_matmul_copy_rows, RF_PRODUCT_THREADS, 1, rf_copy_rows_arguments) {
    void *shared = rf_dynamic_shared<char>();
    switch (rf_type_size(args.from.type)) {
    case 1:
        return copy_square<uint8_t>(args, shared);
    case 2:
        return copy_square<uint16_t>(args, shared);
    case 4:
        return copy_square<uint32_t>(args, shared);
    default:
        return copy_square<unsigned long long>(args, shared);
    }
}
