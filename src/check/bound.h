/* How far plain floating-point code can stray from an exact result. */
#ifndef RF_CHECK_BOUND_H
#define RF_CHECK_BOUND_H

#include "exact/superacc.h"

/* The terms of one sum, or the first of them. */
typedef struct rf_terms {
    double size;    /* the sum of the finite terms' magnitudes */
    int64_t count;  /* terms that are not zero: adding a zero rounds nothing */
    int64_t unread; /* at most this many more are to come */
    bool fractional;
    uint32_t seen; /* RF_SAW_NAN, or RF_SAW_PLUS_INFINITY for an infinity of either sign */
} rf_terms;

/* The tolerance of one entry. Computed from only some of the terms, neither figure exceeds its
 * final value, so a difference that they allow stays allowed. */
typedef struct rf_allowance {
    double bound;   /* on the distance from the rounded exact result */
    double typical; /* the mean size of a nonzero term, on the result's scale */
    bool may_overflow;
} rf_allowance;

/* The Euclidean length of a row, and the most that a plain sum of its squares is off by, relative
 * to that sum. */
typedef struct rf_length {
    double value, slack;
    bool zero;
} rf_length;

double rf_largest_finite(rf_type type);

/* In each, `result` is the exact result, rounded to `type`. */

/* A sum of elements divided by `divisor`, which is 1 for a plain sum. */
rf_allowance rf_allow_sum(rf_type type, double result, rf_terms terms, int64_t divisor);

/* The norm, and the formula of any metric that does not normalise. */
rf_allowance rf_allow_products(rf_type type, rf_formula formula, double result, rf_terms terms);

/* `deviations` are the squared distances of the n `elements` from their mean. */
rf_allowance rf_allow_spread(rf_type type, rf_formula formula, double result, rf_terms elements,
                             rf_terms deviations, int64_t n, int64_t ddof);

rf_length rf_length_of(rf_type type, rf_terms squares);
rf_allowance rf_allow_cosine(rf_type type, double result, rf_terms products, rf_length a,
                             rf_length b);

/* 1 less that cosine. */
rf_allowance rf_allow_complement(rf_type type, double result, rf_terms products, rf_length a,
                                 rf_length b);

/* A count among so many bits or, if `share`, the quotient of two. */
rf_allowance rf_allow_counts(rf_type type, double result, bool share, int64_t bits);

/* start + c * step + r * row_step. */
rf_allowance rf_allow_fill(rf_type type, double result, rf_terms terms, int64_t multiples);

/* An element times a tf-idf weight. */
rf_allowance rf_allow_weighted(rf_type type, double result);

#endif
