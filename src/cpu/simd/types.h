/* The vector types, for the RF_LANES that an instruction set's header has defined. */
#ifndef RF_CPU_SIMD_TYPES_H
#define RF_CPU_SIMD_TYPES_H

#include "core/element.h"

enum { RF_FLOAT_LANES = 2 * RF_LANES, RF_VECTOR_BYTES = 8 * RF_LANES };

#if RF_LANES == 8
#define RF_LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define RF_FLOAT_LANE_NUMBERS RF_LANE_NUMBERS, 8, 9, 10, 11, 12, 13, 14, 15
#elif RF_LANES == 4
#define RF_LANE_NUMBERS 0, 1, 2, 3
#define RF_FLOAT_LANE_NUMBERS RF_LANE_NUMBERS, 4, 5, 6, 7
#else
#define RF_LANE_NUMBERS 0, 1
#define RF_FLOAT_LANE_NUMBERS RF_LANE_NUMBERS, 2, 3
#endif

/* Whole registers. A comparison gives a mask: all ones in the lanes where it holds. */
typedef double rf_lane __attribute__((vector_size(RF_VECTOR_BYTES)));
typedef int64_t rf_lane_mask __attribute__((vector_size(RF_VECTOR_BYTES)));
typedef float rf_floats __attribute__((vector_size(RF_VECTOR_BYTES)));
typedef int32_t rf_float_mask __attribute__((vector_size(RF_VECTOR_BYTES)));

/* RF_LANES narrower elements. */
typedef float rf_lane_floats __attribute__((vector_size(4 * RF_LANES)));
typedef uint16_t rf_lane_words __attribute__((vector_size(2 * RF_LANES)));

/* rf_load_bytes without a masked load. `count` is even. Whole
 * words are put together in registers: a vector load cannot take its bytes from recent stores. */
RF_INLINE rf_lane rf_copy_bytes(const void *first, int64_t count) {
    rf_lane_mask words = {0};
#pragma GCC unroll 8
    for (int64_t k = 0; k < RF_LANES; k++) {
        const int64_t left = count - 8 * k;
        int64_t word = 0;
        if (left >= 8)
            memcpy(&word, (const char *)first + 8 * k, 8);
        else if (left == 4)
            memcpy(&word, (const char *)first + 8 * k, 4);
        else if (left == 6)
            memcpy(&word, (const char *)first + 8 * k, 6);
        else if (left == 2)
            memcpy(&word, (const char *)first + 8 * k, 2);
        words[k] = word;
    }
    return (rf_lane)words;
}

#endif
