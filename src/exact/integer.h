/* Reductions of integers, in integer arithmetic. Nothing rounds before the last step, so partial
 * states merge in any order.
 *
 * There are fewer than 2^62 elements, each below 2^64 in size. So a sum fits 128 bits with its
 * sign, a sum of squares 190 bits, and n sum(x^2) - sum(x)^2 252 bits. */
#ifndef RF_EXACT_INTEGER_H
#define RF_EXACT_INTEGER_H

#include "core/element.h"
#include "exact/result.h"

__extension__ typedef unsigned __int128 rf_uint128;

enum { RF_SUM_WORDS = 2, RF_SQUARES_WORDS = 3, RF_NUMERATOR_WORDS = 4 };

/* What a reduction keeps of its elements. */
typedef enum rf_keep { RF_KEEP_SUM, RF_KEEP_SQUARES, RF_KEEP_EXTREME } rf_keep;

/* What is known of one segment. It starts as zero bytes. Words run from the lowest up. */
typedef union rf_integer_state {
    struct {
        uint64_t sum[RF_SUM_WORDS]; /* in two's complement */
        uint64_t squares[RF_SQUARES_WORDS];
    } sums;
    /* The higher rank wins, and then the higher earliness: ~index, or 0 if there is none yet. */
    struct {
        uint64_t rank, earliness;
        uint64_t zero_earliness; /* for a walker that looks for the first implied zero itself */
    } best;
} rf_integer_state;

/* How to read the 64-bit words of one type, for one reduction. */
typedef struct rf_integer_rule {
    rf_keep keep;
    uint64_t sign_bit; /* 0 for an unsigned type */
    uint64_t to_rank;  /* a word, exclusive-or this, rises as its element gets better */
} rf_integer_rule;

RF_INLINE rf_integer_rule rf_integer_rule_for(rf_type type, rf_formula formula, bool extreme,
                                              bool maximum) {
    const uint64_t sign_bit = rf_type_kind(type) == RF_SIGNED ? (uint64_t)1 << 63 : 0;
    const rf_integer_rule rule = {extreme                     ? RF_KEEP_EXTREME
                                  : formula >= RF_FORMULA_VAR ? RF_KEEP_SQUARES
                                                              : RF_KEEP_SUM,
                                  sign_bit, maximum ? sign_bit : ~sign_bit};
    return rule;
}

/* ---- Gathering ---- */

RF_INLINE rf_uint128 rf_join_words(const uint64_t *words) {
    return (rf_uint128)words[1] << 64 | words[0];
}

/* Adds to two words, and gives the carry out of them. */
RF_INLINE uint64_t rf_add_to_words(uint64_t *words, rf_uint128 amount) {
    const rf_uint128 sum = rf_join_words(words) + amount;
    words[0] = (uint64_t)sum;
    words[1] = (uint64_t)(sum >> 64);
    return sum < amount;
}

RF_INLINE void rf_offer_rank(rf_integer_state *state, uint64_t rank, uint64_t earliness) {
    if (rank > state->best.rank ||
        (rank == state->best.rank && earliness > state->best.earliness)) {
        state->best.rank = rank;
        state->best.earliness = earliness;
    }
}

/* Adds element `index` of a segment, as rf_load_word gives it. */
RF_INLINE void rf_integer_add(rf_integer_state *state, rf_integer_rule rule, uint64_t word,
                              int64_t index) {
    if (rule.keep == RF_KEEP_EXTREME) {
        rf_offer_rank(state, word ^ rule.to_rank, ~(uint64_t)index);
        return;
    }
    const uint64_t upper = 0 - ((word & rule.sign_bit) >> 63), size = (word ^ upper) - upper;
    rf_add_to_words(state->sums.sum, (rf_uint128)upper << 64 | word);
    if (rule.keep == RF_KEEP_SQUARES)
        state->sums.squares[2] += rf_add_to_words(state->sums.squares, (rf_uint128)size * size);
}

RF_INLINE void rf_integer_merge(rf_integer_state *into, const rf_integer_state *from,
                                rf_keep keep) {
    if (keep == RF_KEEP_EXTREME) {
        rf_offer_rank(into, from->best.rank, from->best.earliness);
        return;
    }
    rf_add_to_words(into->sums.sum, rf_join_words(from->sums.sum));
    if (keep == RF_KEEP_SQUARES)
        into->sums.squares[2] +=
            from->sums.squares[2] +
            rf_add_to_words(into->sums.squares, rf_join_words(from->sums.squares));
}

/* ---- Results ---- */

/* The chosen element, rounded. That keeps its sign, so it still compares rightly with a zero. */
RF_INLINE rf_extreme rf_integer_extreme(const rf_integer_state *state, rf_integer_rule rule) {
    const uint64_t word = state->best.rank ^ rule.to_rank;
    const rf_extreme chosen = {rf_round_word(word, rule.sign_bit != 0),
                               (int64_t)~state->best.earliness};
    return state->best.earliness ? chosen : rf_no_extreme();
}

/* What the chosen element has beyond that. */
RF_INLINE double rf_extreme_remainder(const rf_integer_state *state, rf_integer_rule rule) {
    const uint64_t word = state->best.rank ^ rule.to_rank;
    if (!state->best.earliness)
        return 0;
    return rule.sign_bit ? rf_load_remainder(&word, RF_I64, 0)
                         : rf_load_remainder(&word, RF_U64, 0);
}

RF_INLINE bool rf_is_spread(rf_formula formula) {
    return formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD;
}

/* The whole number that a formula divides, or takes the root of. */
typedef struct rf_numerator {
    uint64_t word[RF_NUMERATOR_WORDS];
    bool negative;
} rf_numerator;

/* n sum(x^2) - sum(x)^2, from the size of the sum. */
RF_INLINE rf_numerator rf_spread_of(const uint64_t *sum, const uint64_t *squares, uint64_t n) {
    rf_numerator spread = {{0}, false}, square = {{0}, false};
    if ((sum[1] | squares[1] | squares[2]) == 0) { /* the usual case */
        rf_add_to_words(spread.word, (rf_uint128)squares[0] * n - (rf_uint128)sum[0] * sum[0]);
        return spread;
    }
    for (int k = 0; k < RF_SQUARES_WORDS; k++)
        rf_add_to_words(spread.word + k, (rf_uint128)squares[k] * n);
    rf_add_to_words(square.word, (rf_uint128)sum[0] * sum[0]);
    /* sum[1] is below 2^62, so nothing is carried out of twice the cross term. */
    rf_add_to_words(square.word + 1, (rf_uint128)sum[0] * sum[1] * 2);
    rf_add_to_words(square.word + 2, (rf_uint128)sum[1] * sum[1]);
    const bool borrow = rf_join_words(spread.word) < rf_join_words(square.word);
    rf_add_to_words(spread.word, 0 - rf_join_words(square.word));
    rf_add_to_words(spread.word + 2, 0 - rf_join_words(square.word + 2) - borrow);
    return spread;
}

RF_INLINE rf_numerator rf_numerator_of(const rf_integer_state *state, rf_formula formula,
                                       int64_t count) {
    const uint64_t *squares = state->sums.squares;
    const rf_numerator norm = {{squares[0], squares[1], squares[2], 0}, false};
    if (formula == RF_FORMULA_NORM)
        return norm;
    rf_numerator sum = {{0}, state->sums.sum[1] >> 63 != 0};
    const rf_uint128 flip = 0 - (rf_uint128)sum.negative;
    rf_add_to_words(sum.word, (rf_join_words(state->sums.sum) ^ flip) - flip);
    return rf_is_spread(formula) ? rf_spread_of(sum.word, squares, (uint64_t)count) : sum;
}

/* The parts of a ball, which need not be normalised. */
typedef struct rf_leading_bits {
    double hi, lo, radius;
} rf_leading_bits;

/* The first 106 bits of a numerator, in two doubles. The rest are less than the last of those. */
RF_INLINE rf_leading_bits rf_leading_bits_of(rf_numerator x) {
    const double sign = x.negative ? -1 : 1;
    uint64_t first = x.word[3], second = x.word[2], third = x.word[1], fourth = x.word[0];
    if ((first | second | third | fourth >> 53) == 0) {
        const rf_leading_bits whole = {sign * (double)(int64_t)fourth, 0, 0};
        return whole;
    }
    int exponent = 3 * 64; /* of the lowest bit of `first` */
    for (; first == 0; exponent -= 64) {
        first = second;
        second = third;
        third = fourth;
        fourth = 0;
    }
    const int spare = rf_leading_zeros(first);
    const uint64_t upper = first << spare | second >> 1 >> (63 - spare);
    const uint64_t lower = second << spare | third >> 1 >> (63 - spare);
    const double unit = rf_power_of_two(exponent - spare - 42);
    const rf_leading_bits bits = {sign * (double)(int64_t)(upper >> 11) * 0x1p53 * unit,
                                  sign * (double)(int64_t)((upper & 0x7ff) << 42 | lower >> 22) *
                                      unit,
                                  (lower << 42 | third << spare | fourth) ? unit : 0};
    return bits;
}

/* The formula on the ball around its numerator, and the rounding test for a floating type. */
RF_INLINE rf_rounded rf_finish_integers(rf_formula formula, rf_type type, rf_ball x, rf_lane count,
                                        double ddof) {
    x = rf_ball_normalise(x);
    const bool spread = rf_is_spread(formula), counted = spread || formula == RF_FORMULA_MEAN;
    if (counted)
        x = rf_ball_divide(x, count, true);
    if (spread)
        x = rf_ball_divide(x, count - ddof, true);
    if (formula == RF_FORMULA_STD || formula == RF_FORMULA_NORM)
        x = rf_ball_sqrt(x, true);
    const rf_rounded result = rf_ball_round_to(x, type);
    return counted ? rf_unless_too_few(result, count, spread ? ddof : 0) : result;
}

/* The same in integers, for what the test leaves unsettled. */
RF_COLD double rf_round_integers(const rf_integer_state *state, rf_formula formula, rf_type type,
                                 int64_t count, int64_t ddof) {
    enum { DIGITS = 2 * RF_NUMERATOR_WORDS };
    const bool spread = rf_is_spread(formula), counted = spread || formula == RF_FORMULA_MEAN;
    if (counted && count <= (spread ? ddof : 0))
        return rf_nan();
    const rf_numerator x = rf_numerator_of(state, formula, count);
    uint32_t digits[DIGITS], counts[12], room[6 + RF_RATIO_ROOM];
    for (int k = 0; k < DIGITS; k++)
        digits[k] = (uint32_t)(x.word[k / 2] >> 32 * (k % 2));
    const rf_natural divisor = rf_natural_multiply(
        rf_natural_of(counted ? (uint64_t)count : 1, 0, counts),
        rf_natural_of(spread ? (uint64_t)(count - ddof) : 1, 0, counts + 3), counts + 6);
    const double size =
        rf_round_ratio(type, rf_natural_trim(digits, DIGITS, 0), divisor,
                       formula == RF_FORMULA_STD || formula == RF_FORMULA_NORM, room);
    return x.negative ? -size : size;
}

/* Sets *sum to the state's sum. False if RF_I64 does not hold it. */
RF_INLINE bool rf_whole_sum(const rf_integer_state *state, int64_t *sum) {
    *sum = (int64_t)state->sums.sum[0];
    return state->sums.sum[1] == 0 - (state->sums.sum[0] >> 63);
}

#ifndef RF_LANES
/* One segment's result, in a floating type. */
RF_INLINE double rf_integer_result(const rf_integer_state *state, rf_formula formula, rf_type type,
                                   int64_t count, int64_t ddof) {
    int64_t sum;
    if (formula == RF_FORMULA_SUM && type == RF_F64 && rf_whole_sum(state, &sum))
        return (double)sum;
    const rf_leading_bits bits = rf_leading_bits_of(rf_numerator_of(state, formula, count));
    const rf_rounded result = rf_finish_integers(
        formula, type, rf_ball_of(bits.hi, bits.lo, bits.radius), (double)count, (double)ddof);
    if (result.settled)
        return result.value;
    const rf_integer_state copy = *state; /* so that the caller's can stay in registers */
    return rf_round_integers(&copy, formula, type, count, ddof);
}

/* Stores it, in any type of result. False if RF_I64 does not hold it. */
RF_INLINE bool rf_store_integers(const rf_integer_state *state, rf_formula formula, rf_type type,
                                 int64_t count, int64_t ddof, void *data, int64_t index) {
    if (type == RF_I64)
        return rf_whole_sum(state, (int64_t *)data + index);
    rf_store_result(data, type, index, rf_integer_result(state, formula, type, count, ddof));
    return true;
}
#endif

RF_INLINE void rf_fixed_add_words(rf_fixed *into, const uint64_t *words, int count, bool negative) {
    int64_t *units = into->limb - RF_FIXED_EXPONENT / 32;
    for (int k = 0; k < 2 * count; k++)
        rf_digit_add(units + k, words[k / 2] >> 32 * (k % 2), negative);
}

/* Adds a state to a superaccumulator, where it counts as one element toward the next carry. */
RF_INLINE void rf_superacc_add_integers(rf_superacc *superacc, rf_formula formula,
                                        const rf_integer_state *state) {
    const rf_numerator sum = rf_numerator_of(state, RF_FORMULA_SUM, 0);
    if (formula != RF_FORMULA_NORM)
        rf_fixed_add_words(&superacc->sum[0], sum.word, RF_SUM_WORDS, sum.negative);
    if (formula >= RF_FORMULA_VAR)
        rf_fixed_add_words(&superacc->sum[formula != RF_FORMULA_NORM], state->sums.squares,
                           RF_SQUARES_WORDS, false);
}

#endif
