/* The worst-case error of each formula, evaluated plainly and in any order.
 *
 * u is half the distance from 1 to the next float. A rounding changes x by at most u |x|; if the
 * result of a product or quotient underflows, by at most half the smallest subnormal. A fused
 * multiply-add, or a wider accumulator, only leaves roundings out. */
#include "check/bound.h"

#include <float.h>

enum {
    /* Roundings on the way to one term. */
    PRODUCT_ROUNDINGS = 1,
    /* That of the difference counts twice in its square. */
    SQUARED_DIFFERENCE_ROUNDINGS = 3,
    /* Converting the count, taking its reciprocal, and multiplying. */
    DIVISION_ROUNDINGS = 3,
    /* A root taken as x times its reciprocal root. */
    ROOT_ROUNDINGS = 3,
    /* The product, and for each row a root, a reciprocal and a scaling. */
    COSINE_ROUNDINGS = 7,
    /* Converting the step and the index, and their product. */
    FILL_ROUNDINGS = 3,
    /* Three in (1 + n) / (1 + d) move its logarithm by 3u, which is at most 3u of a weight. A
     * logarithm good to one place counts as two; then come the sum and the product. */
    WEIGHT_ROUNDINGS = 7
};

static double unit(rf_type type) {
    return type == RF_F64 ? 0x1p-53 : 0x1p-24;
}

static double smallest(rf_type type) {
    return type == RF_F64 ? DBL_TRUE_MIN : (double)FLT_TRUE_MIN;
}

double rf_largest_finite(rf_type type) {
    return type == RF_F64 ? DBL_MAX : (double)FLT_MAX;
}

/* The relative error of k roundings in a row: (1 + u)^k - 1 <= k u / (1 - k u). */
static double relative_error(rf_type type, int k) {
    return k * unit(type) / (1 - k * unit(type));
}

/* An infinite result stands for the largest float, which the exact one is beyond. */
static double magnitude(rf_type type, double result) {
    return fmin(fabs(result), rf_largest_finite(type));
}

/* The terms' magnitudes add up to at least |result|. That is a lower bound to start from, while few
 * terms have been read. */
static rf_terms at_least(rf_terms terms, double sum) {
    if (terms.unread > 0 && sum > terms.size) {
        terms.size = sum;
        terms.unread -= terms.count == 0;
        terms.count += terms.count == 0;
    }
    return terms;
}

/* A sum of n terms of total magnitude M, each made with `roundings` roundings.
 *
 * Making the terms costs F = relative_error * M, plus underflows. Adding them costs at most
 * (n - 1) u (M + F), for every n and every order, by induction on the last addition. Let it join
 * sums of n1 and n2 terms, of magnitudes M1 >= M2; the claim needs its error to be at most
 * u (n2 M1 + n1 M2). If M2 <= u M1, the error is at most the smaller operand, which is at most
 * M2 + (n2 - 1) u M2 <= n2 u M1. If not, it is at most u times both operands:
 * u (M1 + M2 + (n1 - 1) u M1 + (n2 - 1) u M2) <= u (M1 + M2 + (n1 - 1) M2 + (n2 - 1) M1).
 * Taking n for n - 1 leaves room for rounding a wider accumulator at the end.
 *
 * Whole numbers with M <= 1 / u are never rounded at all. The bound then shrinks to half a typical
 * term, so that on such input every lost term is an error. */
static rf_allowance allow_terms(rf_type type, rf_terms terms, int roundings) {
    const double n = (double)terms.count, size = terms.size;
    const double making = relative_error(type, roundings) * size + roundings * n * smallest(type);
    rf_allowance allowed = {.bound = making + n * unit(type) * (size + making),
                            .typical = terms.count ? size / (n + (double)terms.unread) : 0};
    /* M itself was summed in f64. */
    allowed.bound *= 1 + (n + 1) * DBL_EPSILON;
    if (!terms.fractional && size * unit(type) <= 1)
        allowed.bound = fmin(allowed.bound, allowed.typical / 2);
    allowed.may_overflow = !(size + allowed.bound < rf_largest_finite(type));
    return allowed;
}

/* Dividing the sum, or each term, by a count. */
static rf_allowance divide(rf_type type, rf_allowance sum, rf_terms terms, int64_t divisor) {
    const double scaling = relative_error(type, DIVISION_ROUNDINGS) * (terms.size + sum.bound);
    sum.bound = (sum.bound + scaling) / (double)divisor + (double)terms.count * smallest(type);
    sum.typical /= (double)divisor;
    return sum;
}

/* The root r of a sum that is off by E lies between sqrt(r^2 - E), or 0, and sqrt(r^2 + E). A term
 * t moves it by at least t / (2 r). */
static rf_allowance take_root(rf_type type, rf_allowance sum, double root) {
    const double error = sqrt(sum.bound), above = hypot(root, error);
    const double down =
        error < root ? sum.bound / (root + sqrt(root - error) * sqrt(root + error)) : root;
    const double up = error > 0 ? error * (error / (root + above)) : 0;
    sum.bound =
        rf_is_finite(error) ? fmax(down, up) + relative_error(type, ROOT_ROUNDINGS) * above : error;
    sum.typical = root > 0 ? sum.typical / (2 * root) : 0;
    return sum;
}

/* The reference is itself rounded, by at most u of it. The same relative margin, many times over,
 * covers the few f64 operations that made the bound. A formula that met NaN or infinity has no
 * error to bound. */
static rf_allowance finish(rf_type type, rf_allowance allowed, double result, uint32_t seen) {
    if (seen)
        return (rf_allowance){.may_overflow = allowed.may_overflow && !(seen & RF_SAW_NAN)};
    if (allowed.bound > 0 || result != 0)
        allowed.bound = allowed.bound * (1 + 0x1p-20) + unit(type) * magnitude(type, result);
    if (rf_is_nan(allowed.bound))
        allowed.bound = rf_infinity();
    if (!rf_is_finite(allowed.typical))
        allowed.typical = 0;
    return allowed;
}

rf_allowance rf_allow_sum(rf_type type, double result, rf_terms terms, int64_t divisor) {
    rf_allowance allowed = allow_terms(type, terms, 0);
    if (divisor > 1)
        allowed = divide(type, allowed, terms, divisor);
    return finish(type, allowed, result, terms.seen);
}

rf_allowance rf_allow_products(rf_type type, rf_formula formula, double result, rf_terms terms) {
    const bool root = formula == RF_FORMULA_NORM || formula == RF_FORMULA_EUCLIDEAN;
    const double size = magnitude(type, result);
    rf_allowance allowed = allow_terms(type, at_least(terms, root ? size * size : size),
                                       rf_sums_differences(formula) ? SQUARED_DIFFERENCE_ROUNDINGS
                                                                    : PRODUCT_ROUNDINGS);
    /* Where rowfold's metrics give NaN for an infinite element, plain code may give infinity. */
    allowed.may_overflow |= terms.seen && formula != RF_FORMULA_NORM;
    return finish(type, root ? take_root(type, allowed, size) : allowed, result, terms.seen);
}

/* Two passes. The first gives a mean that is off by some e, and the squared distances from that
 * mean add up to n e^2 more than they should. None of them need be zero any longer. */
rf_allowance rf_allow_spread(rf_type type, rf_formula formula, double result, rf_terms elements,
                             rf_terms deviations, int64_t n, int64_t ddof) {
    if (elements.seen || n <= ddof)
        return (rf_allowance){0};
    const rf_allowance mean = divide(type, allow_terms(type, elements, 0), elements, n);
    const double excess = (double)n * mean.bound * mean.bound;
    const rf_terms shifted = {
        .size = deviations.size + excess, .count = elements.count ? n : 0, .fractional = true};
    rf_allowance allowed = allow_terms(type, shifted, SQUARED_DIFFERENCE_ROUNDINGS);
    allowed.bound += excess;
    allowed.may_overflow |= mean.may_overflow;
    allowed = divide(type, allowed, shifted, n - ddof);

    const double size = magnitude(type, result);
    const double variance = formula == RF_FORMULA_STD ? size * size : size;
    allowed.typical = deviations.count ? variance / (double)deviations.count : 0;
    if (formula == RF_FORMULA_STD)
        allowed = take_root(type, allowed, size);
    return finish(type, allowed, result, 0);
}

rf_length rf_length_of(rf_type type, rf_terms squares) {
    /* Code that scales the rows first rounds even whole numbers. */
    squares.fractional = true;
    const rf_allowance allowed = allow_terms(type, squares, PRODUCT_ROUNDINGS);
    return (rf_length){.value = sqrt(squares.size),
                       .slack = allowed.may_overflow ? 1 : allowed.bound / squares.size,
                       .zero = squares.count == 0};
}

/* The dot product, on the scale of |a| |b|, is off by some E. The two sums of squares, and their
 * product if it underflows, are off by factors that make the quotient at most g times too large
 * (and by less, too small). So the cosine c is off by at most g E + (g - 1) |c|. If a length can be
 * lost altogether, plain code can give anything. */
rf_allowance rf_allow_cosine(rf_type type, double result, rf_terms products, rf_length a,
                             rf_length b) {
    if (products.seen || a.zero || b.zero)
        return (rf_allowance){0};
    const double scale = a.value * b.value, size = fabs(result);
    const double underflow = smallest(type) / scale / scale;
    if (!(a.slack < 1 && b.slack < 1 && underflow < 1 &&
          4 * scale < rf_largest_finite(type) / scale))
        return (rf_allowance){.bound = rf_infinity(), .may_overflow = true};

    products.size /= scale;
    products.fractional = true;
    products = at_least(products, size);
    rf_allowance allowed = allow_terms(type, products, COSINE_ROUNDINGS);
    allowed.bound += (double)products.count * smallest(type) / scale;
    /* g = 1 / sqrt(1 - lost), written so that g - 1 does not cancel. */
    const double lengths = a.slack + b.slack - a.slack * b.slack;
    const double lost = lengths + underflow * (1 - lengths), kept = sqrt(1 - lost);
    const double growth = lost / (kept * (1 + kept));
    allowed.bound += growth * (allowed.bound + size);
    return finish(type, allowed, result, 0);
}

/* Subtracting rounds once more, and the cosine that is taken from the result is off by as much. */
rf_allowance rf_allow_complement(rf_type type, double result, rf_terms products, rf_length a,
                                 rf_length b) {
    rf_allowance allowed = rf_allow_cosine(type, 1 - result, products, a, b);
    if (!products.seen && !a.zero && !b.zero)
        allowed.bound += relative_error(type, 2) * (fabs(result) + allowed.bound);
    return allowed;
}

/* Counts are whole, so only those beyond 1 / u can round. A share may be taken as 1 less a
 * quotient, which errs on the scale of 1. One bit moves it by at least 1 / bits. */
rf_allowance rf_allow_counts(rf_type type, double result, bool share, int64_t bits) {
    const double count = (double)rf_max(bits, 1),
                 counting = count * unit(type) > 1 ? count * unit(type) : 0;
    const rf_allowance allowed = {.bound = share ? 2 * counting +
                                                       relative_error(type, DIVISION_ROUNDINGS + 1)
                                                 : counting * result,
                                  .typical = share ? 1 / count : 1};
    return finish(type, allowed, result, rf_is_nan(result) ? RF_SAW_NAN : 0);
}

/* A step that underflows when it is converted is off by that much for each of its multiples. */
rf_allowance rf_allow_fill(rf_type type, double result, rf_terms terms, int64_t multiples) {
    rf_allowance allowed = allow_terms(type, terms, FILL_ROUNDINGS);
    if (terms.count)
        allowed.bound += (double)multiples * smallest(type);
    return finish(type, allowed, result, 0);
}

rf_allowance rf_allow_weighted(rf_type type, double result) {
    if (result == 0 || rf_is_nan(result))
        return (rf_allowance){0};
    const rf_terms term = {.size = magnitude(type, result), .count = 1, .fractional = true};
    return finish(type, allow_terms(type, term, WEIGHT_ROUNDINGS), result, 0);
}
