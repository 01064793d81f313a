/* The walker for a nest of loops whose segments are short, such as the channels of pixels.
 *
 * One of them is too little for a thread to have in flight. So it reads several, a block's width
 * apart, by a table of their elements' offsets, and finishes them itself. sums.cuh says why the
 * bounds hold. */
#include "cuda/reduce/kernels/digits.cuh"

constexpr int OWN = RF_SHORT_SEGMENTS;

/* For element `from` of each of the thread's segments, then the next of each, and so on. */
RF_INLINE auto offsets_from(const rf_short_arguments &args, const Step (&firsts)[OWN], int operand,
                            int from) {
    return [&, operand, from, k = 0]() mutable {
        const int64_t offset =
            firsts[k % OWN].offset[operand] + args.offsets[operand][from + k / OWN];
        k++;
        return offset;
    };
}

template <typename State, typename T>
RF_INLINE void add_elements(const rf_short_arguments &args, const Step (&firsts)[OWN],
                            const Rule<T> (&rules)[OWN], State (&states)[OWN]) {
    constexpr int N = RF_NESTED_BATCH(sizeof(T)) / (State::PAIRED ? 2 : 1);
    const int length = (int)args.task.segments.length;
#pragma unroll 1
    for (int from = 0; from < length; from += N / OWN) {
        const int count = (length - from) * OWN;
        T x[N], y[N] = {};
        load_batch<true, State::PAIRED>(x, args.task.a, count, offsets_from(args, firsts, 0, from));
        if (State::PAIRED)
            load_batch<true>(y, args.task.b, count, offsets_from(args, firsts, 1, from));
#pragma unroll
        for (int k = 0; k < N; k++)
            if (k / OWN * OWN < count)
                states[k % OWN].add_carefully(rules[k % OWN], x[k], y[k], from + k / OWN);
    }
}

template <typename State>
RF_INLINE void add_elements(const rf_short_arguments &args, const Step (&firsts)[OWN],
                            const rf_integer_rule (&rules)[OWN], State (&states)[OWN]) {
    constexpr int N = RF_NESTED_BATCH(sizeof(uint32_t));
    const rf_matrix &x = args.task.a;
    const int length = (int)args.task.segments.length;
    const uint32_t sign_bit = sign_bit_of(x.type);
#pragma unroll 1
    for (int from = 0; from < length; from += N / OWN) {
        const int count = (length - from) * OWN;
        auto next = offsets_from(args, firsts, 0, from);
        const auto add = [&](auto word_at) {
#pragma unroll
            for (int k = 0; k < N; k++)
                if (k / OWN * OWN < count)
                    states[k % OWN].add(rules[0], word_at(k), from + k / OWN);
        };
        if (rf_is_long_integer(x.type)) {
            uint64_t words[N];
            load_stored<uint64_t>(words, x.data, count, next, [](uint64_t word) { return word; });
            add([&](int k) { return words[k]; });
        } else {
            uint32_t words[N];
            load_short_integers(words, x, count, next);
            add([&](int k) { return (uint64_t)(words[k] ^ sign_bit) - sign_bit; });
        }
    }
}

/* Finishing takes longer than all the rest, so this first tries a short cut for all of a thread's
 * segments at once. Those beyond the last repeat it, and store the same result. */
template <typename State>
RF_INLINE bool store_estimates(const rf_fold_task &task, const Step (&firsts)[OWN],
                               const State (&states)[OWN]) {
    const int length = (int)task.segments.length;
    if (!State::keeps_type(task))
        return false;
    const Scale scale = State::scale_for(task, length);
    rf_rounded results[OWN];
    bool settled = true;
#pragma unroll
    for (int s = 0; s < OWN; s++) {
        results[s] = states[s].estimate(length, scale);
        settled &= results[s].settled && states[s].nans == 0;
    }
#pragma unroll
    for (int s = 0; settled && s < OWN; s++)
        ((float *)task.values)[firsts[s].place] = (float)results[s].value;
    return settled;
}

template <typename State> RF_INLINE void walk_short(const rf_short_arguments &args) {
    const rf_fold_task &task = args.task;
    const int64_t count = task.segments.count;
    const int length = (int)task.segments.length;
    int64_t number = (int64_t)blockIdx.x * OWN * RF_STRIDED_THREADS + threadIdx.x;
    Step firsts[OWN];
    State states[OWN];
    decltype(rule_at(task, 0, states)) rules[OWN];
#pragma unroll
    for (int s = 0; s < OWN; s++) {
        firsts[s] = segment_at(args, rf_min(number + s * RF_STRIDED_THREADS, count - 1));
        rules[s] = rule_at(task, firsts[s].offset[0], states);
        states[s] = State::empty();
    }
    add_elements(args, firsts, rules, states);
    if constexpr (State::ESTIMATES)
        if (store_estimates(task, firsts, states))
            return;
#pragma unroll 1
    for (int s = 0; s < OWN && number < count; s++, number += RF_STRIDED_THREADS) {
        states[0].finish(task, firsts[0].place, length, length);
        shift_down(states);
        shift_down(firsts);
    }
}

template <typename State> constexpr int BLOCKS = State::SUMS > 1 ? 2 : 3;

RF_NESTED_STATES(RF_WALKER_KERNELS, short, RF_STRIDED_THREADS, BLOCKS, rf_short_arguments)
RF_INTEGER_KERNELS(short, RF_STRIDED_THREADS, 2, rf_short_arguments)
