/* Sums and extremes of integers at their own width, along contiguous runs. A run's last vector ends
 * where the run does, and so may overlap the one before. */
#include "cpu/reduce/fields.h"

enum { CHUNK_VECTORS = RF_MOST_ADDED / 2 }; /* even and odd pieces go into one sum */

/* All ones in the last `count` bytes. */
RF_INLINE rf_words last_bytes(int64_t count) {
    static const int64_t EDGE[] = {0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};
    return rf_load_words((const char *)(EDGE + 8 - RF_LANES) + count);
}

/* The sum of all fields. */
RF_INLINE int64_t total_of(int size, rf_words x) {
    RF_UNROLL
    for (int field = size; field < 8; field *= 2)
        x = rf_pieces_of(field, x, 0) + rf_pieces_of(field, x, 1);
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        x += (rf_words)rf_exchange(RF_F64, (rf_lane)x, distance);
    return (int64_t)x[0];
}

/* This and the next take at most CHUNK_VECTORS, with a whole vector before their `end`. */
RF_INLINE void add_chunk(int size, uint64_t flip, const char *at, const char *end, rf_partials into,
                         int64_t lane) {
    const int64_t bias = (end - at) / size * rf_bias_of(size, flip);
    const rf_words last =
        (rf_load_words(end - RF_VECTOR_BYTES) ^ flip) & last_bytes((end - at) % RF_VECTOR_BYTES);
    rf_words even = rf_pieces_of(size, last, 0), odd = rf_pieces_of(size, last, 1);
    for (; end - at >= RF_VECTOR_BYTES; at += RF_VECTOR_BYTES) {
        const rf_words x = rf_load_words(at) ^ flip;
        rf_prefetch(rf_ahead_of(at));
        even += rf_pieces_of(size, x, 0);
        odd += rf_pieces_of(size, x, 1);
    }
    if (size == 8) {
        into.first[lane] += total_of(8, even);
        into.second[lane] += total_of(8, odd) - bias;
    } else {
        into.first[lane] += total_of(2 * size, even + odd) - bias;
    }
}

RF_INLINE int64_t greatest_key(int size, uint64_t flip, const char *at, const char *end) {
    enum { PAIR = 2 * RF_VECTOR_BYTES };
    rf_words best = rf_load_words(end - RF_VECTOR_BYTES) ^ flip, other = best;
    for (; end - at >= PAIR; at += PAIR) {
        for (int b = 0; b < PAIR; b += RF_LINE_BYTES)
            rf_prefetch(rf_ahead_of(at + b));
        best = rf_larger_fields(size, rf_load_words(at) ^ flip, best);
        other = rf_larger_fields(size, rf_load_words(at + RF_VECTOR_BYTES) ^ flip, other);
    }
    rf_prefetch(rf_ahead_of(at));
    if (end - at > RF_VECTOR_BYTES)
        best = rf_larger_fields(size, rf_load_words(at) ^ flip, best);
    best = rf_larger_fields(size, best, other);
    RF_UNROLL
    for (int distance = 1; distance < RF_LANES; distance *= 2)
        best = rf_larger_fields(size, best, (rf_words)rf_exchange(RF_F64, (rf_lane)best, distance));
    RF_UNROLL
    for (int bits = 32; bits >= 8 * size; bits /= 2)
        best = rf_larger_fields(size, best, best >> bits);
    return rf_signed_field(size, (uint64_t[]){best[0]}, 0);
}

/* The first element from `at` on that has the greatest key there. */
RF_INLINE const char *find_key(int size, uint64_t flip, int64_t key, const char *at,
                               const char *end) {
    const rf_words wanted =
        rf_in_every_field(size, (uint64_t)key & rf_low_bytes(size)) + (rf_words){0};
    for (;; at += RF_VECTOR_BYTES) {
        at = end - at < RF_VECTOR_BYTES ? end - RF_VECTOR_BYTES : at;
        const rf_words found = ~rf_greater_fields(size, wanted, rf_load_words(at) ^ flip);
        const unsigned words = rf_mask_bits((rf_lane_mask)(found != 0));
        if (words)
            return at + 8 * (int64_t)__builtin_ctz(words) +
                   rf_trailing_zeros(found[__builtin_ctz(words)]) / 8;
    }
}

/* An index is sought only if it is `placed`, and only in the chunk that wins. */
RF_INLINE void add_run(int size, bool extreme, bool placed, uint64_t flip, const char *first,
                       int64_t count, int64_t index, rf_partials into, int64_t lane) {
    enum { CHUNK = CHUNK_VECTORS * RF_VECTOR_BYTES };
    const char *end = first + count * size, *winner = first;
    int64_t best = INT64_MIN;
    for (const char *at = first, *stop; at < end; at = stop) {
        stop = end - at > CHUNK ? at + CHUNK : end;
        if (!extreme) {
            add_chunk(size, flip, at, stop, into, lane);
            continue;
        }
        const int64_t key = greatest_key(size, flip, at, stop);
        winner = key > best ? at : winner;
        best = rf_max(key, best);
    }
    if (extreme && (best > into.first[lane] || into.second[lane] < 0))
        rf_offer_key(into, lane, best,
                     placed ? index + (find_key(size, flip, best, winner, end) - first) / size : 0);
}

RF_INLINE void add_segments(int size, const rf_slice *slice, rf_partials into) {
    const rf_batch *batch = slice->batch;
    const rf_fold *fold = batch->fold;
    const bool extreme = fold->extreme, placed = fold->indices || fold->layout == RF_ENTRIES;
    const uint64_t flip = rf_flip_for(fold);
    for (int64_t lane = 0, start = rf_first_position(fold, batch->first); lane < batch->end;
         lane++) {
        const int64_t next = rf_first_position(fold, batch->first + lane + 1);
        const int64_t end = start + rf_min(slice->to, next - start);
        for (int64_t at = start + slice->from; at < end;) {
            const rf_stretch run = rf_stretch_at(fold, 0, at, end - at);
            const char *first = (const char *)fold->x->data + run.offset * size;
            if (run.count * size < RF_VECTOR_BYTES)
                rf_add_singly(size, extreme, flip, first, size, run.count, at - start, into, lane);
            else
                add_run(size, extreme, placed, flip, first, run.count, at - start, into, lane);
            at += run.count;
        }
        start = next;
    }
}

void rf_add_fields_along(const rf_slice *slice, rf_partials into) {
    RF_BY_SIZE(rf_type_size(slice->batch->fold->x->type), add_segments, slice, into);
}
