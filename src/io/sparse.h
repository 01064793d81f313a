/* From entries in any order to CSR. */
#ifndef RF_IO_SPARSE_H
#define RF_IO_SPARSE_H

#include "io/read.h"

/* CSR spends an offset on every row, so a few bytes could ask for any amount of memory. */
enum { RF_SPARSE_ROW_ALLOWANCE = RF_FUZZING ? 1 << 12 : 1 << 26, RF_SPARSE_ROWS_PER_ENTRY = 64 };

typedef struct rf_entries {
    int64_t rows, cols, count; /* as in the file */
    rf_storage storage;        /* the width of the indices */
    rf_bytes row, col, value;  /* each value has room for 8 bytes */
    rf_type type;              /* of the values, and of the sums of repeated entries */
    bool whole, boolean;       /* what the file holds */
} rf_entries;

/* Makes room for up to `room` entries. Sets `storage`; `rows` and `cols` must be set. */
rf_status rf_entries_allocate(rf_entries *entries, int64_t room);
void rf_entries_free(rf_entries *entries);

RF_INLINE void rf_place_entry(const rf_entries *entries, int64_t k, int64_t row, int64_t col) {
    rf_set_index(entries->row.data, entries->storage, k, row);
    rf_set_index(entries->col.data, entries->storage, k, col);
}

/* Makes the entries, which lie within the shape, the result. They are left fit only for freeing. */
rf_status rf_adopt_entries(rf_reading *reading, rf_entries *entries);

#endif
