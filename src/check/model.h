/* What the checker takes another program to have computed: a formula, in some precisions. Both C
 * and CUDA compile this. */
#ifndef RF_CHECK_MODEL_H
#define RF_CHECK_MODEL_H

#include "core/element.h"
#include "metrics/metrics.h"

/* ---- Floating-point formats ---- */

/* `unit` is u, half the distance from 1 to the next number. All zero stands for no format. */
typedef struct rf_float_format {
    double unit, least_normal, largest;
} rf_float_format;

RF_INLINE rf_float_format rf_float_format_of(rf_type type) {
    const rf_float_format f64 = {0x1p-53, 0x1p-1022, 0x1.fffffffffffffp1023};
    const rf_float_format f32 = {0x1p-24, 0x1p-126, 0x1.fffffep127};
    const rf_float_format f16 = {0x1p-11, 0x1p-14, 65504}, bf16 = {0x1p-8, 0x1p-126, 0x1.fep127};
    return type == RF_F32 ? f32 : type == RF_F16 ? f16 : type == RF_BF16 ? bf16 : f64;
}

RF_INLINE rf_float_format rf_format_of_products(rf_product_type type) {
    const rf_float_format none = {0, 0, 0}, tf32 = {0x1p-11, 0x1p-126, 0x1.ffcp127};
    return type == RF_IN_SUMS_TYPE ? none
           : type == RF_IN_TF32    ? tf32
                                   : rf_float_format_of(type == RF_IN_F16 ? RF_F16 : RF_BF16);
}

/* The greatest power of two that is at most |x|, or 0 for a subnormal. */
RF_INLINE double rf_binade_of(double x) {
    return rf_from_bits(rf_bits(x) & (uint64_t)0x7ff << 52);
}

/* One unit in the last place of x. */
RF_INLINE double rf_spacing_at(rf_float_format format, double x) {
    const double binade = rf_binade_of(x);
    return (binade > format.least_normal ? binade : format.least_normal) * (2 * format.unit);
}

/* rint, which plain x86-64 would call the C library for. */
RF_INLINE double rf_nearest_whole(double x) {
    return fabs(x) < 0x1p52 ? copysign((fabs(x) + 0x1p52) - 0x1p52, x) : x;
}

RF_INLINE double rf_round_as(rf_float_format format, double x) {
    if (format.unit <= 0x1p-53 || !rf_is_finite(x))
        return x;
    if (format.unit == 0x1p-24)
        return (double)(float)x;
    const double spacing = rf_spacing_at(format, x);
    const double rounded = rf_nearest_whole(x / spacing) * spacing;
    return fabs(rounded) > format.largest ? copysign(rf_infinity(), x) : rounded;
}

/* How many numbers of the format lie from 0 up to |x|. */
RF_INLINE uint64_t rf_rank_in(rf_float_format format, double x) {
    const double size = fmin(fabs(x), format.largest), binade = rf_binade_of(size);
    const uint64_t binades =
        binade > format.least_normal ? (rf_bits(binade) - rf_bits(format.least_normal)) >> 52 : 0;
    return binades * (uint64_t)(0.5 / format.unit) +
           (uint64_t)(size / rf_spacing_at(format, size)) + !rf_is_finite(x);
}

/* -0 equals +0, and NaN equals NaN. */
RF_INLINE bool rf_are_alike(double a, double b) {
    return a == b || (rf_is_nan(a) && rf_is_nan(b));
}

RF_INLINE double rf_ulps_between(rf_float_format format, double a, double b) {
    if (rf_is_nan(a) || rf_is_nan(b))
        return rf_are_alike(a, b) ? 0 : rf_infinity();
    const uint64_t p = rf_rank_in(format, a), q = rf_rank_in(format, b);
    return (double)((a < 0) != (b < 0) ? p + q : p > q ? p - q : q - p);
}

/* ---- Formulas ---- */

typedef enum rf_action {
    RF_ADDS,    /* a sum of terms, then perhaps a division and a root */
    RF_CHOOSES, /* the least or the greatest element */
    RF_LOCATES, /* its index */
    RF_COPIES,
    RF_WEIGHS, /* an element times a tf-idf weight */
    RF_COUNTS_BITS,
    RF_FILLS
} rf_action;

/* What is added for the elements x and y. Those from RF_X_SQUARED to RF_GAP_SQUARED multiply. */
typedef enum rf_summand {
    RF_X,
    RF_Y,
    RF_X_SQUARED,
    RF_Y_SQUARED,
    RF_X_TIMES_Y,
    RF_GAP_SQUARED,
    RF_METRICS_TERM
} rf_summand;

typedef enum rf_divisor { RF_BY_NOTHING, RF_BY_COUNT, RF_BY_WEIGHTS, RF_BY_NORMS } rf_divisor;

typedef struct rf_model {
    rf_action action;
    rf_summand summand;
    rf_divisor divisor;
    rf_metric metric; /* for RF_METRICS_TERM and RF_COUNTS_BITS */
    bool centred;     /* elements are taken less their mean */
    bool root, complement;
    bool greatest; /* the greatest term or element is taken */
    bool skip_nan;
    bool running; /* it is a prefix sum, so later terms are not known */
    int64_t ddof;

    rf_float_format output, sums;
    rf_float_format inputs;   /* if they may have been rounded first */
    rf_float_format products; /* if they may have been made in a narrower format than the sums */
    rf_sum_order order;
    bool truncates; /* tensor cores may have added the terms */
} rf_model;

/* The means that a centred formula subtracts. */
typedef struct rf_means {
    double x, y;
} rf_means;

RF_INLINE bool rf_multiplies(rf_summand summand) {
    return summand >= RF_X_SQUARED && summand <= RF_GAP_SQUARED;
}

/* A term is the product of these two. */
typedef struct rf_factors {
    double first, second;
} rf_factors;

RF_INLINE rf_factors rf_factors_of(const rf_model *model, rf_summand summand, double x, double y) {
    rf_factors factors = {summand == RF_Y || summand == RF_Y_SQUARED ? y : x, 1};
    if (summand == RF_GAP_SQUARED)
        factors.first = x - y;
    if (summand == RF_METRICS_TERM)
        factors.first = rf_own_term_of(model->metric, x, y).rounded;
    if (rf_multiplies(summand))
        factors.second = summand == RF_X_TIMES_Y ? y : factors.first;
    return factors;
}

RF_INLINE double rf_summand_of(const rf_model *model, rf_summand summand, rf_means means, double x,
                               double y) {
    const rf_factors factors = rf_factors_of(model, summand, x - means.x, y - means.y);
    return factors.first * factors.second;
}

/* The roundings on the way to one term. That of a difference counts twice in its square. */
RF_INLINE int rf_roundings_in(const rf_model *model, rf_summand summand) {
    if (!rf_multiplies(summand))
        return summand == RF_METRICS_TERM;
    return summand == RF_GAP_SQUARED || model->centred ? 3 : 1;
}

#endif
