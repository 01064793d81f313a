/* Vectors of integers at their own width. A vector's 64-bit words are cut into fields of `size`
 * bytes, which should be a constant. */
#ifndef RF_CPU_REDUCE_FIELDS_H
#define RF_CPU_REDUCE_FIELDS_H

#include "cpu/reduce/read.h"

typedef uint64_t rf_words __attribute__((vector_size(RF_VECTOR_BYTES)));

/* What is known of the segments of a batch, one in each place of two arrays. A slice has at most
 * RF_HEAVIEST elements of each, so no sum of 32-bit numbers overflows.
 *
 * A sum is first + 2^32 second; only 64-bit integers have a second part. An extreme is the greatest
 * key, a signed number that rises as its element gets better, and its index, or -1. */
typedef struct rf_partials {
    int64_t *first, *second;
} rf_partials;

/* Each adds a slice of integers to the partials of the batch's lanes. */
void RF_SHARED(rf_add_fields_along, const rf_slice *slice, rf_partials into);
void RF_SHARED(rf_add_fields_across, const rf_slice *slice, rf_partials into);

/* Calls a function whose first parameter is a size, with that as a constant. */
#define RF_BY_SIZE(size, function, ...)                                                            \
    ((size) == 1   ? function(1, __VA_ARGS__)                                                      \
     : (size) == 2 ? function(2, __VA_ARGS__)                                                      \
     : (size) == 4 ? function(4, __VA_ARGS__)                                                      \
                   : function(8, __VA_ARGS__))

RF_INLINE rf_words rf_load_words(const char *first) {
    return (rf_words)rf_load_vector(first);
}

RF_INLINE uint64_t rf_low_bytes(int size) {
    return UINT64_MAX >> (64 - 8 * size);
}

RF_INLINE uint64_t rf_in_every_field(int size, uint64_t bits) {
    return UINT64_MAX / rf_low_bytes(size) * bits;
}

/* Field k of an array, with its sign extended. */
RF_INLINE int64_t rf_signed_field(int size, const void *fields, int64_t k) {
#define RF_FIELD(Signed)                                                                           \
    if (size == sizeof(Signed)) {                                                                  \
        Signed field;                                                                              \
        memcpy(&field, (const char *)fields + k * size, sizeof field);                             \
        return field;                                                                              \
    }
    RF_FIELD(int8_t)
    RF_FIELD(int16_t)
    RF_FIELD(int32_t)
    RF_FIELD(int64_t)
#undef RF_FIELD
    return 0;
}

/* All ones in the fields where a is the greater, as signed numbers. */
RF_INLINE rf_words rf_greater_fields(int size, rf_words a, rf_words b) {
    typedef int8_t bytes __attribute__((vector_size(RF_VECTOR_BYTES)));
    typedef int16_t shorts __attribute__((vector_size(RF_VECTOR_BYTES)));
    if (size <= 2)
        return size == 1 ? (rf_words)((bytes)a > (bytes)b) : (rf_words)((shorts)a > (shorts)b);
    return size == 4 ? (rf_words)((rf_float_mask)a > (rf_float_mask)b)
                     : (rf_words)((rf_lane_mask)a > (rf_lane_mask)b);
}

RF_INLINE rf_words rf_choose_fields(rf_words mask, rf_words yes, rf_words no) {
    return (yes & mask) | (no & ~mask);
}

RF_INLINE rf_words rf_larger_fields(int size, rf_words a, rf_words b) {
    return rf_choose_fields(rf_greater_fields(size, a, b), a, b);
}

/* What to exclusive-or a word with. For an extreme that gives keys. For a sum it adds the weight of
 * any sign bit to each field, which leaves none negative. */
RF_INLINE uint64_t rf_flip_for(const rf_fold *fold) {
    const int size = (int)rf_type_size(fold->x->type);
    const uint64_t signs = rf_in_every_field(size, (uint64_t)1 << (8 * size - 1));
    const bool is_signed = rf_type_kind(fold->x->type) == RF_SIGNED;
    return !fold->extreme ? (is_signed ? signs : 0)
                          : (is_signed ? 0 : signs) ^ (fold->maximum ? 0 : UINT64_MAX);
}

/* Sums are kept in pieces of this many bytes, the even ones apart from the odd, so that each has as
 * many again for its carries. A 64-bit integer makes two pieces, and any other one. */
RF_INLINE int rf_piece_size(int size) {
    return size == 8 ? 4 : size;
}

/* How many pieces of one byte fit in two; and a byte can number as many rows. */
enum { RF_MOST_ADDED = 255 };

RF_INLINE rf_words rf_pieces_of(int size, rf_words x, int odd) {
    const int piece = rf_piece_size(size);
    return x >> (odd * 8 * piece) & rf_in_every_field(2 * piece, rf_low_bytes(piece));
}

/* The weight of the sign bit that `flip` added to a field, in units of its last piece. */
RF_INLINE int64_t rf_bias_of(int size, uint64_t flip) {
    return (int64_t)(flip >> (64 - 8 * rf_piece_size(size)));
}

RF_INLINE void rf_offer_key(rf_partials into, int64_t lane, int64_t key, int64_t index) {
    if (key > into.first[lane] ||
        (key == into.first[lane] && (uint64_t)index < (uint64_t)into.second[lane])) {
        into.first[lane] = key;
        into.second[lane] = index;
    }
}

/* Adds `count` elements, `pitch` bytes apart, of which the first has `index`. */
RF_INLINE void rf_add_singly(int size, bool extreme, uint64_t flip, const char *first,
                             int64_t pitch, int64_t count, int64_t index, rf_partials into,
                             int64_t lane) {
    const int64_t own = rf_signed_field(size, &flip, 0);
    for (int64_t k = 0; k < count; k++) {
        const int64_t x = rf_signed_field(size, first + k * pitch, 0) ^ own;
        if (extreme) {
            rf_offer_key(into, lane, x, index + k);
        } else if (size == 8) {
            into.first[lane] += x & UINT32_MAX;
            into.second[lane] += (int64_t)((uint64_t)x >> 32) - rf_bias_of(size, flip);
        } else {
            into.first[lane] += (x & (int64_t)rf_low_bytes(size)) - rf_bias_of(size, flip);
        }
    }
}

#endif
