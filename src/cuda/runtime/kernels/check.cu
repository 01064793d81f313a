/* Checks of indices that the caller holds on the device. They read nothing outside the arrays,
 * whatever those hold. */
#include "cuda/runtime/kernels/common.cuh"

constexpr int BLOCKS = 8;

/* Reports the first of this thread's offsets, among 0 .. last, that is `broken`. Nothing in the
 * loop branches, so its loads are in flight together. */
template <typename Test>
RF_INLINE void check_each(rf_device_status *status, rf_fault fault, int64_t last, Test broken) {
    int64_t found = INT64_MAX;
#pragma unroll 4
    for (int64_t k = rf_grid_thread(); k <= last; k += rf_grid_threads())
        found = broken(k) ? rf_min(found, k) : found;
    if (found <= last)
        rf_report_fault(status, fault, found);
}

RF_KERNEL(rf_check_offsets, RF_CHECK_THREADS, BLOCKS, rf_check_offsets_arguments) {
    const int64_t *offsets = args.segments.offsets;
    check_each(args.status, RF_FAULT_SEGMENT_OFFSET, args.segments.count, [&](int64_t s) {
        return (offsets[s] < offsets[rf_max(s - 1, 0)]) |
               ((uint64_t)offsets[s] > (uint64_t)args.segments.total);
    });
}

/* The first row that starts at `entry` or after it. */
RF_INLINE int64_t row_from(const rf_matrix &x, int64_t entry) {
    return rf_warp_search(0, x.rows, [&](int64_t row) { return rf_row_start(&x, row) >= entry; });
}

/* Column indices may fail to rise only where a row starts. So a warp counts the falls among its
 * entries, and the rows that start with a fall, and searches for the bad entry only if the counts
 * differ. With more rows than entries, it searches at once. */
template <typename Index>
RF_INLINE void check_columns(const rf_check_csr_arguments &args, int64_t from, int64_t to) {
    const rf_matrix &x = args.x;
    const Index *starts = (const Index *)x.row_offsets, *columns = (const Index *)x.col_indices;
    const auto falls = [&](int64_t k) { return columns[k] <= columns[rf_max(k - 1, 0)]; };
    const auto strays = [&](int64_t k) { return (uint64_t)columns[k] >= (uint64_t)x.cols; };
    const int64_t low = row_from(x, from), high = row_from(x, to);
    if (high - low <= to - from) {
        int64_t unexplained = 0;
#pragma unroll 4
        for (int64_t k = from + rf_lane_index(); k < to; k += RF_WARP)
            unexplained += falls(k) + strays(k);
        for (int64_t row = low + rf_lane_index(); row < high; row += RF_WARP) {
            const int64_t k = starts[row];
            unexplained -= k >= from && k < to && k < starts[row + 1] && falls(k);
        }
        if (rf_warp_sum(unexplained) == 0)
            return;
    }
    for (int64_t k = from + rf_lane_index(); k < to; k += RF_WARP) {
        const auto reaches = [&](int64_t row) { return starts[row] >= k; };
        if (strays(k) || (falls(k) && starts[rf_first_where(low, high, reaches)] != k))
            rf_report_fault(args.status, RF_FAULT_COLUMN, k);
    }
}

RF_KERNEL(rf_check_csr, RF_CHECK_THREADS, BLOCKS, rf_check_csr_arguments) {
    const rf_matrix &x = args.x;
    check_each(args.status, RF_FAULT_ROW_OFFSET, x.rows, [&](int64_t row) {
        const int64_t start = rf_row_start(&x, row), before = rf_row_start(&x, rf_max(row - 1, 0));
        const bool follows = row > 0 ? start >= before : start == 0;
        const bool fits = row < x.rows ? start <= x.entries : start == x.entries;
        return !follows || !fits;
    });
    const int64_t share = rf_divide_up(x.entries, rf_grid_threads()) * RF_WARP;
    const int64_t from = rf_grid_thread() / RF_WARP * share, to = rf_min(from + share, x.entries);
    if (from >= to)
        return;
    if (x.storage == RF_CSR32)
        check_columns<int32_t>(args, from, to);
    else
        check_columns<int64_t>(args, from, to);
}
