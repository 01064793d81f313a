/* How a thread of the nested walker adds one batch to its state: floats, and then integers. */
#ifndef RF_CUDA_REDUCE_KERNELS_BATCHES_CUH
#define RF_CUDA_REDUCE_KERNELS_BATCHES_CUH

#include "cuda/reduce/kernels/pieces.cuh"
#include "cuda/reduce/kernels/spaced.cuh"

/* ---- Floats. Words hold elements of T, or of half its size. ---- */

template <int N> RF_INLINE void widen_words(float (&x)[N], const uint32_t *words, rf_type type) {
    const auto widen_as = [&](rf_type known) {
#pragma unroll
        for (int j = 0; j < N; j++)
            x[j] = widen_half(known, (uint16_t)(words[j / 2] >> j % 2 * 16));
    };
    if (type == RF_F16)
        widen_as(RF_F16);
    else
        widen_as(RF_BF16);
}

template <int N> RF_INLINE void widen_words(double (&x)[N], const uint32_t *words, rf_type) {
#pragma unroll
    for (int j = 0; j < N; j++)
        x[j] = rf_from_bits32(words[j]);
}

/* A sum of 16-bit numbers is nearly always exact in f32, which saves converting each to a double.
 * False if it was not. */
template <int N> RF_INLINE bool add_as_floats(Total<float> &total, const float (&x)[N]) {
    float down = x[0], up = x[0];
#pragma unroll
    for (int j = 1; j < N; j++) {
        down = __fadd_rd(down, x[j]);
        up = __fadd_ru(up, x[j]);
    }
    if (down == up)
        total.sum[0].add(up);
    return down == up;
}

/* What a thread keeps between batches. Only an extreme needs the wide form, for its indices. */
template <typename State>
using Running = std::conditional_t<State::EXTREME, typename State::Wide, State>;

/* It uses up the elements. Were its loop unrolled, they would all be kept as doubles for it. */
template <typename State, typename T, int N>
RF_INLINE State fold_carefully(const Rule<T> &rule, T (&x)[N], T (&y)[N], int count) {
    constexpr int AT_ONCE = 4;
    State state = State::empty();
#pragma unroll 1
    for (int done = 0; done < count; done += AT_ONCE)
#pragma unroll
        for (int j = 0; j < AT_ONCE; j++, shift_down(x), shift_down(y))
            if (done + j < count)
                state.add_carefully(rule, x[0], State::PAIRED ? y[0] : T(0), done + j);
    return state;
}

/* Adds the first `count` elements. The others are zeros, or become what adds nothing, so that a
 * loop without tests serves. For f64 moments there is no such number. */
template <typename State, typename T, int N, typename Index>
RF_INLINE void add_padded(Running<State> &total, const Rule<T> &rule, T (&x)[N], T (&y)[N],
                          int count, Index index_of) {
    constexpr bool PADS = !(State::PIVOTS && State::F64);
    if (PADS && (State::EXTREME || State::PIVOTS) && count < N) {
        const T harmless = State::EXTREME ? x[0] : (T)rule.pivot;
#pragma unroll
        for (int j = 1; j < N; j++)
            x[j] = j < count ? x[j] : harmless;
    }
    State part = State::empty();
#pragma unroll
    for (int j = 0; j < N && (PADS || count == N); j++)
        part.add(rule, x[j], y[j], j);
    if (part.may_hold_nan() || (!PADS && count < N))
        part = fold_carefully<State>(rule, x, y, count);
    if constexpr (State::EXTREME)
        total.merge(part.widened(index_of));
    else
        total.merge(part);
}

template <typename State, typename T>
RF_INLINE void add_batch(Running<State> &total, const rf_nested_arguments &args,
                         const Rule<T> &rule, const Spaced &batch) {
    constexpr int N = RF_NESTED_BATCH(sizeof(T));
    const rf_fold_task &task = args.task;
    const bool in_words = !State::PAIRED && batch.form != RF_ONE_BY_ONE;
    T x[N], y[N] = {};
    const auto load = [&](T(&values)[N], const rf_matrix &from, int operand) {
        load_strided<true, State::PAIRED>(values, from, batch.first.offset[operand],
                                          batch.step.offset[operand], batch.count);
    };
    const auto add = [&](int done) {
        if constexpr (std::is_same_v<State, Total<float>>)
            if (task.a.type != RF_F32 && add_as_floats(total, x))
                return;
        add_padded<State>(total, rule, x, y, min(batch.count - done, N),
                          [&](int j) { return batch.index_of(args, done + j); });
    };
    if (in_words && task.a.type != TYPE_OF<T>) {
        Words words;
        if (State::F64)
            batch.load_packs(words, args);
        else
            batch.load_words(words, args);
#pragma unroll 1
        for (int done = 0; done < batch.count; done += N) {
            widen_words(x, words, task.a.type);
            memcpy(words, words + BATCH_WORDS / 2, sizeof words / 2);
            add(done);
        }
        return;
    }
    if (in_words)
        batch.load_packs(x, args);
    else
        load(x, task.a, 0);
    if (State::PAIRED)
        load(y, task.b, 1);
    if (batch.count > 0)
        add(0);
}

/* ---- Integers of up to 32 bits, PER_WORD in each word ----
 *
 * Flipping a sign bit adds its weight b, and leaves a number u that is not negative. Then
 * sum(x) = sum(u) - n b, and sum(x^2) = sum(u^2) - 2 b sum(u) + n b^2. Padding counts as x = 0. */

template <int PER_WORD> RF_INLINE uint32_t in_every_field(uint32_t bits) {
    return bits * (PER_WORD == 4 ? 0x01010101U : PER_WORD == 2 ? 0x00010001U : 1U);
}

template <int PER_WORD> RF_INLINE uint32_t field_of(uint32_t word, int k) {
    return word >> (k * 32 / PER_WORD) & (UINT32_MAX >> (32 - 32 / PER_WORD));
}

template <int PER_WORD, rf_keep KEEP>
RF_INLINE void add_words(Integers<KEEP> &total, const uint32_t (&words)[BATCH_WORDS],
                         uint32_t sign_bit) {
    constexpr int COUNT = BATCH_WORDS * PER_WORD;
    std::conditional_t<PER_WORD == 1, uint64_t, uint32_t> sum = 0;
    std::conditional_t<PER_WORD == 1, rf_uint128,
                       std::conditional_t<PER_WORD == 2, uint64_t, uint32_t>>
        squares = 0;
#pragma unroll
    for (const uint32_t word : words) {
        const uint32_t biased = word ^ in_every_field<PER_WORD>(sign_bit);
        if constexpr (PER_WORD == 4) {
            sum = __dp4a(biased, in_every_field<4>(1), sum);
            squares = __dp4a(biased, biased, squares);
        } else {
#pragma unroll
            for (int k = 0; k < PER_WORD; k++) {
                const uint32_t u = field_of<PER_WORD>(biased, k);
                sum += u;
                squares += (uint64_t)u * u;
            }
        }
    }
    const int64_t signed_sum = (int64_t)sum - (int64_t)COUNT * sign_bit;
    Integers<KEEP> part = {{(uint64_t)signed_sum, (uint64_t)(signed_sum >> 63)}};
    if constexpr (KEEP == RF_KEEP_SQUARES)
        rf_add_to_words(part.words + RF_SUM_WORDS,
                        (rf_uint128)squares + (rf_uint128)((uint64_t)sign_bit * sign_bit) * COUNT -
                            (rf_uint128)(2 * (uint64_t)sum) * sign_bit);
    total.merge(part);
}

/* A word, exclusive-or this, has a rank in each field. So this itself is what ranks lowest. */
RF_INLINE uint32_t lowest_ranked(const rf_fold_task &task) {
    const int size = (int)rf_type_size(task.a.type);
    const uint32_t signs = sign_bit_of(task.a.type) * (size == 1   ? in_every_field<4>(1)
                                                       : size == 2 ? in_every_field<2>(1)
                                                                   : 1);
    return task.maximum ? signs : ~signs;
}

/* An element's rank and its earliness make one key, and the greatest key wins. Narrow elements are
 * padded with the lowest rank. Those that have a word each are counted instead. */
template <int PER_WORD, typename Index>
RF_INLINE void search_words(Integers<RF_KEEP_EXTREME> &total, const rf_fold_task &task,
                            const Words &words, int count, Index index_of) {
    using Key = std::conditional_t<PER_WORD == 1, uint64_t, uint32_t>;
    constexpr unsigned LAST = UINT8_MAX;
    const uint32_t sign_bit = sign_bit_of(task.a.type);
    const uint32_t downward = task.maximum ? 0 : field_of<PER_WORD>(UINT32_MAX, 0);
    Key best = 0;
#pragma unroll
    for (int w = 0; w < BATCH_WORDS; w++) {
        const uint32_t ranks = words[w] ^ in_every_field<PER_WORD>(sign_bit ^ downward);
#pragma unroll
        for (unsigned k = 0; k < PER_WORD; k++) {
            const unsigned earliness = LAST - w * PER_WORD - k;
            const unsigned selector = PER_WORD == 4 ? 0x5504 + k * 0x10 : 0x5104 + k * 0x220;
            const Key key = PER_WORD == 1 ? (Key)ranks << 8 | earliness
                                          : __byte_perm(ranks, earliness, selector);
            best = (PER_WORD > 1 || w < count) && key > best ? key : best;
        }
    }
    const uint32_t biased = (uint32_t)(best >> 8) ^ downward;
    total.add(Integers<RF_KEEP_EXTREME>::rule(task), (uint64_t)biased - sign_bit,
              index_of((int)(LAST - (best & LAST))));
}

template <typename State>
RF_INLINE void add_batch(State &total, const rf_nested_arguments &args, rf_integer_rule rule,
                         const Spaced &batch) {
    const rf_matrix &x = args.task.a;
    const int size = (int)rf_type_size(x.type);
    const bool in_words = batch.form != RF_ONE_BY_ONE;
    const auto index_of = [&](int j) { return batch.index_of(args, j); };
    if (size == 8) {
        constexpr int N = RF_NESTED_BATCH(8);
        uint64_t longs[N];
        auto next = batch.offsets();
        if (in_words)
            batch.load_packs(longs, args);
        else
            load_stored<uint64_t>(longs, x.data, batch.count, next,
                                  [](uint64_t word) { return word; });
        State part = State::empty();
#pragma unroll
        for (int j = 0; j < N; j++)
            if (!State::EXTREME || j < batch.count)
                part.add(rule, longs[j], j);
        if (!State::EXTREME)
            total.merge(part);
        else if (batch.count > 0)
            total.add(rule, part.words[0] ^ rule.to_rank, index_of((int)~part.words[1]));
        return;
    }
    Words words;
    if (in_words)
        batch.load_words(words, args, State::EXTREME ? lowest_ranked(args.task) : 0);
    else
        load_short_integers(words, x, batch.count, batch.offsets());
    if (batch.count == 0)
        return;
    const auto add = [&](auto per_word) {
        constexpr int PER_WORD = decltype(per_word)::value;
        if constexpr (State::EXTREME)
            search_words<PER_WORD>(total, args.task, words, batch.count, index_of);
        else
            add_words<PER_WORD>(total, words, sign_bit_of(x.type));
    };
    if (!in_words || size == 4)
        add(std::integral_constant<int, 1>());
    else if (size == 2)
        add(std::integral_constant<int, 2>());
    else
        add(std::integral_constant<int, 4>());
}

#endif
