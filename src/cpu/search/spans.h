/* The plain sums of every pair of a block of dense rows, with nothing transposed or prepared.
 *
 * A vector holds neighbouring columns of one pair, and a tile of such vectors stays in registers.
 * Rows are taken a span at a time, so that each comes from memory once, however long it is. After
 * each span a pair's lanes are added up into an f64 total. */
#ifndef RF_CPU_SEARCH_SPANS_H
#define RF_CPU_SEARCH_SPANS_H

#include "cpu/search/kernels.h"

#define rf_add_spans RF_ISA(rf_add_spans)

enum {
    RF_SPAN_BYTES = 3072, /* of a row, in the sums' type */
    RF_MOST_OTHERS = 512,
    RF_SPANS_BYTES = 192 << 10 /* the others' spans stay in the second-level cache */
};

/* The rows of one side are taken in groups, with a row in each lane of the totals. */
typedef struct rf_spans {
    rf_type type;         /* of the sums: RF_F64, or RF_F32 if rf_fetch_floats reads the rows */
    rf_side side;         /* the one in groups */
    int64_t stride;       /* of the buffers, in bytes */
    char *group, *others; /* buffers */
    rf_lane *totals;      /* for each group in turn, a vector for each of the others */
    /* With products: the sums of squares of the grouped rows, and of the others. */
    rf_lane *squares, *other_squares;
} rf_spans;

/* A row's spans are about equal, so that reading one can prefetch all of the next. */
RF_INLINE int64_t rf_span_length(rf_type type, int64_t cols) {
    const int64_t spans = rf_divide_up(cols * rf_type_size(type), RF_SPAN_BYTES);
    return rf_round_up(rf_divide_up(cols, spans), rf_lanes_of(type));
}

/* The most additions that a term meets: in its lane, among the lanes, and among the spans. Fewer
 * than 2^29 of the last, which are in f64, round less than one in f32. */
RF_INLINE int64_t rf_spans_depth(rf_type type, int64_t cols) {
    const int64_t length = rf_span_length(type, cols);
    return length / rf_lanes_of(type) + 4 + (type == RF_F64 ? rf_divide_up(cols, length) : 1);
}

/* For at most so many grouped rows and others. */
RF_INLINE rf_spans rf_lay_out_spans(rf_arena *arena, rf_type type, rf_side side, int64_t cols,
                                    int64_t grouped, int64_t others) {
    rf_spans spans = {type, side, .stride = rf_span_length(type, cols) * rf_type_size(type)};
    spans.group = rf_place(arena, RF_LANES * spans.stride, 1);
    spans.others = rf_place(arena, others * spans.stride, 1);
    spans.totals = rf_place(arena, rf_lanes_for(grouped) * others, sizeof(rf_lane));
    spans.squares = rf_place(arena, rf_lanes_for(grouped), sizeof(rf_lane));
    spans.other_squares = rf_place(arena, rf_lanes_for(others), sizeof(rf_lane));
    return spans;
}

/* Adds up products if `products`, and otherwise the metric's terms. Spare lanes repeat a row. The
 * pairs that the plan's triangle leaves out, and rows that have no others, may get any number. */
void rf_add_spans(const rf_cpu_plan *plan, const rf_spans *spans, rf_pair_block block,
                  bool products);

#endif
