/* Finding a step of a nest of loops from its number. */
#ifndef RF_CUDA_REDUCE_KERNELS_DIGITS_CUH
#define RF_CUDA_REDUCE_KERNELS_DIGITS_CUH

#include "cuda/reduce/kernels/integer_states.cuh"
#include "cuda/reduce/kernels/load.cuh"
#include "cuda/reduce/kernels/weighted.cuh"

/* Where an element and its weight lie, and its `place` as rf_loop counts it. */
struct Step {
    int64_t offset[2], place;

    RF_METHOD Step plus(const rf_loop &loop, int64_t steps) const {
        return {{offset[0] + steps * loop.stride[0], offset[1] + steps * loop.stride[1]},
                place + steps * loop.place};
    }
};

/* Multiplying by a digit's inverse gives the quotient, or one less. */
template <typename Int>
RF_INLINE Step step_as(const rf_digit *digits, int count, Int number, int wanted, int64_t &value) {
    Int offset[2] = {}, place = 0, found = 0;
    const auto take = [&](int d, Int digit) {
        offset[0] += digit * (Int)digits[d].loop.stride[0];
        offset[1] += digit * (Int)digits[d].loop.stride[1];
        place += digit * (Int)digits[d].loop.place;
        found = d == wanted ? digit : found;
    };
#pragma unroll 1
    for (int d = 0; d < count - 1; d++) {
        const Int radix = (Int)digits[d].loop.length;
        const uint64_t inverse = digits[d].inverse;
        const Int quotient =
            (Int)(sizeof(Int) == sizeof inverse ? rf_multiply_high((uint64_t)number, inverse)
                                                : (uint32_t)number * (inverse >> 32) >> 32);
        const Int rest = number - quotient * radix;
        number = quotient + (rest >= radix);
        take(d, rest >= radix ? rest - radix : rest);
    }
    if (count > 0)
        take(count - 1, number);
    value = found;
    return {{offset[0], offset[1]}, place};
}

/* The step that a number of `count` digits names. It sets `value` to digit `wanted`. */
RF_INLINE Step step_at(const rf_digit *digits, int count, bool narrow, int64_t number, int wanted,
                       int64_t &value) {
    return narrow ? step_as(digits, count, (int32_t)number, wanted, value)
                  : step_as(digits, count, number, wanted, value);
}

/* The first element of a segment, which is numbered in the order of memory. */
template <typename Arguments> RF_INLINE Step segment_at(const Arguments &args, int64_t number) {
    int64_t unused;
    return step_at(args.digits, args.kept, args.narrow, number, -1, unused);
}

template <typename State>
RF_INLINE auto rule_at(const rf_fold_task &task, int64_t offset, const State *) {
    using T = typename State::Element;
    return rule_for(task, State::PIVOTS ? (T)rf_load(task.a.data, task.a.type, offset) : T(0));
}

template <rf_keep KEEP>
RF_INLINE rf_integer_rule rule_at(const rf_fold_task &task, int64_t, const Integers<KEEP> *) {
    return Integers<KEEP>::rule(task);
}

/* Reads `count` integers of up to 32 bits, at the offsets that `next` gives, without their signs
 * extended. It pads with zeros. */
template <int N, typename Offsets>
RF_INLINE void load_short_integers(uint32_t (&words)[N], const rf_matrix &x, int count,
                                   Offsets &&next) {
    const auto same = [](auto word) { return word; };
    if (rf_type_size(x.type) == 1)
        load_stored<uint8_t>(words, x.data, count, next, same);
    else if (rf_type_size(x.type) == 2)
        load_stored<uint16_t>(words, x.data, count, next, same);
    else
        load_stored<uint32_t>(words, x.data, count, next, same);
}

/* The sign bit of such an integer, or 0. */
RF_INLINE uint32_t sign_bit_of(rf_type type) {
    return (uint32_t)(rf_type_kind(type) == RF_SIGNED) << ((8 * rf_type_size(type) - 1) & 31);
}

#endif
