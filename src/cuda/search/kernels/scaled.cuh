/* Reading scaled rows, to pack them. A quad of lanes shares 64 columns of a row. */
#ifndef RF_CUDA_SEARCH_KERNELS_SCALED_CUH
#define RF_CUDA_SEARCH_KERNELS_SCALED_CUH

#include "cuda/search/kernels/rows.cuh"

constexpr int RF_QUAD = 4, RF_QUAD_SHARE = 16;

/* Every fourth element from column `first` on: less the centre, or else its shift, over the
 * scale's power, and times `factor`, another power of two. Nothing is rounded. A row out of range
 * is all zeros, and so is what lies beyond the panel. */
RF_INLINE void rf_read_scaled(const rf_cuda_panel &panel, const double *centre, int64_t index,
                              int64_t first, double factor, double (&x)[RF_QUAD_SHARE]) {
    const double power = index < panel.x.rows ? panel.scales[index].power : rf_nan();
    const int64_t col = first + rf_lane_index() % RF_QUAD;
    const int left = rf_is_nan(power) ? 0 : (int)rf_min(panel.x.cols - col, INT32_MAX);
    rf_with_rows(panel.x, panel.x, [&](auto kind) {
        const typename decltype(kind)::row row(panel.x, rf_min(index, panel.x.rows - 1));
#pragma unroll
        for (int n = 0; n < RF_QUAD_SHARE; n++)
            x[n] = n * RF_QUAD < left ? row.at(col + n * RF_QUAD) : 0;
    });
    const double shift = left > 0 ? panel.summaries[index].shift : 0;
    const double scale = left > 0 ? factor / power : 0;
#pragma unroll
    for (int n = 0; n < RF_QUAD_SHARE; n++)
        x[n] =
            (n * RF_QUAD < left ? x[n] - (centre ? centre[col + n * RF_QUAD] : shift) : 0) * scale;
}

#endif
