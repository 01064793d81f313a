/* With p = 1 + rows, and q = (1 + holders) 2^k chosen so that q <= p < 2 q,
 *
 *     weight = 1 + 2 k atanh(1 / 3) + 2 atanh((p - q) / (p + q)).
 *
 * Both series are summed in fixed point, always rounding down, and a bound on what was lost gives
 * an interval around the weight. If both ends round to one double, that is the answer; if not, the
 * precision is doubled. The logarithm of a rational other than 1 is irrational, so the weight is
 * never a tie. Should the last precision not settle it, the call fails rather than guess. */
#include "convert/tfidf.h"

#include "exact/round.h"

enum { MOST_FRACTION_WORDS = 32 };

__extension__ typedef unsigned __int128 wide;

/* word[length - 1] is the whole part; a unit is the lowest bit of word[0]. */
typedef struct fixed {
    int length;
    uint64_t word[MOST_FRACTION_WORDS + 1];
} fixed;

static bool is_zero(const fixed *x) {
    for (int k = 0; k < x->length; k++)
        if (x->word[k])
            return false;
    return true;
}

/* x = floor(x * numerator / denominator), which must fit. */
static void scale(fixed *x, uint64_t numerator, uint64_t denominator) {
    wide carry = 0;
    for (int k = 0; k < x->length; k++, carry >>= 64) {
        carry += (wide)x->word[k] * numerator;
        x->word[k] = (uint64_t)carry;
    }
    for (int k = x->length - 1; k >= 0; k--) {
        const wide dividend = carry << 64 | x->word[k];
        x->word[k] = (uint64_t)(dividend / denominator);
        carry = dividend % denominator;
    }
}

static void add(fixed *sum, const fixed *x) {
    wide carry = 0;
    for (int k = 0; k < sum->length; k++, carry >>= 64) {
        carry += (wide)sum->word[k] + x->word[k];
        sum->word[k] = (uint64_t)carry;
    }
}

/* Adds factor * atanh(z) = factor * (z + z^3 / 3 + z^5 / 5 + ...) for z = a / b <= 1 / 3, and
 * returns a bound on the units lost.
 *
 * A power that is short by e is, after one more factor of z, short by less than e / 3 + 1: so
 * always by less than 1.5. Its term is then short by less than 2.5. Once a power comes out as zero
 * its true value is below 1.5, and the rest of the series below 1.5 / (1 - 1 / 9) < 2. */
static uint64_t add_atanh(fixed *sum, uint64_t factor, uint64_t a, uint64_t b) {
    fixed power = {.length = sum->length};
    power.word[power.length - 1] = factor;
    uint64_t lost = 2;
    scale(&power, a, b);
    for (uint64_t odd = 1; !is_zero(&power); odd += 2, lost += 3) {
        fixed term = power;
        scale(&term, 1, odd);
        add(sum, &term);
        scale(&power, a, b);
        scale(&power, a, b);
    }
    return lost;
}

static double nearest_double(const fixed *x) {
    uint32_t digits[2 * (MOST_FRACTION_WORDS + 1)];
    for (int k = 0; k < 2 * x->length; k++)
        digits[k] = (uint32_t)(x->word[k / 2] >> k % 2 * 32);
    return rf_round_natural(RF_F64, rf_natural_trim(digits, 2 * x->length, 2 - 2 * x->length));
}

rf_status rf_tfidf_weight(int64_t rows, int64_t holders, double *weight) {
    const uint64_t p = (uint64_t)rows + 1;
    uint64_t q = (uint64_t)holders + 1, k = 0;
    for (; q <= p / 2; k++)
        q *= 2;
    for (int fraction = 1; fraction <= MOST_FRACTION_WORDS; fraction *= 2) {
        fixed sum = {.length = fraction + 1}, lost = {.length = fraction + 1};
        sum.word[fraction] = 1;
        lost.word[0] = add_atanh(&sum, 2 * k, 1, 3);
        if (q < p) /* then p + q < 2^64 */
            lost.word[0] += add_atanh(&sum, 2, p - q, p + q);
        *weight = nearest_double(&sum);
        add(&sum, &lost);
        if (nearest_double(&sum) == *weight)
            return RF_OK;
    }
    return rf_fail(RF_ERROR_DATA,
                   "cannot round the weight of a column that %" PRId64 " of %" PRId64 " rows hold",
                   holders, rows);
}
