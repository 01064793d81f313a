/* Weighted means: their terms, dense or sparse, and the sums and the rounding of those.
 *
 * A term adds x w to the numerator, and `times` w to the denominator. A dense element is one term.
 * With CSR, the entries give the numerator, and the denominator has terms of its own, each a weight
 * and how often it occurs. So implied zeros are never visited, and an entry that skip_nan leaves
 * out takes its weight back. Values that are not finite are counted in the same way, and the mean
 * is NaN if any remains. */
#ifndef RF_EXACT_WEIGHTED_H
#define RF_EXACT_WEIGHTED_H

#include "core/job.h"
#include "core/unfolding.h"
#include "exact/result.h"

#ifdef RF_LANES
#define RF_EVERY_LANE(mask) (!rf_any(~(mask)))
#else
#define RF_EVERY_LANE(mask) (mask)
#endif

/* The quotient of two wide balls, rounded. Weights such as 1, 2, 1 often put it exactly on a tie,
 * which shows when multiplying it back leaves nothing. */
RF_INLINE rf_rounded rf_finish_weighted(rf_type type, rf_ball products, rf_ball weights) {
    const rf_ball a = rf_ball_normalise(products), b = rf_ball_normalise(weights);
    rf_ball mean = rf_ball_quotient(a, b);
    rf_rounded result = rf_ball_round_to(mean, type);
    if (RF_EVERY_LANE(result.settled))
        return result;
    const rf_ball rest = rf_ball_add(a, rf_ball_multiply(rf_exactly(-mean.hi), b, true), true);
    const rf_ball left = rf_ball_add(rest, rf_ball_multiply(rf_exactly(-mean.lo), b, true), true);
    const rf_lane_mask exact = rf_ball_is_zero(left) & (mean.radius < rf_infinity());
    mean.radius = rf_only_if(exact == 0, mean.radius);
    result = rf_ball_round_to(mean, type);
    result.value = rf_select(rf_ball_is_zero(b), rf_splat(rf_nan()), result.value);
    result.settled |= rf_ball_is_zero(b);
    return result;
}

#ifndef RF_LANES

/* ---- Terms ---- */

typedef struct rf_weighted_term {
    rf_term x, weight;
    int64_t times;
} rf_weighted_term;

/* The term of a dense element, or of a CSR `entry`. */
RF_INLINE rf_weighted_term rf_weigh(rf_term x, rf_term weight, bool skip_nan, bool entry) {
    const bool skipped = skip_nan && rf_is_nan(x.value);
    const rf_weighted_term term = {
        {skipped ? 0 : x.value, skipped ? 0 : x.rest}, weight, (int64_t)!skipped - entry};
    return term;
}

RF_INLINE rf_term rf_weight_at(const rf_matrix *weights, int64_t row, int64_t col) {
    return rf_load_term(weights->data, weights->type,
                        row * weights->row_stride + col * weights->col_stride);
}

/* How many terms the denominator has, for `length` positions of the weights from `start` on. Those
 * that lie along one axis have one for each row or column. */
RF_INLINE int64_t rf_denominator_terms(const rf_matrix *weights, int64_t start, int64_t length) {
    if (length > 0 && weights->col_stride == 0)
        return (start + length - 1) / weights->cols - start / weights->cols + 1;
    return weights->row_stride == 0 ? rf_min(length, weights->cols) : length;
}

/* Term k of those. */
RF_INLINE rf_weighted_term rf_denominator_term(const rf_matrix *weights, int64_t start,
                                               int64_t length, int64_t k) {
    const int64_t cols = weights->cols;
    rf_weighted_term term = {{0, 0}, {0, 0}, 1};
    if (weights->col_stride == 0) {
        const int64_t row = start / cols + k;
        term.weight = rf_weight_at(weights, row, 0);
        term.times = rf_min((row + 1) * cols, start + length) - rf_max(row * cols, start);
        return term;
    }
    term.weight = rf_load_term(weights->data, weights->type, rf_offset_of(weights, start + k));
    if (weights->row_stride == 0 && length > cols)
        term.times = rf_divide_up(length - k, cols);
    return term;
}

/* Whether the segments are rows that all have the same weights, and so one denominator. */
RF_INLINE bool rf_share_weights(const rf_matrix *weights, const rf_segments *segments) {
    return !segments->offsets && segments->length == weights->cols && weights->row_stride == 0;
}

/* What a term adds to the count of values that are not finite. */
RF_INLINE int64_t rf_not_finite_in(rf_weighted_term term) {
    return !rf_is_finite(term.x.value) + (rf_is_finite(term.weight.value) ? 0 : term.times);
}

RF_INLINE rf_term rf_times_of(rf_weighted_term term) {
    return rf_load_term(&term.times, RF_I64, 0);
}

/* ---- Sums, as balls. They start as zero bytes. ---- */

typedef struct rf_weighted_sums {
    rf_ball products, weights;
    int64_t not_finite;
} rf_weighted_sums;

/* Every rounding error is known exactly, and what the two words do not keep goes into the radius.
 */
RF_INLINE void rf_ball_add_product(rf_ball *sum, double a, double b) {
    const rf_ball product = rf_two_product(a, b), high = rf_two_sum(sum->hi, product.hi);
    const rf_ball error = rf_two_sum(high.lo, product.lo), low = rf_two_sum(sum->lo, error.hi);
    const bool underflows = fabs(product.hi) < RF_SAFE_SIZE && a != 0 && b != 0;
    const double lost = fabs(error.lo) + fabs(low.lo) + (underflows ? RF_UNDERFLOW : 0);
    *sum = rf_ball_of(high.hi, low.hi, (sum->radius + lost) * RF_OUTWARD);
}

RF_INLINE void rf_ball_add_terms(rf_ball *sum, rf_term a, rf_term b) {
    rf_ball_add_product(sum, a.value, b.value);
    for (int part = 1; (a.rest != 0 || b.rest != 0) && part < 4; part++)
        rf_ball_add_product(sum, part & 1 ? a.rest : a.value, part & 2 ? b.rest : b.value);
}

RF_INLINE void rf_add_weighted(rf_weighted_sums *sums, rf_weighted_term term) {
    if (!rf_is_finite(term.x.value) || !rf_is_finite(term.weight.value)) {
        sums->not_finite += rf_not_finite_in(term);
        return;
    }
    if (term.x.value != 0)
        rf_ball_add_terms(&sums->products, term.x, term.weight);
    if (term.times != 0)
        rf_ball_add_terms(&sums->weights, rf_times_of(term), term.weight);
}

RF_INLINE rf_weighted_sums rf_merge_weighted(rf_weighted_sums a, rf_weighted_sums b) {
    const rf_weighted_sums both = {rf_ball_add(a.products, b.products, true),
                                   rf_ball_add(a.weights, b.weights, true),
                                   a.not_finite + b.not_finite};
    return both;
}

RF_INLINE rf_rounded rf_round_weighted(rf_type type, rf_weighted_sums sums) {
    const rf_rounded nan = {rf_nan(), true};
    return sums.not_finite > 0 ? nan : rf_finish_weighted(type, sums.products, sums.weights);
}

/* ---- Sums, exactly ---- */

/* Adds a term, which counts as one element toward the next carry. Gives rf_not_finite_in. */
RF_INLINE int64_t rf_superacc_add_weighted(rf_superacc *superacc, rf_weighted_term term) {
    if (!rf_is_finite(term.x.value) || !rf_is_finite(term.weight.value))
        return rf_not_finite_in(term);
    const rf_term times = rf_times_of(term);
    const bool whole = term.x.rest == 0 && term.weight.rest == 0 && times.rest == 0;
    for (int part = 0; part < (whole ? 1 : 4); part++) {
        const double weight = part & 2 ? term.weight.rest : term.weight.value;
        rf_fixed_add_product(&superacc->sum[0], part & 1 ? term.x.rest : term.x.value, weight, 0);
        rf_fixed_add_product(&superacc->sum[1], part & 1 ? times.rest : times.value, weight, 0);
    }
    return 0;
}

#endif

#endif
