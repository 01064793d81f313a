/* The bits engine's layout and arguments. Both C and CUDA compile this.
 *
 * A panel's `packed` is [slab][row][word], and its `table` has each row's count of set bits. Both
 * are padded to whole tiles of rows, and rows to whole slabs. */
#ifndef RF_CUDA_SEARCH_KERNELS_BITS_H
#define RF_CUDA_SEARCH_KERNELS_BITS_H

#include "cuda/search/kernels/arguments.h"

enum {
    RF_BITS_THREADS = 128,
    RF_BITS_SIDE = 32,      /* a warp takes so many rows of each matrix at a time */
    RF_SLAB_WORDS = 8,      /* the depth of one product on the tensor cores */
    RF_NO_COUNT = INT32_MAX /* of padding, and of a row that is not finite. As an f32 it is NaN */
};

RF_INLINE int64_t rf_bit_slabs(rf_metric metric, int64_t cols) {
    return rf_divide_up(rf_max(cols, 1) * (rf_traits(metric).packed ? 8 : 1),
                        (int64_t)RF_SLAB_WORDS * 32);
}

typedef struct rf_pack_bits_arguments {
    rf_cuda_panel panel;
    rf_metric metric;
    int lane_bits; /* 2 to this many lanes share a row */
} rf_pack_bits_arguments;

typedef struct rf_bits_arguments {
    rf_search_params params;
    int slabs;
    int run; /* how many tiles of B a warp takes */
} rf_bits_arguments;

#endif
