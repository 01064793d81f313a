/* What lets a header compile as host C and as CUDA device code. */
#ifndef RF_EXACT_PORTABLE_H
#define RF_EXACT_PORTABLE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "rowfold.h"

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "rowfold's proofs need IEEE arithmetic: build without -ffast-math"
#endif

/* RF_INLINE is for hot code, where constant arguments must fold; RF_COLD for long, rare code. */
#ifdef __CUDACC__
#define RF_INLINE static __device__ __forceinline__
#define RF_COLD static __device__ __noinline__ __attribute__((unused))
#else
#define RF_INLINE static inline __attribute__((always_inline, unused))
#define RF_COLD static __attribute__((noinline, unused))
#endif

RF_INLINE uint64_t rf_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

RF_INLINE double rf_from_bits(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

RF_INLINE uint32_t rf_bits32(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

RF_INLINE float rf_from_bits32(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* The one NaN that results hold. Store it with rf_store: a GPU's conversions change NaN's bits. */
RF_INLINE double rf_nan(void) {
    return rf_from_bits(0x7ff8000000000000U);
}

RF_INLINE double rf_infinity(void) {
    return rf_from_bits(0x7ff0000000000000U);
}

RF_INLINE bool rf_is_nan(double x) {
    return x != x;
}

RF_INLINE bool rf_is_finite(double x) {
    return fabs(x) < rf_infinity();
}

/* 2^exponent, for -1074 <= exponent <= 1023. */
RF_INLINE double rf_power_of_two(int exponent) {
    return rf_from_bits(exponent >= -1022 ? (uint64_t)(exponent + 1023) << 52
                                          : (uint64_t)1 << (exponent + 1074));
}

/* Both need x != 0. */
RF_INLINE int rf_leading_zeros(uint64_t x) {
#ifdef __CUDA_ARCH__
    return __clzll((long long)x);
#else
    return __builtin_clzll(x);
#endif
}

RF_INLINE int rf_trailing_zeros(uint64_t x) {
    return 63 - rf_leading_zeros(x & (0 - x));
}

/* The upper 64 bits of a * b. */
RF_INLINE uint64_t rf_multiply_high(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    return __umul64hi(a, b);
#else
    return (uint64_t)(__extension__((unsigned __int128)a * b) >> 64);
#endif
}

RF_INLINE int64_t rf_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

RF_INLINE int64_t rf_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
RF_INLINE int64_t rf_divide_up(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

#endif
