/* A batch of the nested walker: where its elements lie, and reading them as 32-bit words. */
#ifndef RF_CUDA_REDUCE_KERNELS_SPACED_CUH
#define RF_CUDA_REDUCE_KERNELS_SPACED_CUH

#include "cuda/reduce/kernels/digits.cuh"

constexpr int BATCH_WORDS = RF_NESTED_PACKS * PACK<uint32_t>;

using Words = uint32_t[BATCH_WORDS];

/* Two neighbouring lanes each hold half of the rows of some columns. Afterwards each holds all the
 * rows of every other column. The selectors pick the even and the odd elements of two words. */
RF_INLINE void exchange_columns(Words &words, int lane_bit, unsigned evens, unsigned odds) {
    constexpr int HALF = BATCH_WORDS / 2;
    const bool upper = threadIdx.x & lane_bit;
    Words own;
#pragma unroll
    for (int w = 0; w < HALF; w++) {
        const uint32_t kept = __byte_perm(words[2 * w], words[2 * w + 1], upper ? odds : evens);
        const uint32_t given = __byte_perm(words[2 * w], words[2 * w + 1], upper ? evens : odds);
        const uint32_t taken = rf_shuffle_xor(given, lane_bit);
        own[w] = upper ? taken : kept;
        own[HALF + w] = upper ? kept : taken;
    }
    memcpy(words, own, sizeof own);
}

/* `count` elements, a `step` apart. In packs, only each pack is a step from the one before. */
struct Spaced {
    Step first, step;
    int count;
    rf_batch_form form;

    /* It rises with j. */
    RF_METHOD int64_t index_of(const rf_nested_arguments &args, int j) const {
        const int bits = form == RF_IN_PACKS ? args.pack_bits : 0;
        return first.place + (j >> bits) * step.place + (j & ((1 << bits) - 1)) * args.cut.place;
    }

    RF_METHOD auto offsets() const {
        return [offset = first.offset[0], by = step.offset[0]]() mutable {
            return (offset += by) - by;
        };
    }

    template <typename Word, int N>
    RF_METHOD void load_packs(Word (&words)[N], const rf_nested_arguments &args,
                              uint32_t padding = 0) const {
        static_assert(sizeof words == sizeof(Words));
        const int size = RF_PACK_BYTES >> args.pack_bits;
        const char *address = (const char *)args.task.a.data + first.offset[0] * size;
#pragma unroll
        for (int j = 0; j < RF_NESTED_PACKS; j++, address += step.offset[0] * size) {
            Pack<uint32_t> pack = {{padding, padding, padding, padding}};
            if (j << args.pack_bits < count)
                pack = *(const Pack<uint32_t> *)address;
            memcpy(words + j * PACK<Word>, &pack, sizeof pack);
        }
    }

    /* For any form but RF_ONE_BY_ONE. For RF_TRANSPOSED, the whole warp calls it. */
    RF_METHOD void load_words(Words &words, const rf_nested_arguments &args,
                              uint32_t padding = 0) const {
        if (form == RF_IN_PACKS)
            return load_packs(words, args, padding);
        const int size = RF_PACK_BYTES >> args.pack_bits;
        const char *address = (const char *)args.task.a.data + first.offset[0] * size;
        const int64_t pitch = step.offset[0] * size;
        /* The lanes whose segments share each word divide its rows among them. */
        const int rank = (int)threadIdx.x & (size == 2 ? 1 : 3), own = count - rank * BATCH_WORDS;
        address += rank * (BATCH_WORDS * pitch - size);
#pragma unroll
        for (int w = 0; w < BATCH_WORDS; w++, address += pitch)
            words[w] = w < own ? *(const uint32_t *)address : padding;
#pragma unroll 1
        for (int bit = 1; bit * size < 4; bit *= 2)
            exchange_columns(words, bit, size == 2 ? 0x5410 : 0x6420, size == 2 ? 0x7632 : 0x7531);
    }
};

/* Batch `number` of a segment. Where packs need not fill the loop that is cut, two more batches
 * hold the elements before and after them. */
RF_INLINE Spaced batch_at(const rf_nested_arguments &args, const Step &segment, int64_t number) {
    const Step step = {{args.step.stride[0], args.step.stride[1]}, args.step.place};
    int64_t start = 0;
    Step first =
        step_at(args.digits + args.kept, args.reduced, args.narrow, number, args.cut_digit, start);
    first = {{first.offset[0] + segment.offset[0], first.offset[1] + segment.offset[1]},
             first.place};
    const int bits = args.form == RF_IN_PACKS ? args.pack_bits : 0, full = (int)args.step.length;
    if (!args.skewed)
        return {first, step, (full - (start >= args.full_batches)) << bits, args.form};
    const int pack = 1 << bits, head = -(args.skew + (int)first.offset[0]) & (pack - 1);
    const int tail = ((int)args.cut.length - head) & (pack - 1);
    const bool fewer = head + tail >= pack; /* packs than an aligned run has */
    if (start < args.spacing)
        return {first.plus(args.cut, head), step,
                (full - (start >= args.full_batches - fewer)) << bits, RF_IN_PACKS};
    const bool before = start == args.spacing;
    return {first.plus(args.cut, (before ? 0 : args.cut.length - tail) - (start << bits)),
            {{1, 0}, args.cut.place},
            before ? head : tail,
            RF_ONE_BY_ONE};
}

#endif
