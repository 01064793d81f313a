/* What the files that are compiled for each instruction set share. */
#ifndef RF_CPU_PAIRS_KERNELS_H
#define RF_CPU_PAIRS_KERNELS_H

#include "cpu/simd/simd.h"

#include "cpu/pairs/engine.h"
#include "exact/pair.h"

#define rf_fetch RF_ISA(rf_fetch)
#define rf_nonzeros RF_ISA(rf_nonzeros)
#define rf_refine RF_ISA(rf_refine)
#define rf_refine_doubled RF_ISA(rf_refine_doubled)
#define rf_survey_origin RF_ISA(rf_survey_origin)
#define rf_survey_frame RF_ISA(rf_survey_frame)
#define rf_tiles_engine RF_ISA(rf_tiles_engine)
#define rf_sparse_engine RF_ISA(rf_sparse_engine)
#define rf_filter_engine RF_ISA(rf_filter_engine)

/* Rows are read this many columns at a time, so that no buffer grows with their length. */
enum { RF_SPAN = 256, RF_SPAN_LANES = RF_SPAN / RF_LANES, RF_ALL_LANES = (1 << RF_LANES) - 1 };

/* Widens `count` elements of any matrix from (row, col) on, and pads the last vector with +0. */
void rf_fetch(const rf_matrix *x, int64_t row, int64_t col, int64_t count, rf_lane *out);

int64_t rf_nonzeros(const rf_matrix *x, int64_t row, int64_t *columns, void *values, rf_type type);

/* The rounded value of row i of a with row j of b. */
double rf_refine(const rf_plan *plan, int64_t i, int64_t j);

/* The same, for a pair on which plain sums have failed already. */
double rf_refine_doubled(const rf_plan *plan, int64_t i, int64_t j);

/* The surveys of the tiles and of the filter. */
bool rf_survey_origin(rf_plan *plan);
bool rf_survey_frame(rf_plan *plan);

extern const rf_engine rf_tiles_engine, rf_sparse_engine;
const rf_engine *rf_filter_engine(void);

RF_INLINE int64_t rf_lanes_for(int64_t count) {
    return (count + RF_LANES - 1) / RF_LANES;
}

/* Starts loading what rf_fetch will read. */
RF_INLINE void rf_prefetch(const rf_matrix *x, int64_t row, int64_t col, int64_t count) {
    if (rf_is_sparse(x) || x->col_stride != 1)
        return;
    const char *first = rf_element_address(x, row, col);
    const int64_t bytes = count * rf_type_size(x->type);
    for (int64_t offset = 0; offset < bytes; offset += RF_CACHE_LINE)
        __builtin_prefetch(first + offset);
    __builtin_prefetch(first + bytes - 1);
}

/* ---- Across lanes ---- */

#if RF_LANES == 8
#define RF_LOWER_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define RF_UPPER_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#elif RF_LANES == 4
#define RF_LOWER_HALVES 0, 4, 1, 5
#define RF_UPPER_HALVES 2, 6, 3, 7
#else
#define RF_LOWER_HALVES 0, 2
#define RF_UPPER_HALVES 1, 3
#endif

/* The lower, or the upper, halves of two vectors, interleaved. */
RF_INLINE rf_lane rf_zip_lower(rf_lane a, rf_lane b) {
    return __builtin_shufflevector(a, b, RF_LOWER_HALVES);
}

RF_INLINE rf_lane rf_zip_upper(rf_lane a, rf_lane b) {
    return __builtin_shufflevector(a, b, RF_UPPER_HALVES);
}

/* The sum of the lanes, in every lane. */
RF_INLINE rf_lane rf_sum_across(rf_lane a) {
    for (int left = RF_LANES; left > 1; left /= 2)
        a = rf_zip_lower(a, a) + rf_zip_upper(a, a);
    return a;
}

RF_INLINE rf_lane rf_largest_across(rf_lane a) {
    for (int left = RF_LANES; left > 1; left /= 2)
        a = rf_larger(rf_zip_lower(a, a), rf_zip_upper(a, a));
    return a;
}

RF_INLINE void rf_transpose_lanes(rf_lane square[RF_LANES]) {
#pragma GCC unroll 3
    for (int left = RF_LANES; left > 1; left /= 2) {
        rf_lane before[RF_LANES];
        for (int r = 0; r < RF_LANES; r++)
            before[r] = square[r];
        for (int64_t r = 0; r < RF_LANES / 2; r++) {
            square[2 * r] = rf_zip_lower(before[r], before[r + RF_LANES / 2]);
            square[2 * r + 1] = rf_zip_upper(before[r], before[r + RF_LANES / 2]);
        }
    }
}

#endif
