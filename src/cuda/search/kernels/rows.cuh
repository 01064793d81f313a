/* Reading the rows of any matrix. */
#ifndef RF_CUDA_SEARCH_KERNELS_ROWS_CUH
#define RF_CUDA_SEARCH_KERNELS_ROWS_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/arguments.h"

/* A row is `count` stored elements, each with a column. This one is a plain array. */
template <typename T> struct rf_plain_row {
    const T *data;
    int64_t count;

    __device__ rf_plain_row(const rf_matrix &x, int64_t row)
        : data(static_cast<const T *>(x.data) + row * x.row_stride), count(x.cols) {}
    __device__ bool sparse() const {
        return false;
    }
    __device__ double value(int64_t n) const {
        return (double)__ldg(data + n);
    }
    __device__ int64_t column(int64_t n) const {
        return n;
    }
    __device__ double at(int64_t col) const {
        return value(col);
    }
    __device__ void prefetch(int64_t n) const {
        rf_prefetch(data + n);
    }
};

/* A plain row of f32 that can be read 16 bytes at a time. */
struct rf_aligned_row : rf_plain_row<float> {
    using rf_plain_row::rf_plain_row;

    static __device__ bool suits(const rf_matrix &x) {
        return !rf_is_sparse(&x) && x.type == RF_F32 && x.col_stride == 1 &&
               (uintptr_t)x.data % sizeof(float4) == 0 && (x.row_stride | x.cols) % 4 == 0;
    }
    __device__ float4 four(int64_t col) const {
        return __ldg(reinterpret_cast<const float4 *>(data + col));
    }
};

/* The same for every type, stride and storage. */
struct rf_any_row {
    const rf_matrix *x;
    int64_t row, start, step, count;

    __device__ rf_any_row(const rf_matrix &matrix, int64_t index) : x(&matrix), row(index) {
        start = sparse() ? rf_row_start(x, row) : row * x->row_stride;
        step = sparse() ? 1 : x->col_stride;
        count = sparse() ? rf_row_start(x, row + 1) - start : x->cols;
    }
    __device__ bool sparse() const {
        return rf_is_sparse(x);
    }
    __device__ double value(int64_t n) const {
        return rf_load(x->data, x->type, start + n * step);
    }
    __device__ int64_t column(int64_t n) const {
        return sparse() ? rf_entry_column(x, start + n) : n;
    }
    __device__ double at(int64_t col) const {
        return rf_element(x, row, col);
    }
    __device__ void prefetch(int64_t) const {}
};

template <typename Row> struct rf_row_kind { using row = Row; };

RF_INLINE bool rf_are_plain(const rf_matrix &a, const rf_matrix &b, rf_type type) {
    return !rf_is_sparse(&a) && !rf_is_sparse(&b) && a.col_stride == 1 && b.col_stride == 1 &&
           a.type == type && b.type == type;
}

/* Calls `work` with the fastest kind of row that can read both matrices. */
template <typename Work>
RF_INLINE auto rf_with_rows(const rf_matrix &a, const rf_matrix &b, Work work) {
    if (rf_are_plain(a, b, RF_F32))
        return work(rf_row_kind<rf_plain_row<float>>());
    if (rf_are_plain(a, b, RF_F64))
        return work(rf_row_kind<rf_plain_row<double>>());
    return work(rf_row_kind<rf_any_row>());
}

/* Plain rows are worth the longer code. */
template <typename Row> constexpr int RF_ROW_BATCH = 1;
template <typename T> constexpr int RF_ROW_BATCH<rf_plain_row<T>> = 8;
template <> constexpr int RF_ROW_BATCH<rf_aligned_row> = 8;

constexpr int RF_ROW_AHEAD = 6;

/* How many lanes share a row, and this one's place among them. */
RF_INLINE int rf_row_lanes(const rf_cuda_panel &panel) {
    return 1 << panel.lane_bits;
}

RF_INLINE int rf_row_lane(const rf_cuda_panel &panel) {
    return (int)threadIdx.x & (rf_row_lanes(panel) - 1);
}

RF_INLINE bool rf_has_wide_rows(const rf_cuda_panel &panel) {
    return panel.lane_bits == RF_WIDE_LANE_BITS;
}

/* Whether any of the threads that must call rf_row_merge together votes yes. */
RF_INLINE bool rf_any_merging(const rf_cuda_panel &panel, bool vote) {
    return rf_has_wide_rows(panel) ? __syncthreads_or(vote) : __any_sync(RF_ALL_LANES, vote);
}

/* Gives each lane the merge of all that share its row. The whole warp calls this, and for wide rows
 * the whole block. */
template <typename T, typename Merge>
RF_INLINE T rf_row_merge(const rf_cuda_panel &panel, T value, Merge merge) {
    value = rf_warp_merge(value, merge, min(rf_row_lanes(panel), RF_WARP));
    if (!rf_has_wide_rows(panel))
        return value;
    constexpr int WARPS = (1 << RF_WIDE_LANE_BITS) / RF_WARP;
    __shared__ T merged[RF_MOST_LIST_THREADS / RF_WARP];
    if (rf_lane_index() == 0)
        merged[rf_warp()] = value;
    __syncthreads();
    const T *row = merged + rf_warp() / WARPS * WARPS;
    static_assert(WARPS == 4);
    value = merge(merge(row[0], row[1]), merge(row[2], row[3]));
    __syncthreads();
    return value;
}

/* The lanes that share a row call `use` on what `load` gives for each n below `count`, WIDTH at a
 * time. A row is a long chain of waits on memory, so loads are made in batches, the last filled up
 * with zeros, and `row` is prefetched AHEAD batches ahead. */
template <int BATCH, int AHEAD, int WIDTH = 1, typename Row, typename Load, typename Use>
RF_INLINE void rf_read_row(const rf_cuda_panel &panel, const Row &row, int64_t count, Load load,
                           Use use) {
    using item = decltype(load(count));
    const int step = WIDTH << panel.lane_bits, sweep = BATCH * step,
              mine = WIDTH * rf_row_lane(panel);
    const auto prefetch = [&](int64_t n) {
        if (AHEAD && n + BATCH * mine < row.count)
            row.prefetch(n + BATCH * mine);
    };
#pragma unroll
    for (int batch = 1; batch < AHEAD; batch++)
        prefetch(batch * sweep);
#pragma unroll 1
    for (int64_t n = 0; n < count; n += sweep) {
        prefetch(n + AHEAD * sweep);
        const int left = (int)rf_min(count - n, sweep) - mine;
        item items[BATCH];
#pragma unroll
        for (int b = 0; b < BATCH; b++)
            items[b] = b * step < left ? load(n + (mine + b * step)) : item{};
#pragma unroll
        for (int b = 0; b < BATCH; b++)
            use(items[b]);
    }
}

#endif
