#include "warp.h"

#include "core/element.h"

namespace simulator {
namespace {

constexpr unsigned all_lanes = ~0U;
constexpr uint64_t poison_word = 0x0101010101010101U * poison;

template <typename Record> using Lanes = Record *const *;

// Brings `record` to a meeting at which `operation` sees the records of all lanes.
template <typename Record, void (*operation)(Lanes<Record>)>
Record meet_with(unsigned mask, Record record) {
    meet(mask, &record,
         [](void *const *records) { operation(reinterpret_cast<Lanes<Record>>(records)); });
    return record;
}

struct Word {
    uint64_t value;
    int argument;
    uint64_t result;
};

void do_shuffle(Lanes<Word> lanes) {
    for (int l = 0; l < warp_size; l++)
        if (Word *word = lanes[l])
            word->result = lanes[word->argument] ? lanes[word->argument]->value : poison_word;
}

void do_match(Lanes<Word> lanes) {
    for (int l = 0; l < warp_size; l++)
        for (int other = 0; other < warp_size && lanes[l]; other++)
            if (lanes[other] && lanes[other]->value == lanes[l]->value)
                lanes[l]->result |= 1U << other;
}

int64_t combine(Fold how, int64_t a, int64_t b) {
    return how == Fold::add   ? a + b
           : how == Fold::min ? min(a, b)
           : how == Fold::max ? max(a, b)
           : how == Fold::all ? a & b
                              : a | b;
}

void do_fold(Lanes<Word> lanes) {
    int64_t total = 0;
    for (int l = 0, seen = 0; l < warp_size; l++)
        if (const Word *word = lanes[l])
            total = seen++ ? combine(Fold(word->argument), total, int64_t(word->value))
                           : int64_t(word->value);
    for (int l = 0; l < warp_size; l++)
        if (lanes[l])
            lanes[l]->result = uint64_t(total);
}

template <typename Record> void require_all(Lanes<Record> lanes) {
    for (int l = 0; l < warp_size; l++)
        if (!lanes[l])
            fail("lane %d has left before a tensor-core instruction", l);
}

struct Rows {
    uint32_t *words;
    const void *row;
};

void do_load_matrices(Lanes<Rows> lanes) {
    require_all(lanes);
    for (int l = 0; l < warp_size; l++)
        for (int matrix = 0; matrix < 4; matrix++)
            lanes[l]->words[matrix] =
                static_cast<const uint32_t *>(lanes[8 * matrix + l / 4]->row)[l % 4];
}

template <typename Sum, typename Term> struct Fragments {
    Sum *c;
    const Term *a, *b;
    int steps; // of four words along the depth
};

int32_t add_product(int32_t sum, uint32_t a, uint32_t b) {
    return int32_t(uint32_t(sum) + uint32_t(__dp4a(int(a), int(b), 0)));
}

uint32_t add_product(uint32_t sum, uint32_t a, uint32_t b) {
    return __dp4a(a, b, sum);
}

struct Bits {
    uint32_t word;
};

int32_t add_product(int32_t sum, Bits a, Bits b) {
    return sum + __builtin_popcount(a.word & b.word);
}

// Each addition rounds toward zero, as tensor cores may.
float add_product(float sum, uint32_t a, uint32_t b) {
    for (; a | b; a >>= 16, b >>= 16) {
        const double exact = double(sum) + rf_widen_f16(uint16_t(a)) * rf_widen_f16(uint16_t(b));
        sum = rf_from_bits32(rf_bits32(float(exact)) - (fabs(double(float(exact))) > fabs(exact)));
    }
    return sum;
}

double add_product(double sum, double a, double b) {
    return fma(a, b, sum);
}

// Word k of row r of A is in lane 4 (r % 8) + k % 4, and that of column n of B in 4 n + k % 4.
template <typename Sum, typename Term> void do_mma(Lanes<Fragments<Sum, Term>> lanes) {
    require_all(lanes);
    for (int l = 0; l < warp_size; l++)
        for (int i = 0; i < 4; i++) {
            const int g = l / 4, column = 2 * (l % 4) + i % 2;
            Sum sum = lanes[l]->c[i];
            for (int k = 0; k < 4 * lanes[l]->steps; k++)
                sum = add_product(sum, lanes[4 * g + k % 4]->a[k / 4 * 2 + i / 2],
                                  lanes[4 * column + k % 4]->b[k / 4]);
            lanes[l]->c[i] = sum;
        }
}

} // namespace

uint64_t shuffle_bits(unsigned mask, uint64_t value, int source) {
    return meet_with<Word, do_shuffle>(mask, {value, source, 0}).result;
}

unsigned match_bits(unsigned mask, uint64_t value) {
    return unsigned(meet_with<Word, do_match>(mask, {value, 0, 0}).result);
}

int64_t fold(unsigned mask, int64_t value, Fold how) {
    return int64_t(meet_with<Word, do_fold>(mask, {uint64_t(value), int(how), 0}).result);
}

unsigned ballot(unsigned mask, bool vote) {
    return unsigned(fold(mask, int64_t{vote} << lane, Fold::any));
}

void load_matrices(uint32_t *words, const void *row) {
    if (uintptr_t(row) % 16)
        fail("the matrix row at %p is not aligned to 16", row);
    meet_with<Rows, do_load_matrices>(all_lanes, {words, row});
}

void mma_s8(int32_t *c, const uint32_t *a, const uint32_t *b) {
    meet_with<Fragments<int32_t, uint32_t>, do_mma>(all_lanes, {c, a, b, 2});
}

void mma_u8(uint32_t *c, const uint32_t *a, const uint32_t *b) {
    meet_with<Fragments<uint32_t, uint32_t>, do_mma>(all_lanes, {c, a, b, 2});
}

void mma_bits(int32_t *c, const uint32_t *a, const uint32_t *b) {
    const Bits left[] = {{a[0]}, {a[1]}, {a[2]}, {a[3]}}, right[] = {{b[0]}, {b[1]}};
    meet_with<Fragments<int32_t, Bits>, do_mma>(all_lanes, {c, left, right, 2});
}

void mma_f16(float *c, const uint32_t *a, const uint32_t *b) {
    meet_with<Fragments<float, uint32_t>, do_mma>(all_lanes, {c, a, b, 2});
}

void mma_f64(double *c, const double *a, const double *b, int steps) {
    meet_with<Fragments<double, double>, do_mma>(all_lanes, {c, a, b, steps});
}

} // namespace simulator
