// CUDA's warp-wide built-ins. Each is a meeting of lanes, at which one of them does the work.
#ifndef SIMULATOR_WARP_H
#define SIMULATOR_WARP_H

#include <string.h>
#include <type_traits>

#include "arithmetic.h"
#include "fibers.h"

namespace simulator {

// The value that lane `source` brings; poison if it does not come.
uint64_t shuffle_bits(unsigned mask, uint64_t value, int source);

// The lanes that bring the same value.
unsigned match_bits(unsigned mask, uint64_t value);

unsigned ballot(unsigned mask, bool vote);

enum class Fold { add, min, max, all, any };
int64_t fold(unsigned mask, int64_t value, Fold how);

// The instructions behind cuda/runtime/kernels/hardware.cuh, which gives their layouts.
void load_matrices(uint32_t *words, const void *row);
void mma_s8(int32_t *c, const uint32_t *a, const uint32_t *b);
void mma_u8(uint32_t *c, const uint32_t *a, const uint32_t *b);
void mma_bits(int32_t *c, const uint32_t *a, const uint32_t *b);
void mma_f16(float *c, const uint32_t *a, const uint32_t *b);
void mma_f64(double *c, const double *a, const double *b, int steps);

template <typename T> uint64_t bits_of(T value) {
    static_assert(sizeof(T) <= sizeof(uint64_t));
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

// `place` counts within the lane's group of `width`. Outside it, the lane keeps its own value.
template <typename T> T shuffle(unsigned mask, T value, int place, int width) {
    const int source = place >= 0 && place < width ? lane - lane % width + place : lane;
    const uint64_t bits = shuffle_bits(mask, bits_of(value), source);
    memcpy(&value, &bits, sizeof value);
    return value;
}

} // namespace simulator

template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return simulator::shuffle(mask, value, source & (width - 1), width);
}

template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return simulator::shuffle(mask, value, simulator::lane % width - int(by), width);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, unsigned by, int width = 32) {
    return simulator::shuffle(mask, value, simulator::lane % width + int(by), width);
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    return simulator::shuffle(mask, value, simulator::lane % width ^ bits, width);
}

template <typename T> unsigned __match_any_sync(unsigned mask, T value) {
    return simulator::match_bits(mask, simulator::bits_of(value));
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return simulator::ballot(mask, vote);
}

inline int __any_sync(unsigned mask, int vote) {
    return simulator::ballot(mask, vote) != 0;
}

inline int __all_sync(unsigned mask, int vote) {
    return simulator::ballot(mask, !vote) == 0;
}

// A vote is an int, so a wider one would lose its high bits.
template <typename T> using if_wide = std::enable_if_t<(sizeof(T) > sizeof(int)), int>;
template <typename T, if_wide<T> = 0> unsigned __ballot_sync(unsigned, T) = delete;
template <typename T, if_wide<T> = 0> int __any_sync(unsigned, T) = delete;
template <typename T, if_wide<T> = 0> int __all_sync(unsigned, T) = delete;

inline void __syncwarp(unsigned mask = ~0U) {
    simulator::meet(mask, nullptr, [](void *const *) {});
}

// Lanes never run in step here.
inline unsigned __activemask() {
    return 1U << simulator::lane;
}

#define REDUCE(name, how)                                                                          \
    template <typename T> T name(unsigned mask, T value) {                                         \
        return T(simulator::fold(mask, value, simulator::Fold::how));                              \
    }
REDUCE(__reduce_add_sync, add)
REDUCE(__reduce_min_sync, min)
REDUCE(__reduce_max_sync, max)
REDUCE(__reduce_and_sync, all)
REDUCE(__reduce_or_sync, any)
#undef REDUCE

#endif
