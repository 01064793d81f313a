/* How kernels get their elements: in place where that is possible, else through a small buffer that
 * makes any type, stride and storage look like contiguous f32 or f64. */
#ifndef RF_CPU_REDUCE_READ_H
#define RF_CPU_REDUCE_READ_H

#include "cpu/reduce/offsets.h"

/* How far prefetching runs ahead of reading: latency times bandwidth, and as much again for the
 * pauses in which a kernel finishes its results. */
enum { RF_LEAD_BYTES = 6144 };

/* Into L2, where the rows of a panel do not evict each other. Any address will do. */
RF_INLINE void rf_prefetch(uintptr_t address) {
    __builtin_prefetch((const void *)address, 0, 1);
}

RF_INLINE uintptr_t rf_ahead_of(const void *here) {
    return (uintptr_t)here + RF_LEAD_BYTES;
}

/* A prefetch cursor. Each step of a loop prefetches as much as it reads: a burst would stall. */
typedef struct rf_prefetcher {
    uintptr_t next;
    int64_t step;
} rf_prefetcher;

RF_INLINE void rf_prefetch_next(rf_prefetcher *prefetcher, int64_t bytes) {
    for (int64_t b = 0; b < bytes; b += RF_LINE_BYTES)
        rf_prefetch(prefetcher->next + (uintptr_t)b);
    prefetcher->next += (uintptr_t)prefetcher->step;
}

/* Positions `begin` up to `end`. */
typedef struct rf_positions {
    int64_t begin, end;
} rf_positions;

/* CSR: the entries before a row. A single row is broadcast. */
RF_INLINE int64_t rf_entries_before(const rf_matrix *x, int64_t row) {
    return x->rows == 1 ? row * x->entries : rf_row_start(x, row);
}

/* The position of a segment's first element. One past the last segment gives the end. */
RF_INLINE int64_t rf_first_position(const rf_fold *fold, int64_t segment) {
    const rf_matrix *x = fold->x;
    const int64_t place = rf_segment_start(&fold->segments, segment);
    if (fold->layout < RF_ENTRIES)
        return place;
    if (fold->layout == RF_ENTRY_PAIRS)
        return rf_entries_before(x, segment) + rf_entries_before(x + 1, segment);
    if (place == fold->segments.total)
        return x->entries;
    if (!fold->segments.offsets && fold->segments.length == x->cols)
        return rf_row_start(x, segment);
    return rf_find_entry(x, place / x->cols, place % x->cols);
}

/* What a slice covers of one lane's segment: nothing if the lane needs no result. */
RF_INLINE rf_positions rf_positions_of(const rf_slice *slice, int64_t lane) {
    const rf_batch *batch = slice->batch;
    if (lane >= batch->end || !rf_is_pending(batch, lane))
        return (rf_positions){0, 0};
    const int64_t first = rf_first_position(batch->fold, batch->first + lane);
    const int64_t length = rf_first_position(batch->fold, batch->first + lane + 1) - first;
    return (rf_positions){first + slice->from, first + rf_min(slice->to, length)};
}

/* ---- Runs ---- */

/* Contiguous elements of each operand. */
typedef struct rf_run {
    const char *data[2];
    int64_t skipped; /* NaN elements that became the filler */
} rf_run;

/* Reads `count` > 0 positions of a segment. If they have to be staged, they go to the worker's
 * buffers from byte `place` on, a multiple of the vector size. */
rf_run RF_SHARED(rf_read_run, const rf_fold *fold, rf_worker *worker, int64_t place,
                 int64_t segment, int64_t position, int64_t count, double filler);

/* RF_LANES runs, valid until the worker reads again. */
typedef struct rf_runs {
    rf_lane_mask address[2];
    rf_lane_mask count; /* some may be 0 */
    int64_t longest;
    rf_lane pivot, skipped;
} rf_runs;

RF_INLINE const char *rf_run_data(const rf_runs *runs, int operand, int r) {
    return (const char *)(intptr_t)runs->address[operand][r];
}

/* The most positions in a piece of a long segment. */
RF_INLINE int64_t rf_piece_length(const rf_fold *fold) {
    const int64_t bytes = fold->direct ? RF_RUN_BYTES : RF_STAGED_BYTES / RF_LANES;
    return fold->type == RF_F64 ? bytes / 8 : bytes / 4;
}

/* The segments from `lane` on. One that is too long is left empty, and its bit is returned. */
unsigned RF_SHARED(rf_read_segments, const rf_slice *slice, int64_t lane, rf_runs *runs);

/* Consecutive pieces of one lane's segment, from the beginning of `span` and within it. */
void RF_SHARED(rf_read_pieces, const rf_slice *slice, int64_t lane, rf_positions span,
               rf_runs *runs);

/* Converts `count` contiguous elements. */
void RF_SHARED(rf_stage_run, rf_type from, const void *first, int64_t count, rf_type to, void *out);

/* The same for part of an operand's row-major order, to the fold's type: of a dense one, and of
 * any. */
void RF_SHARED(rf_stage_dense, const rf_fold *fold, int operand, int64_t position, int64_t count,
               char *out);
void RF_SHARED(rf_stage_elements, const rf_fold *fold, int operand, int64_t position, int64_t count,
               char *out);

/* Follows the staging of `count` elements from byte `place` on: applies any scale, converts any
 * words, and with skip_nan zeroes the weights of NaN elements. */
void RF_SHARED(rf_adjust_elements, const rf_fold *fold, rf_worker *worker, int64_t place,
               int64_t count);

RF_INLINE void rf_adjust_staged(const rf_fold *fold, rf_worker *worker, int64_t place,
                                int64_t count) {
    if (fold->scale != 0 || fold->words[0] || fold->formula == RF_FORMULA_WEIGHTED_MEAN)
        rf_adjust_elements(fold, worker, place, count);
}

/* Rows of contiguous elements, `pitch` bytes apart. */
typedef struct rf_block {
    const char *first;
    int64_t pitch, rows, cols;
    int64_t ahead; /* bytes from each element to one worth prefetching */
} rf_block;

/* Writes each column as a row of whole vectors, `stride` bytes apart, padded to a group at most. */
void RF_SHARED(rf_transpose_block, rf_type type, const rf_block *block, rf_lane *out,
               int64_t stride);

/* ---- Short rows ---- */

/* The whole segments in lanes `lane` up to `lane + count`, both multiples of RF_LANES. */
typedef struct rf_rows {
    const char *data[2];
    int64_t pitch[2]; /* bytes from one row to the next */
    int64_t lane, count, length;
    int64_t lead; /* bytes from a row to what is worth prefetching */
} rf_rows;

typedef void (*rf_rows_fn)(const rf_slice *slice, const rf_rows *rows);

/* If the segments are short and alike, hands whole vectors of them to `kernel`, and counts in the
 * worker's states what skip_nan leaves out of sums. Returns the first lane that is left to do. */
int64_t RF_SHARED(rf_walk_rows, const rf_slice *slice, rf_rows_fn kernel);

/* ---- Panels ---- */

/* Elements `row` up to `row + depth` of the segments in lanes `lane` up to `lane + width`. `lane`
 * is a multiple of RF_GROUP. Rows can be read to the end of their last group of lanes. */
typedef struct rf_panel {
    const char *data[2];
    int64_t stride[2]; /* bytes from one row to the next */
    int64_t lane, width, row, depth;
    bool spread; /* the second operand has one group of lanes, which stands for all */

    /* Prefetching. A contiguous panel (`in_order`) prefetches sequentially, `lead` bytes ahead.
     * Otherwise each row is its own stream, `lead` bytes ahead; past `row_bytes` it continues in
     * the next panel, which is `onward` bytes from this one. */
    bool in_order;
    int64_t lead, row_bytes, onward[2];
} rf_panel;

/* For a loop that goes down the `bytes` at `offset` in each row of an operand. */
RF_INLINE rf_prefetcher rf_prefetcher_for(const rf_panel *at, int operand, int64_t offset,
                                          int64_t bytes) {
    const uintptr_t ahead = (uintptr_t)at->data[operand] + (uintptr_t)at->lead;
    if (at->in_order)
        return (rf_prefetcher){ahead + (uintptr_t)(offset * at->depth), bytes};
    const int64_t stride =
        offset + at->lead < at->row_bytes ? 0 : at->onward[operand] - at->row_bytes;
    return (rf_prefetcher){ahead + (uintptr_t)(offset + stride), at->stride[operand]};
}

/* Stages an operand's part of a panel whose first lane has `segment`. */
void RF_SHARED(rf_stage_across, const rf_fold *fold, int operand, int64_t segment,
               const rf_panel *panel, char *out);

typedef void (*rf_panel_fn)(const rf_slice *slice, const rf_panel *panel);

/* Whether the batch has all the segments, side by side in rows that follow without a gap. */
RF_INLINE bool rf_is_gapless(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    bool gapless = fold->layout == RF_ACROSS && !fold->nest && batch->begin == 0 &&
                   batch->end == fold->segments.count;
    for (int k = 0; k < fold->operands; k++)
        gapless &= fold->x[k].row_stride == 1 && fold->x[k].col_stride == batch->end;
    return gapless;
}

/* Whether a batch is read in panels. A short last block is not. */
RF_INLINE bool rf_reads_panels(const rf_batch *batch) {
    const rf_fold *fold = batch->fold;
    return fold->layout == RF_ACROSS ||
           (fold->layout == RF_TINY_ROWS &&
            rf_segment_length(fold, batch->first + batch->end - 1) == fold->segments.length);
}

/* Hands each lane's part of the slice to `kernel` in order of rows. No panel straddles a multiple
 * of RF_BLOCK_DEPTH. Counts in the worker's states what skip_nan leaves out of sums. */
void RF_SHARED(rf_walk_panels, const rf_slice *slice, rf_panel_fn kernel);

#endif
