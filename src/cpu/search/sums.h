/* The sums that refining keeps for a pair of rows, and their rounding. A vector's lanes hold parts
 * of one pair until they are merged, or else a pair each. exact/refine.h has the bounds. */
#ifndef RF_CPU_SEARCH_SUMS_H
#define RF_CPU_SEARCH_SUMS_H

#include "cpu/search/kernels.h"
#include "exact/box.h"
#include "exact/pair_sums.h"
#include "exact/plain_sums.h"

/* Returns function(..., kind), where `kind` is a constant that has the sums that bound any metric
 * but those that count bits. */
#define RF_RETURN_WITH_KIND(traits, function, ...)                                                 \
    RF_RETURN_WITH_OWN_TRAITS((traits).metric, function, __VA_ARGS__)                              \
    return RF_WITH_SUMS_OF(traits, function, __VA_ARGS__)

/* Whether an own term is |x - y|. CONTRIBUTING.md asks that of one that grows apart and is no
 * count. */
RF_INLINE bool rf_has_absolute_terms(rf_metric_traits kind) {
    return kind.term == RF_TERM_OWN && kind.grows_apart && !kind.counts;
}

/* A plain rf_combine in fewer steps, for an own term of floats or integers. None of their
 * products overflows, so the sum of those is finite just if all elements are. Times 0, it is the
 * poison. The greatest term needs no rounding to odd, as exact/term_tiles.h shows. */
RF_INLINE void rf_add_plain_own_term(rf_lane *total, rf_lane *poison, rf_lane x, rf_lane y,
                                     rf_metric_traits kind) {
    const rf_lane term = rf_own_term_of(kind.metric, x, y).rounded;
    *total = kind.combine == RF_COMBINE_MAX ? rf_larger(term, *total) : *total + term;
    *poison = rf_multiply_add(x, y, *poison);
}

/* A plain rf_add_term in fewer steps. Squares get no radius, since they are their own sizes. */
RF_INLINE void rf_add_fused_term(rf_ball *sum, rf_term_kind term, rf_lane x, rf_lane y) {
    if (term == RF_TERM_SQUARED_DIFFERENCE) {
        sum->hi = rf_multiply_add(x - y, x - y, sum->hi);
        return;
    }
    sum->hi = rf_multiply_add(x, y, sum->hi);
    sum->radius = rf_multiply_add(rf_abs(x), rf_abs(y), sum->radius);
}

/* `depth` counts every addition that a term has met, and 2 for a squared difference. */
RF_INLINE rf_rounded rf_round_sums(const rf_cpu_plan *plan, rf_pair_sums all, double depth,
                                   rf_metric_traits kind, bool doubled) {
    const bool wide = doubled && plan->type == RF_F64;
    if (kind.term == RF_TERM_OWN)
        return rf_round_combined(kind, rf_own_terms_of(all), depth, doubled, wide);
    if (rf_is_moments_kind(kind))
        return rf_finish_moments(plan->traits, all.of, depth, (double)plan->a.cols, doubled, wide);
    rf_ball *sums = all.of;
    const int count = rf_superacc_sums(rf_formula_of(kind));
    RF_UNROLL
    for (int s = 0; s < count; s++) {
        /* A plain sum of squares is its own size. */
        const bool squares = !doubled && (s > 0 || kind.term == RF_TERM_SQUARED_DIFFERENCE);
        if (squares)
            sums[s].radius = sums[s].hi;
        sums[s] = rf_close_sum(sums[s], depth, doubled, wide);
    }
    if (kind.term == RF_TERM_SQUARED_DIFFERENCE)
        kind.last_step = plan->traits.last_step;
    const rf_formula formula = rf_formula_of(kind);
    return wide ? rf_finish(formula, true, sums[0], sums[1], sums[2], rf_splat(0), 0)
                : rf_finish(formula, false, sums[0], sums[1], sums[2], rf_splat(0), 0);
}

/* For plain sums of whole numbers. While the sizes add up to less than 2^53 nothing is rounded, and
 * if they reach it, so does their computed sum. */
RF_INLINE rf_rounded rf_round_whole_sums(const rf_cpu_plan *plan, rf_pair_sums all,
                                         rf_metric_traits kind) {
    const rf_ball *sums = all.of;
    if (rf_is_moments_kind(kind))
        return rf_finish_moments(plan->traits, sums, 0, (double)plan->a.cols, false, true);
    const rf_lane sizes =
        kind.term != RF_TERM_PRODUCT ? sums[0].hi : sums[0].radius + sums[1].hi + sums[2].hi;
    if (kind.term == RF_TERM_SQUARED_DIFFERENCE)
        kind.last_step = plan->traits.last_step;
    rf_rounded result = rf_finish(rf_formula_of(kind), true, rf_exactly(sums[0].hi),
                                  rf_exactly(sums[1].hi), rf_exactly(sums[2].hi), rf_splat(0), 0);
    result.settled &= sizes < 0x1p53;
    return result;
}

/* ---- Adding up the lanes of several vectors at once ---- */

/* Lane k of a, or of b if k has the bit `distance`; and if `crossed`, the lane that far from k.
 * Adding the two forms halves the lanes that each vector's total is spread over. After distances of
 * 1, 2, 4 and so on, lane k holds the total of vector k. */
RF_INLINE rf_lane rf_interleave(rf_type type, rf_lane a, rf_lane b, int distance, bool crossed) {
    const rf_lane x = crossed ? b : a, y = crossed ? a : b;
    const rf_lane_mask k = rf_lane_numbers();
    const rf_float_mask n = rf_float_lane_numbers();
    const rf_lane mixed =
        type == RF_F64
            ? rf_permute(x, y, k + (k & distance) * (RF_LANES / distance))
            : (rf_lane)rf_permute_floats((rf_floats)x, (rf_floats)y,
                                         n + (n & distance) * (RF_FLOAT_LANES / distance));
    return crossed ? rf_exchange(type, mixed, distance) : mixed;
}

RF_INLINE rf_lane rf_combine_as(rf_type type, rf_metric_traits kind, rf_lane a, rf_lane b) {
    return kind.combine == RF_COMBINE_MAX ? rf_larger_as(type, a, b) : rf_add_as(type, a, b);
}

/* Lane k is the total of vector k, of rf_lanes_of(type). They are used up. */
RF_INLINE rf_lane rf_combine_lanes(rf_type type, rf_metric_traits kind, rf_lane *sums) {
    RF_UNROLL
    for (int distance = 1; distance < rf_lanes_of(type); distance *= 2)
        RF_UNROLL
    for (int r = 0; r < rf_lanes_of(type); r += 2 * distance)
        sums[r] = rf_combine_as(type, kind,
                                rf_interleave(type, sums[r], sums[r + distance], distance, false),
                                rf_interleave(type, sums[r], sums[r + distance], distance, true));
    return sums[0];
}

/* ---- Sums with no radius, in either type ---- */

/* rf_plain_key for a vector of floats. */
RF_INLINE rf_floats rf_float_keys(rf_metric_traits metric, rf_floats squares, double slack) {
    const rf_lane low = rf_plain_key(metric, rf_widen(rf_half_of(squares, 0)), slack);
    const rf_lane high = rf_plain_key(metric, rf_widen(rf_half_of(squares, 1)), slack);
    return (rf_floats)rf_join(rf_to_floats(low), rf_to_floats(high));
}

/* It has a member for each type, since gcc spills a loop's vectors if they change theirs. */
typedef struct rf_plain_sum {
    rf_lane doubles;
    rf_floats floats;
} rf_plain_sum;

/* Whether plain sums of floats may be taken in f32. An absolute difference rounds less often than
 * the squared one of exact/plain_sums.h, and loses nothing to underflow. */
RF_INLINE bool rf_sums_in_floats(rf_metric_traits kind) {
    return kind.term != RF_TERM_OWN || rf_has_absolute_terms(kind);
}

RF_INLINE rf_floats rf_combine_floats(rf_metric_traits kind, rf_floats a, rf_floats b) {
    return kind.combine == RF_COMBINE_MAX ? rf_larger_floats(a, b) : a + b;
}

RF_INLINE void rf_add_plain_term(rf_type type, rf_metric_traits kind, rf_plain_sum *to, rf_lane x,
                                 rf_lane y) {
    const rf_floats left = (rf_floats)x, right = (rf_floats)y;
    if (type == RF_F64)
        to->doubles = kind.term == RF_TERM_PRODUCT ? rf_multiply_add(x, y, to->doubles)
                                                   : rf_box_add_points(kind, to->doubles, x, y);
    else if (kind.term == RF_TERM_OWN)
        to->floats = rf_combine_floats(kind, (rf_floats)((rf_float_mask)(left - right) & INT32_MAX),
                                       to->floats);
    else
        to->floats = kind.term == RF_TERM_PRODUCT
                         ? rf_multiply_add_floats(left, right, to->floats)
                         : rf_multiply_add_floats(left - right, left - right, to->floats);
}

#endif
