/* Copies chosen rows of a dense matrix to a packed one, or back. A thread takes an element. */
#include "cuda/search/kernels/gather.h"
#include "cuda/search/kernels/rows.cuh"

template <typename T> RF_INLINE void move_elements(const rf_gather_arguments &args) {
    const rf_matrix &x = args.x;
    T *packed = static_cast<T *>(args.packed), *data = static_cast<T *>(const_cast<void *>(x.data));
    const int64_t rows = rf_grid_threads() / x.cols, cols = rf_grid_threads() % x.cols;
    for (int64_t row = rf_grid_thread() / x.cols, col = rf_grid_thread() % x.cols;
         row < args.count;) {
        T &spread =
            data[(args.chosen ? args.chosen[row] : row) * x.row_stride + col * x.col_stride];
        if (args.scatter)
            spread = packed[row * x.cols + col];
        else
            packed[row * x.cols + col] = spread;
        col += cols;
        row += rows + (col >= x.cols);
        col -= col >= x.cols ? x.cols : 0;
    }
}

/* Writes the dense form of a CSR matrix. */
RF_KERNEL(rf_pairs_densify, 256, 8, rf_gather_arguments) {
    const rf_matrix &x = args.x;
    for (int64_t n = rf_grid_thread(); n < args.count * x.cols; n += rf_grid_threads()) {
        const int64_t entry = rf_stored_entry(&x, n / x.cols, n % x.cols);
        rf_with_word_of(x.type, [&](auto zero) {
            using Word = decltype(zero);
            static_cast<Word *>(args.packed)[n] =
                entry < 0 ? zero : static_cast<const Word *>(x.data)[entry];
        });
    }
}

RF_KERNEL(rf_pairs_gather, 256, 8, rf_gather_arguments) {
    rf_with_word_of(args.x.type, [&](auto word) { move_elements<decltype(word)>(args); });
}

/* Replaces positions by a base's ids. Anything else, such as the -1 of padding, stays. */
RF_KERNEL(rf_pairs_name_rows, 256, 8, rf_naming_arguments) {
    for (int64_t n = rf_grid_thread(); n < args.count; n += rf_grid_threads())
        if (const int64_t row = args.rows[n]; row >= 0 && row < args.known)
            args.rows[n] = args.ids[row];
}
