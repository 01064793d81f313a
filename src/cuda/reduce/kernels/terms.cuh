/* Finding the terms of a segment in any matrix, dense or sparse. A position counts elements in
 * row-major order. The zeros that CSR implies are not terms. */
#ifndef RF_CUDA_REDUCE_KERNELS_TERMS_CUH
#define RF_CUDA_REDUCE_KERNELS_TERMS_CUH

#include "cuda/reduce/kernels/arguments.h"
#include "cuda/runtime/kernels/common.cuh"
#include "exact/weighted.h"

/* Whether the task has indices to follow, and a check has found some broken. */
RF_INLINE bool is_unsafe(const rf_fold_task &task) {
    const bool indexed = task.segments.offsets || rf_is_sparse(&task.a) || rf_is_sparse(&task.b);
    return indexed && rf_faulted(task.status);
}

/* CSR: how many entries lie before a position. */
RF_COLD int64_t entries_before(const rf_matrix &x, int64_t position) {
    if (position == 0)
        return 0;
    const int64_t row = position / x.cols, col = position % x.cols;
    return col ? rf_find_entry(&x, row, col) : rf_row_start(&x, row);
}

/* The first item of segment s, counted among all items: elements, or CSR entries. */
RF_INLINE int64_t first_item(const rf_fold_task &task, int64_t s) {
    const int64_t start = rf_segment_start(&task.segments, s);
    return rf_is_sparse(&task.a) ? entries_before(task.a, start) : start;
}

RF_COLD double element_at(const rf_matrix &x, int64_t position) {
    return rf_element(&x, position / x.cols, position % x.cols);
}

/* The part of one matrix that a segment covers. */
struct Stretch {
    int64_t start;        /* a position */
    int64_t first, count; /* of what is stored there: elements, or entries */
    int64_t step;
    bool straight; /* stored item k is at data[first + k * step] */
};

RF_INLINE Stretch stretch_of(const rf_matrix &x, int64_t start, int64_t length) {
    if (length == 0)
        return {start, 0, 0, 1, true};
    if (rf_is_sparse(&x)) {
        const int64_t first = entries_before(x, start);
        return {start, first, entries_before(x, start + length) - first, 1, true};
    }
    if (rf_is_flat(&x))
        return {start, start, length, 1, true};
    const int64_t row = start / x.cols, col = start % x.cols;
    return {start, row * x.row_stride + col * x.col_stride, length, x.col_stride,
            length <= x.cols - col};
}

struct Terms {
    Stretch a, b;
    int64_t length; /* in elements */
    int64_t count;
    bool straight; /* term k is stored item k of each operand */
};

/* Only the exact pass meets a task that has `arrays`, and it is given them. */
RF_INLINE const rf_unfolding *arrays_of(const rf_fold_task &task) {
    return ((const rf_unfolded_task &)task).arrays;
}

/* A row of an array. Unless it is straight, `first` is where it begins. */
RF_INLINE Stretch stretch_of(const rf_unfolding &x, int64_t row) {
    return {0, rf_row_offset(&x, row), x.matrix.cols, x.matrix.col_stride, x.col_axes <= 1};
}

RF_INLINE int64_t offset_in(const rf_unfolding &x, const Stretch &row, int64_t k) {
    return row.first + rf_col_offset(&x, k);
}

RF_COLD Terms terms_of(const rf_fold_task &task, int64_t segment) {
    if (task.arrays[0]) {
        const Stretch a = stretch_of(arrays_of(task)[0], segment);
        return {a, stretch_of(arrays_of(task)[1], segment), a.count, a.count, a.straight};
    }
    if (task.by_column)
        return {{segment, 0, 0, 0, false}, {}, task.a.rows, task.a.rows, false};
    const int64_t start = rf_segment_start(&task.segments, segment);
    const int64_t length = rf_segment_start(&task.segments, segment + 1) - start;
    if (!task.paired) {
        const Stretch a = stretch_of(task.a, start, length);
        return {a, {}, length, a.count, a.straight};
    }
    if (rf_is_weighted_mean(&task)) {
        const Stretch a = stretch_of(task.a, start, length);
        const int64_t more =
            rf_is_sparse(&task.a) ? rf_denominator_terms(&task.b, start, length) : 0;
        return {a, stretch_of(task.b, start, length), length, a.count + more, false};
    }
    const Stretch a = stretch_of(task.a, task.a.rows == 1 ? 0 : start, length);
    const Stretch b = stretch_of(task.b, task.b.rows == 1 ? 0 : start, length);
    const int sparse = rf_is_sparse(&task.a) + rf_is_sparse(&task.b);
    /* Code to load integers in batches would slow the exact pass of floats by a twentieth. */
    const bool floats = !rf_is_integer(task.a.type) && !rf_is_integer(task.b.type);
    return {a, b, length, sparse == 2 ? a.count + b.count : length,
            !sparse && floats && a.straight && b.straight};
}

struct Term {
    double x, y;
};

/* Between two sparse operands, a's entries give the terms where a is not zero, and then b's give
 * the rest. An entry that has no term to give gives two zeros. */
RF_INLINE Term sparse_term(const rf_fold_task &task, const Terms &terms, int64_t k) {
    const bool from_a = k < terms.a.count;
    const rf_matrix &own = from_a ? task.a : task.b, &other = from_a ? task.b : task.a;
    const int64_t start = from_a ? terms.a.start : terms.b.start;
    const int64_t entry = from_a ? terms.a.first + k : terms.b.first + k - terms.a.count;
    const int64_t place = rf_entry_position(&own, entry, start, start + terms.length) - start;
    const double value = rf_load(own.data, own.type, entry);
    const double met = element_at(other, (from_a ? terms.b.start : terms.a.start) + place);
    if (from_a)
        return {value, value == 0 ? 0 : met};
    return {0, met == 0 ? value : 0};
}

/* Term k where the terms are not straight. */
RF_COLD Term indirect_term(const rf_fold_task &task, const Terms &terms, int64_t k) {
    if (task.arrays[0])
        return {rf_load(task.a.data, task.a.type, offset_in(arrays_of(task)[0], terms.a, k)), 0};
    if (task.by_column)
        return {rf_element(&task.a, k, terms.a.start), 0};
    if (!task.paired)
        return {element_at(task.a, terms.a.start + k), 0};
    if (!rf_is_sparse(&task.a) || !rf_is_sparse(&task.b))
        return {element_at(task.a, terms.a.start + k), element_at(task.b, terms.b.start + k)};
    return sparse_term(task, terms, k);
}

RF_INLINE rf_term stored_term(const rf_matrix &x, const Stretch &items, int64_t k) {
    return rf_load_term(x.data, x.type,
                        items.straight ? items.first + k * items.step
                                       : rf_offset_of(&x, items.start + k));
}

/* Term k of a weighted mean. Those of CSR entries come before those of their denominator. */
RF_COLD rf_weighted_term weighted_term(const rf_fold_task &task, const Terms &terms, int64_t k) {
    const rf_matrix &x = task.a, &weights = task.b;
    const int64_t start = terms.a.start;
    if (task.arrays[0])
        return rf_weigh(
            rf_load_term(x.data, x.type, offset_in(arrays_of(task)[0], terms.a, k)),
            rf_load_term(weights.data, weights.type, offset_in(arrays_of(task)[1], terms.b, k)),
            task.skip_nan, false);
    if (task.by_column) {
        const int64_t entry = rf_stored_entry(&x, k, start);
        return rf_weigh(entry < 0 ? rf_term{0, 0} : rf_load_term(x.data, x.type, entry),
                        rf_weight_at(&weights, k, start), task.skip_nan, false);
    }
    if (k >= terms.a.count)
        return rf_denominator_term(&weights, start, terms.length, k - terms.a.count);
    const bool sparse = rf_is_sparse(&x);
    const int64_t index =
        sparse ? rf_entry_position(&x, terms.a.first + k, start, start + terms.length) - start : k;
    return rf_weigh(stored_term(x, terms.a, k), stored_term(weights, terms.b, index), task.skip_nan,
                    sparse);
}

#endif
