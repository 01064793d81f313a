/* Reading the terms of one entry from host matrices, to find what the entry is allowed. */
#ifndef RF_CHECK_TERMS_H
#define RF_CHECK_TERMS_H

#include "check/bound.h"
#include "core/context.h"

/* What an allowance must reach for a difference to count as rounding: a bound at least this large,
 * and a typical term above this. */
typedef struct rf_required {
    double bound, typical;
} rf_required;

/* A requirement that nothing meets, so that every term is read. */
#define RF_READ_ALL_TERMS ((rf_required){rf_infinity(), rf_infinity()})

/* What `entry` of some result is allowed, where `result` is its right value. It may stop reading
 * terms once `required` is met. It runs in a task, and stops if the call is cancelled. */
typedef rf_allowance (*rf_allow_fn)(rf_context *context, const void *subject, int64_t entry,
                                    double result, rf_required required);

/* The subject is an rf_reduce_job that is neither `by_column` nor for an extreme. */
rf_allowance rf_allow_reduction(rf_context *context, const void *subject, int64_t entry,
                                double result, rf_required required);

typedef struct rf_comparison {
    rf_metric metric;
    rf_type type;
    rf_matrix a, b;
    bool paired;
    int64_t first_row;
    const rf_length *a_lengths, *b_lengths; /* of each row, for the cosine */
} rf_comparison;

rf_status rf_row_length(rf_context *context, rf_type type, const rf_matrix *x, int64_t row,
                        rf_length *length);

/* The subject is an rf_comparison. */
rf_allowance rf_allow_comparison(rf_context *context, const void *subject, int64_t entry,
                                 double result, rf_required required);

/* The subject is the rf_fill_job of the whole array. */
rf_allowance rf_allow_filling(rf_context *context, const void *subject, int64_t entry,
                              double result, rf_required required);

#endif
