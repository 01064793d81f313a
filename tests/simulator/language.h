// Included ahead of every .cu file: CUDA's keywords, vector types and built-in functions, for g++.
#ifndef SIMULATOR_LANGUAGE_H
#define SIMULATOR_LANGUAGE_H

#include <limits>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <type_traits>

#include "arithmetic.h"
#include "fibers.h"
#include "warp.h"

#define __CUDACC__ 1
#define __CUDA_ARCH__ 900
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? (void)0 : simulator::fail("not " #condition))

// A block's fibers share one thread of the host, and so one copy of such a variable.
#define __shared__ thread_local

static const simulator::Dim3 &threadIdx = simulator::thread_index,
                             &blockIdx = simulator::block_index, &blockDim = simulator::block_size,
                             &gridDim = simulator::grid_size;

#define VECTOR_TYPES(name, T)                                                                      \
    struct alignas(2 * sizeof(T)) name##2 {                                                        \
        T x, y;                                                                                    \
    };                                                                                             \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {                                   \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    inline name##2 make_##name##2(T x, T y) {                                                      \
        return {x, y};                                                                             \
    }                                                                                              \
    inline name##4 make_##name##4(T x, T y, T z, T w) {                                            \
        return {x, y, z, w};                                                                       \
    }
VECTOR_TYPES(char, signed char)
VECTOR_TYPES(uchar, unsigned char)
VECTOR_TYPES(short, short)
VECTOR_TYPES(ushort, unsigned short)
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(longlong, long long)
VECTOR_TYPES(ulonglong, unsigned long long)
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)

// ---- Barriers ----

inline void __syncthreads() {
    simulator::barrier(false);
}

inline int __syncthreads_count(int vote) {
    return simulator::barrier(vote).yes;
}

inline int __syncthreads_or(int vote) {
    return simulator::barrier(vote).yes > 0;
}

inline int __syncthreads_and(int vote) {
    return simulator::barrier(!vote).yes == 0;
}

inline void __threadfence() {}
inline void __threadfence_block() {}

[[noreturn]] inline void __trap() {
    simulator::fail("trap");
}

// ---- Memory. No fiber is interrupted, so an atomic is a plain update. ----

#define LOAD(name)                                                                                 \
    template <typename T> T name(const T *from) {                                                  \
        return *from;                                                                              \
    }
LOAD(__ldg)
LOAD(__ldca)
LOAD(__ldcg)
LOAD(__ldcs)
LOAD(__ldcv)

#define STORE(name)                                                                                \
    template <typename T> void name(T *to, std::common_type_t<T> value) {                          \
        *to = value;                                                                               \
    }
STORE(__stcg)
STORE(__stcs)
STORE(__stwt)

#define ATOMIC(name, update)                                                                       \
    template <typename T> T name(T *place, std::common_type_t<T> value) {                          \
        const T old = *place;                                                                      \
        *place = update;                                                                           \
        return old;                                                                                \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicExch, value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicAnd, old &value)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicInc, old >= value ? 0 : old + 1)

template <typename T>
T atomicCAS(T *place, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return atomicExch(place, *place == expected ? value : *place);
}

#undef VECTOR_TYPES
#undef LOAD
#undef STORE
#undef ATOMIC

#endif
