/* The exact fallback of a pair of rows, under any metric that is a sum of products or own terms.
 *
 * It keeps the sums of the metric's rf_metric_formula. A correlation also has the rows' two totals,
 * in `totals`, which no other metric reads. */
#ifndef RF_EXACT_EXACT_PAIR_H
#define RF_EXACT_EXACT_PAIR_H

#include "exact/superacc.h"
#include "metrics/metrics.h"

typedef struct rf_exact_pair {
    rf_metric metric;
    rf_superacc *superacc;
    rf_fixed *totals;
} rf_exact_pair;

/* One thread only, as for carrying and rounding. */
RF_INLINE void rf_exact_pair_clear(rf_exact_pair pair) {
    rf_superacc_clear(pair.superacc, rf_metric_formula(pair.metric));
    if (rf_subtracts_means(pair.metric))
        memset(pair.totals, 0, 2 * sizeof *pair.totals);
}

RF_INLINE void rf_exact_pair_add(rf_exact_pair pair, double x, double y) {
    const bool finite = rf_is_finite(x) && rf_is_finite(y);
    if (rf_follows_from_dot(pair.metric) || !finite) {
        rf_superacc_add_pair(pair.superacc, rf_metric_formula(pair.metric), x, y);
    } else {
        const rf_own_term term = rf_own_term_of(pair.metric, x, y);
        rf_fixed_add(&pair.superacc->sum[0], term.first);
        rf_fixed_add(&pair.superacc->sum[0], term.second);
    }
    for (int side = 0; rf_subtracts_means(pair.metric) && finite && side < 2; side++)
        rf_fixed_add(&pair.totals[side], side ? y : x);
}

RF_INLINE void rf_exact_pair_carry(rf_exact_pair pair) {
    rf_superacc_carry(pair.superacc, rf_metric_formula(pair.metric));
    for (int side = 0; rf_subtracts_means(pair.metric) && side < 2; side++)
        rf_fixed_carry(&pair.totals[side]);
}

/* ---- Numbers with a sign ---- */

typedef struct rf_signed {
    rf_natural size;
    bool negative;
} rf_signed;

RF_INLINE rf_signed rf_signed_of_fixed(const rf_fixed *sum, uint32_t *room) {
    rf_signed x;
    x.size = rf_natural_of_fixed(sum, room, &x.negative);
    return x;
}

RF_INLINE int rf_compare_sizes(rf_natural a, rf_natural b) {
    return a.length && b.length ? rf_natural_compare(a, b) : (a.length > 0) - (b.length > 0);
}

/* a - b, in room for the digits from the lowest of either to one above the highest. */
RF_COLD rf_signed rf_signed_subtract(rf_signed a, rf_signed b, uint32_t *room) {
    const bool turned = rf_compare_sizes(a.size, b.size) < 0;
    const rf_natural more = turned ? b.size : a.size, less = turned ? a.size : b.size;
    const int64_t sign = a.negative == b.negative ? -1 : 1;
    const int first = less.length && less.shift < more.shift ? less.shift : more.shift;
    const int length = more.shift + more.length + 1 - first;
    int64_t carry = 0;
    for (int k = 0; k < length; k++, carry >>= 32) {
        carry += rf_natural_digit(more, first + k) + sign * rf_natural_digit(less, first + k);
        room[k] = (uint32_t)carry;
    }
    const rf_natural size = rf_natural_trim(room, length, first);
    const rf_signed difference = {size, size.length > 0 && (turned ? !b.negative : a.negative)};
    return difference;
}

/* ---- A correlation ---- */

/* n sum(x y) - sum(x) sum(y). Both terms are multiples of 2^-2148 below 2^2174, which is 136
 * digits, so RF_SUM_DIGITS of room do. It uses all of the scratch but its sums. */
RF_COLD rf_signed rf_exact_covariance(const rf_fixed *products, const rf_fixed *x,
                                      const rf_fixed *y, int64_t count, uint32_t *room,
                                      rf_scratch *scratch) {
    const rf_signed left = rf_signed_of_fixed(x, scratch->product[0]);
    const rf_signed right = rf_signed_of_fixed(y, scratch->product[0] + RF_SUM_DIGITS);
    const rf_signed means = {rf_natural_multiply(left.size, right.size, scratch->ratio),
                             left.negative != right.negative};
    rf_signed all = rf_signed_of_fixed(products, scratch->product[0]);
    all.size = rf_natural_multiply(rf_natural_of((uint64_t)count, 0, scratch->count), all.size,
                                   scratch->product[1]);
    return rf_signed_subtract(all, means, room);
}

/* ---- 1 - cosine, where the cosine c has a sign and the square `above` / `below` ---- */

/* Whether it rounds to a float beyond `rank`. It is above a midpoint m if c < 1 - m, which their
 * signs decide, or else their squares. 1 - m has at most 36 digits, and its square 72. */
RF_COLD bool rf_complement_beyond(rf_format format, uint64_t rank, rf_signed above,
                                  rf_natural below, rf_scratch *scratch) {
    enum { EDGE_DIGITS = 36 };
    const uint64_t field = rank >> format.fraction_bits, binade = field ? field - 1 : 0;
    const uint64_t mantissa = rank - (binade << format.fraction_bits);
    const rf_signed one = {rf_natural_of(1, 0, scratch->count), false};
    const rf_signed midpoint = {rf_natural_of(2 * mantissa + 1,
                                              format.least_exponent + (int)binade - 1,
                                              scratch->count + 3),
                                false};
    const rf_signed edge = rf_signed_subtract(one, midpoint, scratch->ratio);
    if (edge.negative != above.negative)
        return above.negative;
    const rf_natural square =
        rf_natural_multiply(edge.size, edge.size, scratch->ratio + EDGE_DIGITS);
    const int side =
        rf_compare_sizes(rf_natural_multiply(square, below, (uint32_t *)scratch->sum), above.size);
    return side == 0 ? rank & 1 : (side > 0) != above.negative;
}

/* The search starts within a few places: from 1 + |c|, or from (1 - c^2) / (1 + c), which does not
 * cancel. The scratch's sums are free to use, as one array. */
RF_COLD double rf_round_complement(rf_type type, rf_signed above, rf_natural below,
                                   rf_scratch *scratch) {
    if (above.size.length == 0)
        return 1;
    const rf_format format = rf_format_of(type);
    const double size = rf_from_bits(rf_guess_rank(rf_format_of(RF_F64), above.size, below, true));
    rf_natural numerator = rf_natural_of((uint64_t)((1 + size) * 0x1p62), -62, scratch->count);
    rf_natural denominator = rf_natural_of(1, 0, scratch->count + 3);
    if (!above.negative) {
        if (rf_natural_compare(below, above.size) == 0)
            return 0;
        denominator = rf_natural_multiply(numerator, below, scratch->ratio);
        numerator = rf_natural_subtract(below, above.size, (uint32_t *)scratch->sum);
    }
    uint64_t rank = rf_guess_rank(format, numerator, denominator, false);
    while (rf_complement_beyond(format, rank, above, below, scratch))
        rank++;
    while (rank > 0 && !rf_complement_beyond(format, rank - 1, above, below, scratch))
        rank--;
    return rf_float_of_rank(type, rank);
}

/* The metric's value over `cols` columns, rounded once to `type`. */
RF_COLD double rf_exact_pair_round(rf_exact_pair pair, rf_type type, int64_t cols,
                                   rf_scratch *scratch) {
    const rf_superacc *superacc = pair.superacc;
    if (superacc->seen || !rf_needs_moments(pair.metric))
        return rf_superacc_round(superacc, rf_metric_formula(pair.metric), type, 0, 0, scratch);
    rf_signed sums[3];
    for (int s = 0; s < 3; s++)
        sums[s] = rf_subtracts_means(pair.metric)
                      ? rf_exact_covariance(&superacc->sum[s], &pair.totals[s == 2],
                                            &pair.totals[s != 1], cols, scratch->sum[s], scratch)
                      : rf_signed_of_fixed(&superacc->sum[s], scratch->sum[s]);
    const rf_signed above = {rf_natural_multiply(sums[0].size, sums[0].size, scratch->product[0]),
                             sums[0].negative};
    const rf_natural below = rf_natural_multiply(sums[1].size, sums[2].size, scratch->product[1]);
    if (rf_is_complement(pair.metric))
        return rf_round_complement(type, above, below, scratch);
    const double size = rf_round_ratio(type, above.size, below, true, scratch->ratio);
    return above.negative ? -size : size;
}

#endif
