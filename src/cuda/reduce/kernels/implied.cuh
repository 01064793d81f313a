/* The zeros that CSR implies, as candidates for an extreme. */
#ifndef RF_CUDA_REDUCE_KERNELS_IMPLIED_CUH
#define RF_CUDA_REDUCE_KERNELS_IMPLIED_CUH

#include "cuda/reduce/kernels/terms.cuh"

/* CSR: the extreme of a segment, from that of its entries and from its first implied zero. */
RF_COLD rf_extreme sparse_extreme(const rf_fold_task &task, int64_t s, rf_extreme stored,
                                  int64_t first, int64_t entries) {
    const int64_t start = rf_segment_start(&task.segments, s);
    const int64_t end = rf_segment_start(&task.segments, s + 1);
    const bool row = !task.segments.offsets && task.segments.length == task.a.cols;
    const auto index_of = [&](int64_t k) {
        return row ? rf_entry_column(&task.a, first + k)
                   : entry_position(task.a, first + k, start, end) - start;
    };
    if (stored.index >= 0)
        stored.index = index_of(stored.index);
    const bool beats_zero =
        stored.index >= 0 && (task.maximum ? stored.value > 0 : stored.value < 0);
    if (beats_zero || entries == end - start)
        return stored;
    const int64_t gap = rf_first_where(0, entries, [&](int64_t k) { return index_of(k) > k; });
    return rf_choose_extreme(stored, {0, gap}, task.maximum);
}

#endif
