// CUDA's arithmetic built-ins: directed rounding, conversions and bit operations.
#ifndef SIMULATOR_ARITHMETIC_H
#define SIMULATOR_ARITHMETIC_H

#include <limits>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <type_traits>

namespace simulator {

// MXCSR with exceptions masked, in each rounding mode.
enum Mode : unsigned { rn = 0x1f80, rd = 0x3f80, ru = 0x5f80, rz = 0x7f80 };

// Every value passes through the statements that switch the mode, so that the compiler cannot move
// the operation out from between them.
template <typename Operation, typename... T>
__attribute__((noinline)) auto in_mode(unsigned mode, Operation operation, T... operands) {
    const auto pin = [](auto &value) { asm volatile("" : "+m"(value)); };
    const unsigned nearest = rn;
    asm volatile("ldmxcsr %0" ::"m"(mode));
    (pin(operands), ...);
    auto result = operation(operands...);
    pin(result);
    asm volatile("ldmxcsr %0" ::"m"(nearest));
    return result;
}

template <typename To, typename From> To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// Saturates. NaN gives 0 from a float to 32 bits, and otherwise just the top bit.
template <typename Integer, typename Real> Integer to_integer(Mode mode, Real x) {
    using limits = std::numeric_limits<Integer>;
    if (x != x)
        return sizeof(Real) + sizeof(Integer) == 8 ? 0 : Integer(1ULL << (8 * sizeof(Integer) - 1));
    const double whole = mode == rn   ? rint(x)
                         : mode == rd ? floor(x)
                         : mode == ru ? ceil(x)
                                      : trunc(x);
    return whole <= double(limits::min())   ? limits::min()
           : whole >= double(limits::max()) ? limits::max()
                                            : Integer(whole);
}

} // namespace simulator

#define UNPACK(...) __VA_ARGS__
#define IN_MODE(mode, name, parameters, arguments, value)                                          \
    inline auto name##_##mode parameters {                                                         \
        const auto operation = [] parameters { return value; };                                    \
        return simulator::mode == simulator::rn                                                    \
                   ? operation arguments                                                           \
                   : simulator::in_mode(simulator::mode, operation, UNPACK arguments);             \
    }
#define TO_INTEGER(mode, name, Integer, Real)                                                      \
    inline Integer name##_##mode(Real x) {                                                         \
        return simulator::to_integer<Integer>(simulator::mode, x);                                 \
    }
#define EACH_MODE(X, ...)                                                                          \
    X(rn, __VA_ARGS__) X(rd, __VA_ARGS__) X(ru, __VA_ARGS__) X(rz, __VA_ARGS__)
#define EACH_OPERATION(prefix, fused, T)                                                           \
    EACH_MODE(IN_MODE, prefix##add, (T a, T b), (a, b), a + b)                                     \
    EACH_MODE(IN_MODE, prefix##sub, (T a, T b), (a, b), a - b)                                     \
    EACH_MODE(IN_MODE, prefix##mul, (T a, T b), (a, b), a *b)                                      \
    EACH_MODE(IN_MODE, prefix##div, (T a, T b), (a, b), a / b)                                     \
    EACH_MODE(IN_MODE, prefix##rcp, (T a), (a), 1 / a)                                             \
    EACH_MODE(IN_MODE, prefix##sqrt, (T a), (a), sqrt(a))                                          \
    EACH_MODE(IN_MODE, fused, (T a, T b, T c), (a, b, c), fma(a, b, c))
#define EACH_CONVERSION(name, Integer)                                                             \
    EACH_MODE(IN_MODE, __##name##2float, (Integer a), (a), float(a))                               \
    EACH_MODE(IN_MODE, __##name##2double, (Integer a), (a), double(a))                             \
    EACH_MODE(TO_INTEGER, __float2##name, Integer, float)                                          \
    EACH_MODE(TO_INTEGER, __double2##name, Integer, double)

// clang-format off
EACH_OPERATION(__d, __fma, double)
EACH_OPERATION(__f, __fmaf, float)
EACH_MODE(IN_MODE, __double2float, (double a), (a), float(a))
EACH_CONVERSION(int, int)
EACH_CONVERSION(uint, unsigned)
EACH_CONVERSION(ll, long long)
EACH_CONVERSION(ull, unsigned long long)

inline long long __double_as_longlong(double x) { return simulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return simulator::same_bits<double>(x); }
inline int __float_as_int(float x) { return simulator::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return simulator::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return simulator::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return simulator::same_bits<float>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(unsigned(x)) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(uint64_t(x)) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned(uint64_t{a} * b >> 32); }
inline uint64_t __umul64hi(uint64_t a, uint64_t b) { return uint64_t(__uint128_t{a} * b >> 64); }

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
// clang-format on

inline double __hiloint2double(int high, int low) {
    return simulator::same_bits<double>(uint64_t{unsigned(high)} << 32 | unsigned(low));
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return unsigned((uint64_t{high} << 32 | low) << by % 32 >> 32);
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return unsigned((uint64_t{high} << 32 | low) >> by % 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= unsigned((uint64_t{high} << 32 | low) >> (choice >> 4 * i & 7) * 8 & 255)
                  << 8 * i;
    return result;
}

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += int8_t(a >> shift) * int8_t(b >> shift);
    return sum;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8)
        sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}

inline unsigned __dp2a_lo(unsigned halves, unsigned bytes, unsigned sum) {
    return sum + (halves & 0xffff) * (bytes & 255) + (halves >> 16) * (bytes >> 8 & 255);
}

inline unsigned __dp2a_hi(unsigned halves, unsigned bytes, unsigned sum) {
    return __dp2a_lo(halves, bytes >> 16, sum);
}

// As with fmin and fmax, a NaN loses.
template <typename A, typename B, typename T = std::common_type_t<A, B>> T min(A a, B b) {
    return T(b) < T(a) || a != a ? T(b) : T(a);
}

template <typename A, typename B, typename T = std::common_type_t<A, B>> T max(A a, B b) {
    return T(b) > T(a) || a != a ? T(b) : T(a);
}

#undef UNPACK
#undef IN_MODE
#undef TO_INTEGER
#undef EACH_MODE
#undef EACH_OPERATION
#undef EACH_CONVERSION

#endif
