/* The filter's int8 copies of rows. */
#ifndef RF_CPU_SEARCH_QUANTISE_H
#define RF_CPU_SEARCH_QUANTISE_H

#include "cpu/search/bytes.h"
#include "cpu/search/kernels.h"

#define rf_quantise RF_ISA(rf_quantise)

/* The rows of b are interleaved in panels. */
enum { RF_PANEL_VECTORS = RF_REGISTERS / 8, RF_PANEL_ROWS = RF_PANEL_VECTORS * RF_FLOAT_LANES };

/* A piece of a: each row's bytes, four to a quad. */
typedef struct rf_query {
    rf_filter_row bounds;
    int32_t start; /* of its sums: takes out what RF_B_OFFSET adds */
    int32_t quads[];
} rf_query;

/* A piece of b: rf_filter_row's members for each row of a panel, then their quads side by side. */
typedef struct rf_int8_panel {
    rf_floats scale[RF_PANEL_VECTORS], length[RF_PANEL_VECTORS];
    rf_floats residual[RF_PANEL_VECTORS], bias[RF_PANEL_VECTORS];
    rf_quads quads[][RF_PANEL_VECTORS];
} rf_int8_panel;

RF_INLINE int64_t rf_quad_count(const rf_cpu_plan *plan) {
    return (plan->b.cols + 3) / 4;
}

RF_INLINE int64_t rf_query_bytes(const rf_cpu_plan *plan) {
    return (int64_t)sizeof(rf_query) + rf_quad_count(plan) * (int64_t)sizeof(int32_t);
}

RF_INLINE int64_t rf_panel_bytes(const rf_cpu_plan *plan) {
    return (int64_t)sizeof(rf_int8_panel) +
           rf_quad_count(plan) * RF_PANEL_VECTORS * (int64_t)sizeof(rf_quads);
}

RF_INLINE rf_query *rf_query_at(const rf_cpu_plan *plan, void *piece, int64_t row) {
    return (rf_query *)((char *)piece + row * rf_query_bytes(plan));
}

RF_INLINE rf_int8_panel *rf_panel_at(const rf_cpu_plan *plan, void *piece, int64_t panel) {
    return (rf_int8_panel *)((char *)piece + panel * rf_panel_bytes(plan));
}

/* Where one row is worked on. */
typedef struct rf_row_space {
    rf_lane *elements;
    int8_t *levels;
} rf_row_space;

RF_INLINE rf_row_space rf_lay_out_row_space(rf_arena *arena, const rf_cpu_plan *plan) {
    const int64_t length = rf_round_up(plan->b.cols, RF_WIDEST_LANES);
    rf_row_space space;
    space.elements = rf_place(arena, length, sizeof(double));
    space.levels = rf_place(arena, length, sizeof(int8_t));
    return space;
}

/* The filter's `pack`. The scratch holds an rf_row_space. */
__attribute__((nonnull)) void rf_quantise(const rf_cpu_plan *plan, rf_side side, rf_range rows,
                                          void *piece, void *scratch);

#endif
