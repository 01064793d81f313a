/* The parts of the inputs that this rank holds: its share of the base, which stays from one call to
 * the next, and a window of other rows, which passes. Only these are in memory. */
#ifndef RF_MPI_SHARE_H
#define RF_MPI_SHARE_H

#include "communicator.h"
#include "io/io.h"

/* share_input is the engine's `loaded`. share_end forgets the inputs and frees the base. */
void share_input(rf_input *input);
void share_end(rf_context *context);

/* Makes a view of an input readable, until the next share_evict. */
void share_need(const rf_matrix *part);

/* Gives back the memory behind the inputs, but for the base. */
void share_evict(void);

/* Some rows of a matrix, as a matrix. */
typedef struct slice {
    interval rows;
    rf_matrix matrix;
    void *offsets; /* of CSR, which must start from 0 */
} slice;

/* Dense views; nothing is read. */
static inline rf_matrix dense_rows(const rf_matrix *x, interval rows) {
    return rf_some_rows(x, rows.first, rows.count);
}

static inline rf_matrix dense_columns(const rf_matrix *x, interval cols) {
    const rf_matrix transposed = rf_transposed(x), part = dense_rows(&transposed, cols);
    return rf_transposed(&part);
}

/* Makes the rows readable too. The slice is closed even after a failure. */
rf_status slice_open(rf_context *context, const rf_matrix *x, interval rows, slice *part);
void slice_close(rf_context *context, slice *part);

/* Rows that serve as the base of searches. All zero holds none. */
typedef struct held_base {
    const rf_matrix *of;
    slice part;
    rf_base *prepared;
    bool unprepared; /* there was no room */
} held_base;

/* Holds `rows` of `b`, unless it does already. If they will serve `again`, they are prepared,
 * memory allowing. */
rf_status hold_base(rf_context *context, rf_metric metric, const rf_matrix *b, interval rows,
                    bool again, held_base *held, const rf_matrix **base);
void release_base(rf_context *context, held_base *held);

/* Holds this rank's share of the base. When that changes, all else is given back. */
rf_status share_base(rf_context *context, rf_metric metric, const rf_matrix *b, interval rows,
                     bool again, const rf_matrix **base);

/* A search splits the matrix with more rows among the ranks, and the other passes by in windows or,
 * if it is the base, is held whole. */
static inline bool splits_queries(const rf_matrix *a, const rf_matrix *b) {
    return b && a->rows > b->rows;
}

/* A search's filters, for queries that start at row i and a base that starts at row j. */
rf_filters share_filters(const rf_pairs_options *options, int64_t i, int64_t j);

/* How many rows of `a` take about that many bytes; but at least enough for the kernels' tiles. */
int64_t rows_within(const rf_matrix *a, int64_t bytes);
enum { WINDOW_BYTES = 16 << 20 };

/* What a buffer of results may take. */
int64_t buffer_bytes(const rf_context *context);

#endif
