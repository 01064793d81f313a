/* The weights of columns, in an array or, for a very wide sparse matrix, a hash table. */
#ifndef RF_CONVERT_TFIDF_H
#define RF_CONVERT_TFIDF_H

#include "convert/host_call.h"

typedef struct rf_weights {
    double *weight; /* NULL: there are none */
    int64_t slots;
    /* The column of each slot, or -1; NULL if the slot is the column. A table has a power of two of
     * slots, and at least half are free. A free one has the weight of a column that no row holds.
     */
    int64_t *columns;
} rf_weights;

/* The column's slot, or the free one where it would go. */
RF_INLINE int64_t rf_slot_of(const rf_weights *table, int64_t col) {
    if (!table->columns)
        return col;
    const uint64_t mixed = (uint64_t)col * 0x9e3779b97f4a7c15U; /* Fibonacci hashing */
    int64_t slot = (int64_t)rf_multiply_high(mixed, (uint64_t)table->slots);
    while (table->columns[slot] >= 0 && table->columns[slot] != col)
        slot = (slot + 1) & (table->slots - 1);
    return slot;
}

/* The tf-idf weights of a matrix on the host, in memory that lasts until the call ends. */
rf_status rf_make_tfidf_weights(rf_host_call *host_call, const rf_matrix *x, rf_weights *table);

/* The double nearest to 1 + ln((1 + rows) / (1 + holders)), for 0 <= holders <= rows. `holders` is
 * the document frequency: how many rows are not zero in the column. */
rf_status rf_tfidf_weight(int64_t rows, int64_t holders, double *weight);

#endif
