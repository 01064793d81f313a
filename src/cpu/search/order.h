/* Partial sorting of rows, by 64-bit keys that hold a float above a row's number. */
#ifndef RF_CPU_SEARCH_ORDER_H
#define RF_CPU_SEARCH_ORDER_H

#include "cpu/search/sink.h"

/* Keys are in the order of their floats, and then of their rows. */
RF_INLINE uint64_t rf_key_of(float value, int64_t row) {
    const uint32_t bits = rf_bits32(value);
    return (uint64_t)(bits ^ ((uint32_t)((int32_t)bits >> 31) | 1U << 31)) << 32 | (uint64_t)row;
}

RF_INLINE int64_t rf_key_row(uint64_t key) {
    return (uint32_t)key;
}

/* For a float whose sign is not set. */
RF_INLINE float rf_key_value(uint64_t key) {
    return rf_from_bits32((uint32_t)(key >> 32) ^ 1U << 31);
}

#define RF_FIRST_RANDOM 0x9e3779b97f4a7c15U

/* For a pivot: by a sequence that no order of the data follows. */
RF_INLINE int64_t rf_random_place(rf_range range, uint64_t *random) {
    *random = *random * 6364136223846793005U + 1;
    return range.first + (int64_t)rf_multiply_high(*random, (uint64_t)rf_length(range));
}

/* Quickselect: puts the key of that rank in its place, after all lower ones. Keys must differ. */
void rf_select_key(uint64_t *keys, int64_t count, int64_t rank);

/* Sorts keys that are in the order of their rows. `spare` has room for as many. */
void rf_sort_keys(uint64_t *keys, int64_t count, uint64_t *spare);

/* Lists the finite rows of a dense matrix as keys, counted from the first of `rows`, and gives how
 * many there are. They are in the order of a k-d tree: every aligned run of `leaf` times a power of
 * two rows is a cell, split at its middle along its widest column. For a task, which it stops if
 * that is interrupted. */
int64_t rf_order_spatially(rf_context *context, const rf_matrix *x, rf_range rows, int64_t leaf,
                           uint64_t *keys);

#endif
