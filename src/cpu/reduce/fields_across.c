/* Sums and extremes of integers at their own width, for segments that lie side by side: each field
 * of a vector follows one. Two vectors for each are kept in memory between a few rows and the next,
 * and go into the partials after RF_MOST_ADDED rows. */
#include "cpu/reduce/fields.h"

enum {
    DEPTH = 8,            /* rows that are read together */
    WIDE_BYTES = 256,     /* narrower rows without gaps are read several as one */
    ROW_LEAD_BYTES = 512, /* prefetching goes along long rows, and down short ones */
    LONG_ROW_BYTES = 4 * ROW_LEAD_BYTES
};

/* `rows` rows, `pitch` bytes apart, of `width` segments. The first row has `index`. */
typedef struct block {
    const char *first;
    int64_t width, rows, pitch, index;
    bool extreme;
    uint64_t flip;
} block;

/* Sets two vectors for each one of a row: the even and the odd pieces' sums, or the greatest keys
 * and their rows. */
RF_INLINE void fold_vectors(int size, bool extreme, block in, int64_t vectors, rf_words *kept[2]) {
    const uint64_t one = rf_in_every_field(size, 1);
    const int64_t ahead =
        vectors * RF_VECTOR_BYTES >= LONG_ROW_BYTES ? ROW_LEAD_BYTES : in.pitch * 2 * DEPTH;
    for (int64_t from = 0; from < in.rows; from += DEPTH) {
        const int64_t depth = rf_min(DEPTH, in.rows - from);
        for (int64_t v = 0; v < vectors; v++) {
            const char *at = in.first + from * in.pitch + v * RF_VECTOR_BYTES;
            rf_words a = from ? kept[0][v] : extreme ? rf_load_words(at) ^ in.flip : (rf_words){0};
            rf_words b = from ? kept[1][v] : (rf_words){0},
                     row = (uint64_t)from * one + (rf_words){0};
            for (int64_t r = 0; r < depth; r++, at += in.pitch, row += one) {
                const rf_words x = rf_load_words(at) ^ in.flip;
                const rf_words better = rf_greater_fields(size, x, a);
                rf_prefetch((uintptr_t)at + (uintptr_t)ahead);
                a = extreme ? rf_choose_fields(better, x, a) : a + rf_pieces_of(size, x, 0);
                b = extreme ? rf_choose_fields(better, row, b) : b + rf_pieces_of(size, x, 1);
            }
            kept[0][v] = a;
            kept[1][v] = b;
        }
    }
}

/* Fields `from` up to `to` of those vectors. A sum's go in pairs, so it needs an even `from`. */
RF_INLINE void flush_sums(int size, const block *in, rf_words *kept[2], int64_t from, int64_t to,
                          int64_t *restrict first, int64_t *restrict second) {
    const int field = 2 * rf_piece_size(size);
    const int64_t bias = in->rows * rf_bias_of(size, in->flip), mask = (int64_t)rf_low_bytes(field);
    for (int64_t k = from; size == 8 && k < to; k++) {
        first[k] += rf_signed_field(8, kept[0], k);
        second[k] += rf_signed_field(8, kept[1], k) - bias;
    }
    if (size < 8 && from % 2)
        first[from] += (rf_signed_field(field, kept[1], from / 2) & mask) - bias;
    for (int64_t k = (from + 1) / 2; size < 8 && k < to / 2; k++) {
        first[2 * k] += (rf_signed_field(field, kept[0], k) & mask) - bias;
        first[2 * k + 1] += (rf_signed_field(field, kept[1], k) & mask) - bias;
    }
}

RF_INLINE void flush_keys(int size, const block *in, rf_words *kept[2], int64_t from, int64_t to,
                          int64_t *restrict keys, int64_t *restrict indices) {
    const int64_t index = in->index;
    const void *greatest = kept[0], *rows = kept[1];
    for (int64_t k = from; k < to; k++) {
        const int64_t key = rf_signed_field(size, greatest, k),
                      row = rf_signed_field(size, rows, k) & UINT8_MAX;
        const int64_t better = -(int64_t)((key > keys[k]) | (indices[k] < 0));
        keys[k] = (key & better) | (keys[k] & ~better);
        indices[k] = ((index + row) & better) | (indices[k] & ~better);
    }
}

/* A block of at most RF_MOST_ADDED rows, and at least a vector wide. Its last vector may overlap
 * the one before. */
RF_INLINE void add_block_as(int size, block in, rf_worker *worker, rf_partials into) {
    const int64_t fields = RF_VECTOR_BYTES / size;
    rf_words *kept[] = {(rf_words *)worker->staged[0], (rf_words *)worker->staged[1]};
    for (int64_t done = 0, count; done < in.width; done += count) {
        const int64_t start = rf_min(done, in.width - fields);
        const int64_t vectors =
            rf_min((in.width - start) / fields, RF_STAGED_BYTES / RF_VECTOR_BYTES);
        block part = in;
        part.first += start * size;
        count = start + vectors * fields - done;
        if (in.extreme) {
            fold_vectors(size, true, part, vectors, kept);
            flush_keys(size, &in, kept, done - start, vectors * fields, into.first + start,
                       into.second + start);
        } else {
            fold_vectors(size, false, part, vectors, kept);
            flush_sums(size, &in, kept, done - start, vectors * fields, into.first + start,
                       into.second + start);
        }
    }
}

RF_INLINE void add_narrow(int size, const block *in, rf_partials into) {
    for (int64_t k = 0; k < in->width; k++)
        rf_add_singly(size, in->extreme, in->flip, in->first + k * size, in->pitch, in->rows,
                      in->index, into, k);
}

static void add_rows(int size, block in, rf_worker *worker, rf_partials into) {
    for (int64_t left = in.rows; left > 0; left -= in.rows) {
        in.rows = rf_min(left, RF_MOST_ADDED);
        if (in.width * size < RF_VECTOR_BYTES)
            RF_BY_SIZE(size, add_narrow, &in, into);
        else
            RF_BY_SIZE(size, add_block_as, in, worker, into);
        in.index += in.rows;
        in.first += left > in.rows ? in.rows * in.pitch : 0;
    }
}

/* A tall and narrow block without gaps is read as a wider one, whose lanes are merged afterwards.
 */
static void add_interleaved(int size, block in, rf_worker *worker, rf_partials into) {
    const int64_t ways =
        in.pitch == in.width * size ? rf_min(WIDE_BYTES / in.pitch, in.rows / DEPTH) : 0;
    if (ways > 1) {
        int64_t first[WIDE_BYTES] = {0}, second[WIDE_BYTES] = {0};
        const block wide = {in.first, ways * in.width, in.rows / ways, ways * in.pitch,
                            0,        in.extreme,      in.flip};
        for (int64_t k = 0; in.extreme && k < wide.width; k++) {
            first[k] = INT64_MIN;
            second[k] = -1;
        }
        add_rows(size, wide, worker, (rf_partials){first, second});
        for (int64_t way = 0, k = 0; way < ways; way++)
            for (int64_t lane = 0; lane < in.width; lane++, k++) {
                if (in.extreme) {
                    rf_offer_key(into, lane, first[k], in.index + second[k] * ways + way);
                } else {
                    into.first[lane] += first[k];
                    into.second[lane] += second[k];
                }
            }
        in.first += wide.rows * wide.pitch;
        in.index += wide.rows * ways;
        in.rows -= wide.rows * ways;
    }
    add_rows(size, in, worker, into);
}

void rf_add_fields_across(const rf_slice *slice, rf_partials into) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const int size = (int)rf_type_size(fold->x->type);
    const int64_t end = rf_min(slice->to, fold->segments.length);
    block in = {
        .pitch = fold->x->col_stride * size, .extreme = fold->extreme, .flip = rf_flip_for(fold)};
    for (int64_t lane = 0; lane < batch->end; lane += in.width) {
        const int64_t origin = rf_segment_offset(fold, 0, batch->first + lane);
        in.width = rf_min(batch->end - lane, rf_neighbours_from(fold, batch->first + lane));
        for (in.index = slice->from; in.index < end; in.index += in.rows) {
            in.first = (const char *)fold->x->data +
                       (origin + rf_element_offset(fold, 0, in.index)) * size;
            in.rows = rf_min(end - in.index, rf_run_from(fold, in.index));
            add_interleaved(size, in, slice->worker,
                            (rf_partials){into.first + lane, into.second + lane});
        }
    }
}
