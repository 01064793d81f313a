/* Checks of indices that the caller holds on the device. Threads stride over the indices, and read
 * nothing outside the arrays whatever those hold. */
#include "cuda/kernels/common.cuh"

RF_KERNEL(rf_check_offsets, RF_CHECK_THREADS, 1, rf_check_offsets_arguments) {
    const int64_t *offsets = args.segments.offsets;
    for (int64_t s = rf_grid_thread(); s <= args.segments.count; s += rf_grid_threads())
        if (offsets[s] < (s > 0 ? offsets[s - 1] : 0) || offsets[s] > args.segments.total)
            rf_report_fault(args.status, RF_FAULT_SEGMENT_OFFSET, s);
}

/* Whether some row starts at `entry`. On broken offsets the search still ends. */
RF_INLINE bool starts_a_row(const rf_matrix *x, int64_t entry) {
    int64_t low = 0, high = x->rows;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (rf_row_start(x, middle) < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return rf_row_start(x, low) == entry;
}

/* Columns may fail to rise only where a row starts, so the work is even however long rows are. */
RF_KERNEL(rf_check_csr, RF_CHECK_THREADS, 1, rf_check_csr_arguments) {
    const rf_matrix *x = &args.x;
    for (int64_t row = rf_grid_thread(); row <= x->rows; row += rf_grid_threads()) {
        const int64_t start = rf_row_start(x, row);
        const bool follows = row > 0 ? start >= rf_row_start(x, row - 1) : start == 0;
        const bool fits = row < x->rows ? start <= x->entries : start == x->entries;
        if (!follows || !fits)
            rf_report_fault(args.status, RF_FAULT_ROW_OFFSET, row);
    }
    for (int64_t entry = rf_grid_thread(); entry < x->entries; entry += rf_grid_threads()) {
        const int64_t col = rf_entry_column(x, entry);
        const bool rises = entry == 0 || col > rf_entry_column(x, entry - 1);
        if (col < 0 || col >= x->cols || (!rises && !starts_a_row(x, entry)))
            rf_report_fault(args.status, RF_FAULT_COLUMN, entry);
    }
}
