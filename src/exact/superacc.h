/* The superaccumulator: the exact sums of any formula in fixed point, and their final rounding.
 * This is the whole of the reference path, and the fallback of every fast one.
 *
 * It starts as zero bytes. On a GPU many threads may add to one; a single thread carries and rounds
 * it. The caller counts the elements, and carries every RF_CARRY_INTERVAL of them. */
#ifndef RF_EXACT_SUPERACC_H
#define RF_EXACT_SUPERACC_H

#include "exact/formula.h"
#include "exact/round.h"

/* Non-finite elements seen. */
enum { RF_SAW_NAN = 1, RF_SAW_PLUS_INFINITY = 2, RF_SAW_MINUS_INFINITY = 4 };

/*   formula               sum[0]         sum[1]   sum[2]
 *   sum, mean             x
 *   var, std              x              x^2
 *   norm                  x^2
 *   dot                   x y
 *   cosine                x y            x^2      y^2
 *   weighted mean         x y            y
 *   (sq)euclidean         (x - y)^2                                                          */
typedef struct rf_superacc {
    uint32_t seen, padding;
    rf_fixed sum[3];
} rf_superacc;

/* Digits for rounding: three sums, two products of them, and the comparison with a midpoint. */
enum { RF_SUM_DIGITS = RF_LIMBS + 1, RF_PRODUCT_DIGITS = 2 * RF_SUM_DIGITS + 4 };

typedef struct rf_scratch {
    uint32_t sum[3][RF_SUM_DIGITS], product[2][RF_PRODUCT_DIGITS];
    uint32_t ratio[RF_PRODUCT_DIGITS + RF_RATIO_ROOM], count[12];
} rf_scratch;

/* How many of the sums a formula uses. The others need not be cleared. */
RF_INLINE int rf_superacc_sums(rf_formula formula) {
    if (formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD ||
        formula == RF_FORMULA_WEIGHTED_MEAN)
        return 2;
    return formula == RF_FORMULA_COSINE ? 3 : 1;
}

/* One thread only. */
RF_INLINE void rf_superacc_clear(rf_superacc *superacc, rf_formula formula) {
    superacc->seen = 0;
    memset(superacc->sum, 0, (size_t)rf_superacc_sums(formula) * sizeof(rf_fixed));
}

RF_INLINE void rf_superacc_note(rf_superacc *superacc, uint32_t seen) {
#ifdef __CUDACC__
    atomicOr(&superacc->seen, seen);
#else
    superacc->seen |= seen;
#endif
}

/* Adds an element to a reduction. The caller leaves out what skip_nan drops. */
RF_INLINE void rf_superacc_add(rf_superacc *superacc, rf_formula formula, double x) {
    if (!rf_is_finite(x)) {
        rf_superacc_note(superacc, rf_is_nan(x) ? RF_SAW_NAN
                                   : x > 0      ? RF_SAW_PLUS_INFINITY
                                                : RF_SAW_MINUS_INFINITY);
        return;
    }
    if (formula != RF_FORMULA_NORM)
        rf_fixed_add(&superacc->sum[0], x);
    if (formula >= RF_FORMULA_VAR)
        rf_fixed_add_product(&superacc->sum[formula != RF_FORMULA_NORM], x, x, 0);
}

/* Adds to a reduction what an integer has beyond `x`, the double that was added for it. */
RF_INLINE void rf_superacc_add_remainder(rf_superacc *superacc, rf_formula formula, double x,
                                         double rest) {
    rf_superacc_add(superacc, formula, rest);
    if (formula >= RF_FORMULA_VAR)
        rf_fixed_add_product(&superacc->sum[formula != RF_FORMULA_NORM], x, rest, 1);
}

/* Adds two matching elements to a metric, or an element and its weight to a mean. */
RF_INLINE void rf_superacc_add_pair(rf_superacc *superacc, rf_formula formula, double x, double y) {
    if (!rf_is_finite(x) || !rf_is_finite(y)) {
        rf_superacc_note(superacc, RF_SAW_NAN);
        return;
    }
    const bool distance = rf_sums_differences(formula);
    rf_fixed_add_product(&superacc->sum[0], distance ? -x : x, y, distance);
    if (formula == RF_FORMULA_WEIGHTED_MEAN) {
        rf_fixed_add(&superacc->sum[1], y);
    } else if (formula != RF_FORMULA_DOT) {
        rf_fixed_add_product(&superacc->sum[distance ? 0 : 1], x, x, 0);
        rf_fixed_add_product(&superacc->sum[distance ? 0 : 2], y, y, 0);
    }
}

/* An element in full: the nearest double, and what an integer has beyond it. */
typedef struct rf_term {
    double value, rest;
} rf_term;

/* Adds an element to any reduction. Only a weighted mean reads the weight. */
RF_INLINE void rf_superacc_add_term(rf_superacc *superacc, rf_formula formula, rf_term x,
                                    rf_term weight) {
    if (formula != RF_FORMULA_WEIGHTED_MEAN) {
        rf_superacc_add(superacc, formula, x.value);
        if (x.rest != 0)
            rf_superacc_add_remainder(superacc, formula, x.value, x.rest);
        return;
    }
    for (int part = 0; part < (weight.rest != 0 ? 2 : 1); part++) {
        const double w = part ? weight.rest : weight.value;
        rf_superacc_add_pair(superacc, formula, x.value, w);
        if (rf_is_finite(w))
            rf_fixed_add_product(&superacc->sum[0], x.rest, w, 0);
    }
}

RF_INLINE void rf_superacc_carry(rf_superacc *superacc, rf_formula formula) {
    for (int s = 0; s < rf_superacc_sums(formula); s++)
        rf_fixed_carry(&superacc->sum[s]);
}

/* Adds `from` to `into` and carries. One thread only. */
RF_COLD void rf_superacc_merge(rf_superacc *into, const rf_superacc *from, rf_formula formula) {
    into->seen |= from->seen;
    for (int s = 0; s < rf_superacc_sums(formula); s++)
        for (int k = 0; k < RF_LIMBS; k++)
            into->sum[s].limb[k] += from->sum[s].limb[k];
    rf_superacc_carry(into, formula);
}

/* The result when `seen` is not zero. */
RF_INLINE double rf_non_finite_result(rf_formula formula, uint32_t seen) {
    if (seen & RF_SAW_NAN)
        return rf_nan();
    if (formula == RF_FORMULA_NORM)
        return rf_infinity();
    if (formula > RF_FORMULA_MEAN || seen == (RF_SAW_PLUS_INFINITY | RF_SAW_MINUS_INFINITY))
        return rf_nan();
    return seen == RF_SAW_PLUS_INFINITY ? rf_infinity() : -rf_infinity();
}

/* (n sum(x^2) - sum(x)^2) / (n (n - ddof)), or its root. */
RF_INLINE double rf_round_variance(rf_type type, rf_natural total, rf_natural squares,
                                   int64_t count, int64_t ddof, bool root, rf_scratch *scratch) {
    const rf_natural n = rf_natural_of((uint64_t)count, 0, scratch->count);
    const rf_natural freedom = rf_natural_of((uint64_t)(count - ddof), 0, scratch->count + 3);
    rf_natural spread = rf_natural_multiply(n, squares, scratch->sum[2]);
    if (total.length)
        spread = rf_natural_subtract(spread, rf_natural_multiply(total, total, scratch->product[0]),
                                     scratch->product[1]);
    return rf_round_ratio(type, spread, rf_natural_multiply(n, freedom, scratch->count + 6), root,
                          scratch->ratio);
}

/* The formula's value, rounded once to `type`. `count` is the number of elements, the zeros that
 * sparse storage implies included; only mean, var and std read it. */
RF_COLD double rf_superacc_round(const rf_superacc *superacc, rf_formula formula, rf_type type,
                                 int64_t count, int64_t ddof, rf_scratch *scratch) {
    if (superacc->seen)
        return rf_non_finite_result(formula, superacc->seen);
    bool negative, never;
    const rf_natural first = rf_natural_of_fixed(&superacc->sum[0], scratch->sum[0], &negative);
    double size;
    if (formula == RF_FORMULA_VAR || formula == RF_FORMULA_STD) {
        if (count <= ddof)
            return rf_nan();
        const rf_natural squares = rf_natural_of_fixed(&superacc->sum[1], scratch->sum[1], &never);
        return rf_round_variance(type, first, squares, count, ddof, formula == RF_FORMULA_STD,
                                 scratch);
    }
    if (formula == RF_FORMULA_COSINE) {
        const rf_natural left = rf_natural_of_fixed(&superacc->sum[1], scratch->sum[1], &never);
        const rf_natural right = rf_natural_of_fixed(&superacc->sum[2], scratch->sum[2], &never);
        size = rf_round_ratio(type, rf_natural_multiply(first, first, scratch->product[0]),
                              rf_natural_multiply(left, right, scratch->product[1]), true,
                              scratch->ratio);
    } else if (formula == RF_FORMULA_MEAN || formula == RF_FORMULA_WEIGHTED_MEAN) {
        bool turned = false;
        const rf_natural divisor =
            formula == RF_FORMULA_MEAN
                ? rf_natural_of((uint64_t)count, 0, scratch->count)
                : rf_natural_of_fixed(&superacc->sum[1], scratch->sum[1], &turned);
        if (divisor.length == 0)
            return rf_nan();
        size = rf_round_ratio(type, first, divisor, false, scratch->ratio);
        negative = negative != turned && first.length > 0;
    } else if (formula == RF_FORMULA_NORM || formula == RF_FORMULA_EUCLIDEAN) {
        size =
            rf_round_ratio(type, first, rf_natural_of(1, 0, scratch->count), true, scratch->ratio);
    } else {
        size = rf_round_natural(type, first);
    }
    return negative ? -size : size;
}

/* An element of a fill: start + col * step + row * row_step. One thread only. */
RF_COLD double rf_superacc_fill(rf_superacc *superacc, rf_type type, double start, double step,
                                double row_step, double row, double col, rf_scratch *scratch) {
    rf_superacc_clear(superacc, RF_FORMULA_DOT);
    rf_fixed_add(&superacc->sum[0], start);
    rf_fixed_add_product(&superacc->sum[0], col, step, 0);
    rf_fixed_add_product(&superacc->sum[0], row, row_step, 0);
    return rf_superacc_round(superacc, RF_FORMULA_DOT, type, 0, 0, scratch);
}

#endif
