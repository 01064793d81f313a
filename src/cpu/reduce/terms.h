/* The arithmetic of the fast sums, for every formula and for both ways of walking.
 *
 * A formula needs up to three sums of products a * b. Their mass is the sum of |a b|.
 *
 * Plain, for f32 data: add in f64, where the products are exact. A term that passes through `depth`
 * additions errs by depth * u, so the radius is about depth * u * mass.
 *
 * Anchored, for f64 data and for second tries: start the sum `hi` at an anchor 1.5 * 2^e, so large
 * that hi stays within [2^e, 2^(e + 1)). Each step of hi is then exact on a fixed grid, an FMA
 * recovers what it left of the term, and `lo` adds these remainders. That is four operations for
 * about 90 bits, and partial sums with one anchor merge by ordinary addition.
 *
 * Either way the radius is 0 where nothing can have been rounded, which settles ties and zeros. */
#ifndef RF_CPU_REDUCE_TERMS_H
#define RF_CPU_REDUCE_TERMS_H

#include "cpu/reduce/work.h"

#include "exact/pair.h"

typedef enum rf_term_set {
    RF_TERMS_SUM,      /* x */
    RF_TERMS_SQUARES,  /* x x */
    RF_TERMS_MOMENTS,  /* x; x x */
    RF_TERMS_SHIFTED,  /* the same of x - y, where y is a pivot */
    RF_TERMS_DOT,      /* x y */
    RF_TERMS_COSINE,   /* x y; x x; y y */
    RF_TERMS_DISTANCE, /* (x - y) (x - y) */
    RF_TERMS_WEIGHTED  /* x y; y */
} rf_term_set;

/* What a kernel is compiled for. Every test of a recipe folds away. */
typedef struct rf_recipe {
    rf_term_set terms;
    rf_type type;
    bool anchored;
} rf_recipe;

/* X(name, terms, type, anchored) for each kernel, in the order of rf_recipe_index. */
#define RF_RECIPES_OF(X, name, terms)                                                              \
    X(name##_plain, terms, RF_F32, false)                                                          \
    X(name##_anchored, terms, RF_F32, true) X(name##_f64, terms, RF_F64, true)
#define RF_RECIPES(X)                                                                              \
    RF_RECIPES_OF(X, sum, RF_TERMS_SUM)                                                            \
    RF_RECIPES_OF(X, squares, RF_TERMS_SQUARES)                                                    \
    RF_RECIPES_OF(X, moments, RF_TERMS_MOMENTS)                                                    \
    RF_RECIPES_OF(X, shifted, RF_TERMS_SHIFTED)                                                    \
    RF_RECIPES_OF(X, dot, RF_TERMS_DOT)                                                            \
    RF_RECIPES_OF(X, cosine, RF_TERMS_COSINE)                                                      \
    RF_RECIPES_OF(X, distance, RF_TERMS_DISTANCE)                                                  \
    RF_RECIPES_OF(X, weighted, RF_TERMS_WEIGHTED)

#define RF_RECIPE_NAME(name, ...) name,

RF_INLINE int rf_recipe_index(const rf_batch *batch) {
    static const rf_term_set of_formula[] = {
        RF_TERMS_SUM, RF_TERMS_SUM,    RF_TERMS_MOMENTS,  RF_TERMS_MOMENTS,  RF_TERMS_SQUARES,
        RF_TERMS_DOT, RF_TERMS_COSINE, RF_TERMS_DISTANCE, RF_TERMS_DISTANCE, RF_TERMS_WEIGHTED};
    const rf_term_set terms =
        batch->attempt.shifted ? RF_TERMS_SHIFTED : of_formula[batch->fold->formula];
    return 3 * (int)terms + (batch->fold->type == RF_F64 ? 2 : batch->attempt.anchored);
}

/* Masses are raised to this before they are anchored, so that underflow stays below the radius. */
#define RF_LEAST_MASS 0x1p-800

/* No bit of a product of two doubles of this size or more lies below 2^-1074. */
#define RF_SAFE_FACTOR 0x1p-480

/* ---- The running state: vectors, of which a recipe uses a few ---- */

enum {
    RF_HI = 0,     /* for each sum, and likewise the next three */
    RF_LO = 3,     /* the remainders */
    RF_MASS = 6,   /* the sizes of the terms */
    RF_ANCHOR = 9, /* where hi started */
    RF_LEAST = 12, /* just below the smallest factor that is not zero */
    RF_LOOSE = 13, /* the bits of every remainder, or-ed together */
    RF_FIELDS = 14
};

typedef struct rf_partial {
    rf_lane field[RF_FIELDS];
    rf_lane_floats mass, least; /* an f32 sum measures these before widening, at half the cost */
} rf_partial;

_Static_assert((int)RF_FIELDS <= RF_RUNNING_VECTORS, "no recipe has more to keep");

RF_INLINE bool rf_measures_floats(rf_recipe recipe) {
    return recipe.terms == RF_TERMS_SUM && recipe.type == RF_F32;
}

RF_INLINE bool rf_has_moments(rf_recipe recipe) {
    return recipe.terms == RF_TERMS_MOMENTS || recipe.terms == RF_TERMS_SHIFTED;
}

RF_INLINE bool rf_weighs(rf_recipe recipe) {
    return recipe.terms == RF_TERMS_WEIGHTED;
}

RF_INLINE int rf_sum_count(rf_recipe recipe) {
    return recipe.terms == RF_TERMS_COSINE               ? 3
           : rf_has_moments(recipe) || rf_weighs(recipe) ? 2
                                                         : 1;
}

RF_INLINE int rf_operand_count(rf_recipe recipe) {
    return recipe.terms >= RF_TERMS_DOT ? 2 : 1;
}

RF_INLINE bool rf_sums_squares(rf_recipe recipe, int sum) {
    return (sum > 0 && !rf_weighs(recipe)) || recipe.terms == RF_TERMS_SQUARES ||
           recipe.terms == RF_TERMS_DISTANCE;
}

RF_INLINE bool rf_uses(rf_recipe recipe, int field) {
    const int sum = field % 3;
    if (rf_measures_floats(recipe) && (field == RF_MASS || field == RF_LEAST))
        return false;
    if (field == RF_LOOSE)
        return recipe.anchored && recipe.terms != RF_TERMS_SUM;
    if (field == RF_LEAST)
        return recipe.terms == RF_TERMS_SUM || (recipe.type == RF_F64 && !rf_has_moments(recipe));
    if (sum >= rf_sum_count(recipe))
        return false;
    /* A plain sum of squares is its own mass, and the mass of x follows from that of x x. */
    if (field - sum == RF_MASS)
        return rf_sums_squares(recipe, sum) ? recipe.anchored : !rf_has_moments(recipe);
    return field < RF_LO || recipe.anchored;
}

RF_INLINE rf_partial rf_partial_start(void) {
    rf_partial start = {.least = rf_to_floats(rf_splat(rf_infinity()))};
    start.field[RF_LEAST] = rf_splat(rf_infinity());
    return start;
}

RF_INLINE rf_lane rf_or(rf_lane a, rf_lane b) {
    return (rf_lane)((rf_lane_mask)a | (rf_lane_mask)b);
}

/* ---- For each element ---- */

typedef struct rf_factors {
    rf_lane a, b;
} rf_factors;

RF_INLINE rf_factors rf_factors_of(rf_recipe recipe, int sum, rf_lane x, rf_lane y) {
    if (recipe.terms == RF_TERMS_SHIFTED || recipe.terms == RF_TERMS_DISTANCE)
        x -= y;
    if (rf_sums_squares(recipe, sum))
        return sum == 2 ? (rf_factors){y, y} : (rf_factors){x, x};
    if (sum == 1)
        return (rf_factors){y, rf_splat(1)};
    return (rf_factors){x, rf_operand_count(recipe) == 2 ? y : rf_splat(1)};
}

/* The smaller of `least` and the double just below `size`. Below 0 come the bits of a NaN, which
 * compare false and so are passed over. */
RF_INLINE rf_lane rf_least_nonzero(rf_lane size, rf_lane least) {
    return rf_smaller((rf_lane)((rf_lane_mask)size - 1), least);
}

RF_INLINE void rf_measure_floats(rf_partial *partial, rf_lane_floats x) {
    typedef int32_t bits __attribute__((vector_size(sizeof(rf_lane_floats))));
    const bits size = (bits)x & INT32_MAX;
    partial->mass += (rf_lane_floats)size;
    partial->least = rf_smaller_lane_floats((rf_lane_floats)(size - 1), partial->least);
}

/* Updates the masses and the least factor. */
RF_INLINE void rf_measure_terms(rf_recipe recipe, rf_partial *partial, rf_lane x, rf_lane y) {
    rf_lane *field = partial->field;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        const rf_factors term = rf_factors_of(recipe, sum, x, y);
        const rf_lane a = rf_abs(term.a), b = rf_abs(term.b);
        if (rf_uses(recipe, RF_MASS + sum))
            field[RF_MASS + sum] = rf_sums_squares(recipe, sum)
                                       ? rf_multiply_add(term.a, term.b, field[RF_MASS + sum])
                                       : rf_multiply_add(a, b, field[RF_MASS + sum]);
        if (sum == 0 && rf_uses(recipe, RF_LEAST)) {
            const bool differ = rf_operand_count(recipe) == 2 && recipe.terms != RF_TERMS_DISTANCE;
            field[RF_LEAST] = rf_least_nonzero(differ ? rf_smaller(a, b) : a, field[RF_LEAST]);
        }
    }
}

/* Updates the sums. Where b is 1 the FMAs stand for additions: processors that have separate units
 * for the two then use both. */
RF_INLINE void rf_add_terms(rf_recipe recipe, rf_partial *partial, rf_lane x, rf_lane y) {
    rf_lane *field = partial->field;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        const rf_factors term = rf_factors_of(recipe, sum, x, y);
        const bool product = rf_sums_squares(recipe, sum) || rf_operand_count(recipe) == 2;
        const rf_lane before = field[RF_HI + sum];
        if (!recipe.anchored) {
            field[RF_HI + sum] = product || recipe.terms == RF_TERMS_SUM
                                     ? rf_multiply_add(term.a, term.b, before)
                                     : before + term.a;
            continue;
        }
        field[RF_HI + sum] = rf_multiply_add(term.a, term.b, before);
        const rf_lane back = before - field[RF_HI + sum];
        rf_lane rest =
            product ? rf_fma(term.a, term.b, back) : rf_multiply_add(term.a, term.b, back);
        if (rf_uses(recipe, RF_LOOSE) && (sum == 0 || rf_sum_count(recipe) == 2))
            field[RF_LOOSE] = rf_or(field[RF_LOOSE], rest);
        if (recipe.terms == RF_TERMS_DISTANCE) {
            /* x - y = a + e, whose square is a a + 2 a e and less than u^2 a a more. */
            const rf_lane e = rf_two_sum(x, -y).lo;
            field[RF_LOOSE] = rf_or(field[RF_LOOSE], e);
            rest = rf_multiply_add(term.a + term.a, e, rest);
        }
        field[RF_LO + sum] += rest;
    }
}

/* ---- For each run or block of at most `count` elements ---- */

/* From the root of x up to 6% above it, for a normal x: halving the bits averages the two powers of
 * two on either side, and an arithmetic mean is no less than a geometric one. */
RF_INLINE rf_lane rf_root_bound(rf_lane x) {
    typedef uint64_t bits __attribute__((vector_size(RF_VECTOR_BYTES)));
    return (rf_lane)(((bits)x + (rf_bits(1) + 1)) >> 1);
}

/* Covers the roundings of a mass summed in f32: fewer than 2^11 additions, of 2^-24 each. */
#define RF_FLOAT_MASS_SLACK (1 + 0x1p-12)

RF_INLINE rf_lane rf_mass_of(rf_recipe recipe, const rf_partial *partial, int sum, double count) {
    if (rf_measures_floats(recipe))
        return rf_widen(partial->mass) * RF_FLOAT_MASS_SLACK;
    const int own = recipe.anchored ? RF_MASS : RF_HI;
    if (rf_sums_squares(recipe, sum))
        return partial->field[own + sum];
    if (!rf_has_moments(recipe))
        return partial->field[RF_MASS + sum];
    const rf_lane squares = partial->field[own + 1]; /* Cauchy and Schwarz */
    if (recipe.anchored)
        return rf_root_bound((squares + RF_LEAST_MASS) * count);
    return rf_only_if(squares != 0.0, rf_root_bound(squares * count));
}

/* An anchor 1.5 * 2^e carries a mass of 2^(e - 2): half of the way to either end of its binade. The
 * other half covers the roundings in the mass and in hi. */
#define RF_ANCHOR_RATIO 6.0

/* The least anchor that carries more than `mass`; infinite if that overflows or is NaN. */
RF_INLINE rf_lane rf_anchor_for(rf_lane mass) {
    const rf_lane_mask exponent = (rf_lane_mask)rf_splat(rf_infinity());
    return (rf_lane)((rf_lane_mask)(mass + RF_LEAST_MASS) & exponent) * (2 * RF_ANCHOR_RATIO);
}

/* Numbers of a type add up exactly in f64 if their mass is at most this times the least of them.
 * They are multiples of a power of two q > least * 2^-digits, and so are their remainders. Sums
 * below 2^53 q are exact, and a factor of 2 is spared for the rounding of the mass. */
RF_INLINE double rf_exact_span(rf_type type) {
    return type == RF_F64 ? 0x1p-1 : 0x1p28;
}

/* Where an anchored or plain sum has rounded nothing. */
RF_INLINE rf_lane_mask rf_is_exact(rf_recipe recipe, const rf_partial *partial, int sum,
                                   rf_lane rounded_mass) {
    const rf_lane least =
        rf_measures_floats(recipe) ? rf_widen(partial->least) : partial->field[RF_LEAST];
    if (recipe.terms == RF_TERMS_SUM)
        return rounded_mass <= least * rf_exact_span(recipe.type);
    if (!recipe.anchored || (sum > 0 && rf_sum_count(recipe) != 2))
        return (rf_lane_mask){0};
    /* No remainder, and none lost to underflow. Moments need no `least` for that: an x without a
     * remainder is on its anchor's grid, which is coarser than RF_SAFE_FACTOR. */
    rf_lane_mask on_grid = partial->field[RF_LOOSE] == 0.0;
    if (rf_weighs(recipe)) /* the remainders of weights say nothing of products that are all 0 */
        on_grid |= partial->field[RF_MASS + sum] == 0.0;
    return rf_uses(recipe, RF_LEAST) ? on_grid & (least >= RF_SAFE_FACTOR) : on_grid;
}

/* Roundings of a term besides its additions: two for a difference that is squared, one for the
 * product or remainder, and one for what a distance drops. */
enum { RF_TERM_ROUNDINGS = 4 };

/* Sets the balls of a state. Each term passed through at most `depth` additions. hi no longer
 * includes its anchor. */
RF_INLINE void rf_make_balls(rf_recipe recipe, const rf_partial *partial, rf_lane pivot,
                             double count, double depth, rf_fold_state *state) {
    const rf_lane *field = partial->field;
    const double relative = (depth + RF_TERM_ROUNDINGS) * RF_UNIT * RF_HIGHER_ORDER;
    RF_UNROLL
    for (int sum = 0; sum < rf_sum_count(recipe); sum++) {
        /* A remainder is at most half a step of the grid, u / 1.5 of the anchor. The 2 a e of a
         * distance add up to u / 3 of it. */
        const rf_lane mass = recipe.anchored ? field[RF_ANCHOR + sum] * (count * RF_UNIT)
                                             : rf_mass_of(recipe, partial, sum, count);
        rf_lane radius = rf_only_if(~rf_is_exact(recipe, partial, sum, mass), mass * relative);
        if (recipe.anchored && recipe.terms == RF_TERMS_SHIFTED) {
            /* x - pivot is exact if it is within half the pivot (Sterbenz). */
            const rf_lane_mask near = (8.0 * field[RF_MASS + 1] < pivot * pivot) | (pivot == 0.0);
            radius = rf_select(near, radius, rf_splat(rf_infinity()));
        }
        const rf_ball ball = rf_ball_of(field[RF_HI + sum], field[RF_LO + sum], radius);
        /* f32 results are mostly finished from the high word alone. */
        state->sum[sum] = recipe.anchored && recipe.type == RF_F32 ? rf_ball_normalise(ball) : ball;
    }
    /* Sizes add up to NaN only from a NaN, or in a metric from an infinity: the result is NaN. */
    const int witness = rf_has_moments(recipe) ? 1 : 0;
    state->saw_nan = rf_nan_as(RF_F64, rf_mass_of(recipe, partial, witness, count));
}

#endif
