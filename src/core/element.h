/* The table of element types, and reading and writing single elements. */
#ifndef RF_CORE_ELEMENT_H
#define RF_CORE_ELEMENT_H

#include "exact/portable.h"

typedef enum rf_number_kind { RF_UNKNOWN, RF_FLOATING, RF_SIGNED, RF_UNSIGNED } rf_number_kind;

/* X(type, how it is stored, its kind, the type of its results, its loader). A loader turns what is
 * stored into a number. The commonest types come first, since rf_load tries them in turn. */
#define RF_FLOATING_TYPES(X)                                                                       \
    X(RF_F32, float, RF_FLOATING, RF_F32, (float))                                                 \
    X(RF_F64, double, RF_FLOATING, RF_F64, (double))                                               \
    X(RF_F16, uint16_t, RF_FLOATING, RF_F32, rf_widen_f16)                                         \
    X(RF_BF16, uint16_t, RF_FLOATING, RF_F32, rf_widen_bf16)
#define RF_INTEGER_TYPES(X)                                                                        \
    X(RF_I64, int64_t, RF_SIGNED, RF_F64, (int64_t))                                               \
    X(RF_U64, uint64_t, RF_UNSIGNED, RF_F64, (uint64_t))                                           \
    X(RF_I8, int8_t, RF_SIGNED, RF_F64, (int64_t))                                                 \
    X(RF_U8, uint8_t, RF_UNSIGNED, RF_F64, (uint64_t))                                             \
    X(RF_I16, int16_t, RF_SIGNED, RF_F64, (int64_t))                                               \
    X(RF_U16, uint16_t, RF_UNSIGNED, RF_F64, (uint64_t))                                           \
    X(RF_I32, int32_t, RF_SIGNED, RF_F64, (int64_t))                                               \
    X(RF_U32, uint32_t, RF_UNSIGNED, RF_F64, (uint64_t))
#define RF_ELEMENT_TYPES(X) RF_FLOATING_TYPES(X) RF_INTEGER_TYPES(X)

/* Vector loaders name each floating type, and check this, so that none is read as another. */
#define RF_COUNT_ROW(id, Stored, kind, result, load) +1 /* NOLINT(bugprone-macro-parentheses) */
enum { RF_FLOATING_TYPE_COUNT = 0 RF_FLOATING_TYPES(RF_COUNT_ROW) };

/* A column of the table is packed into one word, four bits a type, so that a look-up is a shift on
 * any device. A type from 0 to 15 that has no row gives 0. */
#define RF_PACK_SIZE(id, Stored, kind, result, load) | (uint64_t)sizeof(Stored) << 4 * (id)
#define RF_PACK_KIND(id, Stored, kind, result, load) | (uint64_t)(kind) << 4 * (id)
#define RF_PACK_RESULT(id, Stored, kind, result, load) | (uint64_t)(result) << 4 * (id)
#define RF_TYPE_COLUMN(PACK, type) ((0 RF_ELEMENT_TYPES(PACK)) >> 4 * ((type)&15) & 15)

RF_INLINE int64_t rf_type_size(rf_type type) {
    return (int64_t)RF_TYPE_COLUMN(RF_PACK_SIZE, type);
}

RF_INLINE rf_number_kind rf_type_kind(rf_type type) {
    return (rf_number_kind)RF_TYPE_COLUMN(RF_PACK_KIND, type);
}

/* RF_F32 or RF_F64. The first holds every element of the types that give it. */
RF_INLINE rf_type rf_result_type_of(rf_type type) {
    return (rf_type)RF_TYPE_COLUMN(RF_PACK_RESULT, type);
}

/* For any value that a caller may pass. */
RF_INLINE bool rf_is_known_type(rf_type type) {
    return (unsigned)type <= 15 && rf_type_kind(type) != RF_UNKNOWN;
}

RF_INLINE bool rf_is_integer(rf_type type) {
    return rf_type_kind(type) >= RF_SIGNED;
}

/* Whether it has integers that no double equals. Every other type is read as doubles exactly. */
RF_INLINE bool rf_is_long_integer(rf_type type) {
    return rf_is_integer(type) && rf_type_size(type) == 8;
}

RF_INLINE float rf_widen_bf16(uint16_t bits) {
    return rf_from_bits32((uint32_t)bits << 16);
}

RF_INLINE float rf_widen_f16(uint16_t bits) {
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, rest = (uint32_t)(bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00)
        return rf_from_bits32(sign | 0x7f800000 | rest);
    /* The exponent biases differ by 112; subnormals scale the same way. */
    return rf_from_bits32(sign | rest) * 0x1p112F;
}

/* An integer as 64 bits, in two's complement if its type is signed. Types of one size share a load,
 * which keeps kernels that take any type short. */
RF_INLINE uint64_t rf_load_word(const void *data, rf_type type, int64_t index) {
    const int64_t size = rf_type_size(type);
    if (size == 8)
        return ((const uint64_t *)data)[index];
    const uint32_t bits = size == 1   ? ((const uint8_t *)data)[index]
                          : size == 2 ? ((const uint16_t *)data)[index]
                                      : ((const uint32_t *)data)[index];
    const uint64_t sign_bit = (uint64_t)(rf_type_kind(type) == RF_SIGNED) << ((8 * size - 1) & 31);
    return (bits ^ sign_bit) - sign_bit;
}

RF_INLINE double rf_round_word(uint64_t word, bool is_signed) {
    return is_signed ? (double)(int64_t)word : (double)word;
}

/* The nearest double, which is the element itself unless that is an integer beyond 2^53. Floats and
 * integers are tested apart: one long chain would become a jump table, which is slow in a loop. */
RF_INLINE double rf_load(const void *data, rf_type type, int64_t index) {
#define RF_LOAD(id, Stored, kind, result, load)                                                    \
    if (type == (id))                                                                              \
        return (double)load(((const Stored *)data)[index]);
    RF_FLOATING_TYPES(RF_LOAD)
#undef RF_LOAD
    if (!rf_is_integer(type))
        return rf_nan();
    return rf_round_word(rf_load_word(data, type, index), rf_type_kind(type) == RF_SIGNED);
}

/* The element less what rf_load gives. A word without its last 11 bits has at most 53, and lies
 * within 2^11 of the nearest double, so no step here rounds. */
RF_INLINE double rf_load_remainder(const void *data, rf_type type, int64_t index) {
    if (!rf_is_long_integer(type))
        return 0;
    const bool is_signed = rf_type_kind(type) == RF_SIGNED;
    const uint64_t word = rf_load_word(data, type, index), last = word & 0x7ff;
    return rf_round_word(word - last, is_signed) - rf_round_word(word, is_signed) +
           (double)(int)last;
}

/* Whether the element is an integer that no double equals. The first test settles most. */
RF_INLINE bool rf_is_inexact(const void *data, rf_type type, int64_t index) {
    const uint64_t shift = rf_type_kind(type) == RF_SIGNED ? (uint64_t)1 << 53 : 0;
    return rf_load_word(data, type, index) + shift > ((uint64_t)1 << 53) + shift &&
           rf_load_remainder(data, type, index) != 0;
}

/* Rounds to a result type, RF_F32 or RF_F64. */
RF_INLINE double rf_round_to(rf_type type, double value) {
    return type == RF_F64 ? value : (double)(float)value;
}

/* Stores a result, rounding it to RF_F32 or RF_F64. Any NaN becomes the canonical one. */
RF_INLINE void rf_store(void *data, rf_type type, int64_t index, double value) {
    if (type == RF_F64)
        ((double *)data)[index] = rf_is_nan(value) ? rf_nan() : value;
    else
        ((float *)data)[index] = rf_is_nan(value) ? rf_from_bits32(0x7fc00000) : (float)value;
}

#endif
