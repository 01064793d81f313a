/* Dot products of bytes, four to each 32-bit lane. For each instruction set:
 *
 *   rf_add_quads(sums, b, a)   adds the products of b's bytes with a's, which are signed; wraps
 *   RF_B_OFFSET                what is added to b's bytes, if the instruction wants them unsigned
 *   RF_A_LEVELS                the largest |a| for which nothing saturates
 *   RF_QUAD_CYCLES             roughly what it costs */
#ifndef RF_CPU_SEARCH_BYTES_H
#define RF_CPU_SEARCH_BYTES_H

#include "cpu/simd/simd.h"

typedef int32_t rf_quads __attribute__((vector_size(RF_VECTOR_BYTES)));

#if defined(RF_ISA_AVX512)

enum { RF_B_OFFSET = 128, RF_A_LEVELS = 127, RF_QUAD_CYCLES = 1 };

/* Needs VNNI, which the caller checks. As an intrinsic, it would have to be enabled for the whole
 * file, and gcc copies every sum to another register before adding to it. */
RF_INLINE rf_quads rf_add_quads(rf_quads sums, rf_quads b, rf_quads a) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(b), "v"(a));
    return sums;
}

#elif defined(RF_ISA_AVX2)

/* Two products are added in 16 bits, with saturation: 2 * 255 * 64 fits. */
enum { RF_B_OFFSET = 128, RF_A_LEVELS = 64, RF_QUAD_CYCLES = 1 };

RF_INLINE rf_quads rf_add_quads(rf_quads sums, rf_quads b, rf_quads a) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)b, (__m256i)a);
    return (rf_quads)_mm256_add_epi32((__m256i)sums,
                                      _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

#elif defined(RF_ISA_NEON)

/* Two products are added in 16 bits: 2 * 127 * 127 fits. */
enum { RF_B_OFFSET = 0, RF_A_LEVELS = 127, RF_QUAD_CYCLES = 1 };

RF_INLINE rf_quads rf_add_quads(rf_quads sums, rf_quads b, rf_quads a) {
    const int8x16_t x = (int8x16_t)a, y = (int8x16_t)b;
    const int16x8_t lower = vmull_s8(vget_low_s8(x), vget_low_s8(y)), upper = vmull_high_s8(x, y);
    return (rf_quads)vpadalq_s16((int32x4_t)sums, vpaddq_s16(lower, upper));
}

#else

enum { RF_B_OFFSET = 0, RF_A_LEVELS = 127, RF_QUAD_CYCLES = 3 };

/* Shifts take the bytes apart, and then the 16-bit sums of two products. */
RF_INLINE rf_quads rf_add_quads(rf_quads sums, rf_quads b, rf_quads a) {
    typedef int16_t words __attribute__((vector_size(RF_VECTOR_BYTES)));
    typedef uint16_t unsigned_words __attribute__((vector_size(RF_VECTOR_BYTES)));
    typedef uint32_t unsigned_quads __attribute__((vector_size(RF_VECTOR_BYTES)));
    const words a_low = (words)((unsigned_words)a << 8) >> 8, a_high = (words)a >> 8;
    const words b_low = (words)((unsigned_words)b << 8) >> 8, b_high = (words)b >> 8;
    const rf_quads pairs = (rf_quads)(a_low * b_low + a_high * b_high);
    return sums + ((rf_quads)((unsigned_quads)pairs << 16) >> 16) + (pairs >> 16);
}

#endif

/* ---- Counting bits ---- */

typedef uint8_t rf_bytes __attribute__((vector_size(RF_VECTOR_BYTES)));
typedef uint16_t rf_byte_pairs __attribute__((vector_size(RF_VECTOR_BYTES)));

RF_INLINE rf_quads rf_add_bytes(rf_quads a, rf_quads b) {
    return (rf_quads)((rf_bytes)a + (rf_bytes)b);
}

/* Replaces each byte by the number of its bits that are set. */
RF_INLINE rf_quads rf_count_in_bytes(rf_quads x) {
#if defined(RF_ISA_NEON)
    return (rf_quads)vcntq_u8((uint8x16_t)x);
#elif defined(RF_X86)
    /* A table for each half of a byte, repeated in every 16 bytes of the vector. */
    typedef long long integers __attribute__((vector_size(RF_VECTOR_BYTES)));
    const integers table =
        (integers)(0x0302020102010100 + (rf_lane_numbers() & 1) * 0x0101010101010101);
    const rf_byte_pairs low = (rf_byte_pairs)x & 0x0f0f, high = (rf_byte_pairs)x >> 4 & 0x0f0f;
    return rf_add_bytes((rf_quads)RF_X86(shuffle_epi8)(table, (integers)low),
                        (rf_quads)RF_X86(shuffle_epi8)(table, (integers)high));
#else
    const rf_byte_pairs twos = (rf_byte_pairs)x - ((rf_byte_pairs)x >> 1 & 0x5555);
    const rf_byte_pairs fours = (twos & 0x3333) + (twos >> 2 & 0x3333);
    return (rf_quads)((fours + (fours >> 4)) & 0x0f0f);
#endif
}

/* The sum of each lane's four bytes, which have no sign. */
RF_INLINE rf_quads rf_add_up_bytes(rf_quads x) {
#ifdef RF_X86
    return (rf_quads)RF_X86(madd_epi16)(
        RF_X86(maddubs_epi16)((__typeof__(RF_X86(set1_epi8)(1)))x, RF_X86(set1_epi8)(1)),
        RF_X86(set1_epi16)(1));
#else
    const rf_quads pairs = (rf_quads)(((rf_byte_pairs)x & 0xff) + ((rf_byte_pairs)x >> 8));
    return (pairs & 0xffff) + (pairs >> 16);
#endif
}

#endif
