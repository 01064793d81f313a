/* Reading the rows of any matrix. */
#ifndef RF_CUDA_SEARCH_KERNELS_ROWS_CUH
#define RF_CUDA_SEARCH_KERNELS_ROWS_CUH

#include <type_traits>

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

/* A row that can be read four elements at a time, as f32. T is float, or uint16_t for f16 and bf16,
 * or uint8_t for bytes of either sign. */
template <typename T> struct rf_aligned_row {
    const T *data;
    int64_t count;
    rf_type type;

    __device__ rf_aligned_row(const rf_matrix &x, int64_t row)
        : data(static_cast<const T *>(x.data) + row * x.row_stride), count(x.cols), type(x.type) {}

    static __device__ bool suits(const rf_matrix &x) {
        return rf_type_size(x.type) == sizeof(T) && rf_is_aligned(&x);
    }

    /* Loading and widening are apart, so that a batch of loads can be in flight. */
    using stored_four = std::conditional_t<sizeof(T) == 4, float4,
                                           std::conditional_t<sizeof(T) == 2, uint2, uint32_t>>;

    __device__ stored_four load(int64_t col) const {
        return __ldg(reinterpret_cast<const stored_four *>(data + col));
    }
    __device__ float4 widen(float4 x) const {
        return x;
    }
    __device__ float4 widen(uint2 x) const {
        const auto one = [&](uint32_t bits) {
            return type == RF_F16 ? rf_convert_f16((uint16_t)bits) : rf_widen_bf16((uint16_t)bits);
        };
        return {one(x.x), one(x.x >> 16), one(x.y), one(x.y >> 16)};
    }
    __device__ float4 widen(uint32_t x) const {
        /* A byte in the last place of 2^23 adds to it. A signed one is first raised by 128. */
        const uint32_t raised = type == RF_I8 ? x ^ 0x80808080 : x;
        const float offset = type == RF_I8 ? 0x1p23F + 128 : 0x1p23F;
        const auto one = [&](int byte) {
            return rf_from_bits32(rf_bits32(0x1p23F) | (raised >> 8 * byte & UINT8_MAX)) - offset;
        };
        return {one(0), one(1), one(2), one(3)};
    }
    __device__ float4 four(int64_t col) const {
        return widen(load(col));
    }
    __device__ void prefetch(int64_t n) const {
        rf_prefetch(data + n);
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
        return sparse() ? rf_element(x, row, col) : value(col);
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

/* Calls `work` with the kind of aligned row that can read both matrices, or else `otherwise`. */
template <typename Work, typename Otherwise>
RF_INLINE auto rf_with_aligned_rows(const rf_matrix &a, const rf_matrix &b, Work work,
                                    Otherwise otherwise) {
    if (rf_aligned_row<float>::suits(a) && rf_aligned_row<float>::suits(b))
        return work(rf_row_kind<rf_aligned_row<float>>());
    if (rf_aligned_row<uint16_t>::suits(a) && rf_aligned_row<uint16_t>::suits(b))
        return work(rf_row_kind<rf_aligned_row<uint16_t>>());
    if (rf_aligned_row<uint8_t>::suits(a) && rf_aligned_row<uint8_t>::suits(b))
        return work(rf_row_kind<rf_aligned_row<uint8_t>>());
    return otherwise();
}

/* Calls `work` on an unsigned integer of the size of the type's elements. */
template <typename Work> RF_INLINE void rf_with_word_of(rf_type type, Work work) {
    const int64_t size = rf_type_size(type);
    if (size == 1)
        work(uint8_t{});
    else if (size == 2)
        work(uint16_t{});
    else if (size == 4)
        work(uint32_t{});
    else
        work(uint64_t{});
}

/* Plain rows are worth the longer code. */
template <typename Row> constexpr int RF_ROW_BATCH = 1;
template <typename T> constexpr int RF_ROW_BATCH<rf_plain_row<T>> = 8;
template <typename T> constexpr int RF_ROW_BATCH<rf_aligned_row<T>> = 8;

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

/* The lanes that share a row start to bring it into the L2 cache, if it is one short run of memory.
 */
RF_INLINE void rf_prefetch_row(const rf_cuda_panel &panel, int64_t row) {
    constexpr int LINE = 64, MOST_LINES = 8;
    const int64_t bytes = panel.x.cols * rf_type_size(panel.x.type);
    const int step = LINE * rf_row_lanes(panel);
    if (rf_is_sparse(&panel.x) || panel.x.col_stride != 1 || row >= panel.x.rows ||
        bytes > MOST_LINES * step)
        return;
#pragma unroll 1
    for (int byte = LINE * rf_row_lane(panel); byte < bytes; byte += step)
        rf_prefetch(static_cast<const char *>(rf_element_address(&panel.x, row, 0)) + byte);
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
