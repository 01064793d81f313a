/* Where a dense fold's elements lie, and where its results go. Offsets count elements. With a nest,
 * segments are numbered in the order of its loops, and so are the elements of each. */
#ifndef RF_CPU_REDUCE_OFFSETS_H
#define RF_CPU_REDUCE_OFFSETS_H

#include "cpu/reduce/work.h"

/* Of step `index` of `depth` loops. */
RF_INLINE int64_t rf_offset_in(const rf_loop *loops, int depth, int operand, int64_t index) {
    int64_t offset = 0;
    for (int a = depth - 1; a > 0; index /= loops[a--].length)
        offset += index % loops[a].length * loops[a].stride[operand];
    return depth > 0 ? offset + index * loops[0].stride[operand] : 0;
}

/* ---- Where the segments are rows. An element lies at the sum of the first two. ---- */

RF_INLINE int64_t rf_segment_offset(const rf_fold *fold, int operand, int64_t segment) {
    const rf_nest *nest = fold->nest;
    return nest ? rf_offset_in(nest->loops, nest->kept, operand, segment)
                : segment * fold->x[operand].row_stride;
}

RF_INLINE int64_t rf_element_offset(const rf_fold *fold, int operand, int64_t index) {
    const rf_nest *nest = fold->nest;
    return nest ? rf_offset_in(nest->loops + nest->kept, nest->reduced, operand, index)
                : index * fold->x[operand].col_stride;
}

/* How many segments from this one on lie a row stride apart. */
RF_INLINE int64_t rf_neighbours_from(const rf_fold *fold, int64_t segment) {
    const rf_nest *nest = fold->nest;
    if (!nest || nest->kept <= 1)
        return fold->segments.count - segment;
    return nest->loops[nest->kept - 1].length - segment % nest->loops[nest->kept - 1].length;
}

/* How many elements of a segment from this one on lie a column stride apart. */
RF_INLINE int64_t rf_run_from(const rf_fold *fold, int64_t index) {
    const rf_nest *nest = fold->nest;
    if (!nest || nest->reduced <= 1)
        return fold->segments.length - index;
    const int64_t length = nest->loops[nest->kept + nest->reduced - 1].length;
    return length - index % length;
}

RF_INLINE int64_t rf_result_number(const rf_fold *fold, int64_t segment) {
    if (!fold->scattered)
        return segment;
    const rf_loop *loops = fold->nest->loops;
    int64_t number = 0;
    for (int a = fold->nest->kept - 1; a >= 0; segment /= loops[a--].length)
        number += segment % loops[a].length * loops[a].place;
    return number;
}

/* ---- Any segments, CSR entries too ---- */

typedef struct rf_stretch {
    int64_t offset, step, count;
} rf_stretch;

/* Those of `most` positions, from one on, that are equally spaced. */
RF_INLINE rf_stretch rf_stretch_at(const rf_fold *fold, int operand, int64_t position,
                                   int64_t most) {
    const rf_matrix *x = &fold->x[operand];
    if (!fold->nest && (rf_is_sparse(x) || rf_is_flat(x)))
        return (rf_stretch){position, 1, most};
    const int64_t row = position / x->cols, col = position % x->cols;
    return (rf_stretch){
        rf_segment_offset(fold, operand, row) + rf_element_offset(fold, operand, col),
        x->col_stride, rf_min(most, fold->nest ? rf_run_from(fold, col) : x->cols - col)};
}

#endif
