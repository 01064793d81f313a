/* The rows' terms of exact/filter.h, as epilogues read them. */
#ifndef RF_CUDA_SEARCH_KERNELS_FILTER_ROWS_CUH
#define RF_CUDA_SEARCH_KERNELS_FILTER_ROWS_CUH

#include "cuda/runtime/kernels/common.cuh"
#include "cuda/search/kernels/filter.h"

/* One load reads it. */
struct alignas(16) rf_row_terms : rf_filter_row {};
static_assert(sizeof(rf_row_terms) == sizeof(rf_filter_row));

RF_INLINE const rf_row_terms *rf_terms_of(const rf_cuda_panel &panel) {
    return static_cast<const rf_row_terms *>(panel.table);
}

/* A pair's score is close to its upper bound less this. That is an estimate, and no bound. */
RF_INLINE float rf_margin_of(rf_filter_row a, rf_filter_row b) {
    return a.residual * b.length + a.length * b.residual;
}

/* ---- Packed rows, for kernels without tensor cores ---- */

constexpr int RF_SLAB_PIECES = RF_SLAB_COLS / sizeof(int4);

RF_INLINE const char *rf_packed_row(rf_filter_format format, const rf_cuda_panel &panel,
                                    int64_t row) {
    return static_cast<const char *>(panel.packed) + rf_packed_offset(format, row);
}

/* The nth 16 columns of a slab of that row. */
RF_INLINE int4 rf_packed_piece(const char *row, int slab, int n) {
    return __ldg(reinterpret_cast<const int4 *>(row + (int64_t)slab * RF_STRIP_SLAB_BYTES +
                                                n * RF_CORE_BYTES));
}

RF_INLINE int rf_add_products(int sum, int4 a, int4 b) {
    return __dp4a(a.w, b.w, __dp4a(a.z, b.z, __dp4a(a.y, b.y, __dp4a(a.x, b.x, sum))));
}

/* ---- For the tensor cores' epilogues ---- */

RF_INLINE rf_filter_shares rf_larger_shares(rf_filter_shares a, rf_filter_shares b) {
    return {fmaxf(a.residual, b.residual), fmaxf(a.length, b.length)};
}

/* The terms of ROWS rows, shared among a warp's lanes. Loaded before a product, they are on their
 * way while it runs. */
template <int ROWS> class rf_terms_ahead {
    static constexpr int EACH = (ROWS + RF_WARP - 1) / RF_WARP;
    rf_row_terms held[EACH];

  public:
    __device__ void load(const rf_row_terms *rows) {
#pragma unroll
        for (int n = 0; n < EACH; n++)
            held[n] = rows[(n * RF_WARP + rf_lane_index()) % ROWS];
    }

    /* Replaces the warp's own array in shared memory by what `keep` makes of each row. */
    template <typename T, typename Keep> __device__ void store(T *shared, Keep keep) const {
        __syncwarp();
#pragma unroll
        for (int n = 0; n < EACH; n++)
            if (n * RF_WARP + rf_lane_index() < ROWS)
                shared[n * RF_WARP + rf_lane_index()] = keep(held[n]);
        __syncwarp();
    }
};

#endif
