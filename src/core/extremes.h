/* The last steps of min, max, argmin and argmax, on the host or on a device. */
#ifndef RF_CORE_EXTREMES_H
#define RF_CORE_EXTREMES_H

#include "core/job.h"

/* Whether a zero that CSR implies could be chosen instead of the best entry. */
RF_INLINE bool rf_zero_may_win(rf_extreme best, bool maximum) {
    return best.index < 0 || (maximum ? best.value <= 0 : best.value >= 0);
}

/* CSR: the row-major position of an entry that lies within positions `start` up to `end`. */
RF_COLD int64_t rf_entry_position(const rf_matrix *x, int64_t entry, int64_t start, int64_t end) {
    return rf_row_of_entry(x, entry, start / x->cols, (end - 1) / x->cols) * x->cols +
           rf_entry_column(x, entry);
}

/* CSR: the extreme of segment s, from the `best` of its `entries`, which begin with `first`. Entry
 * k has index k until the first implied zero, which is most often at the start. */
RF_COLD rf_extreme rf_with_implied_zeros(const rf_matrix *x, const rf_segments *segments, int64_t s,
                                         rf_extreme best, bool maximum, int64_t first,
                                         int64_t entries) {
    const int64_t start = rf_segment_start(segments, s), end = rf_segment_start(segments, s + 1);
    const bool row = !segments->offsets && segments->length == x->cols;
#define RF_INDEX_OF(k)                                                                             \
    (row ? rf_entry_column(x, first + (k)) : rf_entry_position(x, first + (k), start, end) - start)
    if (best.index >= 0)
        best.index = RF_INDEX_OF(best.index);
    if (entries == end - start || !rf_zero_may_win(best, maximum))
        return best;
    const rf_extreme zero = {0, entries == 0 || RF_INDEX_OF(0) > 0
                                    ? 0
                                    : RF_FIRST_WHERE(k, 1, entries, RF_INDEX_OF(k) > k)};
#undef RF_INDEX_OF
    return rf_choose_extreme(best, zero, maximum);
}

/* Either output may be NULL. */
RF_INLINE void rf_store_extreme(rf_extreme best, rf_type type, void *values, int64_t *indices,
                                int64_t place) {
    if (values)
        rf_store(values, type, place, best.value);
    if (indices)
        indices[place] = best.index;
}

#endif
